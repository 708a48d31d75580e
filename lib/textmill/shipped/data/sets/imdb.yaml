about: 50,000 film reviews
makers: Maas et al. (2011)
terms: citation asked
page: https://ai.stanford.edu/~amaas/data/sentiment/
train: [{file: corpora/imdb/aclImdb.tar.xz, reader: {inside: train}}]
tests: {test: [{file: corpora/imdb/aclImdb.tar.xz, reader: {inside: test}}]}
labels: {pos: positive, neg: negative, unsup: [], "": []}
measure: accuracy

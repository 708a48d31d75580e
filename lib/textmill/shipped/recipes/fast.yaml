about: Word and character n-grams with a fixed C
language: auto
preprocess:
  tokenizer: tweet
  mutations: {html: true, unicode: true, urls: true, users: true, lowercase: true, elongation: true}
features:
  words: {type: word_ngrams, n: [1, 2]}
  characters: {type: char_ngrams, n: [4]}
scale:
  all: {trackers: [count]}
  sparse: {min_count: auto}
  words: {steps: [binary, tfidf, nb_ratio, unit], weight: 0.8}
learner: {type: svm, c: 0.2, folds: 1, blend: true}
by_language:
  ar: &arabic {preprocess: {mutations: {arabic: true}}}
  zh: &unspaced {features: {unspaced: {type: unspaced_ngrams}}}
  ja: *unspaced
  th: *unspaced
  lo: *unspaced
  km: *unspaced
  my: *unspaced
  mul: {<<: [*arabic, *unspaced]}  # mixed

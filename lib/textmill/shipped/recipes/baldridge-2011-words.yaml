about: Logistic regression on a bag of words (Baldridge, 2011)
preprocess:
  mutations: {html: true, unicode: true, lowercase: true}
features:
  words: {type: word_ngrams, n: [1]}
learner: {type: logistic, c: auto}

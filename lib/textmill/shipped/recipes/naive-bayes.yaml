about: Multinomial naive Bayes on words
preprocess:
  mutations: {html: true, unicode: true, urls: true, users: true, lowercase: true}
features:
  words: {type: word_ngrams, n: [1]}
scale:
  words: {steps: [none]}
learner: {type: naive_bayes, decision: plain}

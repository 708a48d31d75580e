about: The base of OMAM (SemEval-2017); its CRF over one-item sequences is multinomial logistic regression
preprocess:
  mutations: {html: true, unicode: true, urls: true, lowercase: true, stop_words: false}
features:
  unigrams: {type: word_ngrams, n: [1]}
  bigrams: {type: word_ngrams, n: [2]}
  length: {type: length_bins, edges: []}
  length_bin: {type: length_bins}
  strengths: true
scale:
  all: {steps: [binary]}
learner: {type: maxent, c: auto}

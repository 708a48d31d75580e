about: Label propagation from a lexicon and any labels, over texts that need none
preprocess:
  mutations: {html: true, unicode: true, lowercase: true, elongation: true}
features:
  words: {type: word_ngrams, n: [1, 2]}
  matches: {type: rule_matches, lexicons: [vader], scored: true, negation: true}
scale:
  sparse: {steps: [binary, tfidf, unit], min_count: 2}
learner: {type: propagation, lexicons: [vader], members: {labelled: default}}

about: Positive against negative lexicon matches; needs no training data
preprocess:
  mutations: {html: true, unicode: true, lowercase: true}
features:
  matches: {type: rule_matches, lexicons: [vader], scored: true, negation: true}
learner: {type: rules}

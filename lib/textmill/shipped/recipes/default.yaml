about: N-grams, negation, surface features, and the lexicon and static vectors that pip installs
extends: fast
preprocess:
  mutations: {emails: true, phones: true}
features:
  characters: {n: [3, 5]}
  negated: {type: word_ngrams, n: [1], negation: true}
  surface: true
  lexicons: {type: lexicon, modes: {vader: {source: vader}}}
  vectors: true
  pair_words: true
  pair_likeness: true
scale:
  all: {trackers: [count, min, max, mean, deviation]}
  words: {steps: [log, tfidf, unit], weight: 0.7}
  ratios: {from: words, steps: [binary, nb_ratio, unit], weight: 0.7, trackers: []}
  negated: {weight: 0.5}
  surface: {weight: 0.2}
  lexicons: {weight: 0.4}
  vectors: {weight: 0.6}
  pair_likeness: {weight: 3}
learner: {c: quick, folds: auto, class_weight: auto}

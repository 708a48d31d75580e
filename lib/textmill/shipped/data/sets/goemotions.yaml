about: Reddit comments, each with any of 27 emotions or neutral
makers: Demszky et al. (2020)
terms: Apache-2.0
page: https://github.com/google-research/google-research/tree/master/goemotions
reader: {type: semeval, columns: [text, label, id], lists: [label]}
train: [corpora/goemotions/train.tsv]
dev: [corpora/goemotions/dev.tsv]
tests: {test: [corpora/goemotions/test.tsv]}
task: multilabel
measure: macro_f1
labels:
  0: admiration
  1: amusement
  2: anger
  3: annoyance
  4: approval
  5: caring
  6: confusion
  7: curiosity
  8: desire
  9: disappointment
  10: disapproval
  11: disgust
  12: embarrassment
  13: excitement
  14: fear
  15: gratitude
  16: grief
  17: joy
  18: love
  19: nervousness
  20: optimism
  21: pride
  22: realization
  23: relief
  24: remorse
  25: sadness
  26: surprise
  27: neutral

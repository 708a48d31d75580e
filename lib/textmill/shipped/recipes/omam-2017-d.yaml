about: OMAM for subtask D; learns five points, and answers with the likeliest that is not neutral
labels:
  map: {positive: 1, negative: -1}
  also: {semeval-2017-c: true}
learner:
  type: coarsen
  map: {-2: negative, -1: negative, 0: [], 1: positive, 2: positive}
  members: {fine: {extends: omam-2017-e, learner: {c: 0.3, folds: 1, decision: tuned}}}

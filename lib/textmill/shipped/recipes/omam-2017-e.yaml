about: OMAM for subtask E; subtask A's tweets are repeated onto five points, and decisions are counted
extends: omam-2017
preprocess: {mutations: {urls: {to: ""}}}
select: {keep: [unigrams, length_bin, strengths]}
labels:
  also: {semeval-2017-a: {map: {positive: [1, 2], negative: [-1, -2], neutral: [0, 0]}}}
learner: {c: 1, decision: plain, quantifier: count}

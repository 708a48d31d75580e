about: OMAM for subtask B; also trains on subtask A's tweets without the neutral ones
extends: omam-2017
preprocess: {mutations: {urls: {to: ""}}}
select: {keep: [unigrams, bigrams, length_bin, strengths]}
labels:
  also: {semeval-2017-a: {map: {neutral: []}}}

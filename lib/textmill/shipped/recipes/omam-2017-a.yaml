about: OMAM for subtask A; unigrams and strengths
extends: omam-2017
select: {keep: [unigrams, strengths]}

about: OMAM for subtask C; a feature must occur twice
extends: omam-2017
preprocess: {mutations: {urls: {to: ""}}}
select: {keep: [unigrams, length, length_bin, strengths]}
scale: {all: {min_count: 2}}

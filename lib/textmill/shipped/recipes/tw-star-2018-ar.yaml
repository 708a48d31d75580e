about: Tw-StAR for Arabic, with emoji tags, ISRI stems and stop words
extends: tw-star-2018
language: ar
preprocess:
  mutations: {stem: {algorithm: isri}}

about: Tw-StAR for English, with emoji tags, lemmas and stop words
extends: tw-star-2018
language: en
preprocess:
  mutations: {lemmatise: true}

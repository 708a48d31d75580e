about: Tw-StAR for Spanish, with emoji tags, lemmas and stop words
extends: tw-star-2018
language: es
preprocess:
  mutations: {lemmatise: true}

extends: semeval-2018-en
about: SemEval-2018 task 1 E-c, eleven emotions in Spanish tweets
language: es
train:
  - corpora/semeval2018-Ec/2018-E-c-Es-train.txt
  - corpora/semeval2018-Ec/2018-E-c-Es-dev.txt
tests: {test: [corpora/semeval2018-Ec/2018-E-c-Es-test-gold.txt]}

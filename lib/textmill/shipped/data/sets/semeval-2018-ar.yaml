extends: semeval-2018-en
about: SemEval-2018 task 1 E-c, eleven emotions in Arabic tweets
language: ar
train:
  - corpora/semeval2018-Ec/2018-E-c-Ar-train.txt
  - corpora/semeval2018-Ec/2018-E-c-Ar-dev.txt
tests: {test: [corpora/semeval2018-Ec/2018-E-c-Ar-test-gold.txt]}

about: SemEval-2018 task 1 E-c, eleven emotions in English tweets
makers: Mohammad et al. (2018)
terms: no redistribution
page: https://competitions.codalab.org/competitions/17751
reader: {type: semeval}
columns:
  text: [Tweet]
  label: [anger, anticipation, disgust, fear, joy, love, optimism, pessimism, sadness, surprise, trust]
task: multilabel
measure: jaccard
language: en
train:
  - corpora/semeval2018-Ec/2018-E-c-En-train.txt
  - corpora/semeval2018-Ec/2018-E-c-En-dev.txt
tests: {test: [corpora/semeval2018-Ec/2018-E-c-En-test-gold.txt]}

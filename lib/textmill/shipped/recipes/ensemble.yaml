about: The mean probabilities of default and naive-bayes
language: auto
learner:
  type: ensemble
  members: {svm: default, bayes: naive-bayes}
  weights: {svm: 3, bayes: 1}

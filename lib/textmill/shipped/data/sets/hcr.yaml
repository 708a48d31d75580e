about: Tweets on health care reform
makers: Speriosu et al. (2011)
terms: none stated
page: https://github.com/utcompling/sastut
columns: {text: [content], label: [label], id: tweetid}
train: [corpora/hcr/train.xml]
tests:
  dev: [corpora/hcr/dev.xml]
  test: [corpora/hcr/test.xml]
labels: {irrelevant: [], unsure: [], "": []}
measure: accuracy

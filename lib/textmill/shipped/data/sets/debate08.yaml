about: Tweets on the first Obama-McCain debate
makers: Diakopoulos and Shamma (2010)
terms: CC BY-NC-SA 3.0
page: http://dx.doi.org/10.1145/1753326.1753504
columns: {text: [content], label: [label], id: tweetid}
train: [corpora/debate08/train.xml]
tests:
  dev: [corpora/debate08/dev.xml]
  test: [corpora/debate08/test.xml]
measure: accuracy

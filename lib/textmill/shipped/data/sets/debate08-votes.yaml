about: Debate08 with each rater's vote; the label is the first rater's
makers: Diakopoulos and Shamma (2010)
terms: CC BY-NC-SA 3.0
page: http://dx.doi.org/10.1145/1753326.1753504
reader: {type: semeval}
columns:
  text: [content]
  label: [rating.1]
  id: tweet.id
  raters: [rating.1, rating.2, rating.3, rating.4, rating.5, rating.6, rating.7, rating.8]
train: [corpora/debate08/debate08_sentiment_tweets.tsv]
labels: {1: negative, 2: positive, 3: mixed, 4: other}
measure: accuracy

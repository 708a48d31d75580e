about: 100,000 tweets labelled by emoticons, which were then removed
makers: Go et al. (2009)
terms: Twitter's terms
page: http://help.sentiment140.com/for-students
reader: {type: lines}
train:
  - {file: corpora/tweets-sentiment140-100k/positive.txt, label: positive}
  - {file: corpora/tweets-sentiment140-100k/negative.txt, label: negative}
measure: accuracy

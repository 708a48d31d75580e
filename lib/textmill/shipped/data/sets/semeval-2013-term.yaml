about: SemEval-2013 polarity of marked terms
makers: the SemEval organisers
terms: no redistribution
page: http://www.cs.york.ac.uk/semeval-2013/task2/
reader: {type: semeval, columns: [id, user, first, last, label, text]}
columns: {start: start, end: end}
train:
  - corpora/semeval2013-term/twitter-train-A.tsv
  - corpora/semeval2013-term/twitter-dev-A.tsv
tests:
  twitter2013: [corpora/semeval2013-term/twitter-test-A.tsv]
  sms2013: [corpora/semeval2013-term/sms-test-gold-A.tsv]
measure: f1_pn

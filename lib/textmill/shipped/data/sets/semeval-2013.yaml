about: SemEval-2013 tweet polarity, with the test sets of 2013 to 2015
makers: the SemEval organisers
terms: no redistribution
page: http://www.cs.york.ac.uk/semeval-2013/task2/
reader: {type: semeval, columns: [id, label, text]}
train:
  - corpora/semeval2017-A-en/twitter-2013train-A.txt
  - corpora/semeval2017-A-en/twitter-2013dev-A.txt
tests:
  twitter2013:
    - {file: corpora/semeval2013-test-full/Testdata-SemEval2013.txt, reader: &two {columns: [id, user, label, text]}}
  sms2013: [{file: corpora/semeval2017-A-en/sms-2013test-A.tsv, reader: *two}]
  twitter2014: [corpora/semeval2017-A-en/twitter-2014test-A.txt]
  sarcasm2014: [corpora/semeval2017-A-en/twitter-2014sarcasm-A.txt]
  twitter2015: [corpora/semeval2017-A-en/twitter-2015test-A.txt]
measure: f1_pn

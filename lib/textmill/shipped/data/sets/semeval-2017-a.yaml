about: SemEval-2017 task 4A, tweet polarity
makers: the SemEval organisers
terms: no redistribution
page: http://alt.qcri.org/semeval2017/task4/
reader: {type: semeval, columns: [id, label, text]}
train:
  - corpora/semeval2017-A-en/twitter-2013train-A.txt
  - corpora/semeval2017-A-en/twitter-2013dev-A.txt
  - corpora/semeval2017-A-en/twitter-2013test-A.txt
  - corpora/semeval2017-A-en/twitter-2014test-A.txt
  - corpora/semeval2017-A-en/twitter-2014sarcasm-A.txt
  - corpora/semeval2017-A-en/twitter-2015train-A.txt
  - corpora/semeval2017-A-en/twitter-2015test-A.txt
  - corpora/semeval2017-A-en/twitter-2016train-A.txt
  - corpora/semeval2017-A-en/twitter-2016dev-A.txt
  - corpora/semeval2017-A-en/twitter-2016devtest-A.txt
  - corpora/semeval2017-A-en/twitter-2016test-A.txt
tests: {test: [corpora/semeval2017-A-en/SemEval2017-task4-test.subtask-A.english.txt]}
measure: macro_recall

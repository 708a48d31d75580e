about: SemEval-2017 task 4C, five points towards a topic
makers: the SemEval organisers
terms: no redistribution
page: http://alt.qcri.org/semeval2017/task4/
reader: {type: semeval, columns: [id, topic, label, text]}
columns: {topic: topic}
train:
  - corpora/semeval2017-CE-en/twitter-2016train-CE.txt
  - corpora/semeval2017-CE-en/twitter-2016dev-CE.txt
  - corpora/semeval2017-CE-en/twitter-2016devtest-CE.txt
  - corpora/semeval2017-CE-en/twitter-2016test-CE.txt
tests: {test: [corpora/semeval2017-CE-en/SemEval2017-task4-test.subtask-CE.english.txt]}
task: ordinal
measure: macro_mae

about: SemEval-2017 task 4B, positive or negative towards a topic
makers: the SemEval organisers
terms: no redistribution
page: http://alt.qcri.org/semeval2017/task4/
reader: {type: semeval, columns: [id, topic, label, text]}
columns: {topic: topic}
train:
  - corpora/semeval2017-BD-en/twitter-2015train-BD.txt
  - corpora/semeval2017-BD-en/twitter-2015testBD.txt
  - corpora/semeval2017-BD-en/twitter-2016train-BD.txt
  - corpora/semeval2017-BD-en/twitter-2016dev-BD.txt
  - corpora/semeval2017-BD-en/twitter-2016devtest-BD.txt
  - corpora/semeval2017-BD-en/twitter-2016test-BD.txt
tests: {test: [corpora/semeval2017-BD-en/SemEval2017-task4-test.subtask-BD.english.txt]}
labels: {neutral: [], off topic: []}
measure: macro_recall

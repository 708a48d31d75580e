about: SemEval-2013 tweet polarity, with its development file held out and no test set
makers: the SemEval organisers
terms: no redistribution
page: http://www.cs.york.ac.uk/semeval-2013/task2/
reader: {type: semeval, columns: [id, label, text]}
train: [corpora/semeval2017-A-en/twitter-2013train-A.txt]
tests: {dev2013: [corpora/semeval2017-A-en/twitter-2013dev-A.txt]}
measure: f1_pn

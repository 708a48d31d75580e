extends: semeval-2017-c
about: SemEval-2017 task 4E, each topic's shares of five classes
measure: emd

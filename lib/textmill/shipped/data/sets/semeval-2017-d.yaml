extends: semeval-2017-b
about: SemEval-2017 task 4D, each topic's shares of two classes
measure: kld

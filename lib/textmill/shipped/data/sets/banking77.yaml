about: Questions to a bank, in 77 intents
makers: PolyAI
terms: CC BY 4.0
page: https://github.com/PolyAI-LDN/task-specific-datasets
train: [corpora/banking77/train.csv]
tests: {test: [corpora/banking77/test.csv]}
measure: accuracy

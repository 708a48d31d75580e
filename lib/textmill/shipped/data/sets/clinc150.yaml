about: Requests to an assistant, in 150 intents
makers: Larson et al. (2019)
terms: CC BY 3.0
page: https://github.com/clinc/oos-eval
columns: {text: [column1], label: [column2]}
train: [{file: corpora/clinc150/data_full.json, reader: {inside: train}}]
dev: [{file: corpora/clinc150/data_full.json, reader: {inside: val}}]
tests: {test: [{file: corpora/clinc150/data_full.json, reader: {inside: test}}]}
measure: accuracy

about: 4,200 tweet-like texts, each rated by many people and cut into three classes at 0.5 and -0.5
makers: Hutto and Gilbert (2014)
terms: MIT
page: https://github.com/cjhutto/vaderSentiment
download:
  requirement: vaderSentiment==3.3.2
  sha256: 5d7c06e027fc8b99238edb0d53d970cf97066ef97654009890b83703849632f9
  archive: additional_resources/hutto_ICWSM_2014.tar.gz
reader: {type: semeval, columns: [id, label, text]}
train: [{file: corpora/vader/tweets_GroundTruth.txt, beside: corpora/vader/tweets_anonDataRatings.txt}]
columns: {raters: [column4]}
cuts: {at: [-0.5, 0.5], labels: [negative, neutral, positive]}

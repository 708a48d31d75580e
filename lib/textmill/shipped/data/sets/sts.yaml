about: Stanford Twitter Sentiment, 216 tweets for evaluation
makers: Go et al. (2009)
terms: none stated
page: https://github.com/utcompling/sastut
columns: {text: [content], label: [label], id: tweetid}
tests: {dev: [corpora/sts/dev.xml]}
measure: accuracy

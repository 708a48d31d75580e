extends: semeval-2013
about: semeval-2013, with the 3,547 test tweets of 2013 that the organisers still publish
tests: {twitter2013: [corpora/semeval2017-A-en/twitter-2013test-A.txt]}

extends: vader-tweets
about: Sentences of newspaper editorials, rated and cut as vader-tweets is
train:
  - file: corpora/vader/nytEditorialSnippets_GroundTruth.txt
    beside: corpora/vader/nytEditorialSnippets_anonDataRatings.txt

extends: vader-tweets
about: Sentences of product reviews, rated and cut as vader-tweets is
train:
  - file: corpora/vader/amazonReviewSnippets_GroundTruth.txt
    beside: corpora/vader/amazonReviewSnippets_anonDataRatings.txt

extends: vader-tweets
about: Sentences of film reviews, rated and cut as vader-tweets is
train:
  - file: corpora/vader/movieReviewSnippets_GroundTruth.txt
    beside: corpora/vader/movieReviewSnippets_anonDataRatings.txt

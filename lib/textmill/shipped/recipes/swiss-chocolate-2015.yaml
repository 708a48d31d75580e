about: Egger and Julmy's ablation baseline for SemEval-2015
preprocess:
  mutations: {html: true, unicode: true, urls: true, users: true, lowercase: true}
features:
  ngrams:
    type: word_ngrams
    n: [1, 2, 3, 4]
    negation: true
    modes: {word: true, lemma: {form: lemma}}
  gaps:
    type: word_ngrams
    n: [3, 4]
    modes: {wildcard: {skip: wildcard}, tag: {skip: pos}}
  pos: {type: tag_counts}
  clusters: true
  glove: {type: vectors, source: glove-twitter, pool: [mean, min, max]}
  surface:
    groups: [capitals, hashtags, elongated, negated_contexts, last_token, punctuation_runs]
  lexicons:
    type: lexicon
    split: []
    statistics: [last_token_negative, last_token_positive, last_token_score, max, total, positive_count, last_token_emotion]
    modes: &lexicons
      emotion: {source: nrc-emotion-2013}
      mpqa: {source: mpqa}
      bing-liu: {source: bing-liu}
      hashtag: {source: nrc-hashtag-context}
      hashtag-bigrams: {source: nrc-hashtag-context-bigrams}
      sentiment140: {source: sentiment140-context}
  characters: {type: char_ngrams, n: [3, 4, 5]}
  statistics:
    type: lexicon
    statistics: [positive_count, negative_count, positive_total, negative_total, max, min, last]
    modes: *lexicons
select:
  groups:  # the rows of the thesis's Tables 6 and 7
    n-grams: [ngrams]
    non-contiguous n-grams: [gaps]
    all-capital tokens: [surface/capitals]
    hashtags: [surface/hashtags]
    POS tags: [pos]
    GloVe vectors: [glove]
    negated contexts: [surface/negated_contexts]
    elongated tokens: [surface/elongated]
    last token's punctuation: [surface/last_token]
    continuous punctuation: [surface/punctuation_runs]
    Brown clusters: [clusters]
    Swiss-Chocolate featurizer: [characters, statistics]
    last token is negative: [lexicons/last_token_negative]
    last token is positive: [lexicons/last_token_positive]
    last token's score: [lexicons/last_token_score]
    maximum score: [lexicons/max]
    total score: [lexicons/total]
    positive tokens: [lexicons/positive_count]
    last token's emotion: [lexicons/last_token_emotion]
    all n-gram features: [ngrams, gaps]
    all dictionary features: [lexicons, statistics]
scale:
  sparse: {steps: [binary], min_count: 2}
  characters: {weight: 0.4}
  pos: {steps: [sigmoid]}
  surface: {steps: [sigmoid]}
  glove: {weight: 2.0}
  lexicons: {steps: [sigmoid], weight: 2.0}
  statistics: {steps: [sigmoid], weight: 2.0}
learner: {type: svm, c: [0.001, 0.003, 0.01]}

about: NRC-Canada's message-level system (Mohammad, Kiritchenko and Zhu, 2013)
preprocess:
  mutations: {html: true, unicode: true, urls: true, users: true, lowercase: true}
features:
  words: {type: word_ngrams, n: [1, 2, 3, 4], negation: true}
  gaps: {type: word_ngrams, n: [3, 4], skip: wildcard, negation: true}
  characters: {type: char_ngrams, n: [3, 4, 5]}
  pos: {type: tag_counts}
  clusters: true
  surface:
    groups: [capitals, hashtags, elongated, punctuation_runs, last_token, emoticons, negated_contexts]
  lexicons:
    type: lexicon
    split: [negation, pos, hashtag, capitals]
    modes:
      emotion: {source: nrc-emotion-2013, split: [negation]}
      mpqa: {source: mpqa}
      bing-liu: {source: bing-liu}
      hashtag: {source: nrc-hashtag}
      hashtag-bigrams: {source: nrc-hashtag-bigrams, split: [negation]}
      hashtag-pairs: {source: nrc-hashtag-pairs, split: [negation]}
      sentiment140: {source: sentiment140}
      sentiment140-pairs: {source: sentiment140-pairs, split: [negation]}
select:
  groups:
    all lexicons: [lexicons]
    manual lexicons: ["lexicons:emotion", "lexicons:mpqa", "lexicons:bing-liu"]
    automatic lexicons: ["lexicons:hashtag*", "lexicons:sentiment140*"]
    sentiment140 lexicon: ["lexicons:sentiment140*"]
    hashtag lexicon: ["lexicons:hashtag*"]
    all n-grams: [words, gaps, characters]
    word n-grams: [words, gaps]
    character n-grams: [characters]
    negated contexts: ["lexicons/*:negated", surface/negated_contexts]
    parts of speech: [pos]
    word clusters: [clusters]
    encodings: [surface/capitals, surface/hashtags, surface/elongated, surface/punctuation_runs, surface/last_token, surface/emoticons]
scale:
  sparse: {steps: [binary, tfidf, unit], min_count: 2}
  pos: {steps: [signed_log, by_maximum], weight: 0.3}
  gaps: {weight: 0.5}
  clusters: {weight: 0.7}
  surface: {weight: 0.3}
  lexicons: {weight: 0.3}
learner: {type: svm, c: auto}

about: NRC-Canada's term-level system; every block looks at the term, and at four words either side
preprocess:
  mutations: {html: true, unicode: true, urls: true, users: true, lowercase: true}
features:
  words:
    type: word_ngrams
    modes:
      term: {scope: span, n: [1, 2, 3], marks: true}
      context: {scope: window, window: 4, n: [1, 2]}
  negated: {type: word_ngrams, n: [1], negation: true, modes: {term: {scope: span}}}
  characters: {type: char_ngrams, n: [2, 3, 4, 5], modes: &both {term: {scope: span}, context: {scope: window, window: 4}}}
  surface: {modes: *both}
  emotion: {type: lexicon, source: nrc-emotion-2013, modes: *both}
  mpqa: {type: lexicon, source: mpqa, modes: *both}
  bing-liu: {type: lexicon, source: bing-liu, modes: *both}
  hashtag: {type: lexicon, source: nrc-hashtag, modes: *both}
  sentiment140: {type: lexicon, source: sentiment140, modes: *both}
select:
  groups:
    all n-grams: [words, negated, characters]
    word n-grams: [words, negated]
    character n-grams: [characters]
    all lexicons: [manual lexicons, automatic lexicons]
    manual lexicons: [emotion, mpqa, bing-liu]
    automatic lexicons: [hashtag, sentiment140]
    negation: [negated, "dense/*:negated", surface/negated_contexts]
    encodings: [surface]
    the term: ["*:term"]
    the context: ["*:context"]
scale:
  dense: {weight: 0.3}
  "*:context": {weight: 0.2}
  words:context: {weight: 0.5}
  characters:context: {weight: 0.5}
learner: {type: svm, c: auto}

about: Baldridge's extended features; bigrams with marks, word and tag pairs, stems, a lexicon and surface cues
extends: baldridge-2011-words
features:
  words: {mutations: {stop_words: true}}
  bigrams: {type: word_ngrams, n: [2], marks: true}
  tagged: {type: word_ngrams, n: [1], tagged: true}
  stems: {type: word_ngrams, n: [1], mutations: {elongation: true, stem: true}}
  lexicon: {source: bing-liu}
  surface: {groups: [capitals, elongated, punctuation_runs, emoticons, questions]}
scale:
  surface: {weight: 0.2}
  lexicon: {weight: 0.5}

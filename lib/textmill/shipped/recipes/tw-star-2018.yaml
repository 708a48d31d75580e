about: The base of Tw-StAR (Mulki et al., 2018); TF-IDF of words, and one SVM for each label
preprocess:
  mutations:
    html: true
    unicode: true
    urls: {to: ""}
    users: {to: ""}
    dates: true
    digits: true
    hashtags: true
    punctuation: true
    lowercase: true
    stop_words: true
    emoji_emotions: true
    lemmatise: false
    stem: false
features:
  words: {type: word_ngrams, n: [1]}
scale:
  words: {steps: [tfidf, unit]}
learner: {type: svm, c: auto}

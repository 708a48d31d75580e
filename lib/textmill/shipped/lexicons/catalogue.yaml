# Outside resources by name. Paths are below TEXTMILL_DATA, data/ or the project, or inside `package`.
negators: &own {files: [lexicons/negators.tsv], makers: textmill (model-labelled), terms: MIT}
contrasts: {<<: *own, files: [lexicons/contrasts.tsv]}
sentiment-words: {<<: *own, files: [lexicons/sentiment-words.tsv]}
slang: {<<: *own, files: [lexicons/slang.txt]}
emoji-emotions: {<<: *own, files: [lexicons/emoji-emotions.tsv]}

vader:
  package: vaderSentiment
  files: [vader_lexicon.txt, emoji_utf8_lexicon.txt]
  format: vader
  makers: Hutto and Gilbert (2014)
  terms: MIT
  page: https://github.com/cjhutto/vaderSentiment
wordllama:
  package: wordllama
  files: [weights/l2_supercat_256.safetensors, tokenizers/l2_supercat_tokenizer_config.json]
  format: subwords
  makers: WordLlama
  terms: MIT
  page: https://github.com/dleemiller/WordLlama
stop-words: {package: stopwordsiso, files: [stopwords-iso.json], makers: Stopwords ISO, terms: MIT}
dictionary-en: {package: symspellpy, files: [frequency_dictionary_en_82_765.txt], makers: SymSpell, terms: MIT}

nrc-hashtag: &nrc
  files: [resources/nrc-hashtag-sentiment/unigrams-pmilexicon.txt.gz]
  makers: NRC Canada (Mohammad, Kiritchenko and Zhu)
  terms: research only; no redistribution
  page: http://saifmohammad.com/WebPages/lexicons.html
nrc-hashtag-bigrams: {<<: *nrc, files: [resources/nrc-hashtag-sentiment/bigrams-pmilexicon.txt.gz]}
nrc-hashtag-pairs: {<<: *nrc, files: [resources/nrc-hashtag-sentiment/pairs-pmilexicon.txt.gz]}
nrc-hashtag-seeds: {<<: *nrc, files: [resources/nrc-hashtag-sentiment/sentimenthashtags.txt]}
nrc-hashtag-context: {<<: *nrc, files: [resources/nrc-hashtag-afflex-neglex/HS-AFFLEX-NEGLEX-unigrams.txt]}
nrc-hashtag-context-bigrams: {<<: *nrc, files: [resources/nrc-hashtag-afflex-neglex/HS-AFFLEX-NEGLEX-bigrams.txt]}
sentiment140: {<<: *nrc, files: [resources/sentiment140-lexicon/unigrams-pmilexicon.txt.gz]}
sentiment140-bigrams: {<<: *nrc, files: [resources/sentiment140-lexicon/bigrams-pmilexicon.txt.gz]}
sentiment140-pairs: {<<: *nrc, files: [resources/sentiment140-lexicon/pairs-pmilexicon.txt.gz]}
sentiment140-context: {<<: *nrc, files: [resources/sentiment140-afflex-neglex/S140-AFFLEX-NEGLEX-unigrams.txt]}
nrc-maxdiff: {<<: *nrc, format: score_first, files: [resources/nrc-maxdiff-twitter/Maxdiff-Twitter-Lexicon_-1to1.txt]}
nrc-hashtag-emotion: {<<: *nrc, format: nrc_hashtag_emotion, files: [resources/nrc-hashtag-emotion/NRC-Hashtag-Emotion-Lexicon-v0.2.txt]}
nrc-emotion-en: &emotion
  <<: *nrc
  format: nrc_emotion
  files: [resources/nrc-emotion/NRC-Emotion-Lexicon-Wordlevel-v0.92.txt]
  makers: NRC Canada (Mohammad and Turney)
nrc-emotion-2013: {<<: *emotion, files: [resources/nrc-emotion/NRC-emotion-lexicon-wordlevel-v0.92.txt.gz]}
nrc-emotion-ar: {<<: *emotion, format: nrc_emotion_wide, files: [resources/nrc-emotion/Arabic-NRC-EmoLex.txt]}
nrc-emotion-es: {<<: *emotion, format: nrc_emotion_wide, files: [resources/nrc-emotion/Spanish-NRC-EmoLex.txt]}

mpqa:
  files: [resources/mpqa/subjclueslen1-HLTEMNLP05.tff]
  format: mpqa
  makers: Wilson, Wiebe and Hoffmann (2005)
  terms: GPL, by Baldridge's account
  page: https://mpqa.cs.pitt.edu/lexicons/subj_lexicon/
bing-liu:
  files: [resources/bing-liu/positive-words.txt, resources/bing-liu/negative-words.txt]
  format: word_lists
  makers: Hu and Liu (2004)
  terms: citation asked
  page: http://www.cs.uic.edu/~liub/FBS/sentiment-analysis.html
afinn: &afinn
  files: [resources/afinn/AFINN-en-165.txt]
  makers: Nielsen
  terms: Apache-2.0
  page: https://github.com/fnielsen/afinn
afinn-111: {<<: *afinn, files: [resources/afinn/AFINN-111.txt]}
afinn-emoticons: {<<: *afinn, files: [resources/afinn/AFINN-emoticon-8.txt]}
sentiwordnet:
  files: [resources/sentiwordnet/SentiWordNet_3.0.0.txt.gz]
  format: sentiwordnet
  makers: Baccianella, Esuli and Sebastiani (2010)
  terms: CC BY-SA
  page: http://sentiwordnet.isti.cnr.it/
emoji-ranking:
  files: [resources/emoji-sentiment-ranking/Emoji_Sentiment_Data_v1.0.csv]
  format: emoji_ranking
  makers: Kralj Novak et al.
  terms: CC BY-SA 4.0
  page: https://kt.ijs.si/data/Emoji_sentiment_ranking/

sentistrength-en: &strength
  files:
    - resources/sentistrength/english/EmotionLookupTable.txt
    - resources/sentistrength/english/EmoticonLookupTable.txt
    - resources/sentistrength/english/IdiomLookupTable.txt
  format: sentistrength
  makers: Thelwall et al.
  terms: academic use
  page: http://sentistrength.wlv.ac.uk/
sentistrength-es: {<<: *strength, files: [resources/sentistrength/spanish/EmotionLookupTable.txt, resources/sentistrength/spanish/EmoticonLookupTable.txt]}
sentistrength-ar: {<<: *strength, files: [resources/sentistrength/arabic/EmotionLookupTable.txt, resources/sentistrength/arabic/EmoticonLookupTable.txt]}
sentistrength-boosters-en: {<<: *strength, files: [resources/sentistrength/english/BoosterWordList.txt]}
sentistrength-boosters-es: {<<: *strength, files: [resources/sentistrength/spanish/BoosterWordList.txt]}
sentistrength-boosters-ar: {<<: *strength, files: [resources/sentistrength/arabic/BoosterWordList.txt]}

cmu-clusters: &cmu
  files: [resources/cmu-brown-clusters/50mpaths2.txt.gz]
  makers: Owoputi et al.
  terms: not verified
  page: http://www.ark.cs.cmu.edu/TweetNLP
ark-tagger:
  <<: *cmu
  files:
    - resources/cmu-brown-clusters/50mpaths2.txt.gz
    - resources/ark-twpos/oct27.train
    - resources/ark-twpos/oct27.dev
    - resources/ark-twpos/oct27.test
  makers: Gimpel et al. (tags); Owoputi et al. (clusters)
  terms: CC BY 3.0 (tags); not verified (clusters)
glove-twitter:
  files: [resources/glove-twitter-25d-subset/glove.twitter.25d.subset.DERIVED.txt]
  about: Twitter vectors in GloVe's text format; the figures in the docs use 11,925 words of 25 dimensions
  makers: Pennington, Socher and Manning
  terms: PDDL
  page: https://nlp.stanford.edu/projects/glove/

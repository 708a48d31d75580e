# Where the catalogue's files come from. `files` are keyed by their places in the catalogue.
# `member` is how a file's path ends in the makers' archive, if its name does not tell; * is any run.
# `size` and `sha256` are of a file unpacked. They are left out where no unaltered copy was at hand.
# An address that ends in / is a directory, from which each file comes by itself.

semeval-2017-training:
  url: https://www.dropbox.com/s/byzr8yoda6bua1b/2017_English_final.zip?dl=1
  restricted: true
  files:
    corpora/semeval2017-A-en/twitter-2013dev-A.txt: {member: "GOLD/Subtask_A/twitter-2013dev-A.txt", size: 241753, sha256: e402ab2e9bad766275ef5af490e2c3b0edca8236d60e6e69227589186bffd896}
    corpora/semeval2017-A-en/twitter-2013test-A.txt: {member: "GOLD/Subtask_A/twitter-2013test-A.txt", size: 509953, sha256: eb98d2342016eefda22dd563aa1ccde18aed399eeba572d8c963bbc56c196164}
    corpora/semeval2017-A-en/twitter-2013train-A.txt: {member: "GOLD/Subtask_A/twitter-2013train-A.txt", size: 1420274, sha256: 111969d156c516b40bd504fcedcca52bbd44ec24add6f59290eb94df9b9c392c}
    corpora/semeval2017-A-en/twitter-2014sarcasm-A.txt: {member: "GOLD/Subtask_A/twitter-2014sarcasm-A.txt", size: 9969, sha256: 8321459374f88fc32b0b93da76c8740e7a3f30256886dbe9fcebb04b0ae8906f}
    corpora/semeval2017-A-en/twitter-2014test-A.txt: {member: "GOLD/Subtask_A/twitter-2014test-A.txt", size: 268406, sha256: d6aa09ca41031e3deefb7e5b2f74f53260ab374f993e2275d8e4ccec6b210253}
    corpora/semeval2017-A-en/twitter-2015test-A.txt: {member: "GOLD/Subtask_A/twitter-2015test-A.txt", size: 344669, sha256: 54b3481924c025d31ac9669c049603b91035b40e8becd6629fb9476a6d9a62f4}
    corpora/semeval2017-A-en/twitter-2015train-A.txt: {member: "GOLD/Subtask_A/twitter-2015train-A.txt", size: 71983, sha256: 29780e613f562a511fa427196503c3f95fea6c0298470e157deab88a0e0ed65e}
    corpora/semeval2017-A-en/twitter-2016dev-A.txt: {member: "GOLD/Subtask_A/twitter-2016dev-A.txt", size: 294054, sha256: 47bda81cb91db2bf92222a5f20742b5e3edc14eb391e74b882b284e5afd0c8bb}
    corpora/semeval2017-A-en/twitter-2016devtest-A.txt: {member: "GOLD/Subtask_A/twitter-2016devtest-A.txt", size: 286151, sha256: c16686ebaa3b61770f4d4d2a60d051715146950faa93e039bb0aefb3523c3b38}
    corpora/semeval2017-A-en/twitter-2016test-A.txt: {member: "GOLD/Subtask_A/twitter-2016test-A.txt"}
    corpora/semeval2017-A-en/twitter-2016train-A.txt: {member: "GOLD/Subtask_A/twitter-2016train-A.txt", size: 864760, sha256: f49f65cf5e94b47d077ab7715d3d0a656c09b5c71608678a672d7378ef79c932}
    corpora/semeval2017-A-en/sms-2013test-A.tsv: {member: "GOLD/Subtask_A/sms-2013test-A.tsv", size: 206354, sha256: 4123538dc893a6638945286e49d2286acaf5fcbc5bbd8db6588c8cf0f9153100}
    corpora/semeval2017-BD-en/twitter-2015testBD.txt: {member: "GOLD/Subtasks_BD/twitter-2015testBD.txt", size: 368218, sha256: 867e091eaf5191d035811445b7abe198cf7149b21f56295e7476d18b15d814b1}
    corpora/semeval2017-BD-en/twitter-2015train-BD.txt: {member: "GOLD/Subtasks_BD/twitter-2015train-BD.txt", size: 77584, sha256: a14675bd8e854a278c687202dce31d9fc8d22a8ff45e8e385be04c410551ee79}
    corpora/semeval2017-BD-en/twitter-2016dev-BD.txt: {member: "GOLD/Subtasks_BD/twitter-2016dev-BD.txt", size: 206927, sha256: f0db5205bf091a6aee956b6aee400c46f44873e006dc9d3c288892887fac7cb0}
    corpora/semeval2017-BD-en/twitter-2016devtest-BD.txt: {member: "GOLD/Subtasks_BD/twitter-2016devtest-BD.txt", size: 213122, sha256: 987b2ddbc7cf0b6d041902bcccba9ba2ba65abd133d253509488f84b2a73ce6e}
    corpora/semeval2017-BD-en/twitter-2016test-BD.txt: {member: "GOLD/Subtasks_BD/twitter-2016test-BD.txt"}
    corpora/semeval2017-BD-en/twitter-2016train-BD.txt: {member: "GOLD/Subtasks_BD/twitter-2016train-BD.txt", size: 666577, sha256: 4286d90fbcc6e4cf8efb94792f472a67be247e974a3c79ed85b840ccce4fed31}
    corpora/semeval2017-CE-en/twitter-2016dev-CE.txt: {member: "GOLD/Subtasks_CE/twitter-2016dev-CE.txt", size: 300780, sha256: 4526f6eacaf4c2f2fb3c0a4db8749abfa28867075cbe1c2e4bc175ad414de9ae}
    corpora/semeval2017-CE-en/twitter-2016devtest-CE.txt: {member: "GOLD/Subtasks_CE/twitter-2016devtest-CE.txt", size: 290496, sha256: 20670c6fb07a49a2e766cc0ec146f5312dee72422b0ead100f87f4fb442a4c5e}
    corpora/semeval2017-CE-en/twitter-2016test-CE.txt: {member: "GOLD/Subtasks_CE/twitter-2016test-CE.txt", size: 3048844, sha256: 4bc16a90eddda891f52b4ff605bf802f54674a6fae4dae2e346b248b1a9a56fa}
    corpora/semeval2017-CE-en/twitter-2016train-CE.txt: {member: "GOLD/Subtasks_CE/twitter-2016train-CE.txt", size: 883358, sha256: 64ceee30a7906a1a76bad12afc4946d6b06c0f8b325a47b7f3a49aa08e54cfad}

semeval-2017-test:
  url: http://alt.qcri.org/semeval2017/task4/data/uploads/semeval2017-task4-test.zip
  restricted: true
  files:
    corpora/semeval2017-A-en/SemEval2017-task4-test.subtask-A.english.txt: {size: 1704620, sha256: ba92a90426d19ead3930e241e7babdb1ba8b57b6c34aada236d53d242ae38cd1}
    corpora/semeval2017-BD-en/SemEval2017-task4-test.subtask-BD.english.txt: {size: 948158, sha256: 2dffb12606faee4bc4352d5365e9217ec3cf731da253a9432c4c05b95bc35803}
    corpora/semeval2017-CE-en/SemEval2017-task4-test.subtask-CE.english.txt: {size: 1799772, sha256: e6d12099358a67dcf96ac4f1b4aefd82db4c68d0a66f923a30fdb85e8296752b}

semeval-2013-full-test:
  by_hand: The organisers no longer publish all 3,813 texts of the 2013 test. The data set semeval-2013-public has the 3,547 that they do.
  files:
    corpora/semeval2013-test-full/Testdata-SemEval2013.txt: {}

semeval-2013-terms:
  by_hand: The organisers publish only the tweets' ids, so the texts must be joined to them.
  files:
    corpora/semeval2013-term/sms-test-gold-A.tsv: {size: 283591, sha256: 6acb77982059a7ff62db8b1e1e6b3fdd48e33051da9974a37c62572df7b9d506}
    corpora/semeval2013-term/twitter-dev-A.tsv: {}
    corpora/semeval2013-term/twitter-test-A.tsv: {}
    corpora/semeval2013-term/twitter-train-A.tsv: {}

semeval-2018:
  url: https://saifmohammad.com/WebDocs/AIT-2018/AIT2018-DATA/SemEval2018-Task1-all-data.zip
  restricted: true
  files:
    corpora/semeval2018-Ec/2018-E-c-Ar-dev.txt: {size: 114668, sha256: f53187b1594830a6c8bc0fe479c64c99f3f79b7dda868df7f60efa62916ca302}
    corpora/semeval2018-Ec/2018-E-c-Ar-test-gold.txt: {size: 302516, sha256: 33321757c511b3349555c84f88be6ce272bd174e6cca7446826f5d72d740ee48}
    corpora/semeval2018-Ec/2018-E-c-Ar-train.txt: {size: 450134, sha256: c82f0509223287e086b4da7a314277b5d75f53aa94b742114fc85ce6292b4d3a}
    corpora/semeval2018-Ec/2018-E-c-En-dev.txt: {size: 118586, sha256: bcb192bd4df68cf440dff7c4ceb8873be964e9c71d01a669c2f329506dbd5d95}
    corpora/semeval2018-Ec/2018-E-c-En-test-gold.txt: {size: 435519, sha256: e7e6b5188015173d87b3ab5f6e3217ac0b8eea558ffbd8d6f2ef99795b6863db}
    corpora/semeval2018-Ec/2018-E-c-En-train.txt: {size: 916694, sha256: 9e470a60b4dad2f7f3ac1591b582e0ab48af19990d0af0354d2e89501526d57d}
    corpora/semeval2018-Ec/2018-E-c-Es-dev.txt: {size: 77952, sha256: b3e94b9019fe5223928125dc9885a428d2ae912f369134da4730642fdb89f12d}
    corpora/semeval2018-Ec/2018-E-c-Es-test-gold.txt: {size: 333368, sha256: cb2a30e4304da3eccfe667312d80970c8ed8c17729ffd6853c5ffc5eb412481a}
    corpora/semeval2018-Ec/2018-E-c-Es-train.txt: {size: 418265, sha256: 313fd8cabde01cd74db8ee530a50cf16f61f9118e08102796522b3c5d9aff7fb}

sastut:
  url: https://raw.githubusercontent.com/utcompling/sastut/d70f3e33948a13b7be97cd3eaf1fa7923d604ca1/data/
  restricted: true
  files:
    corpora/debate08/debate08_sentiment_tweets.tsv: {member: "debate08/orig/debate08_sentiment_tweets.tsv", size: 460699, sha256: 18852945a90a52bb9b208d5242619ead6da66638550053fcf5582f184bf12a78}
    corpora/debate08/dev.xml: {member: "debate08/dev.xml", size: 158677, sha256: ddee8ffe3baf686ab9914b922faceae6e19bb0e92139ba730ee307f390caaa94}
    corpora/debate08/test.xml: {member: "debate08/test.xml", size: 167728, sha256: 046a9284ef4497606e2d9fb8dd370ce896985e09dfb51bc41abe4297b0a280b0}
    corpora/debate08/train.xml: {member: "debate08/train.xml", size: 156818, sha256: a992fa714515357f37b21807589e6cc195778ef30f0bd13c74b837128cc54d7b}
    corpora/hcr/dev.xml: {member: "hcr/dev.xml", size: 195184, sha256: 3001375bcf38c96078d46bfc47c09fae5a8e31c5f4a63c85ce318ebd056366b1}
    corpora/hcr/test.xml: {member: "hcr/test.xml", size: 199102, sha256: 559ae40555356b60c750e6cc735855d941c3cb7a482a458a3942bbafc4d04c4f}
    corpora/hcr/train.xml: {member: "hcr/train.xml", size: 199634, sha256: d712f7f511a3e6c0f58c9b85d2fdbc1eba4a04ad89fb732bc5a05de0ad8cb86e}
    corpora/sts/dev.xml: {member: "stanford/dev.xml", size: 43213, sha256: eff6f1a718cd082789a38565edb809847a382d6c1dfedcbaaf911fb8f875cf1a}

imdb:
  url: https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz
  sha256: c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe
  restricted: true
  files:
    corpora/imdb/aclImdb.tar.xz: {member: "aclImdb_v1.tar"}

banking77:
  url: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/
  files:
    corpora/banking77/train.csv: {member: "banking_data/train.csv", size: 839073, sha256: b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b}
    corpora/banking77/test.csv: {member: "banking_data/test.csv", size: 239961, sha256: d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d}

clinc150:
  url: https://raw.githubusercontent.com/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data/
  files:
    corpora/clinc150/data_full.json: {size: 2495390, sha256: 36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0}

goemotions:
  url: https://raw.githubusercontent.com/google-research/google-research/master/
  files:
    corpora/goemotions/train.tsv: {member: "goemotions/data/train.tsv"}
    corpora/goemotions/dev.tsv: {member: "goemotions/data/dev.tsv"}
    corpora/goemotions/test.tsv: {member: "goemotions/data/test.tsv"}

sms-spam:
  url: https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip
  files:
    corpora/sms-spam/SMSSpamCollection: {size: 477907, sha256: 7d039a24a6083ed9ef0f806ebad56bbb976e3aeb8de05669173bfdc4996c239d}

sentiment140-sample:
  by_hand: This is a sample of the makers' 1.6 million tweets, with 50,000 of each class, one a line.
  files:
    corpora/tweets-sentiment140-100k/positive.txt: {member: "*100k/positive.txt"}
    corpora/tweets-sentiment140-100k/negative.txt: {member: "*100k/negative.txt"}

nrc-hashtag:
  url: https://saifmohammad.com/WebDocs/NRC-Hashtag-Sentiment-Lexicon-v0.1.zip
  restricted: true
  files:
    resources/nrc-hashtag-sentiment/bigrams-pmilexicon.txt.gz: {member: "NRC-Hashtag-Sentiment*/bigrams-pmilexicon.txt", size: 6773507, sha256: 65b236915ec5099e8b6d98639f66ab12a3496a6e437b11e562c512de38b932f6}
    resources/nrc-hashtag-sentiment/pairs-pmilexicon.txt.gz: {member: "NRC-Hashtag-Sentiment*/pairs-pmilexicon.txt", size: 8206801, sha256: 8b9dd9bf7dd51f0eb158d1598f90dfd28089fc645d01191b9da908d8baa06d37}
    resources/nrc-hashtag-sentiment/sentimenthashtags.txt: {member: "NRC-Hashtag-Sentiment*/sentimenthashtags.txt", size: 1345, sha256: 9239db09a6c7350578010fce0e198d7b15ec131d435cad55a91dc2c161e59030}
    resources/nrc-hashtag-sentiment/unigrams-pmilexicon.txt.gz: {member: "NRC-Hashtag-Sentiment*/unigrams-pmilexicon.txt", size: 1041955, sha256: 714f9409cd6c6036ceaa73819288becb81a807cc6d803222de5ddfc9db5675b4}

sentiment140:
  url: https://saifmohammad.com/WebDocs/Sentiment140-Lexicon-v0.1.zip
  restricted: true
  files:
    resources/sentiment140-lexicon/unigrams-pmilexicon.txt.gz: {member: "Sentiment140*/unigrams-pmilexicon.txt", size: 1240873, sha256: ae60946649e43207a21ca0f398b8f6048c5c2ed12b9d2900a07506e3635d64ab}
    resources/sentiment140-lexicon/bigrams-pmilexicon.txt.gz: {member: "Sentiment140*/bigrams-pmilexicon.txt"}
    resources/sentiment140-lexicon/pairs-pmilexicon.txt.gz: {member: "Sentiment140*/pairs-pmilexicon.txt", size: 12900517, sha256: afa4ed66a99274dd06136406c27e0de326d5edb38e4b3705777f60327610a126}

nrc-suite:
  url: https://saifmohammad.com/WebDocs/Lexicons/NRC-Suite-of-Sentiment-Emotion-Lexicons.zip
  restricted: true
  files:
    resources/nrc-emotion/NRC-emotion-lexicon-wordlevel-v0.92.txt.gz: {member: "NRC-Emotion-Lexicon-v0.92/NRC-Emotion-Lexicon-Wordlevel-v0.92.txt"}
    resources/nrc-hashtag-afflex-neglex/HS-AFFLEX-NEGLEX-bigrams.txt: {}
    resources/nrc-hashtag-afflex-neglex/HS-AFFLEX-NEGLEX-unigrams.txt: {}
    resources/sentiment140-afflex-neglex/S140-AFFLEX-NEGLEX-unigrams.txt: {member: "Emoticon-AFFLEX-NEGLEX-unigrams.txt"}
    resources/nrc-hashtag-emotion/NRC-Hashtag-Emotion-Lexicon-v0.2.txt: {}

nrc-emotion:
  url: https://saifmohammad.com/WebDocs/Lexicons/NRC-Emotion-Lexicon.zip
  restricted: true
  files:
    resources/nrc-emotion/NRC-Emotion-Lexicon-Wordlevel-v0.92.txt: {size: 2715858, sha256: 02c661544f4f12ae0c14f9576a10959e8d39a151bb091e455a71a08dcaa2535a}
    resources/nrc-emotion/Arabic-NRC-EmoLex.txt: {size: 583377, sha256: 6ec478d3c52de23fbd78bdd2440285c6a6bf6f3e25104ff03bef3995fbdc3723}
    resources/nrc-emotion/Spanish-NRC-EmoLex.txt: {size: 539668, sha256: a331b17946d119e94991023ff86530e604bec81387ac2dabaf51c8f6633b4b50}

nrc-maxdiff:
  url: https://saifmohammad.com/WebDocs/lexiconstoreleaseonsclpage/SemEval2015-English-Twitter-Lexicon.zip
  restricted: true
  files:
    resources/nrc-maxdiff-twitter/Maxdiff-Twitter-Lexicon_-1to1.txt: {member: "SemEval2015-English-Twitter-Lexicon.txt"}

mpqa:
  by_hand: Its makers ask you to fill in a form, and then send subjectivity_clues_hltemnlp05.zip.
  files:
    resources/mpqa/subjclueslen1-HLTEMNLP05.tff: {}

# The makers' own archive is a RAR file. NLTK passes the same lists on with their permission.
bing-liu:
  url: https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/opinion_lexicon.zip
  files:
    resources/bing-liu/positive-words.txt: {size: 20630, sha256: 9f643e85bcd7eb32e680f05df3d87fdd3277d6626122b3efec94f3ee3790b596}
    resources/bing-liu/negative-words.txt: {}

afinn:
  url: https://raw.githubusercontent.com/fnielsen/afinn/1d6dfd2b2b8a604eafdd2d175b7a682a0ea0217d/afinn/data/
  files:
    resources/afinn/AFINN-111.txt: {size: 28093, sha256: 4703e14ed5ce7cb73591037cf21a202c0bdf8bdac06392808a1d5606ecf77a06}
    resources/afinn/AFINN-emoticon-8.txt: {size: 694, sha256: 3ac601e37182b0ba183ce90d7b1ad41bed1ed371f5cb758bf577f0285e746e17}
    resources/afinn/AFINN-en-165.txt: {size: 39467, sha256: 3a06ace6047b203fc1adff0dd3d498ff68528d9206b84242fbce4fc2083a389b}

sentiwordnet:
  url: https://raw.githubusercontent.com/aesuli/SentiWordNet/master/data/
  files:
    resources/sentiwordnet/SentiWordNet_3.0.0.txt.gz: {}

emoji-ranking:
  url: https://www.clarin.si/repository/xmlui/bitstream/handle/11356/1048/
  files:
    resources/emoji-sentiment-ranking/Emoji_Sentiment_Data_v1.0.csv: {size: 78880, sha256: 97465d4cf7e039fdca3f567310a4a9c225aa75e194945ccdb752df415ac6c201}

sentistrength:
  url: http://sentistrength.wlv.ac.uk/SentStrength_Data_Sept2011.zip
  restricted: true
  files:
    resources/sentistrength/english/EmotionLookupTable.txt: {member: "SentStrength_Data_Sept2011*/EmotionLookupTable.txt"}
    resources/sentistrength/english/EmoticonLookupTable.txt: {member: "SentStrength_Data_Sept2011*/EmoticonLookupTable.txt"}
    resources/sentistrength/english/BoosterWordList.txt: {member: "SentStrength_Data_Sept2011*/BoosterWordList.txt"}
    resources/sentistrength/english/IdiomLookupTable.txt: {member: "SentStrength_Data_Sept2011*/IdiomLookupTable.txt"}

sentistrength-translations:
  by_hand: The makers' page links to each translation. Keep the language's English name in the name of its archive or directory.
  files:
    resources/sentistrength/spanish/EmotionLookupTable.txt: {member: "*spanish*/EmotionLookupTable.txt"}
    resources/sentistrength/spanish/EmoticonLookupTable.txt: {member: "*spanish*/EmoticonLookupTable.txt"}
    resources/sentistrength/spanish/BoosterWordList.txt: {member: "*spanish*/BoosterWordList.txt"}
    resources/sentistrength/arabic/EmotionLookupTable.txt: {member: "*arabic*/EmotionLookupTable.txt"}
    resources/sentistrength/arabic/EmoticonLookupTable.txt: {member: "*arabic*/EmoticonLookupTable.txt"}
    resources/sentistrength/arabic/BoosterWordList.txt: {member: "*arabic*/BoosterWordList.txt"}

cmu-clusters:
  url: https://www.cs.cmu.edu/~ark/TweetNLP/clusters/
  restricted: true
  files:
    resources/cmu-brown-clusters/50mpaths2.txt.gz: {member: "50mpaths2", size: 5408457, sha256: 67bdd062869a58949a1d6a3def0fcadc9c835ad63ed27dfc7dde36b79c929169}

ark-tags:
  url: https://raw.githubusercontent.com/brendano/ark-tweet-nlp/72755ccd1b29ba8e1dbbb49efe57ba9723c0013b/data/twpos-data-v0.3/oct27.splits/
  files:
    resources/ark-twpos/oct27.dev: {size: 36996, sha256: 046e9c57ed2549b4dec08a9a7bccf8ec7f742faaa7b55d840408f2dfd1356851}
    resources/ark-twpos/oct27.test: {size: 53792, sha256: 77f868fcd300d0acdd7bb8db28c961fcbe50d9cd0d48046e8fbec4b9f86bf814}
    resources/ark-twpos/oct27.train: {size: 110737, sha256: e55a63da62838a28b308bd1be0b5c903ac242ef208dc59838f4b39aa33b11948}

glove-twitter:
  url: https://nlp.stanford.edu/data/glove.twitter.27B.zip
  files:
    resources/glove-twitter-25d-subset/glove.twitter.25d.subset.DERIVED.txt: {member: "glove.twitter.27B.25d.txt"}

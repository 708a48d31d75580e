tables:
  swiss-chocolate:
    settings: {dataset: semeval-2013, recipe: swiss-chocolate-2015}
    kinds: [groups]
    on: [twitter2013, twitter2014]
  nrc-message:
    settings: {dataset: semeval-2013, recipe: nrc-2013}
    kinds: [groups]
    on: [twitter2013, sms2013]
  nrc-term:
    settings: {dataset: semeval-2013-term, recipe: nrc-2013-term}
    kinds: [groups]
    on: [twitter2013, sms2013]

about: The SMS Spam Collection
makers: Almeida and Gómez Hidalgo
terms: free to use
page: http://www.dt.fee.unicamp.br/~tiago/smsspamcollection/
train: [corpora/sms-spam/SMSSpamCollection]

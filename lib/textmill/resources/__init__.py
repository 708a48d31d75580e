"""External resources: their catalogue and downloads, lexicons, word vectors and encoders."""

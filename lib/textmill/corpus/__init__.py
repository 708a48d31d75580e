"""The corpus: an Arrow table of the rows in users' files, with its labels and splits."""

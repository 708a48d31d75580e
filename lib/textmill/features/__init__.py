"""Feature extraction: from documents to raw blocks, without access to labels."""

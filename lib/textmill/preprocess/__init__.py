"""Tokenizers, mutations, splitters and annotators."""

"""Transformers fitted on raw blocks: vocabulary, statistics, weighting and derived blocks."""

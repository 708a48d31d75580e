"""Conversion of a predictor's scores to probabilities, labels and class prevalences."""

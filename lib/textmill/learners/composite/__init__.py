"""Learners composed of other recipes."""

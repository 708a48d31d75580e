"""The saved model: predictions, explanations, novelty and drift. It imports no fitting code."""

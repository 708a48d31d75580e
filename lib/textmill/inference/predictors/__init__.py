"""The predictors of the built-in learners. They load from state, and hold no fitting code."""

"""Pseudo-labels for unlabelled texts, inferred from class names and any labelled rows."""

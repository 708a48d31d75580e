"""The textmill command."""

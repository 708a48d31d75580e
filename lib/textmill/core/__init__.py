"""Errors, files, archives, settings and array operations."""

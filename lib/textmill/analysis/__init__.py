"""Ablation, selection, comparison, audit and active learning."""

"""The stage graph, the fold runner, tuning and evaluation."""

"""The store, executors, memory limits, progress and costs. Nothing here affects a result."""

"""Randomized long-running checks. Each module runs from the command line."""

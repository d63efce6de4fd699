"""The `scoring` of a search: the core's named metrics, and Python scorers for each backend."""

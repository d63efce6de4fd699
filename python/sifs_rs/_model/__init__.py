"""Fitted models, and their construction from the core's results. It imports no scikit-learn."""

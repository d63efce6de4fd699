"""Models that fit themselves, without scikit-learn. The command uses them directly."""

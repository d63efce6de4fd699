"""Data files, and models and paths on disk."""

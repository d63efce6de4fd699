"""Paths of the repository and of the stored test data."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FORMATS_DIRECTORY = ROOT / "tests" / "formats"
HARD_PROBLEMS_DIRECTORY = ROOT / "tests" / "hard_problems"

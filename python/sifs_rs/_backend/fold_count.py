"""How many of the default folds a search needs, where each fold costs a fit of its own."""

import math

from .._specs import Floats, SearchSpec
from .folds import N_FOLDS

# Grid points are compared on at least this many test rows outside the largest class.
MIN_TEST_ROWS = 1500
# A regression needs this many times more, since a few rows can dominate a squared error.
REGRESSION_ROW_FACTOR = 10
# These scores are means over the rows, so a rare class does not make them noisy.
MEAN_SCORES = (None, "accuracy", "neg_log_loss")


def can_skip_folds(spec: SearchSpec) -> bool:
    """Whether the folds serve only to rank points by a mean over the rows."""
    needs_all_folds = spec.one_standard_error or spec.calibrates or spec.tunes_thresholds
    return spec.scorer is None and spec.scoring in MEAN_SCORES and not needs_all_folds


def count_sufficient_folds(label_weights: Floats, squared_weight_sum: float) -> int:
    """Return how many of `N_FOLDS` folds test enough rows.

    `label_weights` has the total weight of each label, or one total in regression, and
    `squared_weight_sum` is over the rows. Together they give Kish's effective sample size.
    """
    total = label_weights.sum()
    is_regression = len(label_weights) == 1
    fraction = 1 / REGRESSION_ROW_FACTOR if is_regression else 1 - label_weights.max() / total
    row_count = fraction * total**2 / squared_weight_sum
    return math.ceil(N_FOLDS * MIN_TEST_ROWS / max(row_count, MIN_TEST_ROWS))

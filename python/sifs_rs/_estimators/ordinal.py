"""Detection of integer labels that are ordinal values, such as ratings, and not classes."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2
from sklearn.feature_selection import f_classif, r_regression

from .._validation.matrix import spec_to_array
from .._validation.task import Task

# The probability that any noise column is found to depend on y.
SIGNIFICANCE_LEVEL = 0.05
# A trend explains 3/4 of a column that marks the first of three classes, and less with more.
MIN_TREND_FRACTION = 0.8
MIN_COLUMN_TREND_FRACTION = 0.25


def has_ordinal_labels(task: Task) -> bool:
    """Whether a task's classes are integers on which the columns depend linearly."""
    if task.is_multilabel or task.n_scores < 3 or task.y.dtype.kind not in "iuf":
        return False
    X = spec_to_array(task.features.spec)
    y = task.y
    if (weights := task.problems.sample_weight) is not None:
        rows = np.flatnonzero(weights)
        X = X[rows]
        y = y[rows]
    return has_linear_trend(X, y, in_every_column=True)


def has_linear_trend(X: Any, y: NDArray[Any], in_every_column: bool = False) -> bool:
    """Whether a linear trend in y explains nearly as much of X as the class means do.

    With `in_every_column`, one column that marks a class without any trend makes it False.
    """
    class_count = len(np.unique(y))
    between_dof = class_count - 1
    within_dof = len(y) - class_count
    # Constant columns give NaN, which passes no test below.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        trend_r_squared = r_regression(X, y.astype(np.float64), force_finite=False) ** 2
        ratios, p_values = f_classif(X, y)
        class_r_squared = 1 - within_dof / (between_dof * ratios + within_dof)
    level = SIGNIFICANCE_LEVEL / X.shape[1]
    has_trend = len(y) * trend_r_squared > chi2.isf(level, 1)
    is_dependent = (has_trend | (p_values < level)) & np.isfinite(trend_r_squared + class_r_squared)
    # Class means have more degrees of freedom than a line, and so explain more by chance.
    chance_r_squared = (between_dof - 1) * (1 - class_r_squared[is_dependent]) / max(within_dof, 1)
    trend_r_squared, class_r_squared = (
        trend_r_squared[is_dependent],
        class_r_squared[is_dependent] - chance_r_squared,
    )
    if in_every_column and (trend_r_squared < MIN_COLUMN_TREND_FRACTION * class_r_squared).any():
        return False
    return bool(
        has_trend.any() and trend_r_squared.sum() > MIN_TREND_FRACTION * class_r_squared.sum()
    )

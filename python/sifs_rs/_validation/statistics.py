"""Statistics of the columns of X, and keys that identify its rows by their content."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .. import _core
from .._specs import Floats, MatrixSpec
from .matrix import Features, as_spec

# A variance below this fraction of the mean square is rounding error.
MIN_RELATIVE_VARIANCE = 1e-12
DENSITY_DECIMALS = 11


class ColumnStatistics(NamedTuple):
    """Weighted by the sample weights. Empty columns may be omitted from the arrays."""

    densities: Floats
    """The fraction of rows in which each column is not 0."""
    std_devs: Floats
    magnitudes: Floats
    """The geometric mean of each column's non-zero absolute values, which is robust to outliers."""
    row_count: int
    column_count: int

    @classmethod
    def from_sums(cls, means: Floats, row_count: int, column_count: int) -> Self:
        """`means` is the result of `_core.sum_column_powers` for weights that sum to 1."""
        densities, centers, squares, logs = means.reshape(-1, 4).T
        variances = squares - centers**2
        variances[variances <= MIN_RELATIVE_VARIANCE * squares] = 0
        magnitudes = np.exp2(logs / np.where(densities > 0, densities, 1))
        # A density can equal a threshold exactly, so the order of summation must not decide.
        return cls(
            densities.round(DENSITY_DECIMALS),
            np.sqrt(variances),
            magnitudes,
            row_count,
            column_count,
        )

    def draw_projections(self, seed: int) -> Floats:
        """Return two random directions on standardized columns, each on half of those that vary."""
        varying = np.flatnonzero(self.std_devs)
        entries = np.random.default_rng(seed).uniform(-1, 1, len(varying)) / self.std_devs[varying]
        projections = np.zeros((2, len(self.std_devs)))
        for half in range(2):
            projections[half, varying[half::2]] = entries[half::2]
        return projections


def compute_row_keys(X: MatrixSpec, projections: Floats) -> Floats:
    """Return two keys for each row. Their order does not depend on the columns' units."""
    return _core.Predictor(as_spec(projections)).predict(X).reshape(-1, 2)


class MatrixProfile:
    """A matrix in memory, whose statistics are computed on first use."""

    def __init__(self, features: Features, weights: Floats | None) -> None:
        self.features = features
        self.weights = weights

    @cached_property
    def statistics(self) -> ColumnStatistics:
        spec = self.features.spec
        weights = np.ones(spec.shape[0]) if self.weights is None else self.weights
        weights = weights / weights.max()
        means = _core.sum_column_powers(spec, weights / weights.sum())
        row_count = int(np.count_nonzero(weights))
        return ColumnStatistics.from_sums(means, row_count, self.features.n_features)

    def compute_row_keys(self, seed: int) -> Floats:
        return compute_row_keys(self.features.spec, self.statistics.draw_projections(seed))

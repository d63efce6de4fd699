"""Statistics of regression targets on a cluster. Quantiles equal those of the local backend."""

from typing import Any

import numpy as np

from ... import _core
from ..._specs import Floats, TargetsSpec
from ..._validation.robust import compute_robust_std_dev
from .shards import Shards
from .worker import Rows

BINS = 1024


class DaskTargets:
    """The `TargetStatistics` of the targets on a cluster."""

    def __init__(self, shards: Shards) -> None:
        self.shards = shards
        (negated_min, self.max), self.total_weight = self.shards.reduce_rows(
            _compute_extent, center=None
        )
        self.min = -negated_min

    def compute_quantile(self, fraction: float, center: float | None = None) -> float:
        """Each iteration computes a histogram of a range, and narrows the range to one bin."""
        (negated_low, high), total_weight = self.shards.reduce_rows(_compute_extent, center=center)
        low = -negated_low
        remaining_weight = _core.subtract_rounding_margin(fraction) * total_weight
        while low < high:
            (negated_lows, highs), bin_weights = self.shards.reduce_rows(
                _compute_histogram, center=center, low=low, high=high
            )
            cumulative = np.cumsum(bin_weights)
            index = min(
                np.searchsorted(cumulative, remaining_weight), np.flatnonzero(bin_weights)[-1]
            )
            remaining_weight -= cumulative[index] - bin_weights[index]
            # If rounding left `remaining_weight` at 0, the next search could select an empty bin.
            remaining_weight = max(remaining_weight, np.finfo(float).tiny)
            low = -negated_lows[index]
            high = highs[index]
        return float(low)

    def compute_std_dev(self, center: float, limit: float) -> float:
        return self._compute_moments(center, limit)[1]

    def _compute_moments(self, center: float, limit: float) -> tuple[float, float]:
        """Return the mean and the standard deviation, clipped to `center ± limit`."""
        sums = self.shards.reduce_rows(_sum_clipped_moments, center=center, limit=limit)
        mean, mean_square = sums[1] / self.total_weight
        return center + mean, float(np.sqrt(max(0, mean_square - mean**2)))

    def compute_summary(self) -> tuple[TargetsSpec, float]:
        """Return the statistics for the core, and the standard deviation, which may be 0."""
        median = self.compute_quantile(0.5)
        mean, std_dev = self._compute_moments(median, np.inf)
        robust_std_dev = compute_robust_std_dev(self, median)
        return TargetsSpec(
            self.min, self.max, mean, std_dev or robust_std_dev, robust_std_dev
        ), std_dev


def _compute_extent(rows: Rows, center: float | None) -> list[Any]:
    """Return `[-min, max]` and the total weight. Negating the minimum lets `add_sums` reduce it."""
    values, weights = _select_weighted_values(rows, center)
    return [np.array([-values, values]).max(axis=1, initial=-np.inf), weights.sum()]


def _compute_histogram(rows: Rows, center: float | None, low: float, high: float) -> list[Any]:
    """Return `_compute_extent` for each bin of a range. `low` and `high` fall in different bins."""
    values, weights = _select_weighted_values(rows, center)
    is_inside = (low <= values) & (values <= high)
    values = values[is_inside]
    scale = max(abs(low), abs(high))
    positions = (values / scale - low / scale) / (high / scale - low / scale)
    bins = (positions * (BINS - 1)).astype(np.intp)
    ends = np.full((2, BINS), -np.inf)
    np.maximum.at(ends[0], bins, -values)
    np.maximum.at(ends[1], bins, values)
    return [ends, np.bincount(bins, weights[is_inside], BINS)]


def _select_weighted_values(rows: Rows, center: float | None) -> tuple[Floats, Floats]:
    has_weight = rows.weights > 0
    y = rows.y[has_weight]
    return y if center is None else abs(y - center), rows.weights[has_weight]


def _sum_clipped_moments(rows: Rows, center: float, limit: float) -> list[Any]:
    deviations = np.clip(rows.y - center, -limit, limit)
    return [0.0, np.array([rows.weights @ deviations, rows.weights @ deviations**2])]

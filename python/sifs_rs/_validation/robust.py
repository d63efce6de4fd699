"""The robust standard deviation of regression targets, under the core's outlier rule."""

from typing import Protocol

import numpy as np

from .. import _core
from .._specs import Floats


class TargetStatistics(Protocol):
    """Weighted statistics of regression targets, in memory or on a cluster."""

    def compute_quantile(self, fraction: float, center: float | None = None) -> float:
        """Return a quantile of the targets or, given a `center`, of their distances from it."""

    def compute_std_dev(self, center: float, limit: float) -> float:
        """Return the standard deviation of the targets, clipped to `center ± limit`."""


def compute_robust_std_dev(targets: TargetStatistics, median: float) -> float:
    """Return the standard deviation with outliers clipped. A constant y gives |y|, or 1."""
    limit = _core.compute_target_limit(lambda fraction: targets.compute_quantile(fraction, median))
    return targets.compute_std_dev(median, limit) or abs(median) or 1.0


class LocalTargets:
    """The `TargetStatistics` of a vector in memory."""

    def __init__(self, y: Floats, weights: Floats | None) -> None:
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        self.y = y[weights > 0]
        self.weights = weights[weights > 0]

    def compute_quantile(self, fraction: float, center: float | None = None) -> float:
        values = self.y if center is None else abs(self.y - center)
        return _core.compute_quantile(values, self.weights, fraction)

    def compute_std_dev(self, center: float, limit: float) -> float:
        deviations = self.y - center
        if limit == np.inf:
            limit = float(abs(deviations).max())
        if limit == 0:
            return 0.0
        # Dividing by the limit keeps the squares from overflowing.
        scaled = np.clip(deviations, -limit, limit) / limit
        mean = np.average(scaled, weights=self.weights)
        variance = np.average((scaled - mean) ** 2, weights=self.weights)
        return limit * float(np.sqrt(variance)) or limit

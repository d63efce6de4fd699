"""The model that ignores X."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._specs import Floats
from .path import PathModel

# A logit whose probability is 1, to within rounding.
SATURATED_LOGIT = 40.0


def build_constant_model(
    y: Any, weights: Floats | None, classes: NDArray[Any] | None, n_features: int
) -> PathModel:
    """Return the model that predicts the majority class, the majority labels, or the mean."""
    if classes is None:
        intercept = np.array([np.average(y, weights=weights)])
    else:
        scores = 2 * compute_class_fractions(y, weights, classes) - 1
        intercept = scores[1:] if len(classes) == 2 and y.ndim == 1 else scores
    return PathModel(
        coef=sp.csr_array((len(intercept), n_features)),
        intercept=intercept,
        classes=classes,
        alpha=0.0,
        beta=0.0,
        gap=0.0,
        feature_names=None,
    )


def compute_class_fractions(y: Any, weights: Floats | None, classes: NDArray[Any]) -> Floats:
    if y.ndim == 2:
        weights = np.ones(y.shape[0]) if weights is None else weights
        return np.asarray(weights @ y / weights.sum())
    class_indices = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
    totals = np.bincount(class_indices, weights, len(classes))
    return np.asarray(totals / totals.sum())

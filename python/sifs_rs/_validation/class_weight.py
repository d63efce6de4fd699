"""Class weights, and the total weight of the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._specs import Floats
from .options import check_choice
from .vectors import as_vector


def apply_class_weight(class_weight: Any, y: NDArray[Any], weights: Floats | None) -> Floats | None:
    """Return the sample weights multiplied by the weight of each row's class."""
    if class_weight is None:
        return weights
    classes, class_indices = np.unique(y, return_inverse=True)
    weights = np.ones(len(y)) if weights is None else weights
    if isinstance(class_weight, dict):
        # `tolist` can turn dates and durations into integers.
        labels = list(classes) if classes.dtype.kind in "mM" else classes.tolist()
        return np.asarray(weights * _as_class_factors(class_weight, labels)[class_indices])
    check_choice(class_weight, "class_weight", "balanced")
    totals = np.bincount(class_indices, weights)
    return np.asarray(weights / np.where(totals > 0, totals, 1)[class_indices])


def compute_total_weight(
    class_weight: Any, weights: Floats | None, class_weighted: Floats | None, n_rows: int
) -> float:
    """Return the n of 1/(C·n). A dict of class weights changes it, and "balanced" does not."""
    summed = class_weighted if isinstance(class_weight, dict) else weights
    with np.errstate(over="ignore"):
        return float(n_rows if summed is None else summed.sum())


def _as_class_factors(class_weight: dict[Any, Any], classes: list[Any]) -> Floats:
    unknown = class_weight.keys() - classes
    missing = [c for c in classes if c not in class_weight]
    # Extra keys alone are allowed, since a fold may lack a class.
    if unknown and missing:
        raise ValueError(f"class_weight has {list(unknown)}, which y lacks, and lacks {missing}")
    factors = as_vector([class_weight.get(c, 1.0) for c in classes], "class_weight")
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, got {class_weight}"
        )
    return factors

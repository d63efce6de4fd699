"""Bounds on the coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._specs import BoundsSpec, Floats
from .frames import align_to_columns
from .matrix import Features, as_real_array


def as_bounds(
    bounds: Any, names: NDArray[Any] | None, features: Features, unpenalized: Sequence[int] = ()
) -> BoundsSpec | None:
    """Return the bounds on the core's columns, unless none is finite."""
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list):
        raise ValueError(f"bounds must be a pair (lower, upper), such as (0, None); got {bounds!r}")
    if len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), but has {len(bounds)} entries")
    lower = _as_bound_vector(bounds[0], "lower", -np.inf, names, features)
    upper = _as_bound_vector(bounds[1], "upper", np.inf, names, features)
    is_bounded = np.isfinite(lower) | np.isfinite(upper)
    for index in unpenalized:
        if not is_bounded[index]:
            continue
        column = index if features.columns is None else features.columns[index]
        raise ValueError(
            f"column {_format_column(column, names)} is unpenalized, and so cannot have bounds: "
            "give None for it on both sides, or use a penalty_factor of 0"
        )
    return BoundsSpec(lower, upper) if is_bounded.any() else None


def _as_bound_vector(
    bounds: Any, side: str, no_bound: float, names: NDArray[Any] | None, features: Features
) -> Floats:
    parameter = f"the {side} side of bounds"
    ordered = align_to_columns(bounds, names, features.n_features, parameter, no_bound)
    if ordered is None or isinstance(ordered, list | tuple) or np.asarray(ordered).dtype == object:
        entries = np.asarray(ordered, object)
        ordered = np.where(np.equal(entries, np.array(None)), no_bound, entries).tolist()
    values = as_real_array(ordered, parameter).astype(np.float64)
    if values.ndim > 1:
        raise ValueError(f"{parameter} must have one dimension, but has shape {values.shape}")
    is_allowed = values <= 0 if side == "lower" else values >= 0
    if not is_allowed.all():
        k = np.flatnonzero(~is_allowed)[0]
        location = (
            f" for column {_format_column(k, names)}"
            if values.ndim and k < features.n_features
            else ""
        )
        raise ValueError(
            f"bounds must have lower <= 0 <= upper, but the {side} one is "
            f"{values.flat[k]}{location}"
        )
    if values.ndim == 0:
        return np.full(features.spec.shape[1], values)
    return features.select(values, parameter)


def _format_column(column: Any, names: NDArray[Any] | None) -> str:
    return str(column) if names is None else repr(names[column])

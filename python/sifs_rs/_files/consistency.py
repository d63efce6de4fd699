"""Validation of a loaded model or path: a checksum shows only that the bytes are unchanged."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._model.fitted import MAX_FEATURES
from .._model.path import SVMPath
from .._validation.matrix import MAX_DIMENSION
from .._validation.task import count_scores

PER_MODEL_FIELDS = {
    "alphas": "f",
    "objectives": "f",
    "gaps": "f",
    "converged": "b",
    "n_nonzero": "i",
    "n_screened_features": "i",
    "n_screened_zero": "i",
    "n_screened_one": "i",
    "n_at_bound": "i",
    "n_iter": "i",
    "screening_seconds": "f",
    "solving_seconds": "f",
}
# The field that holds a calibration, indexed by `Link.is_softmax`.
LINK_FIELDS = ("sigmoids", "softmax")
OPTIONS = {
    "loss": str,
    "gamma": float,
    "epsilon": float,
    "multi_class": str,
    "fit_intercept": bool,
    "standardize": bool,
    "tol": float,
}


def require_field(condition: Any, field: str) -> None:
    if not condition:
        raise ValueError(
            f"the file is corrupt: {field} is invalid or inconsistent with the other fields"
        )


def check_model(state: dict[str, Any], is_multilabel: bool) -> None:
    coef = state["coef_"]
    names = state["feature_names_in_"]
    n_scores = _check_coefs(coef, state["intercept_"], state.get("classes_"))
    label_formats = ("dense", "sparse") if is_multilabel else (None,)
    require_field(state["options"].get("multilabel") in label_formats, "the form of the labels")
    if is_multilabel:
        n_scores = len(state["classes_"])
    require_field("classes_" not in state or state["classes_"] is not None, "the list of classes")
    require_field(
        coef.shape[:1] == state["intercept_"].shape == (n_scores,), "the number of classes"
    )
    require_field(0 < coef.shape[1] <= MAX_FEATURES, "the number of features")
    require_field(names is None or names.shape == coef.shape[1:], "the list of feature names")
    for name in state.keys() & {"alpha_", "beta_", "dual_gap_", "best_score_"}:
        require_field(isinstance(state[name], float), name)
    require_field(
        state["softmax"] is None or (n_scores > 1 and not is_multilabel), "the calibration"
    )
    for link_coefs in (state[name] for name in LINK_FIELDS if state[name] is not None):
        is_valid = _is_array(link_coefs, "f", (n_scores, 2)) and np.isfinite(link_coefs).all()
        require_field(is_valid and "classes_" in state, "the calibration")
    thresholds = state["threshold_"]
    require_field(thresholds is None or _is_array(thresholds, "f", (n_scores,)), "the threshold")
    require_field(state["support_bits"].dtype == np.uint8, "the list of support vectors")
    _check_options(state["options"])


def check_path(path: SVMPath) -> None:
    n_scores = _check_coefs(path.coefs, path.intercepts, path.classes)
    shape = (len(path.betas), len(path.triggers[0]))
    require_field(min(shape) > 0 and _is_array(path.betas, "f", shape[:1]), "the grid")
    for name, kind in PER_MODEL_FIELDS.items():
        require_field(_is_array(getattr(path, name), kind, shape), name)
    by_score = shape if n_scores == 1 else (*shape, n_scores)
    require_field(path.intercepts.shape == by_score, "an intercept")
    for size in (path.n_samples, path.n_weighted_samples, path.n_features):
        require_field(type(size) is int and 0 < size < 2**63, "the shape of the data")
    require_field(path.n_features <= MAX_DIMENSION, "the number of features")
    require_field(path.coefs.shape == (path.alphas.size, n_scores * path.n_features), "the weights")
    require_field(
        path.duals is None or _is_array(path.duals, "f", (*by_score, path.n_samples)), "a dual"
    )
    names = path.feature_names
    require_field(names is None or names.shape == (path.n_features,), "the list of feature names")
    _check_options(path.options)


def _check_options(options: dict[str, Any]) -> None:
    for name, kind in OPTIONS.items():
        require_field(isinstance(options[name], kind), f"the option {name}")
    total_weight = options.get("total_weight", 1.0)
    require_field(isinstance(total_weight, float) and total_weight > 0, "the total weight")
    # A later release may add options, so unknown ones need only be scalars.
    is_scalar = (
        v is None or isinstance(v, str | float | int) for pair in options.items() for v in pair
    )
    require_field(all(is_scalar), "an option")


def _is_array(value: Any, kind: str, shape: tuple[int, ...]) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == kind and value.shape == shape


def _check_coefs(coefs: sp.csr_array, intercepts: Any, classes: Any) -> int:
    """Return the number of scores that a row gets from one model."""
    if classes is not None:
        require_field(classes.ndim == 1 and len(classes) >= 2, "the list of classes")
        is_label = (isinstance(c, str | int) or float(c).is_integer() for c in classes.tolist())
        require_field(all(is_label), "a class")
    require_field(sp.issparse(coefs) and coefs.has_canonical_format, "the weights")
    for values in (coefs.data, intercepts):
        require_field(values.dtype == np.float64 and np.isfinite(values).all(), "a weight")
    return count_scores(classes)

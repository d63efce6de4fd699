"""LIBLINEAR's text format for models."""

from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._model.fitted import FittedModel

WEIGHTS_PER_WRITE = 2**16
# The format is dense, and LIBLINEAR needs 2 GB to read this many.
MAX_WEIGHTS = 2**28


def write_liblinear(model: FittedModel, stream: BinaryIO) -> None:
    """Write a model from which LIBLINEAR makes the same predictions."""
    n_scores, n_features = model._coefs.shape
    if model._multilabel:
        raise ValueError(
            "LIBLINEAR's format has one class for each row, but the model is multilabel"
        )
    if model._requires_offset:
        raise ValueError(
            "the model was fitted with an offset, and LIBLINEAR's predict takes none: use ONNX"
        )
    if n_scores * n_features > MAX_WEIGHTS:
        raise ValueError(
            f"LIBLINEAR's format stores all {n_scores * n_features} weights, zeros too, and "
            f"the limit is {MAX_WEIGHTS}: hash into fewer features"
        )
    by_feature = sp.csr_array(model._coefs.T)
    has_bias = model.intercept_.any()
    header = (
        f"{_describe_targets(model._classes, model._fitted_options['loss'])}\n"
        f"nr_feature {n_features}\n"
        f"bias {1 if has_bias else -1}\n"
        "w\n"
    )
    stream.write(header.encode())
    step = max(1, WEIGHTS_PER_WRITE // n_scores)
    for start in range(0, n_features, step):
        stream.write(_format_rows(by_feature[start : start + step].toarray().tolist()))
    if has_bias:
        stream.write(_format_rows(np.atleast_2d(model.intercept_).tolist()))


def _describe_targets(classes: NDArray[Any] | None, loss: str) -> str:
    if classes is None:
        return "solver_type L2R_L1LOSS_SVR_DUAL\nnr_class 2"
    if classes.dtype.kind not in "biuf" or abs(classes.astype(float)).max() >= 2**31:
        raise ValueError(f"LIBLINEAR's labels are 32-bit integers, but the model has {classes}")
    # With two classes, LIBLINEAR gives a positive score to the one listed first.
    labels = " ".join(
        str(int(label)) for label in (classes[::-1] if len(classes) == 2 else classes)
    )
    # LIBLINEAR's `predict` uses the solver's name only to tell whether there are probabilities.
    solver = "L1R_LR" if loss == "logistic" else "L1R_L2LOSS_SVC"
    return f"solver_type {solver}\nnr_class {len(classes)}\nlabel {labels}"


def _format_rows(rows: list[list[float]]) -> bytes:
    return "".join("".join(f"{w:.17g} " for w in row) + "\n" for row in rows).encode()

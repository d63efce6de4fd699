"""The scores of linear models, which the core computes, and predictions from them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .. import _core
from .._specs import Floats, Indices
from .._validation.matrix import as_operand, as_spec, check_width

# Rows are scored in batches of about this many scores, to bound the memory of many models.
BATCH_SCORES = 2**21


class LinearPredictor:
    """Computes `X @ coefs.T + intercepts` for any number of X. `coefs` is dense or CSR."""

    def __init__(self, coefs: Any, intercepts: Floats) -> None:
        if isinstance(coefs, np.ndarray):
            coefs = np.ascontiguousarray(coefs, np.float64)
        elif not coefs.has_sorted_indices:
            coefs = coefs.sorted_indices()
        self.n_models, self.n_features = coefs.shape
        self.intercepts = intercepts
        self.core = _core.Predictor(as_spec(coefs))

    def __call__(self, X: Any, rows: NDArray[np.uint32] | None = None) -> Floats:
        """With `rows`, X is not validated, and must be canonical CSR or dense in C order."""
        spec = as_spec(X)
        check_width(spec, self.n_features)
        scores = self.core.predict(spec, rows).reshape(-1, self.n_models)
        scores += self.intercepts
        return scores

    def iterate_batches(self, X: Any, is_canonical: bool = False) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of rows with their scores. An X that `is_canonical` is not validated."""
        n_rows = X.shape[0]
        if not is_canonical:
            if is_one_batch(X, self.n_models):
                yield slice(None), self(X)
                return
            # An error in a batch would give the row's index within that batch.
            X = as_operand(X, self.n_features)
        step = max(1, BATCH_SCORES // self.n_models)
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            if is_canonical:
                yield rows, self(X, np.arange(start, rows.stop, dtype=np.uint32))
            else:
                yield rows, self(X[rows])


def is_one_batch(X: Any, model_count: int) -> bool:
    """Scores that are far smaller than X are not worth batches, which validate it twice."""
    score_count = X.shape[0] * model_count
    return bool(score_count <= BATCH_SCORES or score_count <= X.size // 8)


def find_used_features(coefs: sp.csr_array) -> Indices:
    """Return the columns that have any entry."""
    if coefs.shape[1] <= 8 * coefs.nnz:
        is_used = np.zeros(coefs.shape[1], bool)
        is_used[coefs.indices] = True
        return np.flatnonzero(is_used)
    return np.unique(coefs.indices).astype(np.intp)


def squeeze_scores(scores: Floats) -> Floats:
    """Return (n,) if there is one score for each row, or else (n, K)."""
    return scores[:, 0] if scores.shape[1] == 1 else scores


def predict_class_indices(scores: Floats, n_classes: int) -> Indices:
    """Return the class index of each score or, with more than two classes, of the last axis."""
    return (scores > 0).astype(np.intp) if n_classes == 2 else np.asarray(scores.argmax(axis=-1))


def predict_from_scores(scores: Floats, classes: NDArray[Any] | None) -> NDArray[Any]:
    """Return the class for each score or, in regression, the score itself."""
    return scores if classes is None else classes.take(predict_class_indices(scores, len(classes)))

"""The state of a fitted estimator, and its predictions."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._memory import fits_in_memory
from .._specs import Floats, Indices
from .._text import warn
from .._validation.matrix import is_dask
from .._validation.vectors import check_offset
from .fitted_options import AUTO_LOSS
from .linear import (
    LinearPredictor,
    find_used_features,
    is_one_batch,
    predict_from_scores,
    squeeze_scores,
)
from .link import CALIBRATION_ATTRIBUTES, LOGISTIC_LINK, SOFTMAX_LINK, Link, get_calibration
from .path import PathModel
from .prediction import compute_scores, score_batches

# `coef_` is dense, as scikit-learn expects, and one row of this many coefficients takes 2 GB.
MAX_FEATURES = 2**28
# Dense coefficients score rows faster. They are stored dense if that takes at most
# DENSE_CELLS_PER_NONZERO cells for each non-zero, plus MIN_DENSE_CELLS.
DENSE_CELLS_PER_NONZERO = 3
MIN_DENSE_CELLS = 2**12
INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_")
# The attributes that only some fits set, or that come from a model file.
OPTIONAL_ATTRIBUTES = (
    *("coef_", "support_", "_deferred_support", "index_base_", "threshold_"),
    *CALIBRATION_ATTRIBUTES,
)
MODEL_ATTRIBUTES = (
    *("_sparse_coef", "intercept_", "classes_", "alpha_", "beta_", "dual_gap_", "n_iter_"),
    *("_fitted_options", *OPTIONAL_ATTRIBUTES),
)


class FittedModel:
    """One linear model. Pickles store the names of its attributes, private ones included."""

    alpha_: float
    beta_: float
    intercept_: Floats
    # The problem as it was solved, with every "auto" resolved; parameters may have changed since.
    _fitted_options: dict[str, Any]
    _deferred_support: Callable[[], Indices]
    # For a fold's model: the offsets of its test rows, which a scorer cannot pass.
    _default_offset: Floats | None = None

    @cached_property
    def coef_(self) -> Floats:
        """The dense coefficients, computed on first use. Editing them edits the model."""
        if "_sparse_coef" not in vars(self):
            raise AttributeError(f"this {type(self).__name__} is not fitted, and has no coef_")
        n_scores, n_features = self._sparse_coef.shape
        if not fits_in_memory(size := 8 * n_scores * n_features):
            raise MemoryError(
                f"coef_ is dense, and would take {size / 1e9:.1f} GB: use sparse_coef_"
            )
        dense = self._sparse_coef.toarray()
        return np.asarray(dense[0] if self._classes is None else dense)

    @cached_property
    def support_(self) -> Indices:
        """The indices of the support vectors. After a fit on Dask, computed on first use."""
        if "_deferred_support" not in vars(self):
            raise AttributeError(f"this {type(self).__name__} has no support_")
        try:
            support = self._deferred_support()
        except Exception as cause:
            # Dask reports lost data with many types of exception.
            raise AttributeError(
                f"support_ needs the data of the fit, which is no longer available: {cause}"
            ) from cause
        del self._deferred_support
        return support

    def _resolve_support(self) -> None:
        """Compute a pending `support_` now, since a stored model has no access to the data."""
        if "_deferred_support" in vars(self):
            try:
                self.support_ = self.support_  # Reading it computes it.
            except AttributeError as cause:
                warn(f"The model is stored without support_, since {cause}")

    @property
    def _is_fitted(self) -> bool:
        return "coef_" in vars(self) or "_sparse_coef" in vars(self)

    @property
    def _coefs(self) -> Any:
        """One row for each score, dense or CSR."""
        return np.atleast_2d(self.coef_) if "coef_" in vars(self) else self._sparse_coef

    @property
    def _multilabel(self) -> str | None:
        """If y was multilabel: whether it was "dense" or "sparse"."""
        return getattr(self, "_fitted_options", {}).get("multilabel")

    @property
    def _requires_offset(self) -> bool:
        return "offset" in getattr(self, "_fitted_options", ())

    @property
    def _classes(self) -> NDArray[Any] | None:
        return getattr(self, "classes_", None)

    @property
    def _link(self) -> Link | None:
        options = self._fitted_options
        if calibration := get_calibration(self):
            return calibration
        if options["loss"] != "logistic" or AUTO_LOSS in options:
            return None
        return SOFTMAX_LINK if options.get("multi_class") == "joint" else LOGISTIC_LINK

    def _compute_probabilities(self, scores: Floats, is_log: bool = False) -> Floats:
        link = self._link or LOGISTIC_LINK
        return link.compute_probabilities(scores, bool(self._multilabel), is_log)

    def _find_used_features(self) -> Indices:
        return find_used_features(sp.csr_array(self._coefs))

    def _set_model(self, model: PathModel, n_iter: int, options: dict[str, Any]) -> None:
        """Store `model` as the fitted model."""
        for name in OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        if model.classes is not None:
            self.classes_ = model.classes
        self._sparse_coef = model.coef
        self.intercept_ = model.intercept
        self.n_iter_ = n_iter
        self._fitted_options = options
        self.alpha_ = model.alpha
        self.beta_ = model.beta
        self.dual_gap_ = model.gap

    def _set_support(self, support: Indices | Callable[[], Indices]) -> None:
        if callable(support):
            self._deferred_support = support
        else:
            self.support_ = support

    def _select_storage(self) -> None:
        """Make the coefficients dense, if that takes little more memory than their non-zeros."""
        coef = self._sparse_coef
        if _is_dense(coef.shape[0] * coef.shape[1], coef.nnz):
            self.coef_ = self.coef_  # Reading it makes the dense array.
            del self._sparse_coef

    def _apply_thresholds(self, thresholds: Floats) -> None:
        """Subtract the thresholds from the intercepts, and leave any probabilities unchanged."""
        link = self._link
        self.threshold_ = thresholds
        self.intercept_ = self.intercept_ - thresholds
        if link is not None:
            link.shift(thresholds).store_in(self)

    def _compact_coefs(self, state: dict[str, Any]) -> None:
        """In the `state` of a pickle, replace a dense `coef_` that is mostly zeros with CSR."""
        if isinstance(coef := state.get("coef_"), np.ndarray):
            state.pop("_sparse_coef", None)
            # The user may have replaced `coef_` with an array that would not round-trip.
            expected_ndim = 1 if self._classes is None else 2
            round_trips = coef.dtype == np.float64 and coef.ndim == expected_ndim
            if round_trips and not _is_dense(coef.size, int(np.count_nonzero(coef))):
                state["_sparse_coef"] = sp.csr_array(np.atleast_2d(state.pop("coef_")))

    def _validate_features(self, X: Any) -> Any:
        """Return X for scoring. The estimators add scikit-learn's validation."""
        return X

    def _predict(self, X: Any, offset: Any) -> Any:
        if offset is not None or self._requires_offset:
            return predict_from_scores(self._compute_decision(X, offset), self._classes)
        X = self._validate_features(X)
        if self._multilabel or is_dask(X) or not is_one_batch(X, len(self.intercept_)):
            return self._predict_batches(score_batches(X, self._coefs, self.intercept_))
        scores = LinearPredictor(self._coefs, self.intercept_)(X)
        return predict_from_scores(squeeze_scores(scores), self._classes)

    def _predict_batches(self, batches: Iterable[Floats]) -> Any:
        if not self._multilabel:
            return np.concatenate(
                [predict_from_scores(squeeze_scores(z), self._classes) for z in batches]
            )
        if self._multilabel == "dense":
            return np.concatenate([scores > 0 for scores in batches]).astype(int)
        return sp.csr_array(sp.vstack([sp.csr_array(scores > 0) for scores in batches]), dtype=int)

    def _compute_decision(self, X: Any, offset: Any = None) -> Floats:
        return squeeze_scores(self._compute_scores(X, offset)[0])

    def _compute_scores(self, X: Any, offset: Any, *vectors: Any) -> tuple[Floats, list[Any]]:
        """Return a column for each score, and `vectors` in memory."""
        offset = self._default_offset if offset is None else offset
        X = self._validate_features(X)
        check_offset(offset, self._requires_offset, len(self.intercept_))
        return compute_scores(X, self._coefs, self.intercept_, offset, *vectors)


def _is_dense(size: int, n_nonzero: int) -> bool:
    return size <= DENSE_CELLS_PER_NONZERO * n_nonzero + MIN_DENSE_CELLS


def check_feature_limit(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features} features, and an estimator's limit is {MAX_FEATURES}: hash into "
            "fewer features, or use svm_path, which has no limit"
        )

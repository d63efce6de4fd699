"""The scikit-learn interface that all the estimators share: attributes, prediction and pickling."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._docstrings import expand_docstring
from .._model.fitted_options import OPTIONAL_NAMES
from .._training.base import Trainer
from .._validation.frames import get_column_names, unify_sparse_dtype
from .._validation.matrix import is_dask, is_plain_matrix, reject_masked, to_numpy
from .._validation.regularization import compute_c, compute_l1_ratio
from .._validation.task import Data

# For scikit-learn's validation. The core checks values itself, and reports the index of an invalid
# one.
VALIDATION_OPTIONS = {"accept_sparse": True, "ensure_all_finite": False}
# Reading these for the first time allocates a dense array, or reads all the data of a Dask fit.
LAZY_ATTRIBUTES = {"coef_", "support_"}


class SparseModel(Trainer, CallbackSupportMixin, AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model. One subclass defines what it predicts, and another how it is fitted."""

    # SelectFromModel reads this, and would otherwise keep only the coefficients above their mean.
    penalty = "l1"
    _convergence_warning = ConvergenceWarning
    # Metadata routing passes `offset` without a request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"offset": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"offset": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"offset": True}

    @property
    def sparse_coef_(self) -> sp.csr_array:
        """A copy of the coefficients, with one row for each score."""
        check_is_fitted(self)
        return sp.csr_array(self._coefs, copy=True)

    @property
    def C_(self) -> float:
        """The `C` that `alpha_` and `beta_` correspond to."""
        check_is_fitted(self)
        if "total_weight" not in self._fitted_options:
            raise AttributeError("C_ needs the weight of the rows, which this model did not store")
        return compute_c(self.alpha_, self.beta_, self._fitted_options["total_weight"])

    @property
    def l1_ratio_(self) -> float:
        """The `l1_ratio` that `alpha_` and `beta_` correspond to."""
        check_is_fitted(self)
        return compute_l1_ratio(self.alpha_, self.beta_)

    @property
    def standardize_(self) -> bool:
        """Whether the penalties applied to standardized columns."""
        check_is_fitted(self)
        return bool(self._fitted_options["standardize"])

    @expand_docstring
    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Predict the class, the labels or the value of each row.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray or csr_array of shape (n_samples,) or (n_samples, n_labels)
            Multilabel predictions are a matrix of 0 and 1, which is sparse if y was.
        """
        return self._predict(X, offset)

    def _compute_metric(self, metric: Callable[..., Any], data: Data) -> float:
        X, y, sample_weight, offset = map(to_numpy, data)
        if is_dask(X):
            scores, (y, sample_weight) = self._compute_scores(X, offset, y, sample_weight)
            predicted = self._predict_batches([scores])
        else:
            predicted = self.predict(X, offset=offset)
        return float(metric(y, predicted, sample_weight=sample_weight))

    def get_support(self, indices: bool = False) -> NDArray[Any]:
        """Return the features that have a non-zero coefficient for any class.

        Parameters
        ----------
        indices : bool, default=False
            Whether to return their indices instead of a mask.

        Returns
        -------
        ndarray
            A mask of shape (n_features,), or the sorted indices.
        """
        check_is_fitted(self)
        used = self._find_used_features()
        if indices:
            return used
        mask = np.zeros(self._coefs.shape[1], bool)
        mask[used] = True
        return mask

    def __dir__(self) -> list[str]:
        """Omit lazy attributes until they are computed, since a notebook reads all it lists."""
        names = set(object.__dir__(self)) - (LAZY_ATTRIBUTES - vars(self).keys())
        # As in scikit-learn, a method that the options disable is not listed either.
        return [name for name in names if hasattr(self, name)]

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Compute a deferred `support_`, and store a mostly zero `coef_` as a sparse array."""
        self._resolve_support()
        state = dict(super().__getstate__())
        state.pop("_deferred_support", None)
        self._compact_coefs(state)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give a parameter that is newer than the pickle its default."""
        parameters = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | state)

    def _validate_arrays(self, X: Any, *y: Any) -> tuple[Any, ...]:
        if is_plain_matrix(X) and all(_is_plain_vector(values, X.shape[0]) for values in y):
            return super()._validate_arrays(X, *y)
        X = unify_sparse_dtype(X)
        validated = validate_data(self, X, *y, skip_check_array=is_dask(X), **VALIDATION_OPTIONS)
        return tuple(validated) if y else (validated,)

    def _validate_features(self, X: Any) -> Any:
        has_names = "feature_names_in_" in vars(self)
        if is_plain_matrix(X) and X.shape[1] == vars(self).get("n_features_in_") and not has_names:
            return X
        check_is_fitted(self)
        reject_masked(X, "X")
        X = unify_sparse_dtype(to_numpy(X))
        if OPTIONAL_NAMES in getattr(self, "_fitted_options", ()) and get_column_names(X) is None:
            return X if is_dask(X) else check_array(X, **VALIDATION_OPTIONS)
        return validate_data(
            self, X, reset=False, skip_check_array=is_dask(X), **VALIDATION_OPTIONS
        )


def _is_plain_vector(values: Any, row_count: int) -> bool:
    """Whether scikit-learn's validation would return `values` as they are."""
    is_vector = type(values) is np.ndarray and values.shape == (row_count,)
    return is_vector and values.dtype.kind in "biuf" and bool(np.isfinite(values).all())

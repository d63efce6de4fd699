"""The methods of the regressors."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._docstrings import expand_docstring
from .._training.models import RegressorTrainer
from .._validation.task import Data
from .base import SparseModel


class Regressor(RegressorMixin, SparseModel, RegressorTrainer):  # type: ignore[misc]
    @expand_docstring
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the R² of the predictions.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The true targets.
        $score_weight
        $offset

        Returns
        -------
        float
            1 for exact predictions, and 0 for those no better than the mean of y.
        """
        return self._compute_metric(r2_score, Data(X, y, sample_weight, offset))

    @property
    def gamma_(self) -> float:
        """The smoothing width that was used."""
        check_is_fitted(self)
        return float(self._fitted_options["gamma"])

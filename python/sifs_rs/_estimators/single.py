"""The scikit-learn interface of a fit at one pair of penalties."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from .._docstrings import expand_docstring
from .._model.link import get_calibration
from .._training.single import SingleTrainer
from .._validation.matrix import to_numpy
from .._validation.task import Data
from .base import SparseModel
from .routing import route_metadata, run_callbacks


class SingleFit(SparseModel, SingleTrainer):
    def __sklearn_clone__(self) -> Self:
        """The clone of a calibrated model calibrates too, and tuned thresholds are kept.

        Ensembles check the methods of the model that they are given, and then fit a clone.
        """
        clone: Self = super().__sklearn_clone__()
        if self._calibrates or _is_calibrated(self):
            clone._calibrates = True
        if (thresholds := getattr(self, "threshold_", self._thresholds)) is not None:
            clone._thresholds = thresholds
        return clone

    @with_callbacks  # type: ignore[untyped-decorator]
    @expand_docstring
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $fit_offset
        $metadata

        Returns
        -------
        self
            The fitted estimator.
        """
        data = Data(*map(to_numpy, (X, y, sample_weight, offset)))
        with run_callbacks(self, data, route_metadata(self, data, params)):
            self._train(data)
        return self


def _is_calibrated(model: SingleFit) -> bool:
    """A logistic model also stores a link, with slopes of 1, once its threshold has moved."""
    link = get_calibration(model)
    return link is not None and not (hasattr(model, "threshold_") and (link.coefs[:, 0] == 1).all())

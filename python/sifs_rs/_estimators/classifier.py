"""The methods of the classifiers."""

from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from .._docstrings import expand_docstring
from .._losses import resolve_loss_alias
from .._specs import Floats
from .._training.models import ClassifierTrainer
from .._validation.task import Data
from .._validation.vectors import check_classes
from .base import SparseModel


def _has_probabilities(model: Classifier) -> bool:
    """Once the model is fitted, its fit decides, since the parameters may have changed."""
    if hasattr(model, "_fitted_options"):
        has_probabilities = model._link is not None
    else:
        calibrates = getattr(model, "calibrate", False) or getattr(model, "_calibrates", False)
        has_probabilities = resolve_loss_alias(model.loss) == "logistic" or calibrates
    if not has_probabilities:
        raise AttributeError("probabilities need loss='logistic', or SparseSVCCV(calibrate=True)")
    return True


def _has_few_integers(y: Any) -> bool:
    """Whether y certainly passes scikit-learn's check, which takes a fifth of a small fit."""
    if y.dtype.kind not in "biuf" or not len(y):
        return False
    is_integral = y.dtype.kind != "f" or (y == np.rint(y)).all()
    return bool(is_integral and max(float(y.max()), 0) - min(float(y.min()), 0) + 1 < len(y) / 2)


class Classifier(ClassifierMixin, SparseModel, ClassifierTrainer):  # type: ignore[misc]
    __metadata_request__decision_function: ClassVar[dict[str, bool]] = {"offset": True}
    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar[dict[str, bool]] = {"offset": True}

    @expand_docstring
    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the scores `X @ coef_.T + intercept_`.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Two classes have one score, which is positive for `classes_[1]`.
        """
        return self._compute_decision(X, offset)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @expand_docstring
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, which stays finite for any score.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each class or label, in the order of `classes_`.
        """
        return self._compute_probabilities(self._compute_scores(X, offset)[0], is_log=True)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @expand_docstring
    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Return probabilities. They need the logistic loss, or a search with `calibrate=True`.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. Each row sums to 1, except for multilabel data.
        """
        return self._compute_probabilities(self._compute_scores(X, offset)[0])

    @expand_docstring
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy of the predictions.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The true classes or labels.
        $score_weight
        $offset

        Returns
        -------
        float
            The fraction of rows that are correct. For multilabel data, every label must be.
        """
        return self._compute_metric(accuracy_score, Data(X, y, sample_weight, offset))

    def _check_problem_options(self, y: Any) -> dict[str, Any]:
        options = super()._check_problem_options(y)
        if not (sp.issparse(y) or _has_few_integers(y)):
            check_classes(y)
            check_classification_targets(y)
        return options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.multi_class != "joint" and not self.class_weight
        return tags

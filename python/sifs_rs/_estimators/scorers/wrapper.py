"""A wrapper for any scorer, which detects the scorer's requirements by calling it on stubs."""

import inspect
import warnings
from annotationlib import Format
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring, make_scorer

from ..._model.path import PathModel
from ..._specs import Floats
from ..._text import warn
from ..._validation.task import Task

# The type of the scorers that `make_scorer` returns, and of the named ones.
METRIC_SCORER = type(make_scorer(len))


class ScorerWrapper:
    def __init__(
        self, estimator: Any, scoring: Any, classes: Any, metadata: dict[str, Any] | None = None
    ) -> None:
        """`classes` are those of the full task if each row has one, or else None.

        `metadata` is what was routed to the scorer, if metadata routing is enabled.
        """
        self.scorer = check_scoring(estimator, scoring)
        self.classes = classes
        self.probe_labels = np.arange(2) if classes is None else classes[-2:]
        self.wraps_metric = isinstance(self.scorer, METRIC_SCORER)
        """Whether it wraps a metric, and so sees only a model's predictions or scores."""
        self.metadata = metadata or {}
        self.has_requests = metadata is not None and hasattr(scoring, "get_metadata_routing")

    def uses_weights(self, is_weighted: bool) -> bool:
        """Whether to pass the fit's sample weights to the scorer. Warn if it takes none."""
        if self.has_requests:
            return "sample_weight" in self.metadata
        if is_weighted and not self.takes_weights():
            warn("The scorer takes no sample_weight, so scores are unweighted: change scoring.")
        return is_weighted and self.takes_weights()

    def collect_metadata(self, weights: Floats | None) -> dict[str, Any]:
        """Return the scorer's keyword arguments for all the rows of a fit."""
        metadata = dict(self.metadata)
        if (
            self.uses_weights(weights is not None)
            and np.ndim(metadata.get("sample_weight", 0)) == 0
        ):
            metadata["sample_weight"] = weights
        return metadata

    def __call__(self, model: Any, X: Any, y: Any, **metadata: Any) -> float:
        try:
            return float(self.scorer(model, X, y, **metadata))
        except ValueError as error:
            if not (self.wraps_metric and self._lacks_classes(y)):
                raise
            # A metric of class scores needs `labels` if a test fold lacks a class.
            try:
                with config_context(enable_metadata_routing=True):
                    return float(self.scorer(model, X, y, labels=self.classes, **metadata))
            except TypeError:
                raise error from None

    def _lacks_classes(self, y: Any) -> bool:
        return self.classes is not None and len(np.unique(y)) < len(self.classes)

    def takes_weights(self) -> bool:
        if self.wraps_metric:
            # Its own signature accepts any keyword, and forwards it to the metric.
            failure = self._probe_scorer(_ScoreStub(self.probe_labels), sample_weight=np.ones(2))
            return not (isinstance(failure, TypeError) and "sample_weight" in str(failure))
        signature = inspect.signature(self.scorer, annotation_format=Format.FORWARDREF)
        parameters = signature.parameters.values()
        return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)

    def needs_only_predictions(self, is_multilabel: bool = False) -> bool:
        model = _PredictionStub(np.eye(2, dtype=int) if is_multilabel else self.probe_labels)
        # The stub has only `predict`, so a scorer that needs more raises AttributeError. Other
        # errors may be due to the synthetic labels.
        return self.wraps_metric and not isinstance(self._probe_scorer(model), AttributeError)

    def _probe_scorer(self, model: Any, **extra: Any) -> Exception | None:
        """Return what the scorer raises on two rows, if anything."""
        try:
            with warnings.catch_warnings(action="ignore"):
                self.scorer(model, np.zeros((2, 1)), model.classes_, **extra)
        except Exception as error:
            return error
        return None


def build_identity_model(search: Any, task: Task, options: dict[str, Any]) -> Any:
    """Return a model with identity coefficients, so that a scorer can be given scores as X."""
    model = search._make_single_fit()
    identity = PathModel(
        coef=sp.csr_array(sp.identity(task.n_scores)),
        intercept=np.zeros(task.n_scores),
        classes=task.classes,
        alpha=0.0,
        beta=0.0,
        gap=0.0,
        feature_names=None,
    )
    # The scores already include any offset.
    model._set_model(
        identity, 0, {name: value for name, value in options.items() if name != "offset"}
    )
    model.n_features_in_ = task.n_scores
    return model


class _PredictionStub(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A stub classifier that predicts two rows correctly, for probing a scorer."""

    def __init__(self, classes_: Any) -> None:
        self.classes_ = classes_

    def predict(self, _: Any) -> Any:
        return self.classes_


class _ScoreStub(_PredictionStub):
    def decision_function(self, _: Any) -> Floats:
        return np.array([-1.0, 1.0])

    def predict_proba(self, _: Any) -> Floats:
        return np.eye(2)

"""A Python scorer, applied to each fold's models as fitted estimators."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logit
from sklearn.utils import _safe_indexing

from ..._backend.folds import Fold
from ..._backend.local_folds import LocalFolds
from ..._losses import resolve_loss_alias
from ..._model.constant import build_constant_model
from ..._model.link import Link
from ..._model.path import PathModel
from ..._model.results import read_models
from ..._specs import Floats
from ..._validation.matrix import as_operand
from ..._validation.task import Task
from ..._validation.vectors import find_class_indices
from ..routing import select_rows
from .thresholds import ThresholdTuner
from .wrapper import ScorerWrapper, build_identity_model


class LocalFoldScorer:
    def __init__(self, search: Any, folds: LocalFolds, metadata: dict[str, Any] | None) -> None:
        """`metadata` is what was routed to the scorer."""
        self.folds = folds
        self.search = search
        data = folds.options.data
        self.task = folds.task
        self.input_X = data.X
        self.input_y = data.y
        classes = None if self.task.is_multilabel else self.task.classes
        self.scorer = ScorerWrapper(self.search, self.search.scoring, classes, metadata)
        weights = None if data.sample_weight is None else folds.weights
        self.metadata = self.scorer.collect_metadata(weights)

    @cached_property
    def X(self) -> Any:
        """X as a CSR or dense array, which can be indexed by rows."""
        return as_operand(self.input_X, self.task.features.n_features)

    def score(
        self, points: list[tuple[float, float]], by_fold: list[dict[str, Any]], links: list[Any]
    ) -> list[list[float]]:
        """Return the score at each `(alpha, beta)`, for each of the active folds."""
        if self.search._tunes_thresholds:
            return self._score_at_tuned_thresholds(points, by_fold)
        by_point: list[Any] = [None] * len(points)
        if links:
            by_point = [Link.from_core(link) for link in links]
        scores = []
        for fold, result in zip(self.folds.active, by_fold, strict=True):
            task = self._get_fold_task(fold)
            scores.append(
                self._score(task, fold, list(read_models(result, task, points)), by_point)
            )
        return scores

    @cached_property
    def _tuner(self) -> ThresholdTuner:
        task = self.task
        options = self.search._build_fitted_options(task, None)
        identity_model = build_identity_model(self.search, task, options)
        return ThresholdTuner(self.scorer, identity_model, task, self.metadata)

    def _score_at_tuned_thresholds(
        self, points: list[tuple[float, float]], by_fold: list[dict[str, Any]]
    ) -> list[list[float]]:
        offsets = self.task.problems.offsets
        by_point: list[list[tuple[Any, Floats]]] = [[] for _ in points]
        for fold, result in zip(self.folds.active, by_fold, strict=True):
            X = self.X[fold.test]
            for folds, model in zip(by_point, read_models(result, self.task, points), strict=True):
                scores = model.decision_function(
                    X, offset=None if offsets is None else offsets[fold.test]
                )
                folds.append((fold.test, scores.reshape(len(fold.test), -1)))
        return list(np.transpose([self._tuner.score_folds(folds) for folds in by_point]).tolist())

    def tune_thresholds(self, held_out: list[tuple[Any, Floats]]) -> Floats:
        """Return the threshold of each score, given each fold's rows and their scores."""
        score_count = self.task.n_scores
        folds = [(rows, scores.reshape(score_count, -1).T) for rows, scores in held_out]
        return np.full(score_count, self._tuner.find_threshold(folds))

    def score_constant(self) -> list[float]:
        """Return each fold's score of the model that ignores X, or NaN."""
        return [self._score_constant(fold) for fold in self.folds.active]

    def _score_constant(self, fold: Fold) -> float:
        task = self._get_fold_task(fold)
        weights = self.folds.compute_training_weights(fold)
        model = build_constant_model(task.y, weights, task.classes, task.features.n_features)
        link = None
        if (
            getattr(self.search, "calibrate", False)
            or resolve_loss_alias(self.search.loss) == "logistic"
        ):
            # The constant model's scores are 2·prior - 1, for the prior of each class.
            priors = build_constant_model(task.y, weights, self.task.classes, 1).intercept / 2 + 0.5
            offsets = logit(np.clip(priors, 1e-15, 1 - 1e-15))
            link = Link(np.stack([0 * offsets, offsets], axis=-1))
        # The user did not ask for this baseline, so hide their scorer's warnings and errors on it.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            return self._score(task, fold, [model], [link])[0]
        return np.nan

    def _get_fold_task(self, fold: Fold) -> Task:
        """Return the full task, unless it is the joint SVM's and the fold lacks a class."""
        lacks_class = self.task.problems.joint and not self._find_trained_classes(fold).all()
        return (
            self.task.with_weights(self.folds.compute_training_weights(fold))
            if lacks_class
            else self.task
        )

    def _find_trained_classes(self, fold: Fold) -> Any:
        indices = find_class_indices(self.task.y[fold.train], np.asarray(self.task.classes))
        return np.bincount(indices[indices >= 0], minlength=self.task.n_scores) > 0

    def _score(
        self, task: Task, fold: Fold, models: list[PathModel], links: list[Any]
    ) -> list[float]:
        # A scorer receives a data frame unconverted, since it may rely on the column names.
        is_frame = hasattr(self.search, "feature_names_in_")
        X = _safe_indexing(self.input_X if is_frame else self.X, fold.test)
        y = task.y[fold.test]
        metadata = select_rows(self.metadata, fold.test, task.n_rows)
        options = self.search._build_fitted_options(task, self.input_y)
        # Not every metric of scikit-learn's takes sparse labels.
        if task.is_multilabel and (options["multilabel"] == "dense" or self.scorer.wraps_metric):
            y = y.toarray().astype(int)
        scores = []
        for model, link in zip(self._fill_missing_classes(models, fold), links, strict=True):
            estimator = self.search._make_matching_fit({"alpha": model.alpha, "beta": model.beta})
            estimator._set_model(model, 0, options)
            if (offsets := task.problems.offsets) is not None:
                estimator._default_offset = offsets[fold.test]
            if link is not None:
                link.store_in(estimator)
            scores.append(self.scorer(estimator, X, y, **metadata))
        return scores

    def _fill_missing_classes(self, models: list[PathModel], fold: Fold) -> list[PathModel]:
        """Return the models with the lowest score for each class that their fold did not have."""
        if self.task.n_scores == 1 or self.task.is_multilabel:
            return models
        if (is_known := self._find_trained_classes(fold)).all():
            return models

        def fill_model(model: PathModel) -> PathModel:
            min_score = -abs(model.decision_function(self.X[fold.test])).max() - 1
            if self.task.problems.joint:
                return _expand_to_all_classes(model, self.task.classes, min_score)
            missing_intercept = np.minimum(model.intercept, min_score)
            return replace(model, intercept=np.where(is_known, model.intercept, missing_intercept))

        return list(map(fill_model, models))


def _expand_to_all_classes(model: PathModel, classes: Any, min_score: float) -> PathModel:
    """Return a fold's model with the `min_score` score for each class that it did not have."""
    class_indices = np.searchsorted(classes, np.asarray(model.classes))
    mixing = np.array([[-0.5], [0.5]]) if len(class_indices) == 2 else np.eye(len(class_indices))
    expansion = np.zeros((len(classes), mixing.shape[1]))
    expansion[class_indices] = mixing
    intercept = np.full(len(classes), min_score)
    intercept[class_indices] = mixing @ model.intercept
    coef = sp.csr_array(expansion) @ model.coef
    return replace(model, coef=coef, intercept=intercept, classes=classes)

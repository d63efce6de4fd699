"""A Python scorer, on folds that stay on a cluster."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from ..._backend.dask.folds import DaskFolds
from ..._backend.dask.held_out import FoldModels, collect_test_batches, sum_confusion_matrices
from ..._model.results import read_core_coefs
from ..._specs import Floats
from ..._validation.dask_input import reject_on_dask
from .wrapper import ScorerWrapper, build_identity_model


class DaskFoldScorer:
    def __init__(self, search: Any, folds: DaskFolds, metadata: dict[str, Any] | None) -> None:
        self.folds = folds
        self.dataset = folds.dataset
        self.task = folds.dataset.task
        self.scorer = ScorerWrapper(search, search.scoring, self.task.classes, metadata)
        reject_on_dask(
            **{"a scoring function that is not from make_scorer": not self.scorer.wraps_metric}
        )
        is_weighted = self.dataset.is_weighted
        self.passes_weights = (
            self.scorer.uses_weights(is_weighted) if is_weighted else self.scorer.takes_weights()
        )
        # A confusion matrix can replace the rows only for a named metric that takes weights.
        self.uses_confusion_matrix = (
            not self.dataset.is_regression
            and not callable(search.scoring)
            and self.scorer.needs_only_predictions()
            and self.passes_weights
        )
        options = search._build_fitted_options(self.task, None)
        self.identity_model = build_identity_model(search, self.task, options)

    def score(
        self, points: list[tuple[float, float]], by_fold: list[dict[str, Any]], _: Any
    ) -> list[list[float]]:
        """Return the score at each point, for each of the active folds."""
        return self._score(
            [
                (read_core_coefs(result, self.task), result["intercepts"].reshape(len(points), -1))
                for result in by_fold
            ]
        )

    def score_constant(self) -> list[float]:
        """Return each fold's score of the model that ignores X, or NaN."""
        priors = self.folds.priors
        constants = priors
        if not self.dataset.is_regression:
            probabilities = np.clip(priors, 1e-15, 1 - 1e-15)
            constants = np.log(probabilities) if self.task.is_joint else logit(probabilities)
        empty = sp.csr_array((self.task.n_scores, self.task.problems.matrix.shape[1]))
        # The user did not ask for this baseline, so hide their scorer's warnings and errors on it.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            return [score for (score,) in self._score([(empty, b[None]) for b in constants])]
        return [np.nan] * len(priors)

    def _score(self, models: list[FoldModels]) -> list[list[float]]:
        shards = self.dataset.shards
        shared = {"models": models, "class_indices": self.dataset.class_indices}
        if self.uses_confusion_matrix:
            matrices = shards.reduce_blocks(sum_confusion_matrices, **shared)[1:]
            return [list(map(self._score_confusion_matrix, by_point)) for by_point in matrices]
        by_fold = []
        for parts in zip(
            *shards.cluster.gather(shards.map_blocks(collect_test_batches, **shared)), strict=True
        ):
            batches = (batch for part in parts for batch in part)
            scores, y, weights = map(np.concatenate, zip(*batches, strict=True))
            by_fold.append(
                [
                    self._call_scorer(model_scores, y, weights)
                    for model_scores in scores.transpose(1, 0, 2)
                ]
            )
        return by_fold

    def _score_confusion_matrix(self, weights: Floats) -> float:
        """Score a confusion matrix, by giving the scorer one weighted row for each cell."""
        n_classes = len(np.asarray(self.task.classes))
        y, predicted = np.divmod(np.flatnonzero(weights), n_classes)
        signs = np.where(predicted[:, None] == range(n_classes), 1.0, -1.0)
        return self._call_scorer(signs[:, -self.task.n_scores :], y, weights[weights > 0])

    def _call_scorer(self, scores: Floats, y: Any, weights: Floats) -> float:
        y = y if self.task.classes is None else self.task.classes[y]
        metadata = {"sample_weight": weights} if self.passes_weights else {}
        return self.scorer(self.identity_model, scores, y, **metadata)

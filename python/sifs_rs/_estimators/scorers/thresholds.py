"""`tune_threshold`: moving each decision threshold to maximize the held-out score."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from ..._specs import Floats
from ..._validation.task import Task
from ..routing import select_rows
from .wrapper import ScorerWrapper

# A Python scorer is tried at this many quantiles of each class's scores.
CANDIDATES_PER_CLASS = 9
# At the chosen point, it is then tried at this many thresholds around the best.
FINE_CANDIDATES = 40


def check_threshold_scorer(search: Any, task: Task) -> None:
    scorer = ScorerWrapper(search, search.scoring, None if task.is_multilabel else task.classes)
    if not scorer.wraps_metric:
        raise ValueError("tune_threshold=True needs a scorer's name, or one from make_scorer")
    if not scorer.needs_only_predictions(task.is_multilabel):
        raise ValueError(
            f"scoring={search.scoring!r} does not depend on the threshold, so tune_threshold=True "
            "has no effect: use a score of the predictions, such as f1 or balanced_accuracy"
        )


class ThresholdTuner:
    """Finds one threshold for all labels, for a Python scorer."""

    def __init__(
        self, scorer: ScorerWrapper, identity_model: Any, task: Task, metadata: dict[str, Any]
    ) -> None:
        """`identity_model` returns its input as scores. `metadata` is for all the rows."""
        self.scorer = scorer
        self.identity_model = identity_model
        self.task = task
        self.metadata = metadata

    def _get_targets(self, rows: Any) -> Any:
        y = self.task.y[rows]
        return y.toarray().astype(int) if self.task.is_multilabel else y

    def _score(self, rows: Any, scores: Floats, thresholds: Floats) -> Floats:
        y = self._get_targets(rows)
        metadata = select_rows(self.metadata, rows, self.task.n_rows)
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            return np.array(
                [self.scorer(self.identity_model, scores - t, y, **metadata) for t in thresholds]
            )

    def _list_candidates(self, rows: Any, scores: Floats) -> Floats:
        """Return 0 and quantiles of each class's scores, which resolve a rare class too."""
        positive = 1 if self.task.is_multilabel else np.asarray(self.task.classes)[1]
        is_positive = (self._get_targets(rows) == positive).reshape(scores.shape)
        by_class = (scores[mask] for mask in (is_positive, ~is_positive) if mask.any())
        levels = np.linspace(0, 1, CANDIDATES_PER_CLASS)
        return np.unique(
            [0.0, *(t for class_scores in by_class for t in np.quantile(class_scores, levels))]
        )

    def score_folds(self, folds: list[tuple[Any, Floats]]) -> Floats:
        """Return the score of each fold's `(rows, scores)`, at the other folds' best threshold."""
        candidates = self._list_candidates(*_concatenate_folds(folds))
        table = np.array([self._score(rows, scores, candidates) for rows, scores in folds])
        known = np.nan_to_num(table)
        others = known.sum(axis=0) - known if len(folds) > 1 else known
        return np.array(
            [
                row[_find_best_index(other_scores, candidates)]
                for row, other_scores in zip(table, others, strict=True)
            ]
        )

    def find_threshold(self, folds: list[tuple[Any, Floats]]) -> float:
        """Return the best threshold for all the folds that a coarse and then a fine scan finds."""
        rows, scores = _concatenate_folds(folds)
        coarse = self._list_candidates(rows, scores)
        index = _find_best_index(self._score(rows, scores, coarse), coarse)
        neighbors = coarse[max(index - 1, 0) : index + 2]
        fine = np.append(np.linspace(neighbors[0], neighbors[-1], FINE_CANDIDATES), coarse[index])
        return float(fine[_find_best_index(self._score(rows, scores, fine), fine)])


def _concatenate_folds(folds: list[tuple[Any, Floats]]) -> tuple[Any, Floats]:
    return np.concatenate([rows for rows, _ in folds]), np.vstack([scores for _, scores in folds])


def _find_best_index(scores: Floats, thresholds: Floats) -> int:
    """Return the index of the best score. Ties go to the threshold nearest to 0."""
    return int(np.lexsort((-abs(thresholds), np.nan_to_num(scores, nan=-np.inf)))[-1])

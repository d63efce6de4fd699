"""The folds of a matrix in memory."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._specs import Floats, RowsSpec, SplitSpec
from .._validation.class_weight import apply_class_weight
from .._validation.task import Task
from .._validation.vectors import find_class_indices
from .fold_count import count_sufficient_folds
from .folds import Fold, TooFewRowsError
from .protocol import FoldOptions

# The folds of one class share a pass in SIMD lanes. So do this many classes, if there is one fold.
MIN_ONE_VS_REST_CLASSES = 8


class LocalFolds:
    def __init__(
        self,
        task: Task,
        weights: Floats,
        class_weight: Any,
        options: FoldOptions,
        split: Callable[[FoldOptions], list[Fold]],
    ) -> None:
        """`weights` are the sample weights without class weights."""
        self.task = task
        self.weights = weights
        self.class_weight = class_weight
        self.options = options
        self.split = split
        try:
            self.folds = split(options)
            self.is_validated = True
        except TooFewRowsError:
            rows = np.flatnonzero(weights)
            self.folds = [Fold(rows, rows)]
            self.is_validated = False
        self.active: list[Fold] = []

    def __len__(self) -> int:
        return len(self.folds)

    def count_needed_folds(self) -> int:
        task = self.task
        is_softmax = task.problems.coupling.has_joint_loss
        has_many_classes = task.is_single_label and task.n_problems >= MIN_ONE_VS_REST_CLASSES
        if not (self.options.is_default and (is_softmax or has_many_classes)):
            return len(self)
        weights = self._apply_class_weight(self.weights)
        weights = weights / weights.max()
        label_weights = np.bincount(np.unique(task.y, return_inverse=True)[1], weights)
        count = count_sufficient_folds(label_weights, weights @ weights)
        # In lanes, several folds cost as much as five.
        return min(len(self), count) if is_softmax or count == 1 else len(self)

    def activate_folds(self, span: tuple[int, int] | None) -> list[SplitSpec]:
        if span is None:
            with warnings.catch_warnings(action="ignore"):
                self.active = self.split(self.options._replace(cv="auto"))
        else:
            self.active = self.folds[slice(*span)]
        return [
            SplitSpec(self.compute_training_weights(fold), fold.test.astype(np.uint32))
            for fold in self.active
        ]

    def compute_training_weights(self, fold: Fold) -> Floats:
        """Return the weight of each row in the training set of `fold`, with class weights."""
        return self._apply_class_weight(fold.scale_weights(self.weights))

    def compute_training_fraction(self) -> float:
        weights = self.weights / self.weights.max()
        totals = [fold.scale_weights(weights).sum() for fold in self.folds]
        return float(np.mean(totals) / weights.sum())

    def build_rows_spec(self, has_default_scoring: bool) -> RowsSpec:
        task = self.task
        class_indices = None
        if task.classes is not None and not task.is_multilabel:
            indices = find_class_indices(task.y, task.classes)
            if (is_unknown := indices < 0).any():
                unknown_indices = np.unique(task.y[is_unknown], return_inverse=True)[1]
                indices[is_unknown] = len(task.classes) + unknown_indices
            class_indices = indices.astype(np.uint32)
        weights = self.weights
        return RowsSpec(
            class_indices=class_indices,
            n_classes=0 if task.classes is None else len(task.classes),
            weights=weights,
            score_weights=self._apply_class_weight(weights) if has_default_scoring else weights,
            has_class_weights=self.class_weight is not None,
        )

    def _apply_class_weight(self, weights: Floats) -> Floats:
        return np.asarray(apply_class_weight(self.class_weight, self.task.y, weights))

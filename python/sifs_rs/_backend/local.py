"""The backend of a matrix in memory."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_series
from numpy.typing import NDArray

from .. import _core
from .._losses import REGRESSION
from .._model.results import Fit
from .._model.support import compute_support
from .._specs import Floats, GridSpec, Indices, OptionsSpec, SearchSpec
from .._validation.class_weight import apply_class_weight, compute_total_weight
from .._validation.matrix import as_features, as_operand
from .._validation.options import is_auto
from .._validation.statistics import MatrixProfile
from .._validation.task import Data, make_task
from .._validation.vectors import as_sample_weight, check_class_count
from .folds import Fold, is_fold_count, split_rows
from .local_folds import LocalFolds
from .progress import ProgressCallback
from .protocol import FoldOptions, ProblemOptions


class LocalBackend:
    def __init__(self, data: Data, problem: ProblemOptions, n_threads: int) -> None:
        self.n_threads = n_threads
        self.class_weight = problem.class_weight
        features = as_features(data.X)
        self.n_rows = features.spec.shape[0]
        weights = as_sample_weight(data.sample_weight, self.n_rows)
        self.profile = profile = MatrixProfile(features, weights)
        options = dict(problem.task_options)
        if problem.resolve_auto is not None:
            is_multilabel = options["multilabel"]
            has_classes = options["loss"] not in REGRESSION and not is_multilabel
            is_multiclass = has_classes and _has_three_classes(data.y, weights)
            options |= problem.resolve_auto(
                lambda: profile.statistics, is_multiclass, is_multilabel
            )
        task = make_task(features, data.y, sample_weight=weights, offset=data.offset, **options)
        if task.is_single_label:
            check_class_count(task.n_scores, self.n_rows)
        self.base_task = task
        """The task without class weights."""

        class_weighted = apply_class_weight(self.class_weight, task.y, weights)
        if class_weighted is not weights:
            task = task.with_weights(class_weighted)
        total_weight = compute_total_weight(self.class_weight, weights, class_weighted, self.n_rows)
        self.task = replace(task, total_weight=total_weight)

    def count_weighted_rows(self) -> int:
        weights = self.task.problems.sample_weight
        return self.n_rows if weights is None else int(np.count_nonzero(weights))

    def fit_paths(
        self, grid: GridSpec, options: OptionsSpec, on_progress: ProgressCallback | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return _core.fit_paths(self.task.problems, grid, options, self.n_threads, on_progress)

    def make_folds(self, options: FoldOptions) -> LocalFolds:
        weights = self.base_task.problems.sample_weight
        weights = np.ones(self.n_rows) if weights is None else weights
        split = partial(self._split_rows, weights)
        return LocalFolds(self.task, weights, self.class_weight, options, split)

    def _split_rows(self, weights: Floats, options: FoldOptions) -> list[Fold]:
        task = self.base_task
        X, y, *_ = options.data
        # A splitter receives data frames and Series unconverted, since it may read their index.
        if not (is_auto(options.cv) or is_fold_count(options.cv) or is_into_dataframe(X)):
            X = as_operand(X, task.features.n_features)
        if not (is_pandas_series(y) or task.is_multilabel):
            y = task.y
        return split_rows(options, X, y, task, weights, self.profile.compute_row_keys)

    def search(self, spec: SearchSpec, on_progress: ProgressCallback | None) -> dict[str, Any]:
        rows = spec.folds.build_rows_spec(spec.has_default_scoring)
        return _core.search(self.task.problems, rows, spec, self.n_threads, on_progress)

    def find_support(self, fit: Fit) -> Indices:
        return compute_support(self.task, fit)


def _has_three_classes(y: NDArray[Any], weights: Floats | None) -> bool:
    remaining = y if weights is None else y[weights > 0]
    for _ in range(2):
        remaining = remaining[remaining != remaining[:1]]
    return len(remaining) > 0

"""Choosing the penalties by cross-validation."""

from typing import Any, ClassVar

import numpy as np

from .._backend.factory import open_backend
from .._backend.fit import run_search
from .._backend.folds import is_fold_count
from .._backend.protocol import FoldOptions, Folds, Splitters
from .._model.constant import SATURATED_LOGIT
from .._model.cv_results import SearchTable, build_cv_results, check_scores
from .._model.grid import ResolvedGrid, check_memory
from .._model.link import Link
from .._model.search_result import SearchResult
from .._specs import GridSpec, OptionsSpec, SearchSpec
from .._text import warn
from .._validation.dask_input import reject_on_dask
from .._validation.defaults import resolve_relax, resolve_scoring
from .._validation.matrix import is_dask
from .._validation.options import (
    as_integer,
    as_number,
    check_choice,
    count_threads,
    is_auto,
    make_grid_spec,
)
from .._validation.regularization import convert_search_parameters, uses_c_or_l1_ratio
from .._validation.task import Data, Task
from .._validation.vectors import OneClassError
from .base import Trainer
from .diagnostics import warn_of_search_problems, warn_of_training_calibration
from .scoring import get_prediction_kind, has_core_metric

# With too few rows for any fold, the default is ridge at this fraction of the robust alpha_max.
UNVALIDATED_ALPHA_RATIO = 0.008


class SearchTrainer(Trainer):
    # The estimators set this. Only cv="auto" without groups works without it.
    _splitters: ClassVar[Splitters]
    # False for the search with which a single fit chooses its penalties, whose folds are not
    # exposed.
    _reports_folds = True
    _reports_diagnostics = True

    @property
    def _score_name(self) -> str:
        if callable(self.scoring):
            return "score"
        if scoring := resolve_scoring(self):
            return str(scoring)
        if self._classes is None:
            return "R²"
        return "micro-F1" if self._multilabel else "accuracy"

    def _train(
        self,
        data: Data,
        groups: Any = None,
        splitter_metadata: dict[str, Any] | None = None,
        scorer_metadata: dict[str, Any] | None = None,
    ) -> None:
        with self._fit_transaction(data.y):
            self._run_search(data, groups, splitter_metadata or {}, scorer_metadata)

    @property
    def _has_sequential_folds(self) -> bool:
        """Whether the folds are contiguous in the order of the rows."""
        return is_fold_count(self.cv)

    def _make_python_scorer(self, folds: Folds, metadata: dict[str, Any] | None) -> Any:
        """Return the scorer for a `scoring` that the core lacks."""
        raise ValueError(f"scoring={self.scoring!r} is not supported for this y")

    def _check_tunable(self, task: Task) -> None:
        if task.n_scores > 1 and not task.is_multilabel:
            raise ValueError(
                "tune_threshold=True needs a binary or multilabel y, but y has "
                f"{task.n_scores} classes"
            )

    def _set_constant_model(self, y: Any, error: OneClassError) -> None:
        super()._set_constant_model(y, error)
        # A single fit needs some penalty, and with one class its value has no effect.
        self.alpha_ = 1.0
        grid = ResolvedGrid(np.zeros(1), np.ones((1, 1)), 0.0, np.zeros(1))
        self.cv_results_ = build_cv_results(grid, np.full((1, 1), np.nan), np.zeros(1), np.zeros(1))
        self.betas_ = grid.betas
        self.alphas_ = grid.alphas
        self.best_index_ = 0
        self.best_score_ = np.nan
        if self._tunes_thresholds:
            self.threshold_ = np.zeros(len(self.intercept_))
        if getattr(self, "calibrate", False):
            Link(np.tile([SATURATED_LOGIT, 0.0], (len(self.intercept_), 1))).store_in(self)

    def _run_search(
        self,
        data: Data,
        groups: Any,
        splitter_metadata: dict[str, Any],
        scorer_metadata: dict[str, Any] | None,
    ) -> None:
        self._check_search_options(data.X, {*splitter_metadata, *(scorer_metadata or ())})
        validated, problem = self._validate_training_data(data)
        options = self._make_solver_options()
        with open_backend(validated, problem, options, count_threads(self.n_jobs)) as backend:
            task = backend.task
            if self._tunes_thresholds:
                self._check_tunable(task)
            folds = backend.make_folds(
                FoldOptions(
                    self.cv,
                    groups,
                    options.seed,
                    splitter_metadata,
                    data,
                    self._reports_folds,
                    self._has_sequential_folds,
                    lambda: self._splitters,
                )
            )
            scorer = (
                None
                if has_core_metric(self, task)
                else self._make_python_scorer(folds, scorer_metadata)
            )
            spec = self._build_search_spec(task, options, folds, scorer)
            if not folds.is_validated:
                spec = self._adapt_to_too_few_rows(spec, backend.count_weighted_rows())
            result = run_search(backend, spec, self.progress)
            self._set_cv_results(task, result.table, folds.is_validated)
            self._set_fit(backend, data.y, result.fit)
        self._postprocess_model(result, scorer)
        result.convergence.warn_if_unconverged(options, self._convergence_warning)
        if folds.is_validated and self._reports_diagnostics:
            warn_of_search_problems(self, task, spec.grid, result.table)

    def _check_search_options(self, X: Any, metadata_names: set[str]) -> None:
        check_choice(self.selection, "selection", "best", "1se")
        if self.max_features is not None:
            as_integer(self.max_features, "max_features", 0)
        if not (is_auto(self.cv_tol) or 0 < as_number(self.cv_tol, "cv_tol") < np.inf):
            raise ValueError(f"cv_tol must be positive and finite, got {self.cv_tol}")
        if is_dask(X):
            metadata = metadata_names - {"sample_weight", "groups"}
            reject_on_dask(
                calibrate=getattr(self, "calibrate", False),
                tune_threshold=self._tunes_thresholds,
                **{f"the metadata {name!r}": True for name in metadata},
            )

    def _adapt_to_too_few_rows(self, spec: SearchSpec, n_rows: int) -> SearchSpec:
        """Warn that nothing is held out, and replace the default grid with one ridge point."""
        if self._reports_folds:
            warn(
                f"There are too few samples ({n_rows}), or too few of each class, to "
                "cross-validate, so best_score_ is NaN: add rows to X."
            )
        if spec.grid.explicit_axes or spec.l1_ratios or self.max_features is not None:
            return spec
        point = GridSpec([0.0], "absolute", [[UNVALIDATED_ALPHA_RATIO]], "robust_limited", False)
        return spec._replace(grid=point)

    def _postprocess_model(self, result: SearchResult, scorer: Any) -> None:
        """Apply the calibration and the tuned thresholds."""
        if (link := result.calibration) is not None:
            # `predict` agrees with the probabilities, unless an option moves the decision boundary.
            if self.class_weight is None and not self._tunes_thresholds:
                shifts, link = link.split_offsets()
                self.intercept_ = self.intercept_ + shifts
            link.store_in(self)
        if result.held_out_scores:
            self._apply_thresholds(scorer.tune_thresholds(result.held_out_scores))
        elif self._tunes_thresholds:
            self._apply_thresholds(np.array(result.thresholds))
        if result.is_calibrated_on_training_rows:
            warn_of_training_calibration(self)

    def _build_grid(self, total_weight: float) -> tuple[GridSpec, list[float]]:
        """Return the grid, and any L1 ratios along which to search instead."""
        if uses_c_or_l1_ratio(self):
            grid, ratios = convert_search_parameters(self, total_weight)
            grid = grid or make_grid_spec(None, None, None, None)
        else:
            grid = make_grid_spec(self.betas, self.alphas, self.beta_ratios, self.alpha_ratios)
            ratios = []
        if resolve_relax(self) and (1 in ratios or not np.all(grid.alphas)):
            raise ValueError("relax=True refits without the L1 term, so it requires alphas above 0")
        return grid, ratios

    def _build_search_spec(
        self, task: Task, options: OptionsSpec, folds: Folds, scorer: Any
    ) -> SearchSpec:
        grid, l1_ratios = self._build_grid(task.total_weight)
        check_memory(grid.shape[0] * grid.shape[1] * len(folds), 0)
        return SearchSpec(
            grid=grid,
            options=options,
            cv_tol=None if is_auto(self.cv_tol) else float(self.cv_tol),
            n_folds=len(folds),
            scoring=None if callable(self.scoring) else resolve_scoring(self),
            prediction=get_prediction_kind(task),
            has_default_scoring=self.scoring is None,
            one_standard_error=self.selection == "1se",
            max_features=None if self.max_features is None else min(int(self.max_features), 2**62),
            n_features=task.features.n_features,
            l1_ratios=l1_ratios,
            # At the same C, fewer rows have a stronger penalty.
            fold_factor=1.0 if self.Cs is None else 1 / folds.compute_training_fraction(),
            calibrates=bool(getattr(self, "calibrate", False)),
            tunes_thresholds=self._tunes_thresholds,
            folds=folds,
            scorer=scorer,
        )

    def _set_cv_results(self, task: Task, table: SearchTable, is_validated: bool) -> None:
        if is_validated:
            check_scores(table)
        scores = table.scores if is_validated else np.full_like(table.scores, np.nan)
        results = build_cv_results(
            table.grid, scores, table.ranking_scores, table.mean_feature_counts
        )
        # A single fit that is given its penalties would resolve these otherwise.
        options = {
            "loss": task.problems.loss.name,
            "standardize": task.problems.standardize,
            "relax": resolve_relax(self),
        }
        if task.classes is not None:
            options |= {"multi_class": task.multi_class, "share_features": task.share_features}
        options = {name: value for name, value in options.items() if is_auto(getattr(self, name))}
        for point in results["params"]:
            point |= options
        if self.max_features is not None:
            results["n_features"] = table.n_features
        self.cv_results_ = results
        self.betas_ = table.grid.betas
        self.alphas_ = table.grid.alphas
        self.best_index_ = table.best
        self.best_score_ = float(results["mean_test_score"][table.best])

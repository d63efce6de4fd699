"""Training data on a cluster: its shards, the summary of its targets, and its task."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._losses import FIXED_GAMMA, REGRESSION
from ..._specs import Floats, Indices, Integers, SetupSpec, TargetsSpec
from ..._validation.bounds import as_bounds
from ..._validation.class_weight import apply_class_weight, compute_total_weight
from ..._validation.dask_input import reject_on_dask
from ..._validation.loss import REGRESSION_GAMMA
from ..._validation.matrix import Features, as_spec
from ..._validation.options import is_auto
from ..._validation.statistics import ColumnStatistics
from ..._validation.task import Data, Task, as_penalty_factors, check_combination, make_task
from ..._validation.vectors import OneClassError, check_class_count, require_two_classes
from ..protocol import ProblemOptions
from . import worker
from .cluster import Cluster
from .shards import Shards
from .targets import DaskTargets


class DaskDataset:
    task: Task
    """A task with the same options and columns, and an empty placeholder row for each label."""
    labels: NDArray[Any]
    """The sorted labels, including any whose weight is 0. Not set in regression."""
    first_rows: Integers
    """The first row of each label. Not set in regression."""
    label_counts: Integers
    """The number of rows by shard and label. Regression has one label."""
    label_weights: Floats
    """The total sample weight of each label, without class weights."""

    def __init__(self, cluster: Cluster, data: Data, problem: ProblemOptions) -> None:
        options = dict(problem.task_options)
        # The options by column apply to the columns of X, which the placeholder rows lack.
        del options["unpenalized"]
        penalty_factor = options.pop("penalty_factor")
        bounds = options.pop("bounds")
        self.class_weight = problem.class_weight
        self.is_regression = options["loss"] in REGRESSION
        self.is_weighted = np.ndim(data.sample_weight) > 0
        self.shards = shards = Shards(cluster, data, self.is_regression)
        self.targets: TargetsSpec | None = None
        y, weights = self._read_targets(options) if self.is_regression else self._read_labels()
        if problem.resolve_auto is not None:
            is_multiclass = bool(np.count_nonzero(self.label_weights) > 2)
            options |= problem.resolve_auto(lambda: self.statistics, is_multiclass, False)

        empty = sp.csr_array((len(y), 1))
        task = make_task(empty, y, sample_weight=weights, penalty_factor=None, **options)
        reject_on_dask(**{"a hinge with multi_class='joint'": task.problems.joint})
        width = shards.n_features if shards.columns is None else len(shards.columns)
        features = Features(
            as_spec(sp.csr_array((len(y), width))), shards.n_features, shards.columns
        )
        factors = as_penalty_factors(penalty_factor, None, features)
        problems = task.problems._replace(
            matrix=features.spec,
            penalty_factor=factors,
            bounds=as_bounds(bounds, None, features),
            offsets=None if data.offset is None else np.zeros(len(y)),
        )
        total_weight = self._compute_total_weight()
        self.task = replace(task, features=features, problems=problems, total_weight=total_weight)
        check_combination(self.task)
        self.build_sample_task = partial(
            make_task, penalty_factor=factors, bounds=problems.bounds, **options
        )

        shards.loss = problems.loss
        shards.coupling = problems.coupling
        shards.classes = [] if self.is_regression else np.flatnonzero(weights).tolist()
        self.positive_labels = shards.classes[-task.n_scores :]
        """For each problem, the index of its positive label."""
        self.positive_fractions: list[float] = (
            weights[self.positive_labels] / weights.sum()
        ).tolist()

    def build_setup_spec(self) -> SetupSpec:
        problems = self.task.problems
        factors = problems.penalty_factor
        shard_sizes = np.diff(self.shards.starts)
        return SetupSpec(
            loss=problems.loss,
            coupling=problems.coupling,
            bounds=problems.bounds,
            has_offsets=problems.offsets is not None,
            fit_intercept=problems.fit_intercept,
            standardize=problems.standardize,
            penalty_factor=np.ones(problems.matrix.shape[1]) if factors is None else factors,
            positive_fractions=self.positive_fractions,
            targets=self.targets,
            rows_per_worker=float(
                max(shard_sizes[group].sum() for group in self.shards.shard_groups)
            ),
        )

    @cached_property
    def n_weighted_rows(self) -> int:
        if not self.is_weighted:
            return self.shards.n_rows
        return int(
            sum(self.shards.cluster.gather(self.shards.map_rows(worker.count_weighted_rows)))
        )

    @cached_property
    def statistics(self) -> ColumnStatistics:
        shards = self.shards
        total = self.label_weights.sum()
        _, means, row_count = shards.reduce_blocks(worker.sum_column_powers, total=total)
        return ColumnStatistics.from_sums(means, int(row_count), shards.n_features)

    @property
    def class_indices(self) -> Indices | None:
        """The index of each label among the classes, or None in regression."""
        classes = self.task.classes
        return None if classes is None else np.searchsorted(classes, self.labels)

    def compute_factors(self, label_weights: Floats) -> Floats:
        """Return each label's multiplier, which applies class weights and makes the total 1."""
        weighted = self._apply_class_weight(label_weights)
        if not 0 < weighted.sum() < np.inf:
            raise ValueError("sample_weight must have a positive and finite total")
        return np.asarray(weighted / weighted.sum() / np.where(label_weights > 0, label_weights, 1))

    def _apply_class_weight(self, label_weights: Floats) -> Floats:
        if self.is_regression:
            return label_weights
        return np.asarray(apply_class_weight(self.class_weight, self.labels, label_weights))

    def _compute_total_weight(self) -> float:
        weights = self.label_weights * self.shards.unit_weight
        return compute_total_weight(
            self.class_weight, weights, self._apply_class_weight(weights), len(weights)
        )

    def _read_labels(self) -> tuple[NDArray[Any], Floats]:
        """Return every label and its weight, and replace the labels on the workers with indices."""
        shards = self.shards
        by_shard = shards.cluster.gather(shards.map_rows(worker.count_labels))
        self.labels = np.unique(np.concatenate([labels for labels, *_ in by_shard]))
        check_class_count(len(self.labels), shards.n_rows)
        self.first_rows = np.full(len(self.labels), shards.n_rows)
        self.label_counts = np.zeros((len(by_shard), len(self.labels)), int)
        self.label_weights = totals = np.zeros(len(self.labels))
        for k, (labels, first_rows, counts, weights) in enumerate(by_shard):
            indices = np.searchsorted(self.labels, labels)
            self.first_rows[indices] = np.minimum(
                self.first_rows[indices], shards.starts[k] + first_rows
            )
            self.label_counts[k, indices] = counts
            totals[indices] += weights
        try:
            require_two_classes(self.labels[totals > 0], is_weighted=True)
        except OneClassError as error:
            # A plain ValueError, so that no constant model is built: that would gather all of y.
            raise ValueError(error) from None
        shards.rows = shards.map_rows(worker.encode_labels, labels=self.labels)
        shards.factors = self.compute_factors(totals)[None]
        if not shards.factors[0, totals > 0].all():
            raise ValueError("each class needs a positive and finite total weight")
        return self.labels, totals * shards.factors[0]

    def _read_targets(self, options: dict[str, Any]) -> tuple[Floats, Floats]:
        """Return two targets with the mean and the standard deviation of y, and their weights.

        An "auto" gamma in `options` is replaced with its value.
        """
        targets = DaskTargets(self.shards)
        self.label_counts = np.diff(self.shards.starts)[:, None]
        self.label_weights = np.array([targets.total_weight])
        self.shards.factors = self.compute_factors(self.label_weights)[None]
        self.targets, std_dev = targets.compute_summary()
        if is_auto(options["gamma"]) and options["loss"] not in FIXED_GAMMA:
            options["gamma"] = REGRESSION_GAMMA * self.targets.robust_std_dev
        return self.targets.mean + np.array([-std_dev, std_dev]), np.ones(2)

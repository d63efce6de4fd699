"""Folds on a cluster. The workers assign them if `cv` is a count, or "auto" with many rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._specs import Floats, Indices
from ..._validation.matrix import as_features, as_spec, is_dask
from ..._validation.options import is_auto
from ..._validation.statistics import compute_row_keys
from ..fold_assignment import group_rows
from ..fold_count import count_sufficient_folds
from ..folds import (
    N_FOLDS,
    Fold,
    count_folds,
    count_max_folds,
    is_fold_count,
    split_rows,
    warn_if_folds_differ,
    warn_if_splits_skipped,
)
from ..protocol import FoldOptions
from .dataset import DaskDataset
from .worker import Rows, get_label_indices

# Up to this many rows, the client assigns the default folds as the local backend does. With more,
# folds need no stratification.
MAX_GATHERED_ROWS = 5_000


class RangeFold(NamedTuple):
    """A test set as a range of the rows of each label, counted over all shards."""

    starts: NDArray[Any]
    ends: NDArray[Any]


class HashFold(NamedTuple):
    """A test set of the rows whose key hashes to `fold_index`, modulo the number of folds."""

    fold_index: int
    seed: int
    hash_keys: Callable[[Any], Any]


class FoldWeights(NamedTuple):
    """By fold and label: the weight to train on, and to test on. By fold: the number of test rows,
    and the sum of their squared weights under the factors of the full data."""

    train: Floats
    test: Floats
    test_row_count: Floats
    squared_test_weights: Floats


class DaskFolds:
    """The folds of a search on a cluster."""

    priors: Floats
    """For each fold in use: its mean target, or each score's fraction of positive labels."""

    def __init__(self, dataset: DaskDataset, options: FoldOptions) -> None:
        self.dataset = dataset
        self.options = options
        self.is_validated = True
        self._assigned: tuple[list[Any], FoldWeights] | None = None
        """The folds that the workers have marked, and their weights."""
        self.folds = self._make_folds(options)

    def __len__(self) -> int:
        return len(self.folds)

    def count_needed_folds(self) -> int:
        if not (self.options.is_default and isinstance(self.folds[0], HashFold)):
            return len(self)
        weights = self._assign_folds(self.folds)
        label_weights = weights.test.sum(axis=0) * self.dataset.shards.factors[0]
        count = count_sufficient_folds(label_weights, weights.squared_test_weights.sum())
        return min(len(self), count)

    def activate_folds(self, span: tuple[int, int] | None) -> Any:
        dataset = self.dataset
        if span is None:
            folds = self._make_folds(self.options._replace(cv="auto", groups=None, warns=False))
        else:
            folds = self.folds[slice(*span)]
        fold_weights = self._assign_folds(folds)
        factors = np.array(
            [dataset.compute_factors(label_weights) for label_weights in fold_weights.train]
        )
        dataset.shards.factors = np.vstack([dataset.shards.factors[0], factors])
        if dataset.is_regression:
            self.priors = self._read_targets(fold_weights, span == (0, len(self.folds)))
        else:
            self.priors = (fold_weights.train * factors)[:, dataset.positive_labels]
        return self.priors.tolist()

    def compute_training_fraction(self) -> float:
        trained = [self._assign_folds([fold]).train.sum() for fold in self.folds]
        return float(np.mean(trained) / self.dataset.label_weights.sum())

    def _read_targets(self, fold_weights: FoldWeights, has_all_folds: bool) -> Floats:
        """Return each fold's mean training target, and warn if folds of sorted rows differ."""
        shards = self.dataset.shards
        center = self.dataset.task.y.mean()
        trained, tested, squares = shards.reduce_rows(_sum_fold_targets, center=center)[1:]
        if self.options.is_sequential and has_all_folds:
            within = (squares - tested**2 / fold_weights.test[:, 0]).sum()
            total = squares.sum() - tested.sum() ** 2 / fold_weights.test.sum()
            warn_if_folds_differ(within, total, int(fold_weights.test_row_count.sum()), len(tested))
        return np.asarray(center + trained[:, None] / fold_weights.train)

    def _make_folds(self, options: FoldOptions) -> list[Any]:
        dataset = self.dataset
        cv = options.cv
        is_small = dataset.shards.n_rows <= MAX_GATHERED_ROWS
        if options.groups is not None or not (is_fold_count(cv) or (is_auto(cv) and not is_small)):
            return _split_on_client(dataset, options)
        if is_auto(cv):
            folds: list[Any] = [
                HashFold(k, options.seed, options.get_splitters().hash_keys) for k in range(N_FOLDS)
            ]
        else:
            folds = _make_range_folds(count_folds(cv), dataset)
        usable = []
        if len(folds) > 1:
            train, test, *_ = self._assign_folds(folds)
            min_labels = 1 if dataset.is_regression else 2
            is_usable = ((train > 0).sum(axis=1) >= min_labels) & test.any(axis=1)
            usable = [fold for fold, is_kept in zip(folds, is_usable, strict=True) if is_kept]
        if not usable:
            raise ValueError(
                "there are too few samples, or too few of some class, to cross-validate"
            )
        if options.warns:
            warn_if_splits_skipped(len(usable), len(folds))
        return usable

    def _assign_folds(self, folds: list[Any]) -> FoldWeights:
        """Mark `folds` on the workers. It takes no round if they are the first of those marked."""
        count = len(folds)
        if self._assigned and list(map(id, self._assigned[0][:count])) == list(map(id, folds)):
            shards = self.dataset.shards
            shards.rows = shards.map_rows(_keep_first_folds, fold_count=count)
            weights = FoldWeights(*(by_fold[:count] for by_fold in self._assigned[1]))
        else:
            weights = _assign_to_workers(self.dataset, folds)
        self._assigned = folds, weights
        return weights


def _make_range_folds(count: int, dataset: DaskDataset) -> list[Any]:
    sizes = dataset.label_counts.sum(axis=0)
    count = min(count, count_max_folds(sizes, not dataset.is_regression))
    # As in StratifiedKFold: sort the rows by label, in order of first appearance, and assign them
    # round-robin. That gives the number of each label's rows in each fold.
    order = [0] if dataset.is_regression else np.argsort(dataset.first_rows)
    ends = np.zeros_like(sizes)
    fold_indices = np.arange(count)[:, None]
    ends[order] = np.cumsum(sizes[order])
    fold_sizes = (ends - fold_indices - 1) // count - (ends - sizes - fold_indices - 1) // count
    return [
        RangeFold(end - size, end)
        for size, end in zip(fold_sizes, fold_sizes.cumsum(0), strict=True)
    ]


def _split_on_client(dataset: DaskDataset, options: FoldOptions) -> list[Fold]:
    """Run a splitter on the gathered labels. It receives an X with no entries."""
    by_shard = dataset.shards.cluster.gather(dataset.shards.rows)
    y, weights = (np.concatenate([rows[k] for rows in by_shard]) for k in (0, 1))
    if not dataset.is_regression:
        y = dataset.labels[y.astype(np.intp)]
    X = sp.csr_array((len(y), 1))
    task = replace(dataset.task, y=y, features=as_features(X))

    def get_row_keys(seed: int) -> Floats:
        projections = dataset.statistics.draw_projections(seed)
        futures = dataset.shards.map_blocks(_compute_keys, projections=projections)
        return np.concatenate(dataset.shards.cluster.gather(futures))

    groups = options.groups.compute() if is_dask(options.groups) else options.groups
    options = options._replace(groups=groups, metadata={})
    return split_rows(options, X, y, task, weights, get_row_keys)


def _assign_to_workers(dataset: DaskDataset, folds: list[Any]) -> FoldWeights:
    """Mark these folds' training and test rows on the workers, replacing any earlier folds."""
    shards = dataset.shards
    if isinstance(folds[0], HashFold):
        projections = dataset.statistics.draw_projections(folds[0].seed)
        shards.rows = shards.map_blocks(_assign_by_hash, projections=projections, folds=folds)
    elif isinstance(folds[0], RangeFold):
        preceding_counts = dataset.label_counts.cumsum(axis=0) - dataset.label_counts
        shards.rows = shards.map_rows(_assign_by_range, preceding_counts, folds=folds)
    else:
        parts = [[np.bincount(p, minlength=shards.n_rows) for p in fold] for fold in folds]
        if np.max(parts) > np.iinfo(np.uint8).max:
            raise ValueError("cv has a split that holds one row more than 255 times")
        shards.rows = shards.map_rows(
            _assign_by_counts, np.split(np.array(parts, np.uint8), shards.starts[1:-1], 2)
        )
    return FoldWeights(*shards.reduce_rows(_sum_fold_weights, factors=shards.factors[0])[1:])


def _rank_within_labels(labels: Indices, preceding_counts: Indices) -> Indices:
    """Return for each row how many of its label come before it, in all the shards."""
    sizes = np.bincount(labels)
    ranks = np.empty_like(labels)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    ranks[np.argsort(labels, kind="stable")] = np.arange(len(labels)) - starts
    return np.asarray(preceding_counts[labels] + ranks)


def _compute_keys(blocks: list[Any], _: Rows, projections: Floats) -> Floats:
    return np.concatenate([compute_row_keys(as_spec(X), projections) for X in blocks])


def _assign_by_hash(
    blocks: list[Any], rows: Rows, projections: Floats, folds: list[HashFold]
) -> Rows:
    keys = _compute_keys(blocks, rows, projections)
    # Only the shard's own rows show which equal rows are copies, and which are independent samples.
    ranks = group_rows(keys, rows.y)
    totals = np.empty(ranks.max() + 1)
    totals[ranks] = keys.sum(axis=1)
    occurrences = np.arange(len(totals)) - np.searchsorted(totals, totals)
    # Single precision hides the rounding by which the shards' statistics may differ.
    hashes = folds[0].hash_keys(totals.astype(np.float32).view(np.int32))
    fold_indices = [fold.fold_index for fold in folds]
    return _set_test_masks(
        rows, np.equal.outer(fold_indices, ((hashes + occurrences) % N_FOLDS)[ranks])
    )


def _assign_by_range(rows: Rows, preceding_counts: Indices, folds: list[RangeFold]) -> Rows:
    labels = get_label_indices(rows, len(preceding_counts))
    ranks = _rank_within_labels(labels, preceding_counts)
    tests = [(starts[labels] <= ranks) & (ranks < ends[labels]) for starts, ends in folds]
    return _set_test_masks(rows, np.array(tests))


def _set_test_masks(rows: Rows, tests: NDArray[np.bool_]) -> Rows:
    return rows._replace(counts=(~tests).view(np.uint8), tests=tests & (rows.weights > 0))


def _assign_by_counts(rows: Rows, parts: NDArray[np.uint8]) -> Rows:
    return rows._replace(counts=np.ascontiguousarray(parts[:, 0]), tests=parts[:, 1] > 0)


def _keep_first_folds(rows: Rows, fold_count: int) -> Rows:
    return rows._replace(counts=rows.counts[:fold_count], tests=rows.tests[:fold_count])


def _sum_fold_weights(rows: Rows, factors: Floats) -> list[Any]:
    n_labels = len(factors)
    labels = get_label_indices(rows, n_labels)
    train, test = (
        np.array([np.bincount(labels, rows.weights * part, n_labels) for part in parts])
        for parts in (rows.counts, rows.tests)
    )
    return [
        0.0,
        train,
        test,
        rows.tests.sum(axis=1),
        rows.tests @ (rows.weights * factors[labels]) ** 2,
    ]


def _sum_fold_targets(rows: Rows, center: float) -> list[Any]:
    """Return by fold the sums of the training targets, the test targets, and their squares."""
    deviations = rows.y - center
    weighted = rows.weights * deviations
    return [
        0.0,
        rows.counts @ weighted,
        rows.tests @ weighted,
        rows.tests @ (weighted * deviations),
    ]

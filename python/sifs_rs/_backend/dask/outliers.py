"""Outlier detection for the default penalties, independent of the blocks of X.

The core's robust scales need the rows on one machine. So sums over all the rows detect outlying
rows and high-variance columns. If there are any, one worker computes those scales on a sample.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ... import _core
from ..._specs import Floats, SetupSpec
from ..._validation.task import Task
from .dataset import DaskDataset
from .shards import Shards
from .worker import Rows, get_label_indices, iterate_blocks

# The sample's approximate limits, in rows and in stored entries.
SAMPLE_ROWS = 100_000
SAMPLE_ENTRIES = 10**7
# Its multiples modulo 1 are equidistributed, and do not alias with any period in the rows.
GOLDEN_RATIO = (5**0.5 - 1) / 2


class ColumnMoments(NamedTuple):
    centers: Floats
    variances: Floats
    """The mean squared distances from the centers."""
    entry_counts: Floats
    """The number of entries."""
    covariances: Floats
    """With the targets, or with each of some classes."""


def sample_if_outliers(dataset: DaskDataset, setup: SetupSpec) -> Any:
    """Return the future of a task on a sample of the rows, or None if the data has no outliers."""
    shards = dataset.shards
    by_frequency = [
        dataset.positive_labels[k] for k in np.argsort(setup.positive_fractions, kind="stable")
    ]
    labels = None if dataset.is_regression else sorted({by_frequency[0], by_frequency[-1]})
    columns = _compute_column_moments(shards, labels, setup.fit_intercept)
    if not _has_outliers(shards, columns, setup):
        return None
    label_counts = dataset.label_counts.sum(axis=0)
    return _draw_sample(shards, label_counts, columns.entry_counts.sum(), dataset.build_sample_task)


def _has_outliers(shards: Shards, columns: ColumnMoments, setup: SetupSpec) -> bool:
    if setup.targets and setup.targets.robust_std_dev < setup.targets.std_dev:
        return True
    if not setup.standardize and _has_high_variance_columns(columns, setup.penalty_factor > 0):
        return True
    return _has_outlier_rows(shards, columns, setup.standardize)


def _compute_column_moments(
    shards: Shards, labels: list[int] | None, fit_intercept: bool
) -> ColumnMoments:
    """`labels` are the label indices to compute covariances with, or None in regression."""
    _, entry_counts, squares, products, target_means = shards.reduce_blocks(
        _sum_columns, factors=shards.factors[0], labels=labels
    )
    centers = products[0] if fit_intercept else np.zeros_like(products[0])
    covariances = products[1:] - np.outer(target_means, centers)
    return ColumnMoments(centers, np.maximum(squares - centers**2, 0), entry_counts, covariances)


def _has_high_variance_columns(columns: ColumnMoments, is_penalized: Any) -> bool:
    """Whether a standard deviation far exceeds the median, or that of the best predictor."""
    used = np.flatnonzero(columns.variances)
    if not len(used):
        return False
    std_devs = np.sqrt(columns.variances[used])
    correlations = abs(columns.covariances[:, used]) / std_devs * is_penalized[used]
    most_correlated = std_devs[correlations.argmax(axis=1)].min()
    return _core.may_have_outlier_columns(std_devs, columns.entry_counts[used], most_correlated)


def _has_outlier_rows(shards: Shards, columns: ColumnMoments, standardize: bool) -> bool:
    """Whether most rows are many times closer to the center than the farthest row is."""
    variances = columns.variances
    scales = np.where(variances > 0, variances, 1) if standardize else np.ones(len(variances))
    shared = {"centers": columns.centers, "scales": scales}
    distances = shards.map_blocks(_compute_squared_distances, **shared)
    max_distance = shards.cluster.reduce_results(
        shards.cluster.map(np.nanmax, distances, initial=0), max
    )

    def sum_weights(threshold: float) -> list[float]:
        shared = {"factors": shards.factors[0], "threshold": threshold}
        return list(shards.reduce_rows(_sum_weight_below, distances, **shared)[1:])

    return _core.may_have_outlier_rows(max_distance, sum_weights)


def _draw_sample(
    shards: Shards, label_counts: Any, n_entries: float, build_task: Callable[..., Task]
) -> Any:
    """Return the future of a task on some of the rows, or on all if they are few.

    Each label gets a minimum number of rows, so that a rare one is not missed.
    """
    fraction = min(SAMPLE_ROWS / shards.n_rows, SAMPLE_ENTRIES / max(n_entries, 1))
    min_rows_per_label = max(fraction * shards.n_rows / len(label_counts) / 2, 10)
    probabilities = np.minimum(np.maximum(fraction, min_rows_per_label / label_counts), 1)
    shared = {"factors": shards.factors[0], "probabilities": probabilities}
    starts = shards.starts[:-1].tolist()
    parts = shards.cluster.map(_sample_rows, shards.blocks, shards.rows, starts, **shared)
    return shards.cluster.submit(_concatenate_sample, build_task, *parts)


def _lookup_by_label(values: Floats, rows: Rows) -> Floats:
    """Return each row's entry of `values`, which has only one entry in regression."""
    return values[get_label_indices(rows, len(values))]


def _square_entries(X: Any) -> Any:
    if sp.issparse(X):
        return sp.csr_array((np.square(X.data, dtype=float), X.indices, X.indptr), X.shape)
    return np.square(X, dtype=float)


def _sum_columns(
    blocks: list[Any], rows: Rows, factors: Floats, labels: list[int] | None
) -> list[Any]:
    weights = rows.weights * _lookup_by_label(factors, rows)
    targets = [rows.y] if labels is None else [rows.y == label for label in labels]
    multipliers = np.array([weights, *(weights * target for target in targets)])
    width = blocks[0].shape[1]
    entry_counts = np.zeros(width)
    squares = np.zeros(width)
    products = np.zeros((len(multipliers), width))
    for X, row_range in iterate_blocks(blocks):
        entry_counts += np.bincount(X.indices, minlength=width) if sp.issparse(X) else X.shape[0]
        squares += weights[row_range] @ _square_entries(X)
        products += multipliers[:, row_range] @ X
    return [0.0, entry_counts, squares, products, multipliers[1:].sum(axis=1)]


def _compute_squared_distances(
    blocks: list[Any], rows: Rows, centers: Floats, scales: Floats
) -> Floats:
    """Return each row's squared distance from the center, or NaN if it is empty or has weight 0."""
    norms = np.concatenate([_square_entries(X) @ (1 / scales) for X in blocks])
    projections = np.concatenate([X @ (centers / scales) for X in blocks])
    distances = norms - 2 * projections + centers @ (centers / scales)
    return np.asarray(np.where((norms > 0) & (rows.weights > 0), distances, np.nan))


def _sum_weight_below(
    rows: Rows, distances: Floats, factors: Floats, threshold: float
) -> list[Any]:
    weights = rows.weights * _lookup_by_label(factors, rows)
    return [0.0, weights[distances < threshold].sum(), weights[~np.isnan(distances)].sum()]


class _SamplePart(NamedTuple):
    blocks: list[Any]
    y: Floats
    weights: Floats


def _sample_rows(
    blocks: list[Any], rows: Rows, first: int, factors: Floats, probabilities: Floats
) -> _SamplePart:
    """Draw rows by their index in all of X, so that the sample does not depend on the blocks."""
    draws = (first + np.arange(len(rows.y))) * GOLDEN_RATIO % 1
    is_drawn = draws < _lookup_by_label(probabilities, rows)
    drawn = [X[np.flatnonzero(is_drawn[row_range])] for X, row_range in iterate_blocks(blocks)]
    weights = rows.weights * _lookup_by_label(factors / probabilities, rows)
    return _SamplePart(drawn, rows.y[is_drawn], weights[is_drawn])


def _concatenate_sample(build_task: Callable[..., Task], *parts: _SamplePart) -> Task | None:
    """Return None if the rows that have weight have only one label."""
    y = np.concatenate([part.y for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    if len(np.unique(y[weights > 0])) < 2:
        return None
    blocks = [X for part in parts for X in part.blocks]
    is_sparse = any(map(sp.issparse, blocks))
    X = sp.vstack(list(map(sp.csr_array, blocks)), "csr") if is_sparse else np.vstack(blocks)
    return build_task(X, y, sample_weight=weights)

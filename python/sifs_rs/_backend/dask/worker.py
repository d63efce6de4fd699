"""The functions that run on a worker, for one shard: a list of blocks of X, and its `Rows`.

Each function must be safe to run again, and none may change its arguments.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ... import _core
from ..._model.linear import find_used_features
from ..._specs import Floats, Indices, ShardSpec
from ..._validation.columns import take_columns
from ..._validation.matrix import as_operand, as_spec
from ..._validation.vectors import as_labels, as_offsets, as_targets, as_weights, find_class_indices
from .cluster import add_sums


class Rows(NamedTuple):
    y: NDArray[Any]
    """Labels as given, until they are replaced by their indices; or real targets."""
    weights: Floats
    counts: NDArray[np.uint8]
    """For each fold, how often each row is trained on."""
    tests: NDArray[np.bool_]
    offsets: Floats | None
    """Added to each row's score. In regression they are already subtracted from `y`."""


def get_label_indices(rows: Rows, n_labels: int) -> Indices:
    """Return the label index of each row. Regression has one label."""
    return rows.y.astype(np.intp) if n_labels > 1 else np.zeros(len(rows.y), np.intp)


def iterate_blocks(blocks: list[Any]) -> Iterator[tuple[Any, slice]]:
    """Yield each block with the range of its rows in the shard."""
    first = 0
    for X in blocks:
        yield X, slice(first, first + X.shape[0])
        first += X.shape[0]


def read_blocks(block_indices: list[int], n_features: int, *blocks: Any) -> list[Any]:
    """Return the blocks as canonical CSR, or as dense arrays in C order."""
    checked = []
    for block_index, block in zip(block_indices, blocks, strict=True):
        try:
            X: Any = as_operand(block, n_features)
        except ValueError as error:
            raise ValueError(f"in block {block_index}: {error}") from None
        if sp.issparse(X) and not X.has_canonical_format:
            X = X.astype(np.float64)
            X.sum_duplicates()
        checked.append(X if sp.issparse(X) else np.ascontiguousarray(X))
    return checked


def read_vectors(
    first: int,
    y: list[Any],
    weights: list[Any] | None,
    offset: list[Any] | None,
    is_regression: bool,
) -> Rows:
    """`y`, `weights` and `offset` are lists of a part and the range of it that belongs here."""

    def concatenate_parts(parts: list[Any]) -> NDArray[Any]:
        return np.concatenate([np.asarray(part)[start:end] for part, start, end in parts])

    raw_labels = concatenate_parts(y)
    try:
        labels = (as_targets if is_regression else as_labels)(raw_labels, len(raw_labels))
        factors = (
            np.ones(len(labels))
            if weights is None
            else as_weights(concatenate_parts(weights), "sample_weight")
        )
        offsets = None if offset is None else as_offsets(concatenate_parts(offset), len(labels))
    except ValueError as error:
        raise ValueError(f"counting rows from {first}: {error}") from None
    if is_regression and offsets is not None:
        labels = labels - offsets
    no_counts = np.zeros((0, len(labels)), np.uint8)
    return Rows(labels, factors, no_counts, np.zeros((0, 0), bool), offsets)


def count_labels(rows: Rows) -> tuple[NDArray[Any], Any, Any, Any]:
    """Return the labels, and for each its first row, its number of rows, and its weight."""
    labels, first, label_indices, sizes = np.unique(
        rows.y, return_index=True, return_inverse=True, return_counts=True
    )
    return labels, first, sizes, np.bincount(label_indices, rows.weights)


def sum_column_powers(blocks: list[Any], rows: Rows, total: float) -> list[Any]:
    """Also count the rows that have weight. `total` is the weight of all the shards."""
    weights = rows.weights / total
    pairs = iterate_blocks(blocks)
    powers = sum(_core.sum_column_powers(as_spec(X), weights[part]) for X, part in pairs)
    return [0.0, powers, count_weighted_rows(rows)]


def count_weighted_rows(rows: Rows) -> int:
    return int(np.count_nonzero(rows.weights))


def encode_labels(rows: Rows, labels: NDArray[Any]) -> Rows:
    return rows._replace(y=find_class_indices(rows.y, labels).astype(np.float64))


def find_used_columns(blocks: list[Any]) -> NDArray[Any]:
    is_dense = any(not sp.issparse(X) for X in blocks)
    by_block = (
        [np.arange(blocks[0].shape[1])] if is_dense else list(map(find_used_features, blocks))
    )
    used = np.concatenate([[0], *by_block])
    return find_used_features(sp.csr_array((used, used, [0, len(used)]), (1, blocks[0].shape[1])))


def merge_sorted(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return the union of two increasing arrays. `np.union1d` hashes them, which is far slower."""
    both = np.sort(np.concatenate([first, second]), kind="stable")
    return np.asarray(both[np.append(True, both[1:] != both[:-1])])


def select_columns(blocks: list[Any], columns: NDArray[Any]) -> list[Any]:
    return [take_columns(X, columns) for X in blocks]


def call_core(blocks: list[Any], rows: Rows, name: str, arguments: Any, **problem: Any) -> Any:
    """Call one of the core's functions of a shard."""
    vectors = (
        align_arrays(vector) for vector in (rows.y, rows.weights, rows.offsets, rows.counts.ravel())
    )
    specs = list(map(as_spec, blocks))
    return getattr(_core, name)(ShardSpec(specs, *vectors, **problem), *align_arrays(arguments))


def sum_shards(
    blocks: list[list[Any]], rows: list[Rows], summand: Callable[..., Any], **shared: Any
) -> Any:
    """Return the sum of `summand` over the shards of a group."""
    return reduce(add_sums, (summand(*shard, **shared) for shard in zip(blocks, rows, strict=True)))


def sum_core_results(
    blocks_by_call: list[list[list[Any]]], rows: list[Rows], calls: list[Any], **shared: Any
) -> list[Any]:
    """For the arguments of each of `calls`, return the sum of `call_core` over a group."""
    # Much of the cost of a call is proportional to the number of columns, so the shards share one.
    all_rows = _concatenate_rows(rows)
    return [
        call_core(list(chain.from_iterable(blocks)), all_rows, arguments=arguments, **shared)
        for blocks, arguments in zip(blocks_by_call, calls, strict=True)
    ]


def _concatenate_rows(by_shard: list[Rows]) -> Rows:
    if len(by_shard) == 1:
        return by_shard[0]
    by_field: Any = zip(*by_shard, strict=True)
    fields: Any = (None if parts[0] is None else np.concatenate(parts, -1) for parts in by_field)
    return Rows(*fields)


def add_responses(first: list[Any], second: list[Any]) -> list[Any]:
    """Combine two results of `sum_core_results`."""
    return list(map(add_sums, first, second, strict=True))


def accumulate_metrics(
    blocks: list[Any], rows: Rows, models: list[Any], metric_config: Any, **problem: Any
) -> list[Any]:
    """Return for each fold the metric accumulators of its models, given as (coefs, intercepts)."""
    return [
        call_core(
            blocks,
            rows,
            "compute_shard_metrics",
            (is_test, as_spec(coefs), intercepts, metric_config),
            **problem,
        )
        for is_test, (coefs, intercepts) in zip(rows.tests, models, strict=True)
    ]


def align_arrays(value: Any) -> Any:
    """Deserialised arrays may be unaligned, which the core rejects."""
    if type(value) in (list, tuple):
        return type(value)(map(align_arrays, value))
    return np.require(value, None, ["C", "A"]) if isinstance(value, np.ndarray) else value

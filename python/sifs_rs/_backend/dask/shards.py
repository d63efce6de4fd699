"""A Dask array as shards: runs of blocks with their rows, distributed among the threads."""

from collections.abc import Callable
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._specs import CouplingSpec, Floats, LossSpec
from ..._validation.matrix import is_dask
from ..._validation.task import Data
from ..._validation.vectors import as_sample_weight
from . import worker
from .cluster import Cluster
from .placement import make_shard_groups

# A worker must hold all the blocks of a task at once.
MAX_BLOCKS = 8
# Columns that are all empty are dropped if they are more than this fraction.
MIN_EMPTY_FRACTION = 0.25

# For each shard, the future of a copy of some columns. None stands for all the columns.
type WorkingSet = list[Any] | None


class Shards:
    """The core calls `select_columns`, `evaluate`, `compute_moments` and `compute_duals`."""

    loss: LossSpec
    coupling: CouplingSpec
    classes: list[int]
    factors: Floats
    """Multipliers of the sample weights, by label: one row for all data, then one per fold."""

    def __init__(self, cluster: Cluster, data: Data, is_regression: bool) -> None:
        X, y, weights, offset = data
        self.unit_weight = 1.0
        """The weight of every row, if the user gave one number."""
        if np.ndim(weights) == 0 and weights is not None:
            # One weight for all rows matters only to `C`, so it is validated and stored separately.
            self.unit_weight = float(np.asarray(as_sample_weight(weights, 1))[0])
            weights = None
        self.cluster = cluster
        blocks, *parts = cluster.persist_arrays(X, y, weights, offset)
        block_sizes, *part_sizes = self._fetch_lengths(
            [
                blocks,
                *(
                    vector_parts if is_dask(vector) else []
                    for vector, vector_parts in zip((y, weights, offset), parts, strict=True)
                ),
            ]
        )
        self.sizes = sizes = np.array(block_sizes)
        self.n_rows = int(sizes.sum())
        self.n_features = int(X.shape[1])
        if self.n_rows == 0:
            raise ValueError("X has no rows")

        shard_groups = make_shard_groups(
            sizes, cluster.client.nthreads(), cluster.locate_blocks(X, blocks), MAX_BLOCKS
        )
        assignments = {shard[0]: group.worker for group in shard_groups for shard in group.shards}
        shards = sorted(shard for group in shard_groups for shard in group.shards)
        shard_indices = {shard[0]: k for k, shard in enumerate(shards)}
        self.shard_groups = [
            [shard_indices[shard[0]] for shard in group.shards] for group in shard_groups
        ]
        self.starts = np.cumsum([0, *(sizes[shard].sum() for shard in shards)])
        if offset is not None and np.ndim(offset) == 0:
            offset = np.broadcast_to(offset, self.n_rows)
        names = "y", "sample_weight", "offset"
        vectors = zip((y, weights, offset), parts, part_sizes, names, strict=True)
        labels, factors, offsets = (self._split_vector(*vector) for vector in vectors)
        self.blocks = []
        self.rows = []
        for k, shard in enumerate(shards):
            address = assignments[shard[0]]
            placement = {"workers": [address], "allow_other_workers": True} if address else {}
            shard_arguments: Any = shard, self.n_features, *(blocks[i] for i in shard)
            self.blocks.append(cluster.submit(worker.read_blocks, *shard_arguments, **placement))
            shard_arguments = int(self.starts[k]), labels[k], factors[k], offsets[k], is_regression
            self.rows.append(cluster.submit(worker.read_vectors, *shard_arguments, **placement))

        self.columns: NDArray[Any] | None = None
        used = cluster.reduce_results(
            cluster.map(worker.find_used_columns, self.blocks), worker.merge_sorted
        )
        if len(used) < (1 - MIN_EMPTY_FRACTION) * self.n_features:
            self.columns = used.astype(np.uint32)
            self.blocks = cluster.map(worker.select_columns, self.blocks, columns=used)

    def _fetch_lengths(self, by_array: list[list[Any]]) -> list[list[int]]:
        """Return the row count of each part of each array, in one round."""
        futures = self.cluster.map(attrgetter("shape"), chain.from_iterable(by_array))
        shapes = iter(self.cluster.gather(futures))
        return [[next(shapes)[0] for _ in parts] for parts in by_array]

    def _split_vector(self, vector: Any, parts: Any, sizes: list[int], name: str) -> list[Any]:
        """Return for each shard the parts of a vector that hold its rows, with their ranges."""
        if vector is None:
            return [None] * (len(self.starts) - 1)
        values = None if is_dask(vector) else np.atleast_1d(vector)
        ends = np.cumsum([0, *(sizes if values is None else [len(values)])])
        if ends[-1] != self.n_rows:
            raise ValueError(f"{name} has {ends[-1]} entries, but X has {self.n_rows} rows")
        if values is not None:
            parts = np.split(values, self.starts[1:-1])
            ends = self.starts
        return [
            [
                [part, int(max(0, first - start)), int(last - start)]
                for part, start, end in zip(parts, ends, ends[1:], strict=False)
                if max(start, first) < min(end, last)
            ]
            for first, last in zip(self.starts, self.starts[1:], strict=False)
        ]

    def map_rows(self, function: Callable[..., Any], *by_shard: Any, **shared: Any) -> Any:
        return self.cluster.map(function, self.rows, *by_shard, **shared)

    def map_blocks(self, function: Callable[..., Any], **shared: Any) -> Any:
        return self.cluster.map(function, self.blocks, self.rows, **shared)

    def reduce_rows(self, function: Callable[..., Any], *by_shard: Any, **shared: Any) -> Any:
        return self.cluster.reduce_results(self.map_rows(function, *by_shard, **shared))

    def reduce_blocks(self, function: Callable[..., Any], **shared: Any) -> Any:
        """Return the sum over the shards. Those of a group are added on their worker."""
        by_group = map(self._group_shards, (self.blocks, self.rows))
        futures = self.cluster.map(worker.sum_shards, *by_group, summand=function, **shared)
        return self.cluster.reduce_results(futures)

    def _group_shards(self, by_shard: list[Any]) -> list[list[Any]]:
        return [[by_shard[k] for k in group] for group in self.shard_groups]

    def _get_problem_fields(self) -> dict[str, Any]:
        return {
            "factors": self.factors.tolist(),
            "classes": self.classes,
            "loss": self.loss,
            "coupling": self.coupling,
        }

    def submit_core_sum(self, name: str, calls: list[tuple[Any, WorkingSet]]) -> Any:
        """Start one of the core's sums for each pair of arguments and working set in `calls`.

        Return a future for each shard group.
        """
        blocks = [self._group_shards(working_set or self.blocks) for _, working_set in calls]
        return self.cluster.map(
            worker.sum_core_results,
            map(list, zip(*blocks, strict=True)),
            self._group_shards(self.rows),
            name=name,
            calls=[arguments for arguments, _ in calls],
            **self._get_problem_fields(),
        )

    def _reduce_core_sum(self, name: str, calls: list[tuple[Any, WorkingSet]]) -> Any:
        futures = self.submit_core_sum(name, calls)
        return worker.align_arrays(self.cluster.reduce_results(futures, worker.add_responses))

    def compute_duals(self, query: Any, working_set: WorkingSet) -> list[Floats]:
        call = {"name": "compute_shard_duals", "arguments": (query,), **self._get_problem_fields()}
        by_shard = self.cluster.gather(
            self.cluster.map(worker.call_core, working_set or self.blocks, self.rows, **call)
        )
        return [np.concatenate(parts) for parts in zip(*by_shard, strict=True)]

    def accumulate_metrics(self, models: list[Any], metric_config: Any) -> list[Any]:
        futures = self.map_blocks(
            worker.accumulate_metrics,
            models=models,
            metric_config=metric_config,
            **self._get_problem_fields(),
        )
        return [
            worker.align_arrays(parts) for parts in zip(*self.cluster.gather(futures), strict=True)
        ]

    def select_columns(self, columns: NDArray[Any]) -> WorkingSet:
        """Start a copy of `columns` on the workers. It is released with the returned futures."""
        return list(self.cluster.map(worker.select_columns, self.blocks, columns=columns))

    def evaluate(self, requests: list[tuple[Any, WorkingSet]]) -> Any:
        """Return the sums for each message of queries on its working set, in one round."""
        calls = [((queries,), working_set) for queries, working_set in requests]
        return self._reduce_core_sum("evaluate_shard", calls)

    def compute_moments(self, subset: int, means: Floats) -> Any:
        return self._reduce_core_sum("compute_shard_moments", [((subset, means), None)])[0][1]

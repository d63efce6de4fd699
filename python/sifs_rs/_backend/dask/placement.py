"""The assignment of blocks to the threads of a cluster."""

import math
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A worker keeps the blocks that it holds up to this many times the mean row count of a thread.
MAX_IMBALANCE = 1.25


class ShardGroup(NamedTuple):
    """The shards that one task sums over. A shard is a run of consecutive blocks."""

    worker: str | None
    shards: list[list[int]]


def make_shard_groups(
    sizes: NDArray[Any], thread_counts: dict[str, int], locations: list[str] | None, max_blocks: int
) -> list[ShardGroup]:
    """Distribute blocks of these `sizes` among workers with these `thread_counts`.

    `locations` names the worker that has each block, if blocks should stay where they are.
    """
    blocks = np.flatnonzero(sizes)
    if locations is None or not thread_counts:
        thread_workers: list[Any] = [
            name for name, n in sorted(thread_counts.items()) for _ in range(n)
        ]
        return _partition_blocks(blocks, sizes, thread_workers or [None], max_blocks)
    assignments = np.array(_balance_blocks(sizes, thread_counts, locations))[blocks]
    return [
        group
        for name, n_threads in sorted(thread_counts.items())
        for group in _partition_blocks(
            blocks[assignments == name], sizes, [name] * n_threads, max_blocks
        )
    ]


def _balance_blocks(
    sizes: NDArray[Any], thread_counts: dict[str, int], locations: list[str]
) -> list[str]:
    """Return a worker for each block: its current one, unless that has too many rows already."""
    rows_per_thread = sizes.sum() / sum(thread_counts.values())
    loads = dict.fromkeys(sorted(thread_counts), 0.0)
    assignments = list(locations)
    unassigned = []
    for block, (size, name) in enumerate(zip(sizes, locations, strict=True)):
        if (
            name in loads
            and loads[name] + size / 2 / thread_counts[name] <= MAX_IMBALANCE * rows_per_thread
        ):
            loads[name] += size / thread_counts[name]
        else:
            unassigned.append(block)
    for block in unassigned:
        assignments[block] = name = min(loads, key=loads.__getitem__)
        loads[name] += sizes[block] / thread_counts[name]
    return assignments


def _partition_blocks(
    blocks: NDArray[Any], sizes: NDArray[Any], thread_workers: list[Any], max_blocks: int
) -> list[ShardGroup]:
    """Partition `blocks` into groups of similar row counts, assigned to threads round-robin."""
    groups_per_thread = math.ceil(len(blocks) / (max_blocks * len(thread_workers)))
    count = len(thread_workers) * groups_per_thread
    block_sizes = sizes[blocks]
    # A block belongs to the group in which its middle row falls.
    group_indices = (np.cumsum(block_sizes) - block_sizes / 2) * count // (block_sizes.sum() + 1)
    starts = np.cumsum(sizes) - sizes
    # Two of `blocks` are consecutive if the same number of other blocks' rows precede both.
    skipped = dict(
        zip(blocks.tolist(), starts[blocks] - (np.cumsum(block_sizes) - block_sizes), strict=True)
    )
    groups = []
    for k, group_index in enumerate(np.unique(group_indices)):
        runs = groupby(blocks[group_indices == group_index].tolist(), skipped.__getitem__)
        groups.append(
            ShardGroup(thread_workers[k % len(thread_workers)], [list(run) for _, run in runs])
        )
    return groups

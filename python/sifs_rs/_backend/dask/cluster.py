"""Calls on every shard of a cluster, and the sums of their results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, Self
from weakref import WeakSet

import numpy as np

from ..._validation.dask_input import as_aligned_arrays
from ..._validation.matrix import is_dask, list_row_blocks

# Results are added in a tree of this width, so the client's traffic does not grow with workers.
FAN_IN = 8
# Above this many bytes over all shards, arguments are sent to one worker, and the others fetch
# them.
MAX_DIRECT_BYTES = 2**21


class Cluster:
    """Every call is a pure function of futures, so Dask can recompute a lost worker's results."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.rounds = 0
        self.bytes_moved = 0
        self._futures: WeakSet[Any] = WeakSet()

    @classmethod
    def connect(cls) -> Self:
        try:
            from distributed import get_client

            return cls(get_client())
        except ImportError:
            raise ImportError("Dask arrays need sifs-rs installed with its `dask` extra") from None
        except ValueError:
            raise ValueError("X is a Dask array: start a dask.distributed.Client first") from None

    @classmethod
    @contextmanager
    def open_session(cls) -> Iterator[Self]:
        """Yield the cluster of the current client, and release all its futures on exit."""
        cluster = cls.connect()
        import dask.config

        try:
            # Models go through the scheduler, which can send them again if a worker is lost.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
                yield cluster
        finally:
            for future in list(cluster._futures):
                future.release()

    def _track_futures(self, futures: Iterable[Any]) -> list[Any]:
        self._futures.update(futures := list(futures))
        return futures

    def persist_arrays(self, X: Any, *vectors: Any) -> list[Any]:
        """Return the futures of the blocks of X, and of each vector that is a Dask collection."""
        from distributed import futures_of

        arrays = as_aligned_arrays(X, vectors)
        # Computed separately, X and y would each repeat their shared tasks, such as a random
        # shuffle.
        X, *persisted = self.client.persist([X, *filter(is_dask, arrays)])
        self._track_futures(futures_of([X, *persisted]))
        parts = (
            self._track_futures(
                self.client.compute(
                    list(v.rechunk(dict.fromkeys(range(1, v.ndim), -1)).to_delayed().ravel())
                )
            )
            for v in persisted
        )
        blocks = self._track_futures(self.client.compute(list_row_blocks(X)))
        return [blocks, *(next(parts) if is_dask(v) else v for v in arrays)]

    def locate_blocks(self, X: Any, blocks: list[Any]) -> list[str] | None:
        """Return the worker that has each of the finished `blocks`, if the user has persisted X."""
        from distributed import futures_of

        if not futures_of(X):
            return None
        locations = self.client.who_has(blocks)
        return [min(locations.get(block.key, ()), default="") for block in blocks]

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return self._track_futures(
            [self.client.submit(function, *arguments, pure=False, **options)]
        )[0]

    def map(self, function: Callable[..., Any], *by_shard: Iterable[Any], **shared: Any) -> Any:
        """Start `function` on every shard, and return the futures."""
        bound_call = _BoundCall(function, shared)
        size = _estimate_bytes(shared)
        shards = list(zip(*by_shard, strict=True))
        self.bytes_moved += size
        payload = (
            bound_call
            if size * len(shards) < MAX_DIRECT_BYTES
            else self.submit(bound_call.get_self)
        )
        return [
            self.submit(_BoundCall.call, payload, *shard_arguments) for shard_arguments in shards
        ]

    def gather(self, futures: list[Any]) -> list[Any]:
        results: list[Any] = self.client.gather(futures)
        self.rounds += 1
        self.bytes_moved += _estimate_bytes(results)
        return results

    def reduce_results(self, futures: list[Any], combine: Callable[..., Any] | None = None) -> Any:
        """Return the results combined in order, so that rounding does not depend on timing."""
        combine = combine or add_sums
        while len(futures) > FAN_IN:
            groups = (futures[k : k + FAN_IN] for k in range(0, len(futures), FAN_IN))
            futures = [self.submit(reduce, combine, group) for group in groups]
        return reduce(combine, self.gather(futures))


class _BoundCall:
    """A function with its shared arguments, wrapped so that Dask does not traverse them."""

    def __init__(self, function: Callable[..., Any], shared: dict[str, Any]) -> None:
        self.function = function
        self.shared = shared

    def get_self(self) -> Self:
        return self

    def call(self, *shard_arguments: Any) -> Any:
        return self.function(*shard_arguments, **self.shared)


def add_sums(first: list[Any], second: list[Any]) -> list[Any]:
    """Combine two lists of arrays: the first entries by maximum, and the others by sum."""
    return [np.maximum(first[0], second[0]), *map(np.add, first[1:], second[1:], strict=True)]


def _estimate_bytes(value: Any) -> int:
    if isinstance(value, list | tuple | dict):
        return sum(map(_estimate_bytes, value.values() if isinstance(value, dict) else value))
    return int(getattr(value, "nbytes", None) or 8 + 12 * getattr(value, "nnz", 0))

"""Selection of the backend from the type of X."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._specs import OptionsSpec
from .._validation.matrix import is_dask
from .._validation.task import Data
from .local import LocalBackend
from .protocol import Backend, ProblemOptions


@contextmanager
def open_backend(
    data: Data, problem: ProblemOptions, options: OptionsSpec, n_threads: int
) -> Iterator[Backend]:
    """Yield the backend of `data`. On exit, release whatever it holds on a cluster."""
    if is_dask(data.X):
        from .dask.backend import DaskBackend
        from .dask.cluster import Cluster

        with Cluster.open_session() as cluster:
            yield DaskBackend(cluster, data, problem, options, n_threads)
    else:
        yield LocalBackend(data, problem, n_threads)

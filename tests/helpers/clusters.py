"""Local Dask clusters, and Dask arrays with given blocks."""

import os
from contextlib import contextmanager

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
    "silence_logs": 50,
}


@contextmanager
def start_process_cluster(worker_count):
    """Yield a client whose workers are separate processes."""
    with (
        LocalCluster(n_workers=worker_count, **CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        yield client


def start_thread_cluster():
    """Return a client, to be used as a context manager, whose two workers run in this process."""
    return Client(n_workers=2, processes=False, protocol="tcp://", **CLUSTER_OPTIONS)


def to_dask_blocks(X, sizes, block_type=np.asarray):
    name, ends = f"rows-{os.urandom(8).hex()}", np.cumsum([0, *sizes])
    graph = {(name, k, 0): block_type(X[ends[k] : ends[k + 1]]) for k in range(len(sizes))}
    return da.Array(graph, name, (tuple(sizes), (X.shape[1],)), dtype=X.dtype)

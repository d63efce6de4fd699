"""Dask workers: block placement, traffic, failures and interrupts."""

import gc
import os
import signal
import time
import tracemalloc

import dask
import dask.array as da
import dask.dataframe
import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import (
    SparseSVCCV,
    svm_path,
)
from sifs_rs._backend.dask import cluster as cluster_module
from sifs_rs._backend.dask import shards, worker
from sifs_rs._backend.dask.placement import make_shard_groups
from sifs_rs._specs import CouplingSpec, LossSpec

from helpers.datasets import make_sorted_data
from helpers.hinge_oracle import make_hinge_case

pytestmark = pytest.mark.usefixtures("process_client")


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_traffic_and_client_memory_are_independent_of_row_count(monkeypatch):
    clusters, initialize = [], cluster_module.Cluster.__init__
    monkeypatch.setattr(
        cluster_module.Cluster,
        "__init__",
        lambda *arguments: clusters.append(arguments[0]) or initialize(*arguments),
    )
    peaks = []
    for n_rows in (1000, 50_000, 500_000):
        X = da.random.default_rng(0).standard_normal((n_rows, 6), chunks=(n_rows // 4, -1))
        gc.collect()
        tracemalloc.start()
        model = SparseSVCCV(betas=[0.01], alphas=[0.1]).fit(X, X[:, 0] + X[:, 1] ** 2 > 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    medium, large = (cluster.bytes_moved / cluster.rounds for cluster in clusters[1:])
    assert large < 1.2 * medium < 10_000
    # One byte for each row would add 450 kB.
    assert peaks[2] < peaks[1] + 400_000
    assert "support_" not in vars(model)


def call_on_round(monkeypatch, round_index, action):
    """Call `action(shards, futures)` just after round `round_index` is submitted."""
    calls, in_core = [], shards.Shards.submit_core_sum

    def start_round(self, *arguments, **options):
        calls.append(futures := in_core(self, *arguments, **options))
        if len(calls) == round_index:
            action(self, futures)
        return futures

    monkeypatch.setattr(shards.Shards, "submit_core_sum", start_round)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_worker_failure_does_not_change_result(process_client, monkeypatch):
    case = make_hinge_case(1, n=400)
    X = da.from_array(case.X, chunks=(50, -1))
    expected, pids = SparseSVCCV().fit(X, case.y), process_client.run(os.getpid)

    def kill_worker(shard_set, _):
        os.kill(pids[process_client.who_has(shard_set.blocks[:1]).popitem()[1][0]], 9)

    call_on_round(monkeypatch, 30, kill_worker)
    search = SparseSVCCV().fit(X, case.y)
    process_client.wait_for_workers(2)
    assert set(process_client.run(os.getpid).values()) != set(pids.values())
    np.testing.assert_array_equal(search.coef_, expected.coef_)
    np.testing.assert_equal(search.cv_results_, expected.cv_results_)
    assert search.dual_gap_ == expected.dual_gap_


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_interrupt_releases_tasks_and_keeps_persisted_data(process_client, monkeypatch):
    def get_task_keys():
        return process_client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))

    case = make_hinge_case(1, n=400)
    X = process_client.persist(da.from_array(case.X, chunks=(50, -1)))
    call_on_round(monkeypatch, 12, lambda *_: signal.raise_signal(signal.SIGINT))
    model = SparseSVCCV()
    # Keep the traceback and its frames alive, as a notebook does.
    with pytest.raises(KeyboardInterrupt) as _kept:
        model.fit(X, case.y)
    user_keys = set(X.__dask_graph__())
    for _ in range(200):
        if get_task_keys() != user_keys:
            time.sleep(0.05)
    assert get_task_keys() == user_keys
    assert not hasattr(model, "coef_")
    np.testing.assert_array_equal(X.compute(), case.X)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_worker_accepts_misaligned_arrays():
    def make_misaligned(array):
        return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)

    case = make_hinge_case(0)
    X = sp.csr_array(case.X)
    X.data, X.indices = make_misaligned(X.data), make_misaligned(X.indices)
    rows = worker.Rows(
        make_misaligned(1.0 * (case.y > 0)),
        make_misaligned(case.normalized_weights),
        np.zeros(0, "u1"),
        None,
        None,
    )
    loss = LossSpec("squared_hinge", 0.5, 0)
    problem = {"factors": [[1, 1]], "classes": [0, 1], "loss": loss, "coupling": CouplingSpec()}
    means = case.normalized_weights @ case.X
    actual = worker.call_core(
        [X], rows, "compute_shard_moments", (0, make_misaligned(means)), **problem
    )
    np.testing.assert_allclose(
        actual[1], case.normalized_weights @ ((case.X - means) ** 2 * (case.X != 0))
    )


def test_persisted_blocks_stay_on_their_workers(process_client):
    def count_received_bytes():
        logs = process_client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
        return sum(entry["total"] for log in logs.values() for entry in log)

    X, z = make_sorted_data(24_000, 40)
    y = z > 0
    workers = sorted(process_client.nthreads())
    owners = [1, 0, 0, 1, 0, 1]
    parts = [
        process_client.scatter(part, workers=[workers[owner]])
        for part, owner in zip(np.split(X, 6), owners, strict=True)
    ]
    blocks = da.concatenate([da.from_delayed(dask.delayed(p), (4000, 40), float) for p in parts])
    before = count_received_bytes()
    search = SparseSVCCV(betas=[0.01], alphas=[0.1], cv=2, tol=1e-12, cv_tol=1e-12)
    search.fit(blocks, y)
    assert count_received_bytes() - before < X.nbytes / 12
    score = search.best_score_
    assert score == pytest.approx(search.fit(X, y).best_score_)
    grid = {"betas": [0.01], "alphas": [0.1], "tol": 1e-12, "keep_dual": True}
    duals = svm_path(blocks, y, **grid).duals
    np.testing.assert_allclose(duals, svm_path(X, y, **grid).duals, atol=1e-4)


def test_blocks_are_moved_from_overloaded_worker():
    sizes = np.array([10, 10, 0, 10, 10, 10, 10, 10, 10])
    shard_groups = make_shard_groups(sizes, {"full": 1, "idle": 1}, ["full"] * 8 + ["gone"], 8)
    assert {group.worker: group.shards for group in shard_groups} == {
        "full": [[0, 1, 3, 4, 5]],
        "idle": [[6, 7, 8]],
    }

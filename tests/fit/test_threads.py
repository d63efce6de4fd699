"""Results are independent of threads and forks, and no thread outlives a call."""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import _core, svm_path
from sifs_rs._validation.options import count_threads

from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import make_hinge_case
from helpers.loss_oracle import LOSS_OPTIONS, make_loss_case
from helpers.processes import read_python_output

GRID = {"beta_ratios": [0.1, 0.01], "alpha_ratios": np.geomspace(1, 1e-4, 6)}


def path_to_bytes(path):
    parts = (path.coefs.data, path.coefs.indices, path.intercepts, path.gaps, path.alphas)
    return b"".join(part.tobytes() for part in parts)


def fit_small_path(seed=0):
    case = make_hinge_case(seed, n=300, p=80)
    return path_to_bytes(svm_path(case.X, case.y, n_jobs=2, **GRID))


@pytest.mark.parametrize("screening", ["auto", "sifs"])
@pytest.mark.parametrize("data_name", ["text", "tall", "wide"])
def test_path_is_independent_of_thread_count(data_name, screening):
    if data_name == "text":
        X, y = make_sparse_text(0, 20_000, 4000, 40)
    else:
        case = make_hinge_case(
            0, *((20_000, 60) if data_name == "tall" else (150, 8000)), density=0.8
        )
        X, y = case.X, case.y
    assert (
        len(
            {
                path_to_bytes(svm_path(X, y, n_jobs=n, screening=screening, **GRID))
                for n in (1, 2, 5)
            }
        )
        == 1
    )


@pytest.mark.parametrize("loss_name", LOSS_OPTIONS)
@pytest.mark.parametrize("storage", [np.asarray, sp.csc_array])
def test_every_loss_is_independent_of_thread_count(loss_name, storage):
    case = make_loss_case(loss_name, 0, n=3000 if "joint" in loss_name else 12_000, p=60)
    X, grid = storage(case.X), {"beta_ratios": [0.05], "alpha_ratios": [0.01, 0], **case.options}
    assert path_to_bytes(svm_path(X, case.y, n_jobs=1, **grid)) == path_to_bytes(
        svm_path(X, case.y, n_jobs=2, **grid)
    )


def test_concurrent_python_threads_give_same_results():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_small_path, range(8))) == [
            fit_small_path(seed) for seed in range(8)
        ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_can_fit():
    expected = fit_small_path()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_small_path).get(timeout=60) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("row_count", [50, 15_000, 20_000])
def test_no_call_leaves_a_thread_running(row_count):
    source = f"""
import os, numpy as np, scipy.sparse as sp
from sifs_rs import SparseSVC
X = np.random.default_rng(0).standard_normal(({row_count}, 12))
before = set(os.listdir("/proc/self/task"))
for matrix in X, np.asfortranarray(X), sp.csr_array(X), sp.csc_array(X):
    SparseSVC().fit(matrix, X[:, 0] > 0).predict(matrix)
print(len(set(os.listdir("/proc/self/task")) - before))
"""
    assert read_python_output(source) == "0\n"


def test_thread_count_follows_joblib(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [count_threads(n) for n in (None, 3, -1, -999)] == [1, 3, _core.count_usable_cores(), 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    assert count_threads(None) == _core.count_usable_cores()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_threads_exit_before_a_call_returns():
    source = """
import io, os, numpy as np, sifs_rs
fit, read = sifs_rs.svm_path, sifs_rs.load_libsvm
def count_extra_threads(call):
    before = len(os.listdir("/proc/self/task"))
    call()
    return len(os.listdir("/proc/self/task")) - before
for call in (
    lambda: fit(np.eye(4), [0, 1] * 2, n_jobs=16),
    lambda: read(io.BytesIO(b"1 1:1"), n_jobs=16),
):
    print(np.median([count_extra_threads(call) for _ in range(21)]))
"""
    assert read_python_output(source).split() == ["0.0"] * 2

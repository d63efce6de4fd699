"""The peak resident memory of fits, each measured in a subprocess."""

import sys

import pytest

from helpers.processes import read_python_output


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_search_memory_is_independent_of_grid_size():
    script = """
import resource, numpy as np, sifs_rs
X = np.random.default_rng(0).standard_normal((15_000, 10))
for count in 10, 100:
    grid = {"beta_ratios": np.geomspace(0.5, 0.01, 10), "alphas": np.geomspace(1, 0.01, count)}
    sifs_rs.SparseSVCCV(n_jobs=1, **grid).fit(X, X[:, 0] > X[:, 1])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    pytest.importorskip("resource")
    output = read_python_output(script)
    small, large = map(int, output.split())
    assert large < 1.05 * small


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_multilabel_memory_is_below_rows_times_labels():
    script = """
import re, numpy as np, scipy.sparse as sp, sifs_rs
peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1e3
n, count = 20_000, 1500
Y = sp.csr_array((np.ones(n), np.arange(n) % count, np.arange(n + 1)))
X = sp.hstack([Y, Y, Y, Y], format="csr")
model, before = sifs_rs.SparseSVC(C=1, l1_ratio=0.5, n_jobs=2), peak()
assert (model.fit(X, Y).predict(X) != Y).nnz == 0
print(peak() - before)
"""
    output = read_python_output(script)
    # One dense vector for each label would take 240 MB.
    assert float(output) < 200


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_l2_fit_uses_less_memory_than_liblinear_copy():
    script = """
import re, numpy as np, scipy.sparse as sp, sifs_rs
def read_kilobytes(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
rng, n, length = np.random.default_rng(0), 40_000, 100
columns = 300 * np.arange(length, dtype="i4") + rng.integers(300, size=(n, length), dtype="i4")
starts = length * np.arange(n + 1, dtype="i4")
X = sp.csr_array((rng.random(n * length) / 6, columns.ravel(), starts))
model = sifs_rs.SparseSVC(1 / n, 0, loss="squared_hinge")
y = X @ rng.standard_normal(X.shape[1]) > 0
before = read_kilobytes("VmRSS")
model.fit(X, y)
print(1024 * (read_kilobytes("VmHWM") - before) / X.nnz)
"""
    output = read_python_output(script)
    assert 0 <= float(output) < 16

"""Under `RLIMIT_AS`, a call succeeds or raises `MemoryError`, and never aborts."""

import subprocess
import sys

import pytest

from helpers.processes import read_python_output

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


SWEEP_SCRIPT = """
import io, resource, warnings
import numpy as np, scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, load_libsvm, svm_path

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
{setup}
outcomes = ""
for megabytes in {limits}:
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 10**6, resource.RLIM_INFINITY))
    try:
        {call}
        outcomes += "+"
    except MemoryError:
        outcomes += "-"
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
print(outcomes)
"""
TALL = "X = rng.standard_normal((10**6, 2)); y = X[:, 0] > 0.3 * rng.standard_normal(10**6)"
WIDE = "X = sp.random(2000, 10**6, 5e-4, 'csc', random_state=rng); y = np.arange(2000) % 3"
CASES = {
    "tall": (TALL, "SparseSVC(1e-3, 1e-3).fit(X, y)"),
    "search": (TALL, "SparseSVCCV(cv=2, beta_ratios=[0.1], alpha_ratios=[0.1]).fit(X, y)"),
    "duals": (TALL, "svm_path(X, y, beta_ratios=[2, 0.5], alpha_ratios=[1, 0.5], keep_dual=True)"),
    "wide": (WIDE, "SparseSVC(1e-2, 1e-6).fit(X, y)"),
    "joint": (
        "X = rng.standard_normal((5000, 5)); y = np.arange(5000) % 200",
        "SparseSVC(1e-3, 1e-3, multi_class='joint', max_iter=1).fit(X, y)",
    ),
    "labels": (
        "X = np.tile(np.eye(2), (10, 1)); y = sp.eye_array(20, 50_000, dtype=int)",
        "SparseSVC(C=1).fit(X, y)",
    ),
    "label_search": (
        "X = np.tile(np.eye(2), (10, 1)); y = sp.eye_array(20, 50_000, dtype=int)",
        "SparseSVCCV(Cs=[1], cv=2).fit(X, y)",
    ),
    "threads": (
        "X = rng.standard_normal((1500, 60)); y = X[:, :12].argmax(axis=1)",
        "SparseSVCCV(alphas=[0.01], betas=[0.02], relax=True, n_jobs=64).fit(X, y)",
    ),
    "reader": ("text = b'1 1:1 2:1 3:1\\n' * 2 * 10**6", "load_libsvm(io.BytesIO(text))"),
}


@pytest.mark.parametrize("case", CASES)
def test_address_space_limit_never_aborts(case):
    setup, call = CASES[case]
    script = SWEEP_SCRIPT.format(
        setup=setup, call=call, limits=[2, 15, 40, 80, 130, 145, 170, 200, 300, 4000]
    )
    outcomes = read_python_output(script)
    assert outcomes.startswith("-")
    assert outcomes.strip().endswith("+")


def test_cli_exits_with_status_1_when_out_of_memory(tmp_path):
    (tmp_path / "data").write_bytes(b"1 1:1 2:1\n-1 1:-1\n" * 10**6)
    setup = (
        "import sys, sifs_rs._cli.train; from sifs_rs._cli.main import main; "
        "sys.argv = 'sifs-rs train data -o model'.split()"
    )
    script = SWEEP_SCRIPT.format(setup=setup, call="sys.exit(main())", limits=[200])
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(b"sifs-rs: error:")
    assert [file.name for file in tmp_path.iterdir()] == ["data"]

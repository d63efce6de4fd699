"""Under a mocked cgroup memory limit, a call that needs more raises `MemoryError`."""

import shutil
import subprocess
import sys

import pytest

# Mocks the cgroup v1 and v2 limit files, in a private mount namespace.
MOCK_CGROUP = """
mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory || exit 77
echo 400000000 | tee /sys/fs/cgroup/memory.max > /sys/fs/cgroup/memory/memory.limit_in_bytes
exec "$@"
"""
SCRIPT = """
import numpy as np, scipy.sparse as sp
from sifs_rs import SparseSVC, svm_path

X = np.random.default_rng(0).standard_normal((200_000, 2))
y = X[:, 0] > 0
wide = sp.csr_array(([1.0, 1.0], ([0, 1], [0, 1])), (2, 2**26))
joint = SparseSVC(1e-3, 1e-3, multi_class="joint", max_iter=1)
calls = {
    "fit": lambda: SparseSVC(C=1, n_jobs=32).fit(X, y),
    "coef": lambda: SparseSVC(C=1).fit(wide, [0, 1]).coef_,
    "duals": lambda: svm_path(X, y, betas=[9], alphas=np.arange(1, 200), keep_dual=True),
    "joint": lambda: joint.fit(X, np.arange(len(X)) % 500),
}
for name, call in calls.items():
    try:
        call()
    except MemoryError:
        print(name)
"""


def test_only_calls_above_cgroup_limit_raise_memory_error():
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    command = [*unshare, "sh", "-c", MOCK_CGROUP, "sh", sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if result.returncode == 77:
        pytest.skip("cannot mount the mock")
    assert result.stdout.split() == ["coef", "duals", "joint"], result.stderr[-500:]

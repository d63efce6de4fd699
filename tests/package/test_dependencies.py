"""Behaviour that depends on details of NumPy, Dask, skl2onnx or the Python build."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import sifs_rs
from sifs_rs import SparseSVC, SparseSVCCV, load_libsvm_dask

from helpers.clusters import start_process_cluster
from helpers.processes import run_python


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_unsigned_labels_keep_dtype(dtype, n_classes):
    X = np.random.default_rng(0).standard_normal((90, 3))
    class_indices = X[:, :n_classes].argmax(axis=1)
    for model in (SparseSVC(), SparseSVCCV(betas=[0.01], alphas=[0.01])):
        expected = model.fit(X, class_indices).predict(X)
        for first_label in (dtype(0), dtype(np.iinfo(dtype).max - 2)):
            actual = model.fit(X, first_label + class_indices.astype(dtype)).predict(X)
            assert actual.dtype == dtype
            np.testing.assert_array_equal(actual - first_label, expected)


def test_loaded_dask_array_supports_compute_rechunk_and_mask(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1\n-1 2:2\n")
    (tmp_path / "b.svm").write_text("-1 3:3\n1 4:4\n")
    X, y = load_libsvm_dask(str(tmp_path / "*.svm"))
    expected = np.diag([1.0, 2, 3, 4])
    np.testing.assert_array_equal(X.compute().toarray(), expected)
    np.testing.assert_array_equal(X.rechunk((3, 4)).compute().toarray(), expected)
    np.testing.assert_array_equal(X[y > 0].compute().toarray(), expected[[0, 3]])


def test_dask_sizeof_counts_sparse_block_data(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1\n-1 2:2\n" * 10)
    block = sp.csr_array(np.ones((100, 100)))
    with start_process_cluster(worker_count=1) as client:
        SparseSVC(0.1, 0.1).fit(*load_libsvm_dask([tmp_path / "a.svm"]))
        future = client.scatter(block)
        assert client.nbytes(summary=False)[future.key] > block.data.nbytes


@pytest.mark.parametrize(
    ("source", "cause"),
    [("from onnx import removed", "removed"), ("import onnx.removed", "onnx.removed")],
)
def test_broken_skl2onnx_is_not_reported_as_missing(source, cause, tmp_path):
    (tmp_path / "skl2onnx.py").write_text(source)
    command = [sys.executable, "-c", "import sifs_rs.onnx"]
    stderr = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert cause in stderr.splitlines()[-1]
    assert "`onnx` extra" not in stderr.splitlines()[-1]


def test_only_zstd_files_need_the_zstd_module():
    result = run_python(
        "import gzip, io, sys, sifs_rs\n"
        "sys.modules['_zstd'] = None\n"
        "for text in b'1 1:1', gzip.compress(b'1 1:1'), b'\\x28\\xb5\\x2f\\xfd...':\n"
        "    print(sifs_rs.load_libsvm(io.BytesIO(text))[0].shape)"
    )
    assert result.stdout.split("\n") == ["(1, 1)", "(1, 1)", ""]
    assert "requires the module compression.zstd" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "call",
    [
        "sifs_rs.SparseSVC(C=1).fit(numpy.eye(2), [0, 1]).predict(dask.array.ones((4, 2)))",
        "sifs_rs.load_libsvm_dask('*.svm')",
    ],
)
def test_dask_query_planning_raises(call):
    source = f"import dask.array, numpy, sifs_rs; {call}"
    result = run_python(source, DASK_ARRAY__QUERY_PLANNING="True")
    assert "ValueError: Dask's experimental array.query-planning" in result.stderr


@pytest.mark.parametrize("directory", ["_training", "_model", "_backend", "_validation"])
def test_lower_layers_import_neither_sklearn_nor_the_estimators(directory):
    paths = list((Path(sifs_rs.__file__).parent / directory).rglob("*.py"))
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(a.name for a in node.names)]
                packages = {name.partition(".")[0] for name in names}
                assert not packages & {"sklearn", "_estimators"}, f"{path}:{node.lineno}"


def test_path_imports_sklearn_only_for_its_convergence_warning():
    result = run_python(
        "import sys, warnings, numpy, sifs_rs\n"
        "X = numpy.random.default_rng(0).normal(size=(200, 30))\n"
        "y = X[:, 0] + X[:, 1] ** 3 > 0\n"
        "sifs_rs.svm_path(X, y).score(X, y)\n"
        "print('sklearn' in sys.modules)\n"
        "with warnings.catch_warnings(record=True) as caught:\n"
        "    sifs_rs.svm_path(X, y, max_iter=1, tol=1e-12)\n"
        "from sklearn.exceptions import ConvergenceWarning\n"
        "print([warning.category for warning in caught] == [ConvergenceWarning])"
    )
    assert result.stdout.split() == ["False", "True"], result.stderr

"""The flags for probabilities."""

import numpy as np
import pytest
import scipy.sparse as sp
from liblinear import liblinearutil
from sifs_rs import SparseSVC, load, save
from sklearn.datasets import dump_svmlight_file

from helpers.cli import run_cli
from helpers.datasets import make_class_data

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")


def test_probabilities_thresholds_and_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_class_data(2)
    X = np.round(X, 4)
    dump_svmlight_file(X, y, "data", zero_based=False)
    run_cli("train", "data", "--calibrate", "--scoring", "neg_log_loss", "-o", "model")
    expected = load("model").predict_proba(X)
    out, _ = run_cli("predict", "model", "data", "--probabilities")
    np.testing.assert_allclose(np.loadtxt(out.splitlines()), expected, atol=1e-12)
    out, err = run_cli("predict", "model", "data", "--threshold", 0.8)
    assert np.array_equal(np.loadtxt(out.splitlines()), expected[:, 1] > 0.8)
    assert f"({((expected[:, 1] > 0.8) == y).sum()}/300)" in err
    assert "is a probability" in run_cli("predict", "model", "data", "--threshold", 2, status=2)[1]

    save(model := SparseSVC(loss="logistic").fit(X, y), "logistic", index_base=1)
    run_cli("export", "logistic", "-o", "exported")
    reference = liblinearutil.load_model("exported")
    actual = liblinearutil.predict(y, sp.csr_matrix(X), reference, "-b 1 -q")[2]
    np.testing.assert_allclose(np.fliplr(actual), model.predict_proba(X), atol=1e-12)
    save(SparseSVC().fit(X, y), "uncalibrated", index_base=1)
    assert (
        "--calibrate" in run_cli("predict", "uncalibrated", "data", "--probabilities", status=2)[1]
    )

"""`sifs-rs train` against the estimators."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import sifs_rs
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from helpers.cli import FIXED_PENALTIES, X, Y, run_cli, run_installed

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_train_and_predict_match_estimator():
    compressed = gzip.compress(Path("data.svm").read_bytes())
    out, err = run_installed("train", "-", "-o", "new", "--plot", "scores.png", stdin=compressed)
    expected = sifs_rs.SparseSVCCV().fit(X, Y)
    assert all(word in out for word in (f"{expected.best_score_:.4f}", "kept of 10", "gap", "time"))
    assert "\r" not in err
    assert Path("scores.png").read_bytes().startswith(b"\x89PNG")

    out, err = run_installed("predict", "new", "data.svm")
    assert out.split() == [str(label) for label in expected.predict(X)]
    assert f"({(expected.predict(X) == Y).sum()}/200)" in err
    assert f"AUC {roc_auc_score(Y, expected.decision_function(X)):.6f}" in err
    run_installed("predict", "new", "data.svm", "--scores", "-o", "scores")
    np.testing.assert_allclose(np.loadtxt("scores"), expected.decision_function(X), atol=1e-9)


def test_weight_and_loss_flags_match_estimator():
    weights, factors = np.arange(200) % 3, np.arange(10) / 4
    np.savetxt("weights", weights)
    np.savetxt("factors", factors)
    files = ("--sample-weight", "weights", "--penalty-factor", "factors")
    flags = ("--no-intercept", "--standardize", "--gamma", "0.2", "--class-weight", "4:3,2:1")
    run_cli("train", "data.svm", "-o", "new", *FIXED_PENALTIES, *files, *flags)
    options = {"fit_intercept": False, "standardize": True, "gamma": 0.2, "class_weight": {4: 3}}
    expected = sifs_rs.SparseSVC(0.01, 0.01, penalty_factor=factors, **options).fit(X, Y, weights)
    np.testing.assert_allclose(sifs_rs.load("new").coef_, expected.coef_, atol=1e-9)


def test_verbose_writes_to_stderr():
    out, err = run_installed("train", "data.svm", "-o", "new", *FIXED_PENALTIES, "--verbose")
    assert (err.count("model: "), "round: " in err, "model: " in out) == (1, False, False)
    assert "round: " in run_installed("path", "data.svm", "--verbose", 2)[1]


@pytest.mark.parametrize("flag", ["--feature-names", "--penalty-factor"])
def test_column_list_longer_than_data_requires_n_features(flag):
    Path("list").write_text("1\n" * 11)
    command = ("train", "data.svm", "-o", "new", *FIXED_PENALTIES, flag, "list")
    assert "11 lines, but the data has only the indices 1 to 10" in run_cli(*command, status=1)[1]
    assert run_cli(*command, "--n-features", 11)[1] == ""


def test_class_weight_labels_are_parsed_as_numbers():
    run_cli("train", "data.svm", "-o", "new", *FIXED_PENALTIES, "--class-weight", "4.0:5,+2e0:1")
    assert sifs_rs.load("new").class_weight == {4: 5, 2: 1}


def test_sorted_targets_warn_unless_shuffled():
    y = X @ np.arange(10.0) + np.random.default_rng(0).normal(0, 3, 200)
    dump_svmlight_file(X[y.argsort()], np.sort(y), "real.svm", zero_based=False)
    command = ("train", "real.svm", "-o", "new", "--loss", "smoothed_epsilon_insensitive")
    assert "Set --cv auto" in run_installed(*command, "--cv", 5)[1]
    assert "--cv auto" not in run_installed(*command, "--cv", 5, "--shuffle")[1]
    assert sifs_rs.load("new").best_score_ > 0.85

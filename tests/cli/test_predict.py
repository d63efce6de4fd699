"""`sifs-rs predict`: index bases, irregular rows and reported metrics."""

import re

import numpy as np
import pytest
import sifs_rs
from sklearn.metrics import precision_score, recall_score

from helpers.cli import FIXED_PENALTIES, X, Y, run_cli

pytestmark = pytest.mark.usefixtures("workspace")


def test_model_stores_index_base():
    run_cli("train", "-", "-o", "new", *FIXED_PENALTIES, stdin=b"1 0:1 2:1\n-1 1:1\n-1\n")
    assert run_cli("predict", "new", "-", stdin=b"1 2:5\n")[0] == "1\n"
    assert "count from 1" in run_cli("predict", "model", "-", stdin=b"1 0:1\n", status=1)[1]


def test_assumed_index_base_is_reported():
    assert "--zero-based" not in run_cli("predict", "model", "data.svm")[1]
    sifs_rs.save(sifs_rs.SparseSVC().fit(X, Y), "model")
    assert "--zero-based" in run_cli("predict", "model", "data.svm")[1]


def test_predict_accepts_unlabelled_rows_of_any_width():
    model = sifs_rs.load("model")
    out, err = run_cli("predict", "model", "-", "--scores", stdin=b"1:2\n2:1 11:5 2000000000:1\n")
    expected = model.intercept_ + np.array([2, 1]) * model.coef_[0, :2]
    np.testing.assert_allclose(np.array(out.split(), float), expected, rtol=1e-15)
    assert "ignored 2 entries" in err
    assert "accuracy" not in err


def test_blank_and_unlabelled_lines_are_reported():
    out, err = run_cli("predict", "model", "-", stdin=b" 2:1 3:1\n \n 1:1 3:2\n")
    assert (len(out.split()), "skipped 1 blank lines" in err) == (2, True)
    err = run_cli("predict", "model", "-", stdin=b"1:2.5 2:1 3:1\r\n")[1]
    assert "1 rows start with index:value, and were taken as unlabelled" in err
    assert "blank" not in err


def test_predict_reports_majority_rate_precision_and_recall():
    actual, err = sifs_rs.load("model").predict(X), run_cli("predict", "model", "data.svm")[1]
    assert f"majority class {max(np.mean(Y == 2), np.mean(Y == 4)):.4%}" in err
    for label in (2, 4):
        precision, recall = (f(Y, actual, pos_label=label) for f in (precision_score, recall_score))
        assert re.search(f"class {label}: precision {precision:.4%}.*recall {recall:.4%}", err)


def test_values_too_large_for_a_fit_are_scored():
    model = sifs_rs.SparseSVR(0.1, 0).fit(np.eye(2), [0.0, 1.0])
    sifs_rs.save(model, "model")
    out, _ = run_cli("predict", "model", "-", stdin=b"2:1e100\n")
    assert float(out) == pytest.approx(1e100 * model.coef_[1], rel=1e-5)

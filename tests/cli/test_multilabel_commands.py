"""The command on multilabel data."""

import io
import json
import re

import numpy as np
import sifs_rs
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import f1_score

from helpers.cli import run_cli, run_installed
from helpers.datasets import make_multilabel_text


def test_train_predict_and_metrics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, Y = make_multilabel_text(600)
    Y, file = Y[:, :-1], io.BytesIO()
    dump_svmlight_file(X, Y, file, multilabel=True)
    (tmp_path / "data").write_bytes(b"600 1500 10\n" + file.getvalue())
    assert "cross-validated micro-F1" in run_cli("train", "data", "--multilabel", "-o", "model")[0]
    model = sifs_rs.load("model")
    scores = model.decision_function(X)
    assert scores.shape == Y.shape

    out, err = run_cli("predict", "model", "data")
    assert out.splitlines() == [",".join(map(str, np.flatnonzero(row > 0))) for row in scores]
    ranked = np.argsort(-scores, axis=1, kind="stable")
    expected = [
        *(
            f1_score(Y, scores > 0, average=average, zero_division=0)
            for average in ("micro", "macro")
        ),
        *(np.take_along_axis(Y, ranked[:, :k], 1).mean() for k in (1, 3, 5)),
    ]
    reported = re.findall(r"(?:F1|precision at \d) ([\d.]+)%", err)
    np.testing.assert_allclose(np.array(reported, float) / 100, expected, atol=1e-6)
    out, err = run_cli("predict", "model", "data", "--top", 2)
    assert out.splitlines() == [f"{a},{b}" for a, b in ranked[:, :2]]
    assert "precision at 2" in err
    assert json.loads(run_cli("inspect", "model", "--json")[0])["multi_class"] == "multilabel"
    assert "multilabel" in run_cli("export", "model", "-o", "out", status=1)[1]


def test_original_labels_are_preserved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--multilabel", "--alpha", 0.01, "--beta", 0, "-o", "model"
    run_cli("train", "-", *flags, stdin=b"7 1:1\n40 2:1\n7,40 1:1 2:1\n 3:1\n")
    out, err = run_cli("predict", "model", "-", stdin=b"40,99 2:1\n3:1\n7,40 1:1 2:1\n")
    assert out == "40\n\n7,40\n"
    assert f"micro F1 {6 / 7:.4%}" in err
    assert "1 labels that the model lacks" in err
    assert "must be integers" in run_cli("train", "-", *flags, stdin=b"0.5,1 1:1\n", status=1)[1]


def test_warning_is_shown_once_and_empty_rows_are_predicted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = b"40 2 2\n" + b"0 0:1\n1 1:1\n\n0,1 0:1 1:1\n" * 10
    flags = "--multilabel", "--scoring", "f1_samples", "-o", "model"
    stderr = run_installed("train", "-", *flags, stdin=text)[1]
    assert stderr.count("F-score is ill-defined") == 1
    out, err = run_installed("predict", "model", "-", "--scores", stdin=text)
    assert len(out.splitlines()) == 40
    assert "blank" not in err

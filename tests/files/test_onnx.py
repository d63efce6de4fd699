"""Converted models give the same outputs in onnxruntime."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import sifs_rs.onnx
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, StabilitySelector
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers.allocations import trace_peak_bytes
from helpers.onnx_runtime import run_onnx

X = np.random.default_rng(0).standard_normal((150, 12))
TARGETS = {
    "signs": np.sign(X[:, 2] + X[:, 7]),
    "flags": X[:, 2] > 0,
    "words": np.array(["ham", "späm"])[1 * (X[:, 2] > 0)],
    "numbers": np.array([-3, 4, 2**40])[X[:, 3:6].argmax(axis=1)],
    "topics": np.array(["art", "law", "政治"], object)[X[:, 3:6].argmax(axis=1)],
    "labels": 1 * (X[:, 3:6] > 0),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize(
    "model", [SparseSVC(0.01, 0.05), SparseSVC(loss="logistic"), SparseSVCCV(calibrate=True)]
)
def test_classifier_outputs_match(model, targets, dtype):
    model.fit(X, TARGETS[targets])
    # Add rows so extreme that every sigmoid can underflow.
    rows = np.vstack([X, -1000 * abs(X[:5])]).astype(dtype)
    labels, scores = run_onnx(to_onnx(model, rows[:1], options={"zipmap": False}), rows)
    assert labels.tolist() == model.predict(rows).tolist()
    if hasattr(model, "predict_proba"):
        expected = model.predict_proba(rows)
    else:
        expected = model.decision_function(rows)
        expected = np.c_[-expected, expected] if expected.ndim == 1 else expected
    assert scores.dtype == dtype
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("targets", ["signs", "flags", "words", "topics"])
def test_pipeline_outputs_probabilities_by_label(targets):
    model = make_pipeline(StandardScaler(), SparseSVC(loss="logistic")).fit(X, TARGETS[targets])
    rows = X.astype(np.float32)
    labels, label_probabilities = run_onnx(to_onnx(model, rows[:1]), rows)
    assert list(labels) == model.predict(rows).tolist()
    actual = [[row[label] for label in model.classes_.tolist()] for row in label_probabilities]
    np.testing.assert_allclose(actual, model.predict_proba(rows), atol=1e-5)
    raw_options = {id(model[-1]): {"zipmap": False, "raw_scores": True}}
    scores = run_onnx(to_onnx(model, rows[:1], options=raw_options), rows)[1]
    expected = model.decision_function(rows).reshape(len(rows), -1)
    np.testing.assert_allclose(scores[:, -expected.shape[1] :], expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(
    "model",
    [SparseSVR(1, 1e3), SparseSVRCV(), make_pipeline(StabilitySelector(2, 10), SparseSVR())],
)
@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_regressor_outputs_match(model, dtype):
    model.fit(X, 5 + X[:, 1] - X[:, 8])
    rows = (3 * X).astype(dtype)
    (actual,) = run_onnx(to_onnx(model, rows[:1]), rows)
    np.testing.assert_allclose(actual, model.predict(rows)[:, None], atol=1e-5)


def test_only_nonzero_coefficients_are_stored():
    wide = np.hstack([X, np.zeros((150, 50_000))]).astype(np.float32)
    assert to_onnx(SparseSVC().fit(wide, TARGETS["flags"]), wide[:1]).ByteSize() < 2000


def test_conversion_memory_is_proportional_to_graph_size():
    model = SparseSVC(C=1000, l1_ratio=0.9).fit(np.tile(np.eye(400), (2, 1)), np.arange(800) % 400)
    row = np.zeros((1, 400), np.float32)
    to_onnx(model, row)
    size, peak = trace_peak_bytes(lambda: to_onnx(model, row).ByteSize())
    assert peak < 6 * size


@pytest.mark.parametrize("nocl", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("targets", ["signs", "flags", "topics", "labels"])
def test_output_class_labels_and_nocl_options(targets, loss, nocl):
    model = SparseSVC(loss=loss).fit(X, TARGETS[targets])
    rows = X.astype(np.float32)
    options = {"zipmap": False, "nocl": nocl, "output_class_labels": True}
    labels, _, class_labels = run_onnx(to_onnx(model, rows[:1], options=options), rows)
    expected = model.predict(rows)
    if nocl and targets != "labels":
        expected = np.searchsorted(model.classes_, expected)
    assert labels.tolist() == expected.tolist()
    assert class_labels.tolist() == list(range(len(model.classes_)) if nocl else model.classes_)


def test_probabilities_by_label_follow_nocl():
    model = SparseSVC(loss="logistic").fit(X, TARGETS["topics"])
    rows = X.astype(np.float32)
    labels, label_probabilities = run_onnx(to_onnx(model, rows[:1], options={"nocl": True}), rows)
    assert list(labels) == [max(row, key=row.get) for row in label_probabilities]
    assert set(labels) == {0, 1, 2}


def test_invalid_conversion_raises():
    with pytest.raises(ValueError, match="3 features, but the model has 12"):
        to_onnx(SparseSVC().fit(X, TARGETS["flags"]), X[:1, :3])
    with pytest.raises(ValueError, match="strings or 64-bit integers"):
        to_onnx(SparseSVC().fit(X, TARGETS["flags"].astype("M8[D]")), X[:1])


@pytest.mark.parametrize("targets", ["topics", "labels", None])
def test_cli_export_matches_to_onnx(targets, tmp_path):
    model = SparseSVCCV(calibrate=True) if targets else SparseSVR()
    sifs_rs.save(model.fit(X, TARGETS.get(targets, X[:, 0])), tmp_path / "model")
    entry_point = "import sys; from sifs_rs._cli.main import main; sys.exit(main())"
    arguments = ["export", "model", "-o", "model.onnx"]
    if targets:
        arguments += ["--format", "onnx"]
    subprocess.run([sys.executable, "-c", entry_point, *arguments], cwd=tmp_path, check=True)
    rows = X.astype(np.float32)
    expected = run_onnx(to_onnx(model, rows[:1], options=targets and {"zipmap": False}), rows)
    for actual, expected_output in zip(
        run_onnx(onnx.load(tmp_path / "model.onnx"), rows), expected, strict=True
    ):
        np.testing.assert_array_equal(actual, expected_output)

    without_skl2onnx = f"import sys; sys.modules['skl2onnx'] = None; {entry_point}"
    result = subprocess.run(
        [sys.executable, "-c", without_skl2onnx, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "`onnx` extra" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (SparseSVC(loss="logistic", multi_class="joint"), "topics"),
        (SparseSVCCV(loss="logistic", scoring="recall", tune_threshold=True), "flags"),
        (SparseSVCCV(calibrate=True, tune_threshold=True), "labels"),
    ],
)
def test_softmax_and_tuned_threshold_outputs_match(model, targets):
    test_classifier_outputs_match(model, targets, np.float64)

"""A model that was fitted with an offset requires one to predict or score."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import sifs_rs.onnx  # noqa: F401
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, svm_path
from skl2onnx import to_onnx
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers.model_files import save_and_load

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
OFFSET = RNG.normal(0, 5, 300)
TARGETS = OFFSET + 3 * X[:, 0] + 0.1 * RNG.normal(size=300)
LABELS = (TARGETS + RNG.logistic(size=300) > 0).astype(int)
CASES = [
    (SparseSVR(1e-3), TARGETS, r2_score),
    (SparseSVRCV(), TARGETS, r2_score),
    (SparseSVC(1e-3, loss="logistic"), LABELS, accuracy_score),
    (SparseSVCCV(calibrate=True), LABELS, accuracy_score),
]
each_estimator = pytest.mark.parametrize(("estimator", "y", "metric"), CASES)


@each_estimator
def test_every_method_requires_offset_also_after_storing(estimator, y, metric):
    fitted = clone(estimator).fit(X, y, offset=OFFSET)
    best = getattr(fitted, "best_estimator_", fitted)
    for model in fitted, best, save_and_load(fitted), pickle.loads(pickle.dumps(fitted)):
        for name in "predict", "decision_function", "predict_proba", "predict_log_proba":
            if hasattr(model, name):
                with pytest.raises(ValueError, match="fitted with an offset"):
                    getattr(model, name)(X)
        with pytest.raises(ValueError, match="fitted with an offset"):
            model.score(X, y)
        assert model.score(X, y, offset=OFFSET) == metric(y, model.predict(X, offset=OFFSET)) > 0.85
        scores = getattr(model, "decision_function", model.predict)(X, offset=0)
        np.testing.assert_allclose(scores, X @ model.coef_.ravel() + model.intercept_)
    assert fitted.fit(X, y).predict(X).shape == y.shape


def test_path_and_its_models_require_offset():
    fitted = svm_path(X, TARGETS, loss="squared_error", alphas=[1e-3], betas=[0], offset=OFFSET)
    for path in fitted, save_and_load(fitted):
        for method in path.predict, path.decision_function, path.model(0, 0).predict:
            with pytest.raises(ValueError, match="fitted with an offset"):
                method(X)
        with pytest.raises(ValueError, match="fitted with an offset"):
            path.score(X, TARGETS)
        expected = r2_score(TARGETS, path.model(0, 0).predict(X, offset=OFFSET))
        assert path.score(X, TARGETS, offset=OFFSET)[0, 0] == pytest.approx(expected)


@each_estimator
def test_metadata_routing_passes_offset_to_score(estimator, y, metric):
    pipeline = make_pipeline(StandardScaler(), estimator)
    options = {"params": {"offset": OFFSET}, "cv": 2, "error_score": "raise"}
    with pytest.raises(ValueError, match="fitted with an offset"):
        cross_val_score(estimator, X, y, **options)
    with config_context(enable_metadata_routing=True):
        assert cross_val_score(pipeline, X, y, **options).min() > 0.85


@each_estimator
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_onnx_graph_has_offset_input(estimator, y, metric, dtype):
    model = clone(estimator).fit(X, y, offset=OFFSET)
    graph = to_onnx(model, X[:1].astype(dtype))
    onnx.checker.check_model(graph)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert [graph_input.name for graph_input in session.get_inputs()] == ["X", "offset"]
    outputs = session.run(None, {"X": X.astype(dtype), "offset": OFFSET[:, None].astype(dtype)})
    np.testing.assert_allclose(outputs[0].ravel(), model.predict(X, offset=OFFSET), atol=1e-4)
    if hasattr(model, "predict_proba"):
        expected = model.predict_proba(X, offset=OFFSET)[:, 1]
        np.testing.assert_allclose([row[1] for row in outputs[1]], expected, atol=1e-4)

"""Calibration is monotonic, invariant to the weight scale, and pooled across labels."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sifs_rs.onnx  # noqa: F401 (registers the converters)
from scipy.optimize import minimize
from scipy.special import log_softmax
from sifs_rs import SparseSVC, SparseSVCCV, load, save
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import KFold, cross_val_predict

from helpers.onnx_runtime import run_onnx

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")

POINT = {"alphas": [0.01], "betas": [0.002], "cv_tol": 1e-10, "tol": 1e-10}


def make_gaussian_blobs(n, n_classes, seed=0, center_std=0.45):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    centers = np.random.default_rng(99).normal(0, center_std, (n_classes, 60))
    return centers[y] + rng.standard_normal((n, 60)), y


def make_rare_labels(n, seed):
    """Return 40 labels that each depend on one column, the rarest with a few rows."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 40))
    return X, 1 * (2 * X + rng.logistic(size=X.shape) > np.linspace(1, 7, 40))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e6])
def test_calibration_is_invariant_to_weight_scale(n_classes, scale):
    (X, y), weights = (
        make_gaussian_blobs(200, n_classes),
        np.random.default_rng(0).lognormal(size=200),
    )
    search = SparseSVCCV(calibrate=True, **POINT)
    baseline, scaled = (search.fit(X, y, w).predict_proba(X) for w in (weights, scale * weights))
    np.testing.assert_allclose(baseline, scaled, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The model", "ignore:The scores of the folds")
@pytest.mark.parametrize("target", ["two", "many", "labels"])
@pytest.mark.parametrize("seed", range(4))
def test_probability_increases_with_score_on_noise(target, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, 5))
    y = rng.integers(2, size=(60, 6)) if target == "labels" else rng.integers(len(target), size=60)
    y = y % 2 if target == "two" else y
    model = SparseSVCCV(calibrate=True, **POINT).fit(X, y)
    scores = model.decision_function(X).reshape(60, -1)
    for k in range(scores.shape[1]):
        increased = scores + (np.arange(scores.shape[1]) == k)
        before, after = (
            model._compute_probabilities(z, is_log=True)[:, k - scores.shape[1]]
            for z in (scores, increased)
        )
        assert (after > before).all()


def test_rare_label_slopes_shrink_to_common_slope():
    (X, Y), (X_test, Y_test) = make_rare_labels(400, 0), make_rare_labels(20_000, 1)
    model = SparseSVCCV(calibrate=True, alphas=[0.01], betas=[0]).fit(X, sp.csr_array(Y))
    slopes = model._link.coefs[:, 0]
    is_rare = Y.sum(axis=0) < 6
    assert is_rare.sum() >= 5
    assert (slopes[is_rare] > 0.4 * np.median(slopes)).all()
    actual = model.predict_proba(X_test)[:, is_rare].ravel()
    base_rates = np.tile((Y[:, is_rare].sum(axis=0) + 0.5) / 400, len(X_test))
    y_true = Y_test[:, is_rare].ravel()
    assert log_loss(y_true, actual) < log_loss(y_true, base_rates)


@pytest.mark.parametrize(("n", "has_offsets"), [(80, False), (400, True)])
@pytest.mark.parametrize("multi_class", ["ovr", "joint"])
def test_multiclass_calibration_matches_scipy(n, has_offsets, multi_class):
    (X, y), cv = make_gaussian_blobs(n, 4), KFold(4)
    search = SparseSVCCV(calibrate=True, cv=cv, multi_class=multi_class, **POINT).fit(X, y)
    single = SparseSVC(0.01, 0.002, multi_class=multi_class, tol=1e-10)
    held_out = cross_val_predict(single, X, y, cv=cv, method="decision_function")
    targets = np.eye(4)[y] * (1 - 1 / (n + 2)) + 1 / (n + 2) / 4

    def compute_log_probabilities(theta, scores):
        return log_softmax(theta[0] * scores + has_offsets * theta[1:], axis=1)

    best = minimize(
        lambda t: t[1:] @ t[1:] / 18 - (targets * compute_log_probabilities(t, held_out)).sum(),
        np.ones(5),
    )
    expected = np.exp(compute_log_probabilities(best.x, single.fit(X, y).decision_function(X)))
    np.testing.assert_allclose(search.predict_proba(X), expected, atol=1e-3)


def test_many_small_classes_are_well_calibrated(tmp_path):
    (X, y), (X_test, y_test) = (
        make_gaussian_blobs(8 * 50, 50, center_std=0.6),
        make_gaussian_blobs(5000, 50, 1, center_std=0.6),
    )
    model = SparseSVCCV(calibrate=True).fit(X, y)
    probabilities = model.predict_proba(X_test)
    assert np.array_equal(probabilities.argmax(axis=1), model.predict(X_test))
    excess = probabilities.max(axis=1) - (probabilities.argmax(axis=1) == y_test)
    bins = (10 * probabilities.max(axis=1)).astype(int)
    assert abs(np.bincount(bins, excess)).sum() / 5000 < 0.06

    save(model, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(X_test), probabilities)
    rows = X_test[:50].astype(np.float32)
    graph = to_onnx(model, rows, options={"zipmap": False})
    np.testing.assert_allclose(run_onnx(graph, rows)[1], probabilities[:50], atol=1e-5)


def test_multiclass_calibration_undoes_class_weights():
    X, y = make_gaussian_blobs(600, 3, center_std=0.15)
    kept = (y == 0) | (np.arange(600) < 75)
    model = SparseSVCCV(calibrate=True, class_weight="balanced", **POINT)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        probabilities = model.fit(X[kept], y[kept]).predict_proba(X[kept]).mean(axis=0)
    np.testing.assert_allclose(probabilities, [0.8, 0.1, 0.1], atol=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_hinge_with_tiny_coefficients_is_not_overconfident(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((6000, 15))
    y = 1.6 * X[:, 0] + X[:, 1] + rng.logistic(size=6000) > 4.2
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = SparseSVCCV(loss="hinge", scoring="roc_auc", calibrate=True).fit(X[:900], y[:900])
    base_rate = log_loss(y[900:], np.full(5100, y[:900].mean()))
    assert log_loss(y[900:], model.predict_proba(X[900:])) < 1.02 * base_rate


@pytest.mark.parametrize("n_classes", [2, 3])
def test_clone_of_calibrated_model_has_probabilities(n_classes):
    X, y = make_gaussian_blobs(150, n_classes)
    best = SparseSVCCV(calibrate=True, **POINT).fit(X, y).best_estimator_
    assert hasattr(clone(clone(best)), "predict_proba")
    np.testing.assert_allclose(clone(best).fit(X, y).predict_proba(X), best.predict_proba(X), 1e-3)
    assert StackingClassifier([("svm", best)], cv=2).fit(X, y).score(X, y) > 0.9
    assert VotingClassifier([("svm", best)], voting="soft").fit(X, y).score(X, y) > 0.9
    assert not hasattr(clone(SparseSVC().fit(X, y)), "predict_proba")


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "neg_log_loss", "f1_samples"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.filterwarnings("ignore:The model (is no better|has found)")
def test_scorers_agree_on_sparse_and_dense_labels(scoring):
    X, Y = make_rare_labels(200, 0)
    search = SparseSVCCV(loss="logistic", scoring=scoring, **POINT)
    scores = [
        search.fit(X, storage(Y[:, :4])).best_score_ for storage in (np.asarray, sp.csr_array)
    ]
    assert scores[0] == scores[1]


def test_custom_scorer_receives_classes_missing_from_fold():
    X, y = make_gaussian_blobs(90, 3)
    y[:2] = 3
    scorer = make_scorer(log_loss, response_method="predict_proba", greater_is_better=False)
    builtin, custom = (
        SparseSVCCV(loss="logistic", scoring=scoring, **POINT).fit(X, y).best_score_
        for scoring in ("neg_log_loss", scorer)
    )
    assert builtin == pytest.approx(custom)

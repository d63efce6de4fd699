"""Probabilities from the logistic loss or from calibration, against scikit-learn."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sifs_rs import SparseSVC, SparseSVCCV, load, save
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold

from helpers.datasets import make_class_data, make_multilabel_text

POINT = {"alphas": [0.01], "betas": [0.002], "cv_tol": 1e-10, "tol": 1e-10}


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_logistic_loss_matches_logistic_regression():
    X, y = make_class_data(2)
    model = SparseSVC(1 / 300, 0, loss="logistic").fit(X, y)
    reference = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-8)
    extreme = model.predict_log_proba(1e4 * X)
    np.testing.assert_allclose(
        extreme.min(axis=1), -abs(model.decision_function(1e4 * X)), rtol=1e-3
    )


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_multiclass_probabilities_are_normalized_but_multilabel_are_not():
    for X, y in (make_class_data(3), make_multilabel_text()):
        model = SparseSVC(loss="logistic", multi_class="ovr").fit(X, y)
        expected = expit(model.decision_function(X))
        expected /= expected.sum(axis=1, keepdims=True) if y.ndim == 1 else 1
        np.testing.assert_allclose(model.predict_proba(X), expected, rtol=1e-12)
    np.testing.assert_allclose(expected.mean(axis=0), y.mean(axis=0), atol=1e-9)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_predict_proba_requires_logistic_loss_or_calibration():
    X, y = make_class_data(2)
    assert hasattr(SparseSVCCV(calibrate=True), "predict_proba")
    assert not hasattr(SparseSVC(), "predict_proba")
    assert not hasattr(SparseSVC().fit(X, y).set_params(loss="logistic"), "predict_proba")
    search = SparseSVCCV(calibrate=True).fit(X, y)
    assert np.array_equal(search.best_estimator_.predict_proba(X), search.predict_proba(X))
    assert not hasattr(search.set_params(calibrate=False).fit(X, y), "predict_proba")
    with pytest.raises(ValueError, match="needs probabilities"):
        SparseSVCCV(scoring="neg_log_loss").fit(X, y)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.parametrize(("fold_count", "options"), [(5, {}), (40, {"loss": "squared_hinge"})])
def test_calibration_matches_calibrated_classifier_cv(fold_count, options, tmp_path):
    (X, y), cv = make_class_data(2), KFold(fold_count)
    search = SparseSVCCV(calibrate=True, cv=list(cv.split(X)), **POINT, **options).fit(X, y)
    reference = CalibratedClassifierCV(
        SparseSVC(**search.best_estimator_.get_params()), cv=cv, ensemble=False
    ).fit(X, y)
    np.testing.assert_allclose(search.predict_proba(X), reference.predict_proba(X), atol=1e-4)
    save(search, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(search))):
        assert np.array_equal(copy.predict_proba(X), search.predict_proba(X))


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_calibration_solves_one_extra_point_and_undoes_class_weights(capsys):
    (X, Y), fits = make_multilabel_text(), []
    for calibrate in (False, True):
        search = SparseSVCCV(calibrate=calibrate, class_weight="balanced", verbose=1)
        fits.append((search.fit(X, Y[:, 3]).coef_.tolist(), capsys.readouterr().err.count("model")))
    assert fits[1] == (fits[0][0], fits[0][1] + 5)
    assert search.predict_proba(X)[:, 1].mean() == pytest.approx(Y[:, 3].mean(), abs=0.01)
    label_probabilities = (
        SparseSVCCV(calibrate=True, scoring="neg_log_loss").fit(X, Y).predict_proba(X)
    )
    np.testing.assert_allclose(label_probabilities.mean(axis=0), Y.mean(axis=0), atol=0.015)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_builtin_probability_scorers_match_scikit_learn(scoring, class_count):
    (X, y), weights = make_class_data(class_count), 1 + np.arange(300) % 3
    search = SparseSVCCV(loss="logistic", scoring=scoring, cv=5, **POINT).fit(X, y)
    grid = {"alpha": POINT["alphas"], "beta": POINT["betas"]}
    reference = GridSearchCV(SparseSVC(loss="logistic", tol=1e-10), grid, scoring=scoring).fit(X, y)
    assert search.best_score_ == pytest.approx(reference.best_score_, abs=1e-5)
    builtin, custom = (
        SparseSVCCV(calibrate=True, scoring=scorer)
        .fit(X, y, weights)
        .cv_results_["mean_test_score"]
        for scorer in (scoring, get_scorer(scoring))
    )
    np.testing.assert_allclose(builtin, custom, atol=1e-9)


@pytest.mark.parametrize("weights", [[0.8, 0.2], [0.6, 0.3, 0.1]])
def test_calibrated_prediction_is_most_probable_class(weights):
    features, y = make_classification(
        600, n_informative=5, n_classes=len(weights), weights=weights, random_state=0
    )
    search = SparseSVCCV(calibrate=True).fit(features, y)
    for model in search, clone(search.best_estimator_).fit(features, y):
        expected = model.predict_proba(features).argmax(axis=1)
        np.testing.assert_array_equal(model.predict(features), expected)
    labels = np.eye(3, dtype=int)[y][:, : len(weights)]
    search.fit(features, labels)
    np.testing.assert_array_equal(search.predict(features), search.predict_proba(features) > 0.5)

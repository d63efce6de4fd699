"""scikit-learn's metadata routing, callbacks and Array API input."""

from typing import TYPE_CHECKING

import array_api_strict
import ml_dtypes
import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, StabilitySelector, svm_path
from sklearn import config_context
from sklearn.callback import ScoringMonitor
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_validate

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


X, Y = make_classification(200, 8, n_informative=4, class_sep=2, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, len(Y))
each_estimator = pytest.mark.parametrize(
    "estimator_type", [SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV]
)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@each_estimator
def test_sample_weight_is_routed_without_request(estimator_type, routing):
    train, test = np.arange(150), np.arange(150, 200)
    result = cross_validate(
        estimator_type(), X, Y, cv=[(train, test)], params={"sample_weight": WEIGHTS}
    )
    model = estimator_type().fit(X[train], Y[train], WEIGHTS[train])
    assert result["test_score"][0] == model.score(X[test], Y[test], WEIGHTS[test])


@pytest.mark.parametrize("requests", [{"sample_weight": False}, {"sample_weight": "cost"}, {}])
def test_scorer_requests_match_grid_search(requests, routing):
    scorer = make_scorer(accuracy_score).set_score_request(**requests)
    metadata = {"sample_weight": WEIGHTS}
    if "cost" in requests.values():
        metadata["cost"] = WEIGHTS[::-1]
    options = {"scoring": scorer, "cv": KFold(3)}
    search = SparseSVCCV(alphas=[0.1], betas=[0.01], cv_tol=1e-9, **options)
    reference = GridSearchCV(SparseSVC(beta=0.01), {"alpha": [0.1]}, **options)
    expected = reference.fit(X, Y, **metadata).best_score_
    assert search.fit(X, Y, **metadata).best_score_ == pytest.approx(expected)


@pytest.mark.parametrize("tune_threshold", [False, True])
def test_scorer_receives_metadata_of_its_rows(tune_threshold, routing):
    def compute_accuracy(y_true, y_pred, row_indices):
        np.testing.assert_array_equal(y_true, Y[row_indices])
        return np.mean(y_true == y_pred)

    scorer = make_scorer(compute_accuracy).set_score_request(row_indices=True)
    search = SparseSVCCV(scoring=scorer, tune_threshold=tune_threshold)
    assert search.fit(X, Y, row_indices=np.arange(len(Y))).best_score_ > 0.8


def test_unrequested_metadata_is_rejected():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        SparseSVCCV().fit(X, Y, cost=WEIGHTS)
    with config_context(enable_metadata_routing=True), pytest.raises(TypeError, match="cost"):
        SparseSVCCV().fit(X, Y, cost=WEIGHTS)


@each_estimator
def test_callback_sees_fitted_model(estimator_type):
    monitor = ScoringMonitor(scoring_train="r2")
    model = estimator_type().set_callbacks(monitor).fit(X, Y, WEIGHTS)
    (record,) = monitor.get_logs().train_scores
    expected = 1 - np.average((model.predict(X) - Y) ** 2, weights=WEIGHTS) / np.cov(
        Y, aweights=WEIGHTS, bias=True
    )
    assert record["r2"] == pytest.approx(expected)


def test_scorer_may_have_deferred_annotations():
    received = []

    def compute_score(estimator: BaseEstimator, X, y, sample_weight=None):
        received.append(sample_weight is not None)
        return estimator.score(X, y, sample_weight)

    SparseSVCCV(scoring=compute_score).fit(X, Y, WEIGHTS)
    assert set(received) == {True}


@each_estimator
@pytest.mark.parametrize("dispatch", [False, True])
def test_array_api_input_gives_same_model(estimator_type, dispatch, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    expected = estimator_type().fit(X, Y, WEIGHTS)
    arrays = [array_api_strict.asarray(values) for values in (X, Y, WEIGHTS)]
    with config_context(array_api_dispatch=dispatch):
        actual = estimator_type().fit(*arrays)
        assert actual.score(*arrays) == expected.score(X, Y, WEIGHTS)
    np.testing.assert_array_equal(actual.coef_, expected.coef_)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_low_precision_floats_are_read_as_float32(dtype):
    low_precision = X.astype(dtype)
    for fit in (
        lambda X: SparseSVC().fit(X, Y).decision_function(X),
        lambda X: svm_path(X, Y).decision_function(X),
        lambda X: StabilitySelector(3, 10).fit(X, Y).frequencies_,
    ):
        np.testing.assert_array_equal(fit(low_precision), fit(low_precision.astype(np.float32)))

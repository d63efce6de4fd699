"""`SparseSVC` and `SparseSVCCV`, also within scikit-learn's meta-estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from joblib import Parallel, delayed
from sifs_rs import SparseSVC, SparseSVCCV, _core
from sifs_rs._validation.options import count_threads
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
)

from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import make_hinge_case

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model"
)

each_classifier = pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV])


@each_classifier
def test_feature_names_are_recorded(estimator):
    check_dataframe_column_names_consistency(estimator.__name__, estimator())
    case = make_hinge_case(0, p=3)
    frame = pl.DataFrame(case.X, schema=["a", "b", "c"])
    assert estimator().fit(frame, case.y).feature_names_in_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_model_matches_cvxpy(fit_intercept):
    case = make_hinge_case(1, weighted=True, factors=True, fit_intercept=fit_intercept)
    options = dict(case.options)
    weights = options.pop("sample_weight")
    model = SparseSVC(0.05, 0.03, **options).fit(case.X, case.y, sample_weight=weights)
    w, b, _ = case.solve(0.05, 0.03)
    np.testing.assert_allclose(model.coef_, [w], atol=1e-6)
    np.testing.assert_allclose(model.intercept_, [b], atol=1e-6)
    np.testing.assert_array_equal(model.get_support(), abs(w) > 1e-6)
    np.testing.assert_array_equal(
        model.support_, np.flatnonzero((case.compute_margins(w, b) > 0) & (weights > 0))
    )
    assert model.get_support()[case.l1_factors == 0].all()
    assert (model.alpha_, model.beta_) == (0.05, 0.03)
    assert model.dual_gap_ < 1e-20


def test_class_weight_equals_sample_weight():
    X, y = load_wine(return_X_y=True)
    y = np.array(["x", "y", "z"])[y]
    for class_weight, weights in [
        ({"x": 5, "z": 0.5}, np.select([y == "x", y == "z"], [5, 0.5], 1)),
        ("balanced", 1 / (y[:, None] == y).sum(axis=1)),
    ]:
        model = SparseSVC(0.01, 0.01, class_weight=class_weight, standardize=True).fit(X, y)
        expected = SparseSVC(0.01, 0.01, standardize=True).fit(X, y, sample_weight=weights)
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert model.coef_.shape == (3, 13)
    assert all(np.isscalar(value) for value in (model.alpha_, model.beta_, model.dual_gap_))


@pytest.mark.parametrize("screening", ["auto", "sifs", "none"])
def test_warm_start_reduces_iterations_and_keeps_solution(screening):
    X, y = make_sparse_text(0, 3000, 2000, 30)
    model = SparseSVC(warm_start=True, tol=1e-10, screening=screening).fit(X, y)
    nearby = {"alpha": 0.9 * model.alpha_, "beta": 1.1 * model.beta_}
    cold = SparseSVC(tol=1e-10, screening=screening, **nearby).fit(X, y)
    model.set_params(**nearby).fit(X, y)
    assert model.n_iter_ < cold.n_iter_
    assert np.linalg.norm(model.coef_ - cold.coef_) <= 2 * np.sqrt(2e-10 / cold.alpha_)
    assert model.fit(X, -y).score(X, -y) == pytest.approx(cold.score(X, y), abs=1e-3)
    assert model.fit(X[:, :50], y).coef_.shape == (1, 50)


@each_classifier
def test_fitted_state_has_no_private_classes_and_pickles(estimator):
    case = make_hinge_case(2)
    model = estimator().fit(sp.csr_array(case.X), case.y)
    stored = pickle.dumps(vars(model))
    assert b"sifs_rs" not in stored
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(case.X), model.predict(case.X)
    )


@each_classifier
def test_pipelines_calibration_and_feature_selection(estimator):
    case = make_hinge_case(3, n=200)
    X = pd.DataFrame(case.X).add_prefix("x")
    assert make_pipeline(StandardScaler(), estimator()).fit(X, case.y).score(X, case.y) > 0.85
    probabilities = CalibratedClassifierCV(estimator(), cv=3).fit(X, case.y).predict_proba(X)
    assert probabilities[case.y > 0, 1].mean() > 0.7 > 0.3 > probabilities[case.y < 0, 1].mean()
    selector = SelectFromModel(estimator()).fit(X, case.y)
    np.testing.assert_array_equal(selector.get_support(), selector.estimator_.get_support())


def test_joblib_workers_do_not_oversubscribe_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    case = make_hinge_case(4)
    first, second = (
        GridSearchCV(SparseSVC(), {"beta": [0.1, 0.01]}, n_jobs=n).fit(case.X, case.y)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(
        first.cv_results_["mean_test_score"], second.cv_results_["mean_test_score"]
    )
    threads = Parallel(n_jobs=2)(delayed(count_threads)(None) for _ in range(2))
    assert sum(threads) <= max(2, _core.count_usable_cores())


@each_classifier
def test_max_iter_warns_once(estimator):
    case = make_hinge_case(5, n=200, p=100)
    with pytest.warns(ConvergenceWarning) as caught:
        estimator(max_iter=1, tol=1e-14).fit(case.X, case.y)
    assert [w.filename for w in caught if w.category is ConvergenceWarning] == [__file__]


@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_majority_class_is_predicted_above_beta_max():
    X, y = make_hinge_case(6, n=100).X, np.arange(100) >= 10
    for model in (SparseSVC(beta=100.0), SparseSVCCV(beta_ratios=[1, 2])):
        assert not model.fit(X, y).coef_.any()
        assert model.predict(X).all()


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": -1},
        {"alpha": "big"},
        {"beta": np.nan},
        {"class_weight": "even"},
        {"class_weight": {1: -1}},
        {"multi_class": "ovo"},
        {"warm_start": None},
        {"tol": 0},
    ],
)
def test_invalid_parameter_raises(options):
    case = make_hinge_case(0)
    with pytest.raises(ValueError, match=next(iter(options))):
        SparseSVC(**options).fit(case.X, case.y)


def test_too_many_features_raise():
    X = sp.csr_array(([1.0, 1.0], [0, 2 * 10**9 - 1], [0, 1, 2]), shape=(2, 2 * 10**9))
    with pytest.raises(ValueError, match="limit is 268435456"):
        SparseSVC().fit(X, [0, 1])


def test_class_weight_distinguishes_numeric_strings():
    case = make_hinge_case(0)
    y = np.where(case.y > 0, "1", "2")
    weighted = SparseSVC(class_weight={"1": 10, "2": 1}).fit(case.X, y)
    expected = SparseSVC().fit(case.X, y, np.where(y == "1", 10, 1))
    np.testing.assert_array_equal(weighted.coef_, expected.coef_)
    with pytest.raises(ValueError, match=r"has \[1\], which y lacks"):
        SparseSVC(class_weight={1: 10}).fit(case.X, y)

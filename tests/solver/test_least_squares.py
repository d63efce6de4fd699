"""The direct solvers of least squares, against NumPy and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVR, SparseSVRCV
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import KFold, ShuffleSplit

SHAPES = {"gram": (900, 20), "kernel": (60, 1500)}


def make_regression(solver):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(SHAPES[solver]) * rng.uniform(0.5, 3, SHAPES[solver][1])
    X[:, 1] += 1000
    y = X[:, :4] @ [2, -1, 1, 0.5] + rng.standard_normal(len(X))
    return X, y, rng.choice([0, 1, 3.0], len(X))


def fit_ridge(X, y, weights, alpha, fit_intercept=True, standardize=False):
    """Return the coefficients and the intercept."""
    scales = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()) if standardize else 1
    ridge = Ridge(alpha * weights.sum(), fit_intercept=fit_intercept, solver="svd")
    ridge.fit(X / scales, y, weights)
    return ridge.coef_ / scales, ridge.intercept_


@pytest.mark.parametrize("solver", SHAPES)
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"standardize": True}])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_ridge_fit_matches_svd(solver, options, dtype, capsys):
    X, y, weights = make_regression(solver)
    X = X.astype(dtype)
    if options == {"standardize": True} and solver == "kernel":
        X = X[:, :300]
    model = SparseSVR(0.3, 0, verbose=1, **options).fit(X, y, weights)
    assert f"solver={solver}" in capsys.readouterr().err
    coefs, intercept = fit_ridge(X.astype(float), y, weights, 0.3, **options)
    np.testing.assert_allclose(model.coef_, coefs, atol=1e-7)
    assert model.intercept_[0] == pytest.approx(intercept, abs=1e-4)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_gram_elastic_net_matches_coordinate_descent(storage, l1_ratio, capsys):
    X, y, weights = make_regression("gram")
    X[:, 5:] *= np.random.default_rng(1).random(X[:, 5:].shape) < 0.2
    model = SparseSVR(0.05, l1_ratio=l1_ratio, verbose=1).fit(storage(X), y, weights)
    assert "solver=gram" in capsys.readouterr().err
    expected = ElasticNet(0.05, l1_ratio=l1_ratio, tol=1e-14).fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The model is no better than a constant")
@pytest.mark.parametrize("solver", SHAPES)
@pytest.mark.parametrize("cv", [KFold(3), ShuffleSplit(3, test_size=0.6, random_state=0)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("is_custom_scorer", [False, True])
def test_fold_scores_match_separate_fits(solver, cv, standardize, is_custom_scorer, capsys):
    X, y, weights = make_regression(solver)
    X = X[:, :300]
    scoring = "neg_mean_squared_error"
    if is_custom_scorer:
        scoring = make_scorer(mean_squared_error, greater_is_better=False)
    options = {"cv": cv, "scoring": scoring, "standardize": standardize, "verbose": 1}
    search = SparseSVRCV(alphas=[0.3], betas=[0], **options).fit(X, y, weights)
    log = capsys.readouterr().err
    assert log.count(f"solver={solver}") == log.count("solver=") >= 4
    for k, (train, test) in enumerate(cv.split(X)):
        coefs, intercept = fit_ridge(X[train], y[train], weights[train], 0.3, True, standardize)
        error = np.average((X[test] @ coefs + intercept - y[test]) ** 2, weights=weights[test])
        assert search.cv_results_[f"split{k}_test_score"][0] == pytest.approx(-error, rel=1e-6)


@pytest.mark.parametrize("solver", SHAPES)
def test_ill_conditioned_moments_still_give_a_certified_model(solver):
    X, y, _ = make_regression(solver)
    X[:, 2] = X[:, 0] + 1e-7 * X[:, 2]
    X[1] = X[0]
    model = SparseSVR(1e-13, 0).fit(X, y)
    coefs, intercept = fit_ridge(X, y, np.ones(len(y)), 1e-13)
    objective, reference = (
        (mean_squared_error(y, X @ w + b) + 1e-13 * w @ w) / 2
        for w, b in [(model.coef_, model.intercept_), (coefs, intercept)]
    )
    assert objective - reference - 1e-9 <= model.dual_gap_ <= 1e-6 * y.var()

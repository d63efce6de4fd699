"""Columns with neither an L1 nor an L2 penalty."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVRCV, load, save, svm_path
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from helpers.certificates import assert_certified, scale_tolerance
from helpers.cv_results import to_param_grid
from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import get_coefs
from helpers.loss_oracle import LOSS_OPTIONS, make_loss_case

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

SINGLE_OUTPUT_LOSSES = [loss_name for loss_name in LOSS_OPTIONS if "joint" not in loss_name]
GRID = {"beta_ratios": [0.5, 0.03], "alpha_ratios": [1, 0.01, 0], "tol": 1e-8, "keep_dual": True}


def make_covariate_case(loss_name, seed, n=60, p=12, **options):
    """Return a case with an unpenalized continuous column 1 and binary column 4."""
    case, rng = make_loss_case(loss_name, seed, n, p, **options), np.random.default_rng(seed)
    case.X[:, 1] = 60 + 10 * (case.X[:, 1] + rng.standard_normal(n))
    case.X[:, 4] = case.X[:, 0] + rng.standard_normal(n) > 0
    return replace(case, unpenalized=(1, 4))


@pytest.mark.parametrize("loss_name", SINGLE_OUTPUT_LOSSES)
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("n", "p", "screening"), [(60, 8, "auto"), (24, 40, "auto"), (60, 8, "none")]
)
def test_every_loss_matches_cvxpy(loss_name, fit_intercept, n, p, screening):
    case = make_covariate_case(loss_name, 1, n, p, weighted=True, fit_intercept=fit_intercept)
    path = svm_path(case.X, case.y, screening=screening, **GRID, **case.options)
    assert_certified(case, path, scale_tolerance(case, 1e-8))
    rows = zip(path.betas, path.alphas, strict=True)
    expected = [[case.solve(alpha, beta) for alpha in alphas] for beta, alphas in rows]
    np.testing.assert_allclose(path.objectives, expected, rtol=0, atol=scale_tolerance(case, 1e-8))


@pytest.mark.parametrize("loss_name", SINGLE_OUTPUT_LOSSES)
def test_only_unpenalized_columns_are_nonzero_at_beta_max(loss_name):
    case = make_covariate_case(loss_name, 2)
    grid = GRID | {"beta_ratios": [1, 0.7], "alpha_ratios": [0.1]}
    path = svm_path(sp.csc_array(case.X), case.y, **grid, **case.options)
    assert set(np.flatnonzero(get_coefs(path)[0])) <= {1, 4}
    assert path.n_nonzero[1, 0] > 2
    covariates_only = replace(case, X=case.X[:, [1, 4]], unpenalized=(0, 1))
    assert path.objectives[0, 0] == pytest.approx(covariates_only.solve(1, 1), abs=1e-8)
    assert path.gaps.max() <= scale_tolerance(case, 1e-8)


def test_null_model_matches_unregularized_logistic_regression():
    case = make_covariate_case("logistic", 3)
    model = SparseSVC(1, 1e3, loss="logistic", unpenalized=[1, 4]).fit(case.X, case.y)
    reference = LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-12)
    reference.fit(case.X[:, [1, 4]], case.y)
    np.testing.assert_allclose(model.coef_[:, [1, 4]], reference.coef_, rtol=1e-6)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, rtol=1e-6)


@pytest.mark.parametrize("loss_name", SINGLE_OUTPUT_LOSSES)
@pytest.mark.parametrize("standardize", [False, True])
def test_objective_is_invariant_to_unpenalized_shift_and_scale(loss_name, standardize):
    case = make_covariate_case(loss_name, 4)
    rescaled = case.X.copy()
    rescaled[:, 1], rescaled[:, 4] = 1.7e12 + 3e10 * rescaled[:, 1], 1e-6 * rescaled[:, 4]
    baseline, transformed = (
        svm_path(X, case.y, standardize=standardize, **GRID, **case.options)
        for X in (case.X, rescaled)
    )
    np.testing.assert_allclose(transformed.betas, baseline.betas, rtol=1e-6)
    np.testing.assert_allclose(
        transformed.objectives, baseline.objectives, atol=scale_tolerance(case, 1e-7)
    )


@pytest.mark.parametrize("loss_name", SINGLE_OUTPUT_LOSSES)
def test_redundant_columns_get_zero_coefficients(loss_name):
    case = make_covariate_case(loss_name, 5)
    age, sex = case.X[:, 1], case.X[:, 4]
    X = np.column_stack([case.X, 1 - sex, 2026 - age, np.ones(60), np.zeros(60)])
    redundant = replace(case, X=X, unpenalized=(1, 4, 12, 13, 14, 15))
    actual, expected = (svm_path(c.X, c.y, **GRID, **c.options) for c in (redundant, case))
    assert not get_coefs(actual)[:, 12:].any()
    np.testing.assert_allclose(
        actual.objectives, expected.objectives, atol=scale_tolerance(case, 1e-7)
    )


@pytest.mark.parametrize("loss_name", SINGLE_OUTPUT_LOSSES)
def test_nearly_collinear_columns_converge(loss_name):
    case = make_covariate_case(loss_name, 6)
    case.X[:, 4] = case.X[:, 1] + 1e-2 * case.X[:, 4]
    path = svm_path(case.X, case.y, **GRID | {"tol": 1e-6}, **case.options)
    primal, dual = case.compute_objectives(path)
    assert (primal - dual).max() <= scale_tolerance(case, 1e-6)


@pytest.mark.parametrize("loss", ["smoothed_hinge", "squared_hinge", "hinge", "logistic"])
@pytest.mark.parametrize("fraction", [1, 0.3])
def test_separating_columns_give_a_finite_model(loss, fraction):
    case = make_covariate_case("logistic", 7, 100)
    case.X[:, 4] = (case.y > 0) & (np.arange(100) < 100 * fraction)
    for model in (SparseSVC(), SparseSVC(0, 0.01), SparseSVCCV()):
        model.set_params(loss=loss, unpenalized=[1, 4]).fit(case.X, case.y)
        assert abs(model.coef_).max() < 200
        assert model.dual_gap_ <= 1e-6
        assert (model.predict(case.X)[case.X[:, 4] > 0] == 1).all()


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_sparse_text_with_a_covariate(alpha):
    X, y = make_sparse_text(0, 1500, 3000, 20)
    length = np.random.default_rng(0).lognormal(size=1500) + y
    X = sp.hstack([X, length[:, None]], format="csr")
    case = replace(make_loss_case("squared_hinge", 0), X=X.toarray(), y=y, unpenalized=(3000,))
    grid = GRID | {"beta_ratios": [0.3, 0.05], "alpha_ratios": [alpha]}
    assert_certified(case, svm_path(X, y, **grid, **case.options), 1e-8)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_search_matches_grid_search():
    case = make_covariate_case("smoothed_hinge", 1, 200)
    shared = {"unpenalized": [1, 4], "standardize": True, "tol": 1e-10}
    model = SparseSVCCV(betas=[0.1, 0.01], alphas=[1, 0.01], scoring="roc_auc", cv=5, **shared)
    model.fit(case.X, case.y)
    points = to_param_grid(model)
    reference = GridSearchCV(SparseSVC(**shared), points, scoring="roc_auc").fit(case.X, case.y)
    actual, expected = (s.cv_results_["mean_test_score"] for s in (model, reference))
    np.testing.assert_allclose(actual, expected)
    assert model.best_estimator_.unpenalized == [1, 4]


def test_column_specifications_agree_and_survive_save_and_load(tmp_path):
    case = make_covariate_case("joint", 9, 150)
    frame = pd.DataFrame(case.X).add_prefix("x").rename(columns={"x1": "age"})
    by_index = SparseSVC(0.1, 0.05, unpenalized=[1], tol=1e-12).fit(case.X, case.y)
    assert by_index.coef_[:, 1].all()
    mask = pd.Series(frame.columns == "age", frame.columns)
    for spelling in (["age"], "age", [-11], np.array([1, 1]), mask, mask.sort_index()):
        model = SparseSVC(0.3, 0.2, unpenalized=spelling, tol=1e-12, warm_start=True)
        model.fit(frame, case.y).set_params(alpha=0.1, beta=0.05).fit(frame, case.y)
        np.testing.assert_allclose(model.coef_, by_index.coef_, atol=1e-5)
    search = SparseSVRCV(unpenalized=["age"], max_features=3).fit(frame, case.X[:, :5].sum(axis=1))
    save(search, tmp_path / "model.sifs")
    assert load(tmp_path / "model.sifs").unpenalized == ["age"]
    assert search.get_support()[1]


def test_hashed_columns_keep_indices():
    case = make_covariate_case("smoothed_hinge", 10)
    X = sp.csr_array(case.X)
    wide = sp.csr_array((X.data, X.indices * 100_000, X.indptr), shape=(60, 2**21))
    model = SparseSVC(0.1, 0.05, unpenalized=[7, 100_000, 400_000]).fit(wide, case.y)
    expected = SparseSVC(0.1, 0.05, unpenalized=[1, 4]).fit(X, case.y)
    np.testing.assert_allclose(model.coef_[:, :1_200_000:100_000], expected.coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unpenalized": ["age"]}, "'age', which is not a column of X: X has no column names"),
        ({"unpenalized": [12]}, "12, which is not a column"),
        ({"unpenalized": [1.5]}, "1.5, which is not a column"),
        ({"unpenalized": [True]}, "mask of 1, for 12 columns"),
        ({"unpenalized": 0.5}, "must be a list"),
        (
            {"unpenalized": [1], "screening": "sifs"},
            "SIFS screening rules are not supported with unpenalized",
        ),
        ({"unpenalized": [1], "multi_class": "joint"}, "supports unpenalized only with loss="),
    ],
)
def test_invalid_unpenalized_raises(options, message):
    case = make_covariate_case("joint", 0)
    with pytest.raises(ValueError, match=message):
        SparseSVC(**options).fit(case.X, case.y)


@pytest.mark.parametrize("loss", ["smoothed_hinge", "squared_hinge", "hinge", "logistic"])
@pytest.mark.parametrize(("n", "count"), [(40, 15), (24, 5), (20, 3)])
def test_nearly_separating_columns_converge(loss, n, count):
    for seed in range(40, 100):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n, 60))
        y = X[:, 0] + X[:, -1] + rng.standard_normal(n) > 0
        assert (
            SparseSVC(0.1, 0.003, loss=loss, unpenalized=range(count)).fit(X, y).dual_gap_ <= 1e-6
        )


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("beta", [0, 0.003])
def test_softmax_with_many_unpenalized_coefficients_has_feasible_duals(fit_intercept, beta):
    rng = np.random.default_rng(0)
    y = np.arange(6000) % 30
    X = 0.3 * rng.standard_normal((30, 40))[y] + rng.standard_normal((6000, 40)) + 1
    options = {"loss": "logistic", "multi_class": "joint", "fit_intercept": fit_intercept}
    path = svm_path(
        X, y, betas=[beta], alphas=[0.01], unpenalized=range(25), keep_dual=True, **options
    )
    assert path.gaps.max() <= 1e-6
    duals = np.squeeze(path.duals).reshape(30, -1) * np.where(y == np.arange(30)[:, None], 1, -1)
    np.testing.assert_allclose(duals @ X[:, :25] / len(y), 0, atol=1e-10)

"""`svm_path` against CVXPY and the closed-form results."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import svm_path
from sklearn.exceptions import ConvergenceWarning

from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import HingeCase, get_coefs, make_hinge_case

MODES = [
    {"screening": screening, "solver": solver, "first": first}
    for screening, first in [
        ("auto", "samples"),
        ("sifs", "samples"),
        ("sifs", "features"),
        ("features", "samples"),
        ("samples", "samples"),
        ("none", "samples"),
    ]
    for solver in ("auto", "dual_cd")
]
SMALL_GRID = {"beta_ratios": [0.5, 0.03], "alpha_ratios": [1.0, 0.8, 0.1, 0.003]}


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("factors", [False, True])
@pytest.mark.parametrize(("n", "p", "gamma"), [(70, 12, 0.5), (25, 60, 0.05)])
def test_every_screening_mode_matches_cvxpy(fit_intercept, weighted, factors, n, p, gamma):
    case = make_hinge_case(
        1, n, p, 0.5, weighted, factors, fit_intercept=fit_intercept, gamma=gamma
    )
    tol, expected = 1e-8, None
    for mode in MODES:
        path = svm_path(
            case.X, case.y, tol=tol, keep_dual=True, **SMALL_GRID, **case.options, **mode
        )
        if expected is None:
            rows = zip(path.betas, path.alphas, strict=True)
            expected = np.array([[case.solve(a, b)[2] for a in alphas] for b, alphas in rows])
        assert path.gaps.max() <= tol, mode
        np.testing.assert_allclose(case.compute_gaps(path), path.gaps, atol=1e-13)
        assert np.all(path.objectives - expected <= path.gaps + 1e-13), mode
        np.testing.assert_allclose(path.objectives, expected, rtol=0, atol=tol)


@pytest.mark.parametrize("seed", range(150))
def test_random_problems_have_valid_gaps(seed):
    rng = np.random.default_rng(seed)
    case = make_hinge_case(
        seed,
        n=int(rng.choice([2, 5, 30, 200])),
        p=int(rng.choice([1, 3, 40, 300])),
        density=rng.choice([0.05, 0.4, 1.0]),
        weighted=rng.random() < 0.5,
        factors=rng.random() < 0.5,
        fit_intercept=bool(rng.random() < 0.6),
        gamma=rng.choice([0.01, 0.5, 0.95]),
    )
    case.X[0, 0] = 1.0
    case.X = (
        np.round(case.X) if seed % 3 == 0 else case.X * 10 ** rng.uniform(-1, 1, case.X.shape[1])
    )
    path = svm_path(
        sp.csr_array(case.X),
        case.y,
        beta_ratios=10 ** rng.uniform(-3, -0.01, 2),
        alpha_ratios=10 ** rng.uniform(-5, 0.3, 6),
        screening=rng.choice(["auto", "auto", "sifs", "none"]),
        tol=1e-9,
        keep_dual=True,
        **case.options,
    )
    # If alpha_max is 0, alpha is reported as 0, and any other alpha gives the same gap.
    assert not path.n_nonzero[path.alpha_max == 0].any()
    path = replace(path, alphas=np.where(path.alpha_max[:, None] > 0, path.alphas, 1.0))
    np.testing.assert_allclose(case.compute_gaps(path), path.gaps, atol=1e-11)
    assert path.gaps.max() <= 1e-9


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("n", "p", "per_row"), [(6000, 3000, 30), (500, 20000, 60), (20000, 200, 8)]
)
def test_large_sparse_problems_have_valid_gaps(n, p, per_row, fit_intercept):
    case = HingeCase(*make_sparse_text(0, n, p, per_row), fit_intercept=fit_intercept)
    grid = {"beta_ratios": [0.3, 0.03, 0.002], "alpha_ratios": np.geomspace(1, 1e-4, 15)}
    path = svm_path(case.X, case.y, keep_dual=True, **grid, **case.options)
    np.testing.assert_allclose(case.compute_gaps(path), path.gaps, atol=1e-12)
    assert path.gaps.max() <= 1e-6
    assert path.n_screened_features[0].min() > p / 4


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_beta_max_and_alpha_max_match_formulas(fit_intercept):
    case = make_hinge_case(2, weighted=True, factors=True, fit_intercept=fit_intercept)
    path = svm_path(case.X, case.y, **SMALL_GRID, **case.options)
    assert path.beta_max == pytest.approx(case.compute_beta_max(), rel=1e-12)
    np.testing.assert_allclose(
        path.alpha_max, [case.compute_alpha_max(b) for b in path.betas], rtol=1e-11
    )


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_theorem_2_coefficients_are_zero_above_beta_max(fit_intercept):
    case = make_hinge_case(3, weighted=True, fit_intercept=fit_intercept)
    grid = {"beta_ratios": [2, 1, 0.999], "alphas": [1, 1e-3]}
    path = svm_path(case.X, case.y, keep_dual=True, tol=1e-14, **grid, **case.options)
    assert path.n_nonzero.tolist() == [[0, 0], [0, 0], [1, 1]]
    assert abs(case.solve(1e-3, path.beta_max)[0]).max() < 1e-4
    np.testing.assert_allclose(
        path.duals[1, 1], case.compute_null_dual() * (case.normalized_weights > 0), atol=1e-12
    )
    assert abs(case.compute_gaps(path)).max() < 1e-13


def test_theorem_3_closed_form_holds_above_alpha_max():
    case = make_hinge_case(4, fit_intercept=False)
    grid = {"beta_ratios": [0.3], "alpha_ratios": [3, 1, 0.99]}
    path = svm_path(case.X, case.y, keep_dual=True, tol=1e-14, **grid, **case.options)
    closed_form = (
        case.soft_threshold(case.compute_correlations(1.0), path.betas[0]) / path.alphas[0][:, None]
    )
    np.testing.assert_allclose(get_coefs(path)[:2], closed_form[:2], rtol=1e-12)
    np.testing.assert_allclose(
        case.solve(path.alphas[0, 1], path.betas[0])[0], closed_form[1], atol=1e-6
    )
    np.testing.assert_allclose(path.duals[0, :2], 1, atol=1e-14)
    assert path.n_iter[0, :2].tolist() == [0, 0]
    assert path.duals[0, 2].min() < 0.999


@pytest.mark.parametrize("screening", ["auto", "sifs", "none"])
def test_non_unique_intercept_is_midpoint(screening):
    X, y = np.array([[3.0], [1.0], [-1.0], [0.5]]), np.array([1, 1, -1, -1])
    path = svm_path(X, y, betas=[0.1], alphas=[20.0], tol=1e-14, screening=screening)
    z = X @ get_coefs(path)[0]
    upper, lower = (0.5 - z[y > 0]).min(), (-0.5 - z[y < 0]).max()
    assert upper - lower > 0.5
    assert path.intercepts[0, 0] == pytest.approx((upper + lower) / 2, abs=1e-11)


def test_results_follow_grid_order():
    case = make_hinge_case(5)
    betas, alphas = (
        np.array([0.01, 0.1, 0.03]),
        np.array([[0.1, 1, 0.01, 1], [3, 2, 1, 4], [1, 2, 3, 4]]),
    )
    path = svm_path(case.X, case.y, betas=betas, alphas=alphas, tol=1e-12, keep_dual=True)
    np.testing.assert_array_equal(path.betas, betas)
    np.testing.assert_array_equal(path.alphas, alphas)
    assert case.compute_gaps(path).max() < 1.1e-12


def test_default_grid_reaches_weak_penalties():
    case = make_hinge_case(5)
    path = svm_path(case.X, case.y)
    assert path.alphas.size >= 50
    assert path.betas.min() == pytest.approx(1e-3 * path.beta_max)
    assert path.alphas[:, -1] == pytest.approx(1e-4 * path.alpha_max)


@pytest.mark.parametrize("screening", ["auto", "sifs"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_standardize_solves_the_scaled_problem(fit_intercept, screening):
    case = make_hinge_case(6, weighted=True, factors=True, fit_intercept=fit_intercept)
    X = case.X * np.geomspace(1e-4, 1e4, 25)
    X[:, 3], X[:, 4] = 0.7, 0.0
    std_devs = np.sqrt(case.normalized_weights @ (X - case.normalized_weights @ X) ** 2)
    std_devs[3:5] = 1
    options = {"tol": 1e-13, "screening": screening, **SMALL_GRID, **case.options}
    path = svm_path(sp.csr_array(X), case.y, standardize=True, **options)
    scaled = svm_path(X / std_devs, case.y, **options)
    np.testing.assert_allclose(path.alphas, scaled.alphas, rtol=1e-10)
    np.testing.assert_allclose(path.objectives, scaled.objectives, atol=1e-12)
    np.testing.assert_allclose(get_coefs(path) * std_devs, get_coefs(scaled), atol=1e-5)


def test_one_vs_rest_equals_binary_paths():
    X = make_hinge_case(7, n=90).X
    y = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]
    path = svm_path(X, y, keep_dual=True, tol=1e-12, **SMALL_GRID)
    binary_paths = [
        svm_path(X, y == c, betas=path.betas, alphas=path.alphas, tol=1e-12) for c in "abc"
    ]
    assert path.beta_max == max(binary_path.beta_max for binary_path in binary_paths)
    np.testing.assert_array_equal(
        get_coefs(path), np.hstack([get_coefs(binary_path) for binary_path in binary_paths])
    )
    np.testing.assert_allclose(
        path.objectives, sum(binary_path.objectives for binary_path in binary_paths)
    )
    np.testing.assert_array_equal(
        path.gaps, np.max([binary_path.gaps for binary_path in binary_paths], axis=0)
    )
    assert (path.intercepts.shape, path.duals.shape) == ((2, 4, 3), (2, 4, 3, 90))
    np.testing.assert_allclose(
        path.decision_function(X)[..., 1], binary_paths[1].decision_function(X)
    )
    np.testing.assert_array_equal(path.model(1, -1).predict(X), path.predict(X)[:, 1, 3])
    assert path.score(X, y).max() > 0.85


def test_path_scores_pickles_and_prints():
    case = make_hinge_case(8)
    y = np.where(case.y > 0, 4, 2)
    path = pickle.loads(pickle.dumps(svm_path(case.X, y, screening="sifs", **SMALL_GRID)))
    expected = (case.X @ get_coefs(path).T).reshape(-1, 2, 4) + path.intercepts
    for X in (case.X, sp.csc_array(case.X)):
        np.testing.assert_allclose(path.decision_function(X), expected, atol=1e-13)
        np.testing.assert_allclose(
            path.model(1, 2).decision_function(X), expected[:, 1, 2], atol=1e-13
        )
    accuracy = ((expected > 0) == (y == 4)[:, None, None]).mean(axis=0)
    np.testing.assert_array_equal(path.score(case.X, y), accuracy)
    screened_count = sum(t.found for t in path.triggers[0][1] if t.rule == "features")
    assert screened_count == path.n_screened_features[0, 1] > 0
    assert "converged: 8 of 8" in repr(path)
    with pytest.raises(ValueError, match="X has 3 features, but the model has 25"):
        path.predict(case.X[:, :3])
    with pytest.raises(ValueError, match="text and numbers never match"):
        path.score(case.X, y.astype(str))


def test_scaling_ratios_ignore_zero_weight_rows():
    case = make_hinge_case(8, n=200)
    weighted = svm_path(case.X, case.y, sample_weight=np.arange(200) < 50, **SMALL_GRID)
    subset = svm_path(case.X[:50], case.y[:50], **SMALL_GRID)
    np.testing.assert_allclose(weighted.scaling_ratios, subset.scaling_ratios)


@pytest.mark.parametrize("screening", ["auto", "sifs", "none"])
def test_max_iter_warns_once_and_gaps_are_valid(screening):
    case = make_hinge_case(9, n=200, p=100)
    with pytest.warns(ConvergenceWarning, match=r"\d+ of 8 models.*worst gap.*max_iter") as caught:
        path = svm_path(
            case.X, case.y, max_iter=1, tol=1e-14, keep_dual=True, screening=screening, **SMALL_GRID
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert path.n_iter.max() == 1
    np.testing.assert_array_equal(path.converged, path.gaps <= 1e-14)
    np.testing.assert_allclose(case.compute_gaps(path), path.gaps, rtol=1e-9, atol=1e-13)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["auto", "dual_cd"])
@pytest.mark.parametrize("seed", range(8))
def test_gaps_are_valid_at_machine_precision(seed, solver):
    case = make_hinge_case(seed, n=10, p=18, density=0.8, gamma=0.9, fit_intercept=seed % 2 == 0)
    options = {"tol": 1e-60, "max_iter": 3000, "solver": solver, "keep_dual": True}
    path = svm_path(case.X, case.y, **options, **SMALL_GRID, **case.options)
    assert abs(case.compute_gaps(path)).max() < 1e-13
    assert path.gaps.max() < 1e-20

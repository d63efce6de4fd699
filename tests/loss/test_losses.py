"""Every loss and the joint SVM, including alpha = 0 and beta = 0."""

import numpy as np
import pytest
import scipy.sparse as sp
from liblinear import liblinearutil
from sifs_rs import SparseSVC, svm_path
from sklearn.exceptions import ConvergenceWarning

from helpers.certificates import assert_certified, scale_tolerance
from helpers.hinge_oracle import get_coefs, make_hinge_case
from helpers.loss_oracle import LOSS_OPTIONS, SMOOTH_LOSSES, SMOOTHED_SVR, LossCase, make_loss_case

# Older CVXPY versions warn about accuracy, which these comparisons check anyway.
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

SCREENINGS = ("auto", "sifs", "features", "samples", "none")


@pytest.mark.parametrize("loss_name", LOSS_OPTIONS)
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("n", "p", "weighted"), [(60, 8, True), (60, 8, False), (16, 30, True)])
def test_every_screening_mode_matches_cvxpy(loss_name, fit_intercept, n, p, weighted):
    case = make_loss_case(loss_name, 1, n, p, weighted=weighted, fit_intercept=fit_intercept)
    grid, expected = {"beta_ratios": [0.5, 0.03], "alpha_ratios": [1, 0.8, 0.01, 0]}, None
    for screening in SCREENINGS if case.is_smooth else ("auto", "none"):
        options = {"screening": screening, "tol": 1e-8, "keep_dual": True, **grid}
        path = svm_path(case.X, case.y, **options, **case.options)
        if expected is None:
            rows = zip(path.betas, path.alphas, strict=True)
            expected = np.array([[case.solve(a, b) for a in alphas] for b, alphas in rows])
        assert_certified(case, path, scale_tolerance(case, 1e-8))
        np.testing.assert_allclose(
            path.objectives, expected, rtol=0, atol=scale_tolerance(case, 1e-8)
        )


@pytest.mark.parametrize("loss_name", LOSS_OPTIONS)
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("solver", ["auto", "dual_cd"])
def test_pure_l2_and_penalty_factors(loss_name, fit_intercept, solver):
    case = make_loss_case(loss_name, 2, factors=True, fit_intercept=fit_intercept)
    grid = {"beta_ratios": [0.2, 0], "alphas": [0.05], "tol": 1e-8, "solver": solver}
    path = svm_path(sp.csr_array(case.X), case.y, keep_dual=True, **grid, **case.options)
    assert_certified(case, path, scale_tolerance(case, 1e-8))
    expected = [[case.solve(0.05, beta)] for beta in path.betas]
    np.testing.assert_allclose(path.objectives, expected, rtol=0, atol=scale_tolerance(case, 1e-8))


@pytest.mark.parametrize("loss_name", SMOOTH_LOSSES)
@pytest.mark.parametrize("tol", [1e-2, 1e-11])
def test_screening_is_safe_for_every_smooth_loss(loss_name, tol):
    """An unsafe decision, from an exact or inexact reference, would leave a gap above `tol`."""
    features = samples = 0
    for seed in range(24):
        case = make_loss_case(
            loss_name, seed, 40, 20, weighted=seed % 3 == 0, fit_intercept=seed % 2 == 0
        )
        grid = {"beta_ratios": [0.6, 0.1], "alpha_ratios": np.geomspace(1, 0.01, 30), "tol": tol}
        path = svm_path(case.X, case.y, screening="sifs", keep_dual=True, **grid, **case.options)
        assert_certified(case, path, scale_tolerance(case, tol))
        features += path.n_screened_features.sum()
        samples += (path.n_screened_zero + path.n_screened_one).sum()
    assert features > 50
    # A large gap screens no sample of a squared loss, whose inactive samples are near the margin.
    assert samples > 50 or (tol > 1e-6 and "squared" in loss_name) or loss_name == "logistic"
    assert samples == 0 or loss_name != "logistic"


@pytest.mark.parametrize("loss_name", LOSS_OPTIONS)
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_first_coefficient_enters_at_beta_max(loss_name, fit_intercept):
    case = make_loss_case(loss_name, 3, weighted=True, fit_intercept=fit_intercept)
    grid = {"beta_ratios": [1, 0.99], "alphas": [0.1, 0], "tol": 1e-10}
    path = svm_path(case.X, case.y, keep_dual=True, **grid, **case.options)
    assert_certified(case, path, 1e-9)
    assert not path.n_nonzero[0].any()
    # If the dual of the null model is not unique, beta_max is only an upper bound.
    assert path.n_nonzero[1].all() or (fit_intercept and loss_name == "hinge")


@pytest.mark.parametrize(
    ("loss_name", "screening"),
    [*((k, "auto") for k in LOSS_OPTIONS), *((k, "sifs") for k in SMOOTH_LOSSES)],
)
def test_gaps_are_valid_at_max_iter(loss_name, screening):
    case = make_loss_case(loss_name, 4, 80, 200)
    grid = {"beta_ratios": [0.1], "alpha_ratios": [1e-3, 0], "screening": screening}
    with pytest.warns(ConvergenceWarning):
        path = svm_path(case.X, case.y, max_iter=1, keep_dual=True, **grid, **case.options)
    assert np.isfinite(path.gaps).all()
    assert_certified(case, path, np.inf)


@pytest.mark.parametrize("solver", [1, 5])
def test_squared_hinge_matches_liblinear(solver):
    case, C = make_hinge_case(5, n=300, p=40), 0.1
    flags = f"-s {solver} -c {C} -e 1e-10 -q"
    expected = liblinearutil.train(case.y, sp.csr_matrix(case.X), flags).get_decfun()[0]
    penalties = {"alpha": 0, "beta": 0} | {"alpha" if solver == 1 else "beta": 1 / (C * 300)}
    model = SparseSVC(**penalties, loss="squared_hinge", fit_intercept=False).fit(case.X, case.y)
    np.testing.assert_allclose(model.coef_[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("solver", "loss"),
    [
        (0, "logistic"),
        (6, "logistic"),
        (3, "hinge"),
        (12, "squared_epsilon_insensitive"),
        (13, "epsilon_insensitive"),
    ],
)
def test_other_losses_match_liblinear(solver, loss):
    case, C = make_loss_case("svr" if solver > 10 else "hinge", 5, n=300, p=20), 0.05
    flags = f"-s {solver} -c {C} -e 1e-9 -p 0.2 -q"
    expected = liblinearutil.train(case.y, sp.csr_matrix(case.X), flags).get_decfun()[0]
    penalties = [[1 / (C * 300)], [0]]
    alphas, betas = penalties[::-1] if solver == 6 else penalties
    options = {"loss": loss, "epsilon": 0.2 * (solver > 10), "fit_intercept": False, "tol": 1e-11}
    path = svm_path(case.X, case.y, alphas=alphas, betas=betas, **options)
    np.testing.assert_allclose(get_coefs(path)[0], expected, atol=2e-5)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("penalties", [(1e-9, 0), (1e-9, 1e-8), (0, 1e-7)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_separable_data_with_huge_scores_and_weak_penalties(loss, penalties, fit_intercept):
    X = np.random.default_rng(0).standard_normal((400, 10))
    X[:5] *= 1000
    case = LossCase(X, np.sign(X[:, 0] + X[:, 1]), loss=loss, gamma=0, fit_intercept=fit_intercept)
    grid = {"alphas": penalties[:1], "betas": penalties[1:], "keep_dual": True}
    path = svm_path(X, case.y, **grid, **case.options)
    primal, dual = case.compute_objectives(path)
    assert abs(path.decision_function(X)).max() > 1000
    assert primal - dual <= 1.001e-6
    assert path.n_iter.max() < 1000


def test_default_hinge_grid_starts_at_first_nonzero_model():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 5))
    path = svm_path(X, X[:, 0] + rng.standard_normal(1000) > 1, loss="hinge")
    assert 0.05 < path.betas[0] / path.beta_max < 0.25
    assert abs(get_coefs(path)[9]).max() > 0.5


def test_beta_path_uses_warm_starts():
    case = make_loss_case("logistic", 0, 200, 100)
    ratios = np.random.default_rng(0).permutation(np.geomspace(1, 0.01, 30))
    options = {"alphas": [0], "keep_dual": True, **case.options}
    path = svm_path(case.X, case.y, beta_ratios=ratios, **options)
    assert_certified(case, path, 1e-6)
    cold_iterations = [
        svm_path(case.X, case.y, beta_ratios=[r], **options).n_iter.sum() for r in ratios
    ]
    assert path.n_iter.sum() < 0.7 * sum(cold_iterations)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_regression_is_equivariant_in_targets(scale, shift):
    case = make_loss_case("huber", 6)
    baseline, transformed = (
        svm_path(case.X, c * case.y + b, loss=SMOOTHED_SVR, epsilon=0.2 * c, tol=1e-13)
        for c, b in ((1, 0), (scale, shift))
    )
    np.testing.assert_allclose(get_coefs(transformed) / scale, get_coefs(baseline), atol=1e-4)
    np.testing.assert_allclose(transformed.objectives / scale, baseline.objectives, rtol=1e-9)
    np.testing.assert_allclose(transformed.alpha_max * scale, baseline.alpha_max, rtol=1e-8)
    assert transformed.score(case.X, scale * case.y + shift).max() > 0.8


def test_targets_within_epsilon_give_midrange_intercept():
    X = make_hinge_case(0, n=4).X
    constant = svm_path(X, np.full(4, 0.1), loss=SMOOTHED_SVR)
    assert (constant.intercepts == 0.1).all()
    assert constant.converged.all()
    path = svm_path(X, [0, 0, 0, 1], loss=SMOOTHED_SVR, epsilon=5)
    np.testing.assert_allclose(path.intercepts, 0.5, atol=1e-12)


def test_joint_intercepts_sum_to_zero_and_absorb_shift():
    case = make_loss_case("joint", 7)
    baseline, shifted = (svm_path(case.X + c, case.y, tol=1e-10, **case.options) for c in (0, 100))
    np.testing.assert_allclose(baseline.intercepts.sum(axis=-1), 0, atol=1e-12)
    np.testing.assert_allclose(shifted.alphas, baseline.alphas, rtol=1e-8)
    np.testing.assert_allclose(shifted.objectives, baseline.objectives, atol=2e-10)
    assert baseline.score(case.X, case.y).max() > 0.8


def test_joint_with_two_classes_equals_binary_problem():
    case = make_hinge_case(8)
    joint = svm_path(case.X, case.y, multi_class="joint", betas=[0.02], alphas=[0.1], tol=1e-12)
    w, b, objective = case.solve(0.1, 0.02)
    np.testing.assert_allclose([*get_coefs(joint)[0], joint.intercepts[0, 0]], [*w, b], atol=1e-5)
    assert joint.objectives[0, 0] == pytest.approx(objective, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [0], "betas": [0]}, "cannot both be 0"),
        ({"alphas": [0], "penalty_factor": np.arange(25)}, "penalty_factor is 0"),
        ({"alphas": [0], "solver": "dual_cd"}, "dual_cd"),
        ({"loss": "squared_hinge", "gamma": 0.1}, "no gamma"),
        ({"loss": "hinge", "gamma": 0.1}, "'hinge' has no gamma"),
        ({"loss": "hinge", "screening": "sifs"}, "need a smooth loss.*'hinge'"),
        ({"loss": "epsilon_insensitive", "screening": "samples"}, "'epsilon_insensitive'"),
        ({"epsilon": 0.1}, "epsilon must be 0"),
        ({"loss": SMOOTHED_SVR, "epsilon": -1}, "epsilon must be finite"),
        ({"loss": SMOOTHED_SVR, "gamma": 0}, "gamma must be positive"),
        (
            {"loss": SMOOTHED_SVR, "gamma": 1e-200},
            "must be within a factor of 1e60 of the target scale",
        ),
        ({"multi_class": "all"}, "multi_class must be one of"),
    ],
)
def test_unsupported_loss_options_raise(options, message):
    case = make_hinge_case(0)
    with pytest.raises(ValueError, match=message):
        svm_path(case.X, case.y, **options)

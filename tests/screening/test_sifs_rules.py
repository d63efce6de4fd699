"""The SIFS rules are safe, and satisfy the paper's theorems."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import screen, svm_path

from helpers.hinge_oracle import get_coefs, make_hinge_case


def make_random_setting(seed):
    """Return a case, beta, alpha0 and alpha."""
    rng = np.random.default_rng(seed)
    case = make_hinge_case(
        seed,
        n=int(rng.integers(8, 60)),
        p=int(rng.integers(3, 30)),
        density=rng.uniform(0.4, 1),
        weighted=seed % 3 == 0,
        factors=seed % 5 == 0,
        fit_intercept=seed % 2 == 0,
        gamma=rng.choice([0.05, 0.5, 0.9]),
    )
    beta = case.compute_beta_max() * rng.uniform(0.05, 0.9)
    alpha0 = case.compute_alpha_max(beta) * 10 ** rng.uniform(-1.5, 0)
    return case, beta, alpha0, alpha0 * rng.choice([0.6, 0.9, 0.99, 1, 1.2])


def solve_unscreened(case, alpha, beta):
    """Return w, θ and the margins, from a solve with no screening that NumPy certifies."""
    point = {"betas": [beta], "alphas": [alpha], "screening": "none", "tol": 1e-22}
    path = svm_path(case.X, case.y, keep_dual=True, **point, **case.options)
    assert abs(case.compute_gaps(path)).max() < 1e-13
    w = get_coefs(path)[0]
    return w, path.duals[0, 0], case.compute_margins(w, path.intercepts[0, 0])


def concatenate_masks(result):
    return np.concatenate([result.zero_features, result.zero_samples, result.one_samples])


@pytest.mark.parametrize("reference_noise", [None, 0, 1e-3, 3e-2, 1])
def test_screening_is_safe_with_inexact_reference(reference_noise):
    decisions = 0
    for seed in range(120):
        case, beta, alpha0, alpha = make_random_setting(seed)
        rng = np.random.default_rng(seed)
        reference = None
        if reference_noise is not None:
            w0, theta0, _ = solve_unscreened(case, alpha0, beta)
            w0 = w0 + reference_noise * abs(w0).max() * rng.standard_normal(len(w0))
            reference = alpha0, w0, theta0 + reference_noise * rng.standard_normal(len(theta0))
        result = screen(case.X, case.y, alpha=alpha, beta=beta, reference=reference, **case.options)
        w, _, t = solve_unscreened(case, alpha, beta)
        assert np.all(abs(w[result.zero_features]) < 1e-9), seed
        assert np.all(t[result.zero_samples] < 1e-9), seed
        assert np.all(t[result.one_samples] > case.gamma - 1e-9), seed
        assert sum(trigger.found for trigger in result.triggers) == concatenate_masks(result).sum()
        decisions += concatenate_masks(result).sum()
    assert decisions > (0 if reference_noise == 1 else 300)


def test_decisions_agree_with_cvxpy():
    for seed in range(12):
        case, beta, alpha0, alpha = make_random_setting(seed)
        w0, b0, _ = case.solve(alpha0, beta)
        reference = alpha0, w0, case.compute_margins(w0, b0) / case.gamma
        result = screen(case.X, case.y, alpha=alpha, beta=beta, reference=reference, **case.options)
        w, b, _ = case.solve(alpha, beta)
        assert concatenate_masks(result).any()
        assert np.all(abs(w[result.zero_features]) < 1e-6)
        assert np.all(case.compute_margins(w, b)[result.zero_samples] < 1e-6)
        assert np.all(case.compute_margins(w, b)[result.one_samples] > case.gamma - 1e-6)


def test_theorem_6_rule_order_does_not_change_result():
    max_trigger_count = 0
    for seed in range(120):
        case, beta, alpha0, alpha = make_random_setting(seed)
        point = {
            "alpha": alpha,
            "beta": beta,
            "reference": (alpha0, *solve_unscreened(case, alpha0, beta)[:2]),
        }
        samples_first, features_first = (
            screen(case.X, case.y, first=first, **point, **case.options)
            for first in ("samples", "features")
        )
        assert (samples_first.triggers[0].rule, features_first.triggers[0].rule) == (
            "samples",
            "features",
        )
        np.testing.assert_array_equal(
            concatenate_masks(samples_first), concatenate_masks(features_first)
        )
        assert abs(len(samples_first.triggers) - len(features_first.triggers)) <= 1
        max_trigger_count = max(max_trigger_count, len(samples_first.triggers))
    assert max_trigger_count >= 5


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_combined_rules_screen_more_than_each_alone(fit_intercept):
    case = make_hinge_case(0, n=300, p=200, fit_intercept=fit_intercept)
    grid = {"beta_ratios": [0.3], "alpha_ratios": np.geomspace(1, 0.05, 30), "tol": 1e-12}
    both, features, samples = (
        svm_path(case.X, case.y, screening=screening, **grid, **case.options)
        for screening in ("sifs", "features", "samples")
    )
    gained_features = both.n_screened_features - features.n_screened_features
    gained_samples = (both.n_screened_zero + both.n_screened_one) - (
        samples.n_screened_zero + samples.n_screened_one
    )
    for gained in (gained_features, gained_samples):
        assert gained.min() >= 0
        assert gained.sum() > 100
    assert not features.n_screened_one.any()
    assert not samples.n_screened_features.any()


def compute_reference_triggers(case, path, j, order):
    """Return each trigger's count for model j, from model j - 1 by the paper's formulas."""
    X, s, gamma, beta = case.X, case.normalized_weights, case.gamma, path.betas[0]
    (alpha0, alpha), gap = path.alphas[0, j - 1 : j + 1], path.gaps[0, j - 1]
    w0, theta0 = get_coefs(path)[j - 1], path.duals[0, j - 1]
    a, d, k = (alpha + alpha0) / (2 * alpha), (alpha - alpha0) / (2 * alpha), max(1, alpha0 / alpha)
    c, m = a * w0, a * theta0 + d / gamma
    r_w = (abs(d) * np.linalg.norm(w0) + k * np.sqrt(2 * gap / alpha0)) ** 2
    r_theta = (abs(d) * np.sqrt(s @ (theta0 - 1 / gamma) ** 2) + k * np.sqrt(2 * gap / gamma)) ** 2
    A, U, triggers = np.ones(len(c), bool), s > 0, []
    for rule in order:
        if rule == "features":
            radius_term = np.sqrt(max(r_theta, 0) * ((s * U) @ X**2))
            new = A & (abs(case.compute_correlations(m)) + radius_term <= beta * case.l1_factors)
            r_w -= (c[new] ** 2).sum()
            c[new], A[new] = 0, False
        else:
            t, margin_radius = case.compute_margins(c, 0), np.sqrt(max(r_w, 0) * (X**2 @ A))
            new, values = U & ((t + margin_radius < 0) | (t - margin_radius > gamma)), 1.0 * (t > 0)
            r_theta -= s[new] @ (m - values)[new] ** 2
            m[new], U[new] = values[new], False
        triggers.append((rule, new.sum()))
        if len(triggers) > 1 and not new.any():
            break
    return triggers


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"screening": "sifs"}, ["samples", "features"] * 50),
        ({"screening": "sifs", "first": "features"}, ["features", "samples"] * 50),
        ({"screening": "features"}, ["features"]),
        ({"screening": "samples"}, ["samples"]),
    ],
)
def test_incremental_sums_match_direct_evaluation(seed, options, order):
    case_options = {
        "weighted": seed == 1,
        "factors": seed == 2,
        "gamma": 0.05,
        "fit_intercept": False,
    }
    case = make_hinge_case(seed, n=400, p=300, density=[0.05, 0.2, 0.5, 1][seed], **case_options)
    grid = {"beta_ratios": [0.3], "alpha_ratios": np.geomspace(1, 0.01, 100), "tol": 1e-9}
    X = sp.csr_array(case.X) if seed < 2 else case.X
    path = svm_path(X, case.y, keep_dual=True, **grid, **options, **case.options)
    # The first model is exact, so its extreme sample is on the boundary of the rule.
    for j in range(2, 100):
        assert path.triggers[0][j] == compute_reference_triggers(case, path, j, order), j
    assert np.all(path.n_nonzero + path.n_screened_features <= 300)
    assert abs(case.compute_gaps(path)).max() <= 1.01e-9


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_screening_is_scale_invariant(scale):
    for seed in range(30):
        case, beta, alpha0, alpha = make_random_setting(seed)
        w0, theta0, _ = solve_unscreened(case, alpha0, beta)
        baseline, scaled = (
            screen(
                case.X * c,
                case.y,
                alpha=alpha * c**2,
                beta=beta * c,
                reference=(alpha0 * c**2, w0 / c, theta0),
                **case.options,
            )
            for c in (1, scale)
        )
        np.testing.assert_array_equal(concatenate_masks(baseline), concatenate_masks(scaled))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha must be positive"),
        ({"beta": np.nan}, "beta must be finite"),
        ({"first": "rows"}, "first must be one of"),
        ({"reference": (1, 2)}, "reference must be"),
        ({"reference": (1, np.zeros(3), np.zeros(60))}, "coef has 3 entries"),
        ({"reference": (1, np.zeros(25), np.full(60, np.nan))}, "dual has NaN"),
        ({"reference": (1, np.full(25, 1e300), np.zeros(60))}, "overflows"),
    ],
)
def test_invalid_argument_raises(options, message):
    case = make_hinge_case(0)
    with pytest.raises(ValueError, match=message):
        screen(case.X, case.y, **{"alpha": 1, "beta": 0.1, **options})

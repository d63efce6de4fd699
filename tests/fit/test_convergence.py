"""The driver keeps the best model, replaces a stalled solver, and reports why it stops."""

import re
import warnings

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVR, SparseSVRCV, svm_path
from sklearn.exceptions import ConvergenceWarning

from helpers.smooth_oracle import SmoothCase


def make_softmax_case(seed, row_count, column_count, class_count):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    logits = X[:, 1:5] @ rng.normal(size=(4, class_count))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return SmoothCase(X, y, multi_class="joint")


def make_polynomial_features(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 80, 500)
    return np.vander(x, 7, increasing=True)[:, 1:], np.cos(x / 12) + rng.normal(0, 0.02, 500)


def assert_converges(case, alpha, beta):
    """A ConvergenceWarning is an error, and NumPy recomputes the gap."""
    path = svm_path(case.X, case.y, alphas=[alpha], betas=[beta], keep_dual=True, **case.options)
    assert path.converged.all()
    case.assert_valid_gaps(path)


@pytest.mark.parametrize("scale", [1e3, 1e5, 1e7])
@pytest.mark.parametrize("seed", range(4))
def test_softmax_with_l1_converges_beside_unscaled_column(seed, scale):
    case = make_softmax_case(seed, 320, 60, 6)
    case.X[:, 0] = scale * np.exp(case.X[:, 0])
    assert_converges(case, 1e-3, 1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_softmax_converges_at_weak_pure_l1_penalty(seed):
    assert_converges(make_softmax_case(seed, 600, 120, 5), 0.0, 1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "smoothed_epsilon_insensitive"])
@pytest.mark.parametrize("alpha", [1.0, 1e3])
@pytest.mark.parametrize("seed", range(3))
def test_larger_max_iter_gives_no_worse_model_on_polynomial_features(seed, alpha, loss):
    X, y = make_polynomial_features(seed)
    case = SmoothCase(X, y, loss=loss, unpenalized=(0, 5))
    objectives = []
    for max_iter in (10, 30, 100, 1000, 10_000):
        model = SparseSVR(alpha, 0, standardize=False, max_iter=max_iter)
        model.set_params(loss=loss, gamma=case.gamma, epsilon=0, unpenalized=case.unpenalized)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X, y)
        objectives.append(case.compute_primal(model.coef_[:, None], model.intercept_, alpha, 0))
    assert np.diff(objectives).max() <= 1e-6


@pytest.mark.parametrize("alpha", [1.0, 1e3])
@pytest.mark.parametrize("seed", range(3))
def test_polishing_keeps_converged_model(seed, alpha):
    X, y = make_polynomial_features(seed)
    short, long = (
        SparseSVR(alpha, 0, unpenalized=[0, 5], max_iter=max_iter).fit(X, y)
        for max_iter in (30, 3000)
    )
    assert long.n_iter_ < 300
    np.testing.assert_allclose(long.predict(X), short.predict(X), atol=2e-3)


@pytest.mark.parametrize("multi_class", ["ovr", "joint"])
def test_warning_names_the_iteration_limit(multi_class):
    case = make_softmax_case(0, 300, 30, 3)
    model = SparseSVC(1e-4, 1e-4, loss="logistic", multi_class=multi_class, max_iter=2)
    with pytest.warns(ConvergenceWarning, match="stopped at 2 iterations: raise max_iter"):
        model.fit(case.X, case.y)


def test_warning_names_a_stall_below_rounding_error():
    case = make_softmax_case(0, 300, 30, 3)
    model = SparseSVC(0, 1e-3, loss="logistic", multi_class="joint", tol=1e-300)
    with pytest.warns(ConvergenceWarning, match=r"stalled after \d+ iterations: raise tol"):
        model.fit(case.X, case.y)
    assert model.n_iter_ < model.max_iter
    assert model.dual_gap_ < 1e-8


@pytest.mark.parametrize("screening", ["auto", "sifs"])
def test_scalar_solver_reports_a_stall_below_rounding_error(screening):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 500)
    X, y = x[:, None] ** np.arange(1, 7), np.sin(x / 20)
    model = SparseSVR(
        1e-12, 0, loss="squared_error", standardize=False, tol=1e-12, screening=screening
    )
    with pytest.warns(ConvergenceWarning, match=r"stalled after \d+ iterations"):
        model.fit(X, y)
    assert model.n_iter_ < model.max_iter
    assert model.score(X, y) > 0.99


def test_covariance_solver_respects_max_iter(capsys):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 30))
    y = X @ rng.normal(size=30) + rng.normal(size=2000)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        SparseSVRCV(loss="squared_error", max_iter=1, cv_tol=1e-300, verbose=1).fit(X, y)
    log = capsys.readouterr().err
    assert set(re.findall(r"iterations=(\d+) .*solver=gram", log)) == {"1"}

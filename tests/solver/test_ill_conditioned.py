"""Convergence on badly scaled, collinear and nearly noise-free data."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, svm_path
from sklearn.linear_model import Ridge

from helpers.certificates import assert_gaps_within_rounding
from helpers.datasets import make_sparse_text
from helpers.logs import count_passes
from helpers.loss_oracle import LossCase

SQUARED_SVR = "squared_epsilon_insensitive"


@pytest.mark.parametrize("shape", [(40, 1500), (300, 900), (400, 20)])
@pytest.mark.parametrize("noise", [1, 1e-6])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_least_squares_matches_ridge(shape, noise, storage):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) + 2
    y = 7 + X[:, :4].sum(axis=1) + noise * rng.standard_normal(len(X))
    model = SparseSVR(1 / len(X), 0, loss=SQUARED_SVR, tol=1e-10).fit(storage(X), y)
    np.testing.assert_allclose(model.predict(X), Ridge(0.5).fit(X, y).predict(X), atol=1e-3)
    assert 0 <= model.dual_gap_ < 1e-8


def test_least_squares_refit_matches_validation_error():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2300, 250))
    y = X[:, :4].sum(axis=1) + 1e-3 * rng.standard_normal(2300)
    search = SparseSVRCV(loss=SQUARED_SVR, scoring="neg_root_mean_squared_error").fit(
        X[:300], y[:300]
    )
    # Ordinary least squares has an error of 2.4e-3 here.
    assert np.std(search.predict(X[300:]) - y[300:]) < -1.1 * search.best_score_ < 2e-3


def test_tolerance_is_relative_to_loss_on_low_noise_targets():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 300))
    y = X @ rng.standard_normal(300) + 1e-4 * rng.standard_normal(3000)
    model = SparseSVR(1e-11, 1e-9).fit(X, y)
    assert np.std(model.predict(X) - y) < 1e-4


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["smoothed_hinge", "hinge", "logistic", SQUARED_SVR])
@pytest.mark.parametrize(("scale", "alpha"), [(1e70, 1e-140), (1e100, 1e-10), (1, 1e-149)])
def test_extreme_scale_gives_finite_model_or_raises(loss, scale, alpha):
    X, y = make_sparse_text(0, 400, 300, 20)
    try:
        path = svm_path(scale * X, y, alphas=[alpha], betas=[0], loss=loss, max_iter=3)
    except ValueError as error:
        assert "rescale" in str(error)  # noqa: PT017
    else:
        assert np.isfinite([*path.coefs.data, *path.intercepts[0], *path.gaps[0]]).all()


def make_high_variance_columns(name, n):
    rng = np.random.default_rng(1)
    return {
        "length": rng.lognormal(5, 0.8, (n, 1)),
        "timestamp": 1.7e9 + rng.uniform(0, 3e7, (n, 1)),
        "lognormal": rng.lognormal(np.arange(2, 14), 1, (n, 12)),
        "sparse count": rng.poisson(300, (n, 1)) * (rng.random((n, 1)) < 0.2),
    }[name]


@pytest.mark.parametrize("name", ["length", "timestamp", "lognormal", "sparse count"])
@pytest.mark.parametrize("loss", ["smoothed_hinge", "logistic"])
def test_high_variance_columns_add_few_passes(name, loss, capsys):
    X, y = make_sparse_text(0, 2500, 4000, 40)
    search = SparseSVCCV(loss=loss, scoring="accuracy", verbose=1)
    baseline_score, baseline_passes = (
        search.fit(X, y).best_score_,
        count_passes(capsys.readouterr().err),
    )
    search.fit(sp.hstack([X, make_high_variance_columns(name, len(y))], "csr"), y)
    assert count_passes(capsys.readouterr().err) < 5 * baseline_passes
    assert search.best_score_ > baseline_score - 0.015


@pytest.mark.parametrize("name", ["length", "lognormal", "sparse count"])
@pytest.mark.parametrize("loss", ["smoothed_hinge", "squared_hinge", "logistic", "hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_damped_dual_descent_gaps_are_valid(name, loss, fit_intercept):
    X, y = make_sparse_text(0, 500, 800, 20)
    X = sp.hstack([X, make_high_variance_columns(name, len(y))], "csr")
    gamma = 0.0 if loss in ("logistic", "hinge") else 0.5
    case = LossCase(X.toarray(), y, loss, gamma, fit_intercept=fit_intercept)
    grid = {"alphas": [1e-3], "betas": [0, 3e-4], "solver": "dual_cd", "keep_dual": True}
    assert_gaps_within_rounding(case, svm_path(X, y, **grid, **case.options))


def test_counts_with_varying_document_lengths_converge():
    rng = np.random.default_rng(2)
    X, y = make_sparse_text(2, 3000, 2500, 30)
    lengths = rng.lognormal(0, 1.5, 3000).repeat(np.diff(X.indptr))
    X.data = np.ceil(lengths * rng.exponential(1, X.nnz) * (1 + 150 / (1 + X.indices)))
    assert SparseSVC(1e-4, 1e-4).fit(X, y).dual_gap_ <= 1e-6


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
@pytest.mark.parametrize(("distance", "factors"), [(1e-4, [1]), (1e-6, [-1, 1]), (1e-2, [1])])
def test_near_duplicate_columns_cost_like_exact_duplicates(loss, distance, factors, capsys):
    (X, y), rng = make_sparse_text(0, 1500, 600, 20), np.random.default_rng(0)
    pass_counts = []
    for perturbation in (0, distance):
        duplicates = [factor * X for factor in factors]
        for copy in duplicates:
            copy.data *= 1 + perturbation * rng.standard_normal(X.nnz)
        SparseSVC(0, 5e-5, loss=loss, verbose=1).fit(sp.hstack([X, *duplicates], "csr"), y)
        pass_counts.append(count_passes(capsys.readouterr().err))
    assert pass_counts[1] < 10 * pass_counts[0]


@pytest.mark.filterwarnings("ignore:The model is no better")
@pytest.mark.parametrize("estimator", [SparseSVC(0, loss="hinge"), SparseSVR(0)])
def test_linear_programs_on_text_converge(estimator):
    X, y = make_sparse_text(1, 500, 6000, 60)
    if isinstance(estimator, SparseSVR):
        estimator.set_params(loss="epsilon_insensitive", standardize=False)
    assert estimator.fit(X, y).n_iter_ < 3000


@pytest.mark.parametrize("n", [1000, 20_000])
@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_hinge_selects_no_unused_feature(n, alpha):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 20))
    y = X[:, 0] + rng.logistic(size=n) > 3.5
    assert not SparseSVC(alpha, 1e-3, loss="hinge").fit(X, y).get_support().any()

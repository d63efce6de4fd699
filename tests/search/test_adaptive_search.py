"""The default search on ill-conditioned data: its range, `best_score_` and warnings."""

import re
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, svm_path
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers.data_profiles import (
    make_flags_and_timestamps,
    make_high_variance_noise,
    make_latent_factors,
    make_mixed_scales,
    make_polynomial,
    make_raw_counts,
    make_text,
    make_wide,
    sample_profile,
)

LOW_VARIANCE_SIGNAL_PROFILES = [
    make_mixed_scales,
    make_high_variance_noise,
    make_latent_factors,
    make_polynomial,
    make_raw_counts,
    make_flags_and_timestamps,
]
RMSE = "neg_root_mean_squared_error"
TRAIN, TEST = slice(700), slice(700, None)


def collect_warnings(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(warning.message) for warning in caught)


def to_dense(X):
    return X.toarray() if sp.issparse(X) else X


@pytest.mark.parametrize("profile", LOW_VARIANCE_SIGNAL_PROFILES)
@pytest.mark.parametrize("loss", ["smoothed_hinge", "logistic"])
def test_low_variance_signal_is_found_in_classification(profile, loss):
    X, score = sample_profile(profile, 3, 3000, 0.3)
    y = score > 0
    search = SparseSVCCV(loss=loss).fit(X[TRAIN], y[TRAIN])
    reference = LogisticRegressionCV(Cs=np.logspace(-3, 9, 7), solver="newton-cholesky")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reference = make_pipeline(StandardScaler(), reference).fit(to_dense(X)[TRAIN], y[TRAIN])
    errors = 1 - search.score(X[TEST], y[TEST]), 1 - reference.score(to_dense(X)[TEST], y[TEST])
    # Without standardization, the penalty treats high- and low-variance columns differently.
    assert errors[0] < 1.25 * errors[1] + 0.02
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()
    assert search.alphas_.shape == (len(search.betas_), 1)


# With a column of scale 1e12, rounding keeps the weakest penalties from converging.
@pytest.mark.filterwarnings("ignore:.*models did not reach tol")
@pytest.mark.parametrize(
    "profile", [make_latent_factors, make_polynomial, make_high_variance_noise]
)
@pytest.mark.parametrize("grid", [{}, {"betas": [0]}])
def test_low_variance_signal_is_found_in_regression(profile, grid):
    X, y = sample_profile(profile, 4, 3000, 0.05)
    search = SparseSVRCV(standardize=False, **grid).fit(X[TRAIN], y[TRAIN])
    reference = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-10, 4, 29))).fit(
        X[TRAIN], y[TRAIN]
    )
    error, reference_error = (
        np.std(model.predict(X[TEST]) - y[TEST]) for model in (search, reference)
    )
    assert error < 1.1 * reference_error


@pytest.mark.parametrize("grid", [{}, {"alphas": [0]}])
@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_beta_decreases_until_noise_level_is_reached(grid, noise):
    X, y = sample_profile(make_wide, 0, 1200, noise)
    search = SparseSVRCV(**grid).fit(X[:200], y[:200])
    assert np.std(search.predict(X[200:]) - y[200:]) < 1.5 * noise


def test_typical_search_stops_early():
    X, score = sample_profile(make_text, 0, 1500, 0.5)
    search = SparseSVCCV().fit(X, score > 0)
    assert search.alphas_.min() > 1e-7
    assert search.alphas_.size <= 24


@pytest.mark.parametrize("noise", [1e-2, 1e-4])
@pytest.mark.parametrize("grid", [{}, {"beta_ratios": [1e-6], "alpha_ratios": [1e-5, 1e-8]}])
def test_best_score_matches_exact_folds_on_low_noise_targets(noise, grid):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 100))
    y = 50 * X[:, 0] + X[:, 1:4].sum(axis=1) + 50 * noise * rng.standard_normal(3000)
    search = SparseSVRCV(scoring=RMSE, standardize=True, **grid)
    collect_warnings(lambda: search.fit(X, y))
    point = {"alphas": [search.alpha_], "betas": [search.beta_], "cv_tol": 1e-14}
    exact = SparseSVRCV(scoring=RMSE, standardize=True, **point).fit(X, y)
    assert search.best_score_ == pytest.approx(exact.best_score_, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_best_f1_matches_exact_folds_on_rare_class(seed):
    X, score = sample_profile(make_text, seed, 4000, 1.0)
    y = 1 * (score > np.quantile(score, 0.97))
    search = SparseSVCCV(scoring="f1")
    collect_warnings(lambda: search.fit(X, y))
    exact = SparseSVCCV(scoring="f1", alphas=[search.alpha_], betas=[search.beta_], cv_tol=1e-9)
    collect_warnings(lambda: exact.fit(X, y))
    assert search.best_score_ == pytest.approx(exact.best_score_, abs=0.01)


def test_log_loss_breaks_accuracy_ties():
    X, y = make_blobs(400, 10, centers=3, cluster_std=2, random_state=0)
    search = SparseSVCCV(loss="logistic", scoring="accuracy").fit(X[:200], y[:200])
    assert (search.cv_results_["rank_test_score"] == 1).sum() > 1
    assert log_loss(y[200:], search.predict_proba(X[200:])) < 0.02


def make_rare_event_data(n=6000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 30))
    return X, 1.3 * X[:, :2].sum(axis=1) + rng.logistic(size=n) > 5.5


@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_model_with_high_auc_does_not_warn(estimator, loss):
    (X, y), model = make_rare_event_data(), estimator(loss=loss)
    assert "no better" not in collect_warnings(lambda: model.fit(X, y))
    assert roc_auc_score(y, model.decision_function(X)) > 0.88


def make_zero_inflated_data(nonzero_fraction, n=8000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 6))
    return X, (rng.random(n) < nonzero_fraction) * rng.lognormal(5 + 0.8 * X[:, 0], 0.4)


@pytest.mark.parametrize("estimator", [SparseSVR, SparseSVRCV])
@pytest.mark.parametrize("nonzero_fraction", [0.03, 0.105, 0.3])
def test_zero_inflated_targets_are_fitted_without_bias(estimator, nonzero_fraction):
    (X, y), model = make_zero_inflated_data(nonzero_fraction), estimator()
    messages = collect_warnings(lambda: model.fit(X, y))
    assert "no better" not in messages
    is_biased = model.predict(X).mean() < 0.88 * y.mean()
    assert not is_biased or "squared_epsilon_insensitive" in messages
    model.set_params(loss="squared_epsilon_insensitive").fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean())


def test_excessive_explicit_penalties_warn():
    X, score = sample_profile(make_text, 0, 500, 0.3)
    with pytest.warns(UserWarning, match="Every coefficient is 0"):
        SparseSVCCV(betas=[1, 2], alphas=[1]).fit(X, score > 0)


def test_search_warns_at_minimum_alpha():
    rng = np.random.default_rng(0)
    common, signal = rng.standard_normal((2, 500))
    X = np.column_stack([common, common + 4e-6 * signal])
    with pytest.warns(UserWarning, match="still falling at alpha=.*ill-conditioned"):
        SparseSVRCV().fit(X, signal)


def make_dominant_feature_data(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 600)) * (rng.random((n, 600)) < 0.2)
    X[:, 0] = 6 * rng.standard_normal(n)
    return X, 0.15 * X[:, 0] + X[:, 1:16].sum(axis=1) + 0.2 * rng.standard_normal(n) > 0


def test_small_beta_is_tried_if_default_drops_true_features():
    X, y = make_dominant_feature_data(5000)
    serial, *others = (SparseSVCCV(n_jobs=n).fit(X[:2500], y[:2500]) for n in (1, 2, 8))
    ridge = SparseSVCCV(betas=[0]).fit(X[:2500], y[:2500])
    assert serial.score(X[2500:], y[2500:]) > ridge.score(X[2500:], y[2500:]) + 0.04
    for other in others:
        np.testing.assert_equal(
            (other.cv_results_, other.coef_), (serial.cv_results_, serial.coef_)
        )


def test_decreasing_alpha_takes_few_logistic_epochs(capsys):
    rng = np.random.default_rng(0)
    X = sp.random_array((400, 20_000), density=0.01, rng=rng, format="csr")
    grid = {"betas": [0], "alphas": 0.1 / 5.0 ** np.arange(6), "verbose": 1}
    collect_warnings(lambda: SparseSVCCV(loss="logistic", **grid).fit(X, rng.random(400) < 0.5))
    epochs = re.findall(r"iterations=(\d+) .*solver=lanes", capsys.readouterr().err)
    assert len(epochs) == 6 * 5
    assert max(map(int, epochs)) <= 10


def test_initial_beta_keeps_features_of_rarest_label():
    rng = np.random.default_rng(0)
    X = (rng.random((3000, 40)) < np.geomspace(0.5, 0.005, 40)).astype(float)
    Y = X[:, [0, 1, 2, 3, 39]].astype(int)
    search = SparseSVCCV(standardize=False).fit(X, Y)
    rare_beta_max = svm_path(X, Y[:, -1], beta_ratios=[1], alpha_ratios=[1]).beta_max
    assert 0 < search.betas_[search.betas_ > 0].min() < 0.2 * rare_beta_max


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("profile", [make_text, make_raw_counts])
def test_low_noise_regression_reaches_the_sparse_model(profile, seed):
    """The true model has 50 of 700 features, so no ridge model comes near the noise level."""
    X, y = sample_profile(profile, seed, 700, 1e-3)
    search = SparseSVRCV(scoring="neg_root_mean_squared_error", random_state=seed).fit(X, y)
    assert -search.best_score_ < 0.01 * y.std()

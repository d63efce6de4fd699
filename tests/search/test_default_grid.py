"""The range of the default grid, also with unscaled columns."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV

from helpers.cv_results import get_split_scores
from helpers.datasets import make_lane_data

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")


def test_scorer_does_not_densify_model():
    def compute_score(model, X, y):
        score = model.score(X, y)
        assert "coef_" not in vars(model)
        return score

    searches = (
        SparseSVCCV(scoring=scoring).fit(*make_lane_data("text"))
        for scoring in (compute_score, None)
    )
    np.testing.assert_allclose(*map(get_split_scores, searches), atol=1e-12)


@pytest.mark.parametrize("data_name", ["text", "wide sparse", "tall", "wide"])
def test_default_grid_spans_sparse_to_ridge_for_any_thread_count(data_name):
    first, *others = (SparseSVCCV(n_jobs=n).fit(*make_lane_data(data_name)) for n in (1, 2, 3, 5))
    assert first.betas_[-1] == 0
    assert first.cv_results_["mean_n_features"].min() <= 8
    assert first.alphas_.shape == (len(first.betas_), 1)
    assert np.isfinite(first.cv_results_["mean_test_score"]).all()
    for other in others:
        np.testing.assert_equal((other.cv_results_, other.coef_), (first.cv_results_, first.coef_))


def test_zero_beta_is_omitted_if_an_alpha_is_zero():
    assert SparseSVCCV(alphas=[0.1, 0]).fit(*make_lane_data("tall")).betas_.min() > 0


def test_search_extends_beyond_initial_alpha_range():
    """The signal is the difference of two nearly collinear columns, so it needs a tiny alpha."""
    rng = np.random.default_rng(0)
    shared, signal = rng.standard_normal((2, 5000))
    X = np.column_stack([shared, shared + 0.03 * signal, rng.standard_normal((5000, 20))])
    search = SparseSVCCV().fit(X, signal > 0)
    assert search.best_score_ > 0.97
    assert search.alpha_ < 0.1 * search.alphas_[0, -1]


def test_unscaled_noise_columns_do_not_hide_signal():
    rng = np.random.default_rng(0)
    informative, unscaled = rng.standard_normal((6000, 4)), rng.lognormal(10, 1, (6000, 14))
    X, y = (
        np.hstack([informative, unscaled]),
        informative.sum(axis=1) + rng.standard_normal(6000) > 1.7,
    )
    for model in SparseSVC(), SparseSVCCV():
        assert model.fit(X, y).score(X, y) > 0.87


@pytest.mark.parametrize("seed", range(3))
def test_high_variance_informative_columns_are_selected(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2000, 50))
    y, large = X[:, :8] @ np.geomspace(3, 0.5, 8) + rng.standard_normal(2000) > 0, X.copy()
    large[:, :8] *= 1e4
    weights = abs(SparseSVC(standardize=False).fit(large[:200], y[:200]).coef_[0])
    assert weights[8:].sum() < 1e-3 * 1e4 * weights[:8].sum()
    limited_scores = (
        SparseSVCCV(max_features=3).fit(matrix, y).score(matrix, y) for matrix in (X, large)
    )
    assert next(limited_scores) == pytest.approx(next(limited_scores), abs=0.02)


def test_low_variance_columns_are_used_beside_dominant_column():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 20))
    y = 3 * X[:, 0] + X[:, 1:10].sum(axis=1) > 0
    X[:, 0] *= 1e5
    for model in SparseSVC(), SparseSVCCV():
        assert model.fit(X, y).score(X, y) > 0.97

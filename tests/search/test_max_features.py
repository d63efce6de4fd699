"""Searches with `max_features`."""

import numpy as np
import pytest
from scipy.special import expit
from sifs_rs import SparseSVCCV
from sklearn.datasets import load_digits

from helpers.datasets import make_lane_data
from helpers.hinge_oracle import make_hinge_case
from helpers.smooth_oracle import MULTICLASS_LOSSES


@pytest.mark.parametrize("max_features", [1, 2, 4, 8, 20])
@pytest.mark.parametrize("options", [{}, {"multi_class": "ovr"}, {"l1_ratio": 1}], ids=str)
def test_support_size_is_close_to_max_features(max_features, options):
    X, y = load_digits(return_X_y=True)
    search = SparseSVCCV(max_features=max_features, **options).fit(X[:400], y[:400])
    assert 0.85 * max_features <= search.get_support().sum() <= max_features


@pytest.mark.filterwarnings("ignore:The model")
@pytest.mark.parametrize("seed", range(8))
def test_max_features_never_raises_on_outliers_and_rare_classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 2, (200, 15)) * rng.lognormal(0, 4, 15) * (rng.random((200, 15)) < 0.6)
    y = 1 * (rng.random(200) < expit(-3 + (X[:, 0] > 0)))
    for standardize in "auto", False:
        search = SparseSVCCV(max_features=seed % 4, standardize=standardize).fit(X, y)
        assert search.get_support().sum() <= seed % 4


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_many_grid_points_satisfy_max_features():
    X, y = make_lane_data("wide")
    search = SparseSVCCV(max_features=20).fit(X, y)
    assert search.get_support().sum() <= 20
    assert np.mean(search.cv_results_["n_features"] <= 20) > 0.3


@pytest.mark.parametrize("loss_name", ["softmax", "smoothed hinge", "two classes"])
@pytest.mark.parametrize("max_features", [7, 25])
def test_informative_features_fill_max_features(loss_name, max_features):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 120))
    y = (X[:, :60] @ rng.standard_normal((60, 5 if loss_name in MULTICLASS_LOSSES else 2))).argmax(
        axis=1
    )
    options = {"share_features": True, "relax": True, **MULTICLASS_LOSSES.get(loss_name, {})}
    search = SparseSVCCV(max_features=max_features, **options).fit(X, y)
    assert 0.85 * max_features <= search.get_support().sum() <= max_features


def test_small_max_features_matches_dense_beta_grid():
    X = make_hinge_case(0, n=100).X
    y = X[:, :6].sum(axis=1) > 0
    ratios = np.geomspace(0.95, 0.3, 40)
    dense_search = SparseSVCCV(
        relax=False, max_features=4, beta_ratios=ratios, alpha_ratios=[0.01, 0.001]
    ).fit(X, y)
    assert (
        SparseSVCCV(relax=False, max_features=4).fit(X, y).best_score_
        >= dense_search.best_score_ - 0.02
    )

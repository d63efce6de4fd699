"""Selecting a grid point from the cross-validation scores."""

import numpy as np
import pandas as pd
import pytest
from sifs_rs import SparseSVC, SparseSVCCV

from helpers.cv_results import get_split_scores
from helpers.hinge_oracle import make_hinge_case

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)

GRID = {"beta_ratios": [0.5, 0.1, 0.01], "alpha_ratios": [0.3, 0.003]}
CASE = make_hinge_case(0, n=120, p=15)
X, Y = CASE.X, CASE.y
THREE_CLASSES = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]


@pytest.mark.parametrize("y", [Y, THREE_CLASSES])
def test_best_1se_and_max_features_selection(y):
    grid = {"beta_ratios": np.geomspace(0.6, 1e-3, 5), "alpha_ratios": np.geomspace(0.1, 1e-4, 10)}
    grid |= {"relax": False, "share_features": False}
    best, one_se = (SparseSVCCV(selection=rule, **grid).fit(X, y) for rule in ("best", "1se"))
    table = pd.DataFrame(best.cv_results_)
    assert len(table) >= 50
    top_ranked = table[table.rank_test_score == 1]
    assert best.best_score_ == pytest.approx(table.mean_test_score.max())
    assert best.best_index_ in top_ranked.index

    error = get_split_scores(best)[best.best_index_].std(ddof=1) / np.sqrt(5)
    within_one_se = table[table.mean_test_score >= best.best_score_ - error - 1e-12]
    assert table.mean_n_features[one_se.best_index_] == within_one_se.mean_n_features.min()

    limited = SparseSVCCV(max_features=4, **grid).fit(X, y)
    sizes = np.array([SparseSVC(**point).fit(X, y).get_support().sum() for point in table.params])
    np.testing.assert_array_equal(limited.cv_results_["n_features"], sizes)
    assert limited.get_support().sum() <= 4 < sizes.max()
    assert limited.best_score_ == table.mean_test_score[sizes <= 4].max()


def test_ties_are_broken_by_validation_loss():
    tied, by_loss = (
        SparseSVCCV(loss="logistic", scoring=scoring, **GRID).fit(X, Y)
        for scoring in (lambda *_: 1.0, "neg_log_loss")
    )
    assert tied.best_index_ == by_loss.best_index_


@pytest.mark.filterwarnings("error")
def test_best_score_at_grid_edge_warns():
    with pytest.warns(UserWarning, match="edge of the grid.*smaller beta_ratios"):
        SparseSVCCV(beta_ratios=[0.95, 0.3], alpha_ratios=[0.1]).fit(X, X[:, :3].sum(axis=1) > 0)
    SparseSVCCV().fit(np.column_stack([Y, X]), Y)


def test_inactive_max_features_has_no_effect():
    baseline, limited = (SparseSVCCV(selection="1se", max_features=k).fit(X, Y) for k in (None, 99))
    assert baseline.best_index_ == limited.best_index_
    sizes = (model.cv_results_["mean_n_features"] for model in (baseline, limited))
    np.testing.assert_array_equal(*sizes)

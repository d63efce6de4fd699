"""Plots of fitted estimators show their values."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, StabilitySelector, plot

from helpers.hinge_oracle import make_hinge_case

CASE = make_hinge_case(0, n=100)
LINEAR_LABELS = CASE.X[:, :6].sum(axis=1) > 0


@pytest.mark.filterwarnings("ignore:The best score lies on the edge", "ignore:The model")
def test_score_plot_marks_best_point():
    search = SparseSVCCV(beta_ratios=[0.01, 0.5, 0.1]).fit(CASE.X, CASE.y)
    axes = plot(search).axes[0]
    ((column, row),) = axes.lines[0].get_xydata().astype(int)
    assert axes.images[0].get_array()[row, column] == search.best_score_


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_score_plot_labels_alphas_and_zero_beta():
    y = CASE.X[:, 0] + CASE.X[:, 1] > 0
    assert plot(SparseSVCCV().fit(CASE.X, y)).axes[0].get_yticklabels()[-1].get_text() == "0"
    search = SparseSVCCV(beta_ratios=[0.5, 0.1], alpha_ratios=[0.5, 0.1]).fit(CASE.X, y)
    axes = plot(search).axes[0]
    assert [text.get_text() for text in axes.texts] == [f"{a:.2g}" for a in search.alphas_.flat]


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_feature_plot_marks_best_point_and_max_features():
    search = SparseSVCCV(max_features=4, beta_ratios=[0.9, 0.6, 0.01], alpha_ratios=[0.01]).fit(
        CASE.X, LINEAR_LABELS
    )
    results, axes = search.cv_results_, plot(search, "features").axes[0]
    marker = next(line for line in axes.lines if line.get_label() == "chosen")
    assert marker.get_xydata().tolist() == [[search.get_support().sum(), search.best_score_]]
    bars = np.array(axes.containers[0].lines[2][0].get_segments())
    error = results["sem_test_score"][search.best_index_]
    assert np.isclose(bars[:, :, 1], search.best_score_ + np.array([-error, error])).all(1).any()
    (excluded_region,) = axes.patches
    assert (excluded_region.get_label(), excluded_region.get_x()) == ("over max_features=4", 4.5)
    assert (
        not plot(search.set_params(max_features=None).fit(CASE.X, LINEAR_LABELS), "features")
        .axes[0]
        .patches
    )


def test_frequency_bars_match_selector():
    selector, names = StabilitySelector(4, 20).fit(CASE.X, CASE.y), [f"x{j}" for j in range(25)]
    axes = plot(selector, feature_names=names).axes[0]
    shown_indices = [names.index(label.get_text()) for label in axes.get_yticklabels()]
    assert [bar.get_width() for bar in axes.patches] == selector.frequencies_[
        shown_indices
    ].tolist()
    assert set(selector.get_support(indices=True)) < set(shown_indices)


def test_feature_plot_frontier_is_increasing():
    search = SparseSVCCV(max_features=8).fit(CASE.X, LINEAR_LABELS)
    line = plot(search, "features").axes[0].containers[0].lines[0]
    assert np.all(np.diff(line.get_xydata().astype(float), axis=0) > 0)


def test_multiclass_coefficients_are_heat_map():
    names = [f"gene {j}" for j in range(CASE.X.shape[1])]
    y = np.array(["B", "NK", "$T$"])[CASE.X[:, [7, 2, 4]].argmax(axis=1)]
    model = SparseSVC(0.01, 0.15, share_features=True).fit(CASE.X, y)
    axes = plot(model, "weights", feature_names=names).axes[0]
    rows = [names.index(label.get_text()) for label in axes.get_yticklabels()]
    assert sorted(rows) == model.get_support(indices=True).tolist()
    assert [label.get_text() for label in axes.get_xticklabels()] == [r"\$T\$", "B", "NK"]
    np.testing.assert_array_equal(axes.images[0].get_array(), model.coef_[:, rows].T)


@pytest.mark.parametrize("beta", [0, 0.05, 100])
@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_binary_coefficients_are_bars(beta):
    model = SparseSVC(0.01, beta).fit(CASE.X, LINEAR_LABELS)
    widths = [bar.get_width() for bar in plot(model).axes[0].patches]
    assert widths == sorted(model.coef_[model.coef_ != 0], reverse=True)

"""Axes and tick labels."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sifs_rs import SparseSVCCV, StabilitySelector, plot, svm_path

from helpers.hinge_oracle import make_hinge_case

CASE = make_hinge_case(0, n=100)
LINEAR_LABELS = CASE.X[:, :6].sum(axis=1) > 0
GRID = {"beta_ratios": [0.5, 0.1], "alpha_ratios": np.geomspace(1, 0.1, 20)}


def test_plots_use_given_axes():
    path = svm_path(CASE.X, CASE.y, screening="sifs", **GRID)
    search, selector = (
        SparseSVCCV().fit(CASE.X, LINEAR_LABELS),
        StabilitySelector(4, 4).fit(CASE.X, CASE.y),
    )
    for result, variant, count in (
        (path, "weights", 1),
        (path, "weights", 2),
        (path, "scaling", 1),
        (path, "rejection", 4),
        (search, "scores", 1),
        (search, "features", 1),
        (selector, None, 1),
    ):
        plt.close("all")
        figure, (*target_axes, unused_axes) = plt.subplots(1, count + 1, figsize=(9, 3))
        assert plot(result, variant, ax=target_axes if count > 1 else target_axes[0]) is figure
        assert [axes.has_data() for axes in (*target_axes, unused_axes)] == [True] * count + [False]
        assert (len(plt.get_fignums()), *figure.get_size_inches()) == (1, 9, 3)
    with pytest.raises(ValueError, match="4 panels, but ax has 1"):
        plot(path, "rejection", ax=unused_axes)
    with pytest.raises(TypeError, match="ax must be"):
        plot(path, ax=figure)


@pytest.mark.parametrize("min_ratio", [0.5, 0.11, 0.02, 1e-3, 1e-9, 0])
def test_tick_labels_do_not_overlap(min_ratio):
    betas = [*np.geomspace(0.9, min_ratio or 1e-3, 6), min_ratio]
    path = svm_path(CASE.X, CASE.y, beta_ratios=betas, alpha_ratios=np.geomspace(1, 0.2, 30))
    for figure in (plot(path), plot(path, "scaling")):
        figure.canvas.draw()
        for axes in figure.axes:
            low, high = sorted(axes.get_xlim())
            labels = axes.get_xticklabels(which="both")
            visible = [t for t in labels if t.get_text() and low <= t.get_position()[0] <= high]
            boxes = [label.get_window_extent() for label in visible]
            assert all(box.count_overlaps(boxes) == 1 for box in boxes)
            assert len(boxes) >= 2 or axes.get_label() == "<colorbar>"

"""Plots of a path show its values."""

import numpy as np
import pytest
from sifs_rs import plot, svm_path

from helpers.hinge_oracle import get_coefs, make_hinge_case

CASE = make_hinge_case(0, n=100)
GRID = {"beta_ratios": [0.5, 0.1], "alpha_ratios": np.geomspace(1, 0.1, 20)}


def test_weight_lines_match_coefficients():
    path = svm_path(CASE.X, CASE.y, **GRID)
    line = plot(path, feature_names=[f"x{j}" for j in range(25)]).axes[1].lines[0]
    np.testing.assert_array_equal(line.get_xdata(), path.alphas[1, ::-1])
    np.testing.assert_array_equal(
        line.get_ydata(), get_coefs(path)[:19:-1, int(line.get_label()[1:])]
    )


def test_scaling_and_rejection_ratios_match_path():
    path = svm_path(CASE.X, CASE.y, screening="sifs", keep_dual=True, **GRID)
    kept = (25 - path.n_screened_features) * (100 - path.n_screened_zero - path.n_screened_one)
    np.testing.assert_allclose(plot(path, "scaling").axes[0].images[0].get_array(), 1 - kept / 2500)
    at_bound = np.isin(path.duals[1], [0, 1]).sum(axis=1)
    ratios = (path.n_screened_zero + path.n_screened_one)[1] / at_bound
    upper_edge = plot(path, "rejection").axes[2].collections[-1].get_paths()[0].vertices
    assert upper_edge[:, 1].max() == pytest.approx(ratios.max())


@pytest.mark.parametrize("variant", ["weights", "scaling"])
@pytest.mark.parametrize("beta_ratios", [[2], [0.1], [2, 0]])
def test_degenerate_grids_can_be_drawn(beta_ratios, variant):
    y = CASE.X[:, :3].argmax(axis=1)
    assert plot(svm_path(CASE.X, y, beta_ratios=beta_ratios, alpha_ratios=[0.1]), variant).axes


def test_invalid_plot_kind_raises():
    path = svm_path(CASE.X, CASE.y, **GRID)
    with pytest.raises(ValueError, match="sifs"):
        plot(path, "rejection")
    with pytest.raises(ValueError, match="kind"):
        plot(path, "scores")


def test_legend_escapes_feature_names():
    path = svm_path(CASE.X[:, :3], CASE.y, beta_ratios=[0.5, 0.001])
    legend = plot(path, feature_names=["_id", "\x1b[2Jb", "$c$"]).axes[-1].get_legend()
    assert {text.get_text() for text in legend.get_texts()} == {"_id", r"\x1b[2Jb", r"\$c\$"}
    with pytest.raises(ValueError, match="4 names, for 3 columns"):
        plot(path, feature_names=["header", "a", "b", "c"])


def test_beta_panel_uses_one_alpha():
    path = svm_path(CASE.X, CASE.y, tol=1e-10)
    axes = plot(path).axes[0]
    alpha = path.alphas.min(axis=1).max()
    assert axes.get_title() == f"along beta, at alpha = {alpha:.2g}"
    exact = get_coefs(svm_path(CASE.X, CASE.y, betas=path.betas[::-1], alphas=[alpha]))
    for line in axes.lines[:8]:
        np.testing.assert_allclose(line.get_ydata(), exact[:, int(line.get_label())], atol=0.03)
    sizes = abs(np.array([line.get_ydata() for line in axes.lines])).sum(axis=0)
    assert (np.diff(sizes) < 0).all()

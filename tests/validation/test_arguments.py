"""An invalid argument raises an error that names it."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import svm_path

from helpers.hinge_oracle import make_hinge_case

# With 40 rows, a model may be no better than a constant.
pytestmark = pytest.mark.filterwarnings("ignore:The model")

CASE = make_hinge_case(0, n=40, p=12)
X, Y = np.round(3 * CASE.X), CASE.y


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones(40), {}, "one class"),
        (np.where(Y > 0, 0.3, 0.7), {}, "continuous"),
        (np.where(Y > 0, 1, np.nan), {}, "NaN"),
        (Y, {"sample_weight": -np.ones(40)}, "sample_weight"),
        (Y, {"sample_weight": np.zeros(40)}, "sample_weight"),
        (Y, {"sample_weight": np.ones(3)}, "sample_weight"),
        (Y, {"penalty_factor": np.full(12, np.nan)}, "penalty_factor"),
        (Y, {"penalty_factor": np.ones(3)}, "penalty_factor"),
        *[(Y, {"gamma": gamma}, "gamma") for gamma in (0, 1, np.nan, "big")],
        (Y, {"max_iter": -1}, "max_iter"),
        (Y, {"n_jobs": 0}, "n_jobs"),
        (Y, {"screening": "fast"}, "screening"),
        (Y, {"solver": None}, "solver"),
        (Y, {"loss": "log"}, "loss"),
        (Y, {"fit_intercept": "no"}, "fit_intercept"),
        (Y, {"random_state": -1}, "random_state"),
    ],
)
def test_invalid_argument_raises(fit_model, y, options, message):
    with pytest.raises(ValueError, match=message):
        fit_model(X, y, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"betas": [-1]}, "betas"),
        ({"betas": []}, "betas"),
        ({"beta_ratios": [np.nan]}, "beta_ratios"),
        ({"alphas": [-1]}, "alphas"),
        ({"alphas": [1e-300]}, "alpha"),
        ({"alpha_ratios": np.ones((2, 3))}, "alpha_ratios has 2 rows"),
        ({"alphas": [1], "alpha_ratios": [1]}, "not both"),
        ({"tol": np.nan}, "tol"),
        ({"tol": -1}, "tol"),
    ],
)
def test_invalid_grid_raises(options, message):
    with pytest.raises(ValueError, match=message):
        svm_path(X, Y, **options)


def test_path_raises_if_one_class_has_all_weight():
    with pytest.raises(ValueError, match=r"one class.*sample_weight"):
        svm_path(X, Y, sample_weight=Y > 0)


def test_oversized_duals_raise_before_fitting():
    tall, grid = sp.csr_array((10**6, 2)), np.linspace(0.1, 1, 3000)
    with pytest.raises(MemoryError, match="keep_dual"):
        svm_path(tall, np.arange(10**6) % 2, betas=grid, alphas=grid, keep_dual=True)

"""Bounds on the coefficients."""

import numpy as np
import pandas as pd
import pytest
from sifs_rs import SparseSVC, SparseSVR, svm_path
from sklearn.linear_model import ElasticNet

from helpers.datasets import SMOOTH_CASE_LOSSES, make_multiclass, make_offset_data, make_topic_text
from helpers.model_files import save_and_load
from helpers.smooth_oracle import SmoothCase, assert_matches_cvxpy

PER_FEATURE_BOUNDS = np.tile([-0.1, 0, -np.inf, 0], 3), np.tile([0.15, np.inf, 0, 0], 3)


@pytest.mark.parametrize("loss", SMOOTH_CASE_LOSSES)
@pytest.mark.parametrize(
    "bounds", [(0, None), (-0.2, 0.3), PER_FEATURE_BOUNDS], ids=["signs", "range", "each"]
)
@pytest.mark.parametrize(("alpha", "beta"), [(0.05, 0), (0.01, 0.03), (0, 0.02)])
def test_bounded_models_match_cvxpy(loss, bounds, alpha, beta):
    X, y, _ = make_offset_data(loss)
    assert_matches_cvxpy(SmoothCase(X, y, loss, bounds=bounds), alpha, beta)


@pytest.mark.parametrize("multi_class", ["ovr", "joint"])
def test_multiclass_bounds_match_cvxpy(multi_class):
    assert_matches_cvxpy(
        SmoothCase(*make_multiclass(0), multi_class=multi_class, bounds=PER_FEATURE_BOUNDS),
        0.01,
        0.01,
    )


@pytest.mark.parametrize("loss", ["smoothed_hinge", "logistic"])
def test_bounded_path_with_offset_starts_at_beta_max(loss):
    X, y = make_topic_text(0, 500, 1500, 2)
    offset = np.random.default_rng(0).normal(y, 1)
    case = SmoothCase(X.toarray(), y, loss, bounds=(None, 0), offset=offset)
    grid = {"beta_ratios": [1.0001, 0.99, 0.1, 0], "alpha_ratios": [0.1, 1e-3]}
    path = svm_path(X, y, keep_dual=True, **grid, **case.options)
    case.assert_valid_gaps(path)
    assert not path.n_nonzero[0].any()
    assert path.n_nonzero[1].all()


def test_nonnegative_bounds_match_elastic_net():
    X, y, _ = make_offset_data("squared_error")
    model = SparseSVR(0.1, l1_ratio=0.7, loss="squared_error", bounds=(0, None)).fit(X, y)
    reference = ElasticNet(0.1, l1_ratio=0.7, positive=True, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-6)


def test_bounds_apply_to_unstandardized_coefficients():
    X, y, _ = make_offset_data("logistic")
    scales = np.geomspace(1e-3, 1e3, 12)
    options = {"alpha": 0.01, "beta": 0.01, "loss": "logistic", "standardize": True}
    baseline = SparseSVC(bounds=(-0.2, 0.3), **options).fit(X, y)
    scaled = SparseSVC(bounds=(-0.2 / scales, 0.3 / scales), **options).fit(X * scales, y)
    np.testing.assert_allclose(scaled.coef_ * scales, baseline.coef_, atol=1e-5)
    assert (scaled.coef_ == 0.3 / scales).sum() == (baseline.coef_ == 0.3).sum() > 0


def test_bounds_by_column_name_survive_save_and_load():
    X, y, _ = make_offset_data("logistic")
    X = pd.DataFrame(X, columns=list("abcdefghijkl"))
    upper = pd.Series(np.where(X.columns == "a", 0.1, np.inf), X.columns)[::-1]
    model = SparseSVC(bounds=({"e": 0, "f": None}, upper)).fit(X, y)
    assert (model.coef_[0, 0], model.coef_[0, 4]) == (0.1, 0)
    assert model.coef_[0, 5] < 0
    np.testing.assert_array_equal(save_and_load(model).fit(X, y).coef_, model.coef_)


def test_warm_start_is_projected_onto_new_bounds():
    X, y, _ = make_offset_data("logistic")
    model = SparseSVC(0.01, 0.01, warm_start=True).fit(X, y).set_params(bounds=(0, 0.1))
    cold = SparseSVC(0.01, 0.01, bounds=(0, 0.1)).fit(X, y)
    np.testing.assert_allclose(model.fit(X, y).coef_, cold.coef_, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": 0}, "must be a pair"),
        ({"bounds": [(0, 1)] * 12}, "has 12 entries"),
        ({"bounds": (0.1, None)}, "lower one is 0.1"),
        ({"bounds": (None, [1] * 11 + [-1])}, "upper one is -1.0 for column 11"),
        ({"bounds": (np.nan, 1)}, "lower one is nan"),
        ({"bounds": ([0, 0], None)}, "has 2 entries, but X has 12"),
        ({"bounds": ("low", None)}, "real numbers"),
        ({"bounds": ({"age": 0}, None)}, "'age', which is not a column"),
        ({"bounds": (0, None), "unpenalized": [3]}, "column 3 is unpenalized"),
        ({"bounds": (0, None), "loss": "hinge"}, "bounds needs a smooth loss"),
        ({"bounds": (0, None), "screening": "sifs"}, "not supported with bounds"),
    ],
)
def test_invalid_bounds_raise(options, message):
    with pytest.raises(ValueError, match=message):
        SparseSVC(**options).fit(*make_offset_data("logistic")[:2])

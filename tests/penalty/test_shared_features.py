"""The group penalty of `share_features=True`."""

import numpy as np
import pytest
from sifs_rs import (
    SparseSVC,
    SparseSVCCV,
    StabilitySelector,
    svm_path,
)

from helpers.datasets import make_label_matrix, make_multiclass, make_topic_text
from helpers.smooth_oracle import MULTICLASS_LOSSES, SmoothCase, make_option_variants

VARIANTS = make_option_variants(80, 12)


@pytest.mark.parametrize("loss_name", MULTICLASS_LOSSES)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("alpha", "beta"), [(0.02, 0.05), (0, 0.04)])
def test_shared_models_match_cvxpy(loss_name, variant, alpha, beta):
    case = SmoothCase(
        *make_multiclass(0),
        share_features=True,
        **MULTICLASS_LOSSES[loss_name],
        **VARIANTS[variant],
    )
    grid = {"alphas": [alpha], "betas": [beta], "tol": 1e-9, "keep_dual": True}
    path = svm_path(case.X, case.y, **grid, **case.options)
    case.assert_valid_gaps(path)
    objective, expected_coefs = case.solve(alpha, beta)
    assert path.objectives[0, 0] == pytest.approx(objective, abs=1e-6)
    is_used = path.model(0, 0).coef.toarray() != 0
    assert np.all(is_used == (abs(expected_coefs).max(axis=1) > 1e-5))


@pytest.mark.parametrize("loss", ["logistic", "smoothed_hinge", "squared_hinge"])
def test_shared_multilabel_model_matches_cvxpy(loss):
    X = make_multiclass(0)[0]
    case = SmoothCase(X, make_label_matrix(X), loss, share_features=True)
    model = SparseSVC(0.01, 0.05, loss=loss, share_features=True, tol=1e-9).fit(X, case.y)
    objective = case.compute_primal(model.coef_.T, model.intercept_, 0.01, 0.05)
    assert objective == pytest.approx(case.solve(0.01, 0.05)[0], abs=1e-6)


@pytest.mark.parametrize("loss", ["logistic", "smoothed_hinge"])
def test_constant_labels_are_predicted(loss):
    X = make_multiclass(0, 200)[0]
    y = np.column_stack([make_label_matrix(X), np.zeros(200, int), np.ones(200, int)])
    model = SparseSVCCV(loss=loss, share_features=True).fit(X, y)
    assert (model.predict(X) == y).mean() > 0.97
    assert (model.predict(X)[:, 3:] == y[:, 3:]).all()


@pytest.mark.parametrize("loss_name", MULTICLASS_LOSSES)
@pytest.mark.parametrize("is_text", [False, True])
def test_shared_path_has_valid_gaps_and_screens_features(loss_name, is_text):
    X, y = make_topic_text(0, 400, 1200, 4) if is_text else make_multiclass(0, 150, 400)
    case = SmoothCase(
        X.toarray() if is_text else X, y, share_features=True, **MULTICLASS_LOSSES[loss_name]
    )
    grid = {"beta_ratios": [1, 0.99, 0.4, 0.1], "alpha_ratios": [0.1, 1e-3, 0]}
    path = svm_path(X, y, keep_dual=True, **grid, **case.options)
    case.assert_valid_gaps(path)
    assert not path.n_nonzero[0].any()
    assert path.n_nonzero[1].all()
    assert path.n_screened_features[1].min() > 0.9 * 4 * X.shape[1]


@pytest.mark.parametrize("loss_name", ["softmax", "squared hinge"])
def test_nearly_collinear_columns_converge(loss_name):
    X, y = make_multiclass(0, 300, 6)
    X = np.repeat(X, 5, axis=1) + 1e-3 * np.random.default_rng(0).standard_normal((300, 30))
    case = SmoothCase(X, y, share_features=True, **MULTICLASS_LOSSES[loss_name])
    grid = {"beta_ratios": [0.3, 1e-2, 1e-4], "alpha_ratios": [1e-4, 0], "max_iter": 1000}
    case.assert_valid_gaps(svm_path(X, y, keep_dual=True, **grid, **case.options))


def test_share_features_has_no_effect_on_two_classes():
    X, y = make_multiclass(0, n_classes=2)
    shared, baseline = (SparseSVC(loss="hinge", share_features=s).fit(X, y) for s in (True, False))
    np.testing.assert_array_equal(shared.coef_, baseline.coef_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "share_features=True needs a smooth loss"),
        ({"multi_class": "joint"}, "share_features=True needs loss='logistic'"),
        ({"screening": "sifs"}, "rules are not supported with share_features"),
        ({"bounds": (0, None)}, "bounds cannot be combined with share_features"),
        ({"share_features": "yes"}, "share_features must be True or False"),
    ],
)
def test_unsupported_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        SparseSVC(**{"share_features": True, **options}).fit(*make_multiclass(0))


def test_stability_selection_of_shared_features():
    X, y = make_multiclass(0, 400, 60, noise=0.3)
    selector = StabilitySelector(5, 20, estimator=SparseSVC(share_features=True, relax=True))
    assert {0, 1, 2} <= set(selector.fit(X, y).get_support(indices=True)) <= {0, 1, 2, 3}

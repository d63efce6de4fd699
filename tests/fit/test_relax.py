"""`relax=True` refits the selected features without the L1 penalty."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import (
    SparseSVC,
    SparseSVCCV,
    SparseSVR,
    SparseSVRCV,
)
from sklearn.model_selection import KFold, cross_val_score

from helpers.datasets import make_label_matrix, make_multiclass
from helpers.model_files import save_and_load
from helpers.smooth_oracle import MULTICLASS_LOSSES


def make_relax_cases():
    X, y = make_multiclass(1, 200, 40)
    targets = X[:, :3].sum(axis=1) + np.random.default_rng(0).standard_normal(200)
    binary = 1 * (targets > 1.5)
    return {
        "two classes": (SparseSVC(), X, binary),
        "exact hinge": (SparseSVC(loss="hinge"), X, binary),
        "adjusted": (SparseSVC(unpenalized=[0], standardize=True), sp.csc_array(X), binary),
        "bounded": (SparseSVC(bounds=(0, 0.3)), X, binary),
        "regression": (SparseSVR(loss="squared_error", standardize=False), X, targets),
        "classes": (SparseSVC(), sp.csr_array(X), y),
        "labels": (SparseSVC(), X, make_label_matrix(X)),
        "joint": (SparseSVC(multi_class="joint"), X, y),
        "softmax": (SparseSVC(**MULTICLASS_LOSSES["softmax"]), X, y),
        "shared": (SparseSVC(share_features=True), X, y),
        "shared softmax": (SparseSVC(share_features=True, **MULTICLASS_LOSSES["softmax"]), X, y),
    }


@pytest.mark.parametrize("name", make_relax_cases())
def test_relax_equals_ridge_on_selected_features(name):
    model, X, y = make_relax_cases()[name]
    weights = np.random.default_rng(0).choice([0, 1, 2.5], 200)
    model.set_params(alpha=0.02, beta=0.12, tol=1e-10)
    selected = model.fit(X, y, weights).get_support(indices=True)
    assert 0 < len(selected) < 30
    ridge = model.set_params(beta=0).fit(X[:, selected], y, weights)
    scores, support = ridge._compute_decision(X[:, selected]), ridge.support_
    model.set_params(beta=0.12, relax=True).fit(X, y, weights)
    assert set(model.get_support(indices=True)) <= set(selected)
    np.testing.assert_allclose(model._compute_decision(X), scores, atol=2e-4)
    assert len(np.setxor1d(model.support_, support)) <= (12 if name == "exact hinge" else 0)
    assert model.beta_ == 0.12
    assert model.dual_gap_ < 1e-9


@pytest.mark.parametrize(
    "name", ["two classes", "regression", "classes", "joint", "shared softmax"]
)
def test_each_fold_selects_features_from_training_rows(name):
    model, X, y = make_relax_cases()[name]
    model.set_params(alpha=0.02, beta=0.12, relax=True)
    shared = {
        k: v
        for k, v in model.get_params().items()
        if k in ("loss", "multi_class", "share_features")
    }
    search_type = SparseSVRCV if name == "regression" else SparseSVCCV
    search = search_type(
        alphas=[0.02], betas=[0.12], relax=True, cv=KFold(4), cv_tol=1e-9, **shared
    )
    search.set_params(scoring="r2" if name == "regression" else "accuracy")
    results = search.fit(X, y).cv_results_
    actual = [results[f"split{k}_test_score"][0] for k in range(4)]
    np.testing.assert_allclose(actual, cross_val_score(model, X, y, cv=KFold(4)), atol=1e-3)


@pytest.mark.filterwarnings("ignore:The model is no better")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_relaxed_search_on_noise_scores_near_chance(n_classes):
    X, y = np.random.default_rng(0).standard_normal((120, 1500)), np.arange(120) % n_classes
    search = SparseSVCCV(relax=True, share_features=True, max_features=20).fit(X, y)
    assert search.best_score_ < 1 / n_classes + 0.13


@pytest.mark.parametrize(
    "model",
    [
        SparseSVC(0, 0.1),
        SparseSVC(C=1, l1_ratio=1),
        SparseSVCCV(alphas=[0, 1]),
        SparseSVCCV(l1_ratio=1),
    ],
)
def test_relax_requires_positive_alpha(model):
    with pytest.raises(ValueError, match=r"relax=True .* above 0"):
        model.set_params(relax=True).fit(*make_multiclass(0))


def test_shared_relaxed_search_survives_save_and_load():
    X, y = make_multiclass(0, 200, 30)
    search = SparseSVCCV(share_features=True, relax=True, max_features=4).fit(X, y)
    copy = save_and_load(search)
    assert copy.get_params() == search.get_params()
    np.testing.assert_array_equal(copy.coef_, search.coef_)
    np.testing.assert_allclose(copy.best_estimator_.fit(X, y).coef_, search.coef_, atol=1e-6)

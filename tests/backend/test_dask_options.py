"""Softmax, shared features, bounds, offsets and defaults on Dask match local fits."""

import dask.array as da
import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, svm_path
from sklearn.base import clone

from helpers.datasets import make_multiclass, make_offset_data
from helpers.smooth_oracle import SmoothCase

pytestmark = pytest.mark.usefixtures("thread_client")


SOFTMAX = {"loss": "logistic", "multi_class": "joint"}
X, CLASSES = make_multiclass(0, 240, 20)
X_OFFSET, LABELS, OFFSET = make_offset_data("logistic", 240)
TARGETS = make_offset_data("squared_error", 240)[1]
POINT = {"alphas": [0.02], "betas": [0.05], "cv_tol": 1e-10}


def to_dask(values):
    chunks = ((30, 150, 60), *[-1] * (np.ndim(values) - 1))
    return None if values is None else da.from_array(values, chunks)


CASES = {
    "softmax": SmoothCase(X, CLASSES, **SOFTMAX),
    "shared softmax": SmoothCase(X, CLASSES, share_features=True, **SOFTMAX),
    "shared": SmoothCase(X, CLASSES, "squared_hinge", share_features=True),
    "bounds": SmoothCase(X_OFFSET, LABELS, bounds=(0, 0.4)),
    "offset": SmoothCase(X_OFFSET, LABELS, "smoothed_hinge", offset=OFFSET),
    "regression with bounds and offset": SmoothCase(
        X_OFFSET, TARGETS, "squared_error", bounds=(0, None), offset=OFFSET
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_path_matches_local_path(name):
    case = CASES[name]
    grid = {"beta_ratios": [0.5, 0.05], "alpha_ratios": [0.1, 0], "tol": 1e-9}
    path = svm_path(to_dask(case.X), case.y, keep_dual=True, **grid, **case.options)
    local = svm_path(case.X, case.y, **grid, **case.options)
    case.assert_valid_gaps(path)
    np.testing.assert_allclose(path.alphas, local.alphas, rtol=1e-5)
    np.testing.assert_allclose(path.objectives, local.objectives, atol=1e-6)


CALLS = {
    "C": (SparseSVC(C=0.5, class_weight="balanced", **SOFTMAX), X, CLASSES, None),
    "relaxed": (SparseSVC(0.02, 0.1, relax=True), X, CLASSES, None),
    "defaults": (SparseSVC(loss="logistic", bounds=(0, None)), X_OFFSET, LABELS, OFFSET),
    "Huber": (SparseSVR(beta=1e-3, loss="smoothed_epsilon_insensitive"), X_OFFSET, TARGETS, OFFSET),
    "shared and relaxed": (
        SparseSVCCV(share_features=True, relax=True, **SOFTMAX, **POINT),
        X,
        CLASSES,
        None,
    ),
    "Cs": (
        SparseSVCCV(Cs=[0.1, 10], scoring="neg_log_loss", cv_tol=1e-9, **SOFTMAX),
        X,
        CLASSES,
        None,
    ),
    "custom classification metric": (
        SparseSVCCV(scoring="matthews_corrcoef", **POINT),
        X_OFFSET,
        LABELS,
        OFFSET,
    ),
    "R²": (SparseSVRCV(**POINT), X_OFFSET, TARGETS, OFFSET),
    "custom regression metric": (
        SparseSVRCV(scoring="neg_median_absolute_error", **POINT),
        X_OFFSET,
        TARGETS,
        OFFSET,
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_estimator_matches_local_fit(name):
    model, X, y, offset = CALLS[name]
    local = clone(model).set_params(tol=1e-10).fit(X, y, 2.0, offset=offset)
    remote = clone(local).fit(to_dask(X), to_dask(y), 2.0, offset=to_dask(offset))
    assert (remote.alpha_, remote.beta_, remote.C_) == pytest.approx(
        (local.alpha_, local.beta_, local.C_), rel=1e-4
    )
    assert getattr(remote, "best_score_", 0) == pytest.approx(
        getattr(local, "best_score_", 0), abs=1e-4
    )
    np.testing.assert_allclose(
        remote._compute_decision(to_dask(X), to_dask(offset)),
        local._compute_decision(X, offset),
        atol=2e-3,
    )
    np.testing.assert_array_equal(remote.support_, local.support_)


def test_adaptive_search_matches_local_search():
    sparse_search = SparseSVCCV(share_features=True, relax=True, max_features=4, **SOFTMAX)
    assert set(sparse_search.fit(to_dask(X), CLASSES).get_support(indices=True)) == {0, 1, 2, 3}
    lasso = SparseSVRCV(l1_ratio=1, loss="squared_error")
    scores = [clone(lasso).fit(rows, TARGETS).best_score_ for rows in (X_OFFSET, to_dask(X_OFFSET))]
    assert scores[0] == pytest.approx(scores[1], abs=2e-3)


def test_tune_threshold_raises():
    with pytest.raises(ValueError, match="tune_threshold is not supported"):
        SparseSVCCV(tune_threshold=True).fit(to_dask(X_OFFSET), LABELS)


@pytest.mark.parametrize("estimator_type", [SparseSVC, SparseSVCCV])
def test_resolved_defaults_match_local_fit(estimator_type):
    scaled = X[:, :6] * np.geomspace(1, 1e3, 6)
    local, remote = (estimator_type().fit(rows, CLASSES) for rows in (scaled, to_dask(scaled)))
    assert remote._fitted_options == local._fitted_options
    assert (remote.standardize_, remote._fitted_options["multi_class"]) == (True, "joint")
    assert remote.score(scaled, CLASSES) == pytest.approx(local.score(scaled, CLASSES), abs=0.02)


@pytest.mark.filterwarnings("ignore:The model is no better")
@pytest.mark.parametrize("max_gathered_rows", [0, 1000])
def test_only_duplicate_rows_share_a_fold(max_gathered_rows, monkeypatch):
    monkeypatch.setattr("sifs_rs._backend.dask.folds.MAX_GATHERED_ROWS", max_gathered_rows)
    rng = np.random.default_rng(0)
    search = SparseSVCCV(Cs=[1])
    row_ids = rng.permutation(np.repeat(np.arange(80), 3))
    assert search.fit(to_dask(rng.normal(size=(80, 300))[row_ids]), row_ids % 2).best_score_ < 0.75
    levels = rng.integers(6, size=240)
    assert search.fit(to_dask(np.eye(6)[levels]), levels % 2).best_score_ == pytest.approx(1)

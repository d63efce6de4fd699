"""Fits of Dask arrays on worker processes match local fits."""

import pickle

import dask
import dask.array as da
import dask.dataframe
import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import (
    SparseSVC,
    SparseSVCCV,
    SparseSVR,
    SparseSVRCV,
    StabilitySelector,
    load_libsvm_dask,
    svm_path,
)
from sifs_rs._backend.dask import cluster as cluster_module
from sifs_rs._backend.dask import shards
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import ShuffleSplit

from helpers.certificates import scale_tolerance
from helpers.clusters import to_dask_blocks
from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import HingeCase, make_hinge_case
from helpers.loss_oracle import SMOOTH_LOSSES, make_loss_case
from helpers.model_files import save_and_load

pytestmark = [
    pytest.mark.filterwarnings("ignore:The best score lies on the edge"),
    pytest.mark.usefixtures("process_client"),
]

GRID = {"beta_ratios": [0.05, 1.5, 0.5], "alpha_ratios": [0.01, 1, 0.5, 0.45, 0.4], "tol": 1e-9}


@pytest.mark.parametrize(
    "loss_name", [loss_name for loss_name in SMOOTH_LOSSES if "joint" not in loss_name]
)
@pytest.mark.parametrize(
    ("fit_intercept", "weighted", "block_type"),
    [(True, True, sp.csr_matrix), (False, False, np.asarray)],
)
def test_objectives_match_local_fit_and_gaps_are_valid(
    loss_name, fit_intercept, weighted, block_type
):
    case = make_loss_case(
        loss_name, 0, 300, 40, weighted=weighted, factors=weighted, fit_intercept=fit_intercept
    )
    # The first block has one class, and the second is empty.
    order = np.argsort(case.y[:100], kind="stable")
    case.X[:100], case.y[:100] = case.X[order], case.y[order]
    sizes = (20, 0, 180, 100)
    assert len(set(case.y[:20])) == 1 or case.is_regression
    y = da.from_array(case.y, chunks=(sizes,) if weighted else 70)
    path = svm_path(
        to_dask_blocks(case.X, sizes, block_type), y, keep_dual=True, **GRID, **case.options
    )
    local = svm_path(case.X, case.y, **GRID, **case.options)
    np.testing.assert_allclose(path.betas, local.betas, rtol=1e-12)
    np.testing.assert_allclose(path.alphas, local.alphas, rtol=1e-10)
    np.testing.assert_allclose(
        path.objectives, local.objectives, rtol=0, atol=scale_tolerance(case, 1e-9)
    )
    primal, dual = case.compute_objectives(path)
    np.testing.assert_allclose(path.objectives, primal, rtol=1e-12)
    np.testing.assert_allclose(path.gaps, primal - dual, atol=1e-13)
    assert path.gaps.max() <= scale_tolerance(case, 1e-9)
    assert path.n_weighted_samples == local.n_weighted_samples


@pytest.mark.parametrize(
    "loss_name", [loss_name for loss_name in SMOOTH_LOSSES if "joint" not in loss_name]
)
@pytest.mark.parametrize(("n", "p"), [(200, 20), (40, 150)])
def test_pure_l1_with_standardize_matches_local_fit(loss_name, n, p):
    case = make_loss_case(loss_name, 1, n, p, weighted=True)
    X = case.X * np.geomspace(1e-3, 1e4, p) + np.arange(p) % 3 * 50
    grid = {"beta_ratios": [0.4, 0.02], "alpha_ratios": [0, 0.01], "standardize": True}
    path = svm_path(
        to_dask_blocks(X, (n // 4,) * 4), case.y, keep_dual=True, **grid, **case.options
    )
    local = svm_path(X, case.y, **grid, **case.options)
    np.testing.assert_allclose(path.alphas, local.alphas, rtol=1e-7)
    np.testing.assert_allclose(path.objectives, local.objectives, atol=scale_tolerance(case, 1e-6))
    std_devs = np.sqrt(np.cov(X.T, aweights=case.sample_weight, ddof=0).diagonal())
    # Centre the columns, or the oracle's rounding error would exceed the gap.
    case.X, case.slack = (X - X.mean(axis=0)) / std_devs, 1e-9
    path.intercepts.flat += path.coefs @ X.mean(axis=0)
    path.coefs.data *= std_devs[path.coefs.indices]
    primal, dual = case.compute_objectives(path)
    np.testing.assert_allclose(path.gaps, primal - dual, atol=1e-9)
    assert path.converged.all()


@pytest.mark.parametrize(
    "grid",
    [
        {"beta_ratios": [0.1, 0], "alpha_ratios": [0.1, 0.001], "gamma": 0.1},
        {"beta_ratios": [0.002], "alphas": [0], "loss": "squared_hinge"},
    ],
)
def test_support_above_gram_limit_matches_local_fit(grid):
    X, y = make_sparse_text(0, 6000, 20_000, 30)
    with dask.config.set({"sifs-rs.gather-limit": "1 kB"}):
        path = svm_path(to_dask_blocks(X, (2000,) * 3, sp.csr_array), y, keep_dual=True, **grid)
    assert path.n_nonzero.max() > 1024
    np.testing.assert_allclose(path.objectives, svm_path(X, y, **grid).objectives, atol=1e-6)
    assert "gamma" not in grid or HingeCase(X, y, gamma=0.1).compute_gaps(path).max() <= 1e-6


def test_multiclass_fit_with_hashed_columns_and_many_shards(monkeypatch):
    monkeypatch.setattr(shards, "MAX_BLOCKS", 1)
    monkeypatch.setattr(cluster_module, "FAN_IN", 2)
    case = make_loss_case("joint", 0, 300, 12, weighted=True)
    X, y = sp.csr_array(case.X), np.array(list("dcba"))[case.y]
    X = sp.csr_array((X.data, X.indices * 2**20, X.indptr), shape=(300, 2**24))
    blocks = to_dask_blocks(X, (60,) * 5, sp.csr_array)
    grid = {"beta_ratios": [0.1], "alpha_ratios": [0.1, 0.01], "tol": 1e-12, "keep_dual": True}
    path, local = (svm_path(data, y, **grid) for data in (blocks, X))
    assert abs(path.coefs - local.coefs).max() < 1e-5
    np.testing.assert_allclose(path.duals, local.duals, atol=1e-5)
    model, local = (
        SparseSVC(loss="logistic", tol=1e-12).fit(data, y, case.sample_weight)
        for data in (blocks, X)
    )
    assert (model.alpha_, model.beta_) == pytest.approx((local.alpha_, local.beta_))
    np.testing.assert_allclose(model.predict_proba(blocks), local.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(model.support_, local.support_)


@pytest.mark.parametrize(
    ("loss_name", "options"),
    [
        ("smoothed_hinge", {}),
        ("smoothed_hinge", {"scoring": "f1", "class_weight": "balanced", "standardize": True}),
        ("smoothed_hinge", {"scoring": "roc_auc", "cv": ShuffleSplit(34, random_state=0)}),
        ("smoothed_hinge", {"scoring": make_scorer(fbeta_score, beta=2), "max_features": 9}),
        ("joint", {"scoring": "matthews_corrcoef", "cv": 3, "loss": "squared_hinge"}),
        ("joint", {"scoring": "neg_log_loss", "loss": "logistic"}),
        ("huber", {}),
        (
            "huber",
            {"scoring": "neg_root_mean_squared_error", "loss": "squared_epsilon_insensitive"},
        ),
        ("huber", {"scoring": "neg_median_absolute_error", "cv": 4}),
    ],
)
def test_search_scores_match_local_search(loss_name, options):
    case = make_loss_case(loss_name, 1, 403, 10, weighted=True, density=1)
    grid = {"beta_ratios": [0.3, 0.02], "alpha_ratios": [0.1, 0.01], "tol": 1e-13, "cv_tol": 1e-13}
    X, y = to_dask_blocks(case.X, (100, 3, 200, 100)), da.from_array(case.y, 77)
    search, local = (
        (SparseSVRCV if case.is_regression else SparseSVCCV)(**grid, **options).fit(
            *data, case.sample_weight
        )
        for data in ((X, y), (case.X, case.y))
    )
    assert search.cv_results_.keys() == local.cv_results_.keys()
    for name in search.cv_results_.keys() - {"params"}:
        np.testing.assert_allclose(search.cv_results_[name], local.cv_results_[name], atol=1e-5)
    np.testing.assert_allclose(search.coef_, local.coef_, atol=1e-4)
    np.testing.assert_array_equal(search.best_estimator_.support_, local.support_)


def test_default_search_matches_local_search():
    X, y = make_sparse_text(1, 3000, 500, 20)
    blocks, targets = to_dask_blocks(X, (1000,) * 3, sp.csr_array), X[:, :9].sum(axis=1) + 0.1 * y
    for search, labels, groups in (
        (SparseSVCCV, y, np.arange(3000) % 7),
        (SparseSVRCV, targets, None),
    ):
        remote, local = (search().fit(data, labels, groups=groups) for data in (blocks, X))
        assert remote.best_score_ == pytest.approx(local.best_score_, abs=0.01)
        assert remote.dual_gap_ <= 1e-6


def test_stored_model_has_support_but_no_training_data(process_client):
    case = make_hinge_case(2, n=2000)
    local, X = (
        SparseSVC(0.01, 0.003, tol=1e-14).fit(case.X, case.y),
        da.from_array(case.X, chunks=(500, -1)),
    )
    pickled = pickle.dumps(SparseSVC(0.01, 0.003, tol=1e-14).fit(X, case.y))
    assert len(pickled) < case.X.nbytes / 10
    loaded = save_and_load(SparseSVC(0.01, 0.003, tol=1e-14).fit(X, case.y))
    for stored in (pickle.loads(pickled), loaded):
        np.testing.assert_array_equal(stored.support_, local.support_)

    model = SparseSVC(0.01).fit(X := process_client.persist(X + 0), case.y)
    process_client.cancel(X)
    with pytest.warns(UserWarning, match="without support_"):
        loaded = save_and_load(model)
    assert not hasattr(loaded, "support_")


def test_estimator_matches_local_fit():
    case = make_hinge_case(2, n=200, weighted=True)
    X, y = da.from_array(case.X, chunks=(64, -1)), np.where(case.y > 0, "yes", "no")
    model, local = (
        SparseSVC(class_weight="balanced", tol=1e-14).fit(data, y, case.sample_weight)
        for data in (X, case.X)
    )
    np.testing.assert_allclose(model.coef_, local.coef_, atol=1e-6)
    np.testing.assert_array_equal(model.support_, local.support_)
    np.testing.assert_array_equal(model.predict(X), local.predict(case.X))
    assert (model.n_features_in_, model.alpha_) == (25, pytest.approx(local.alpha_))
    with pytest.warns(ConvergenceWarning):
        SparseSVC(tol=1e-300, max_iter=2).fit(X, y)


def test_defaults_are_robust_to_outlier_and_warn_on_noise():
    case = make_hinge_case(2, n=900, p=10, density=1)
    with_outlier = case.X.copy()
    with_outlier[3, 8] = 9999
    model = SparseSVC().fit(da.from_array(with_outlier, chunks=(300, -1)), case.y, 2.0)
    assert (
        model.score(case.X, case.y) > SparseSVC().fit(case.X, case.y).score(case.X, case.y) - 0.01
    )
    with pytest.warns(UserWarning, match="no better than a constant"):
        SparseSVC().fit(da.from_array(case.X[:, 7:], chunks=(300, -1)), case.y)


@pytest.mark.parametrize("outlier", [1e6, 1e12])
def test_target_outlier_does_not_stop_fit_early(outlier):
    X = make_hinge_case(2, n=400, p=8, density=1).X
    y = X[:, 0] - X[:, 1]
    y[3] = outlier
    model = SparseSVR(beta=1e-3, loss="smoothed_epsilon_insensitive").fit(
        da.from_array(X, chunks=(100, -1)), y
    )
    np.testing.assert_allclose(
        model.coef_,
        SparseSVR(beta=1e-3, loss="smoothed_epsilon_insensitive").fit(X, y).coef_,
        atol=0.01,
    )


def test_dask_dataframe_raises():
    case = make_hinge_case(0)
    frame = dask.dataframe.from_array(case.X, chunksize=30)
    with pytest.raises(ValueError, match=r"must be a dask\.array"):
        SparseSVC().fit(frame, case.y)


def test_loaded_files_share_index_base_and_width(tmp_path):
    (tmp_path / "a.svm").write_text("1 2:1\n-1 1:2\n")
    (tmp_path / "b.svm").write_text("")
    (tmp_path / "c.svm").write_text("1 0:3 4:1\n")
    X, y, base = load_libsvm_dask(str(tmp_path / "*.svm"), return_base=True)
    blocks = dask.compute(*X.to_delayed().ravel())
    assert sp.vstack(blocks).toarray().tolist() == [
        [0, 0, 1, 0, 0],
        [0, 2, 0, 0, 0],
        [3, 0, 0, 0, 1],
    ]
    assert (y.compute().tolist(), base) == ([1, -1, 1], 0)
    assert SparseSVC(C=100).fit(X, y).score(X, y) == 1

    with pytest.raises(ValueError, match="index 4 is beyond n_features=4"):
        load_libsvm_dask(str(tmp_path / "*.svm"), n_features=4)
    case = make_hinge_case(3)
    dump_svmlight_file(case.X, case.y, str(tmp_path / "d.txt"))
    (tmp_path / "e.txt").write_text("1 1:1\n1 x\n")
    with pytest.raises(ValueError, match=r"e\.txt: line 2"):
        load_libsvm_dask([tmp_path / "d.txt", tmp_path / "e.txt"])


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda X, y: svm_path(X, y, screening="sifs"), "screening='sifs' is not"),
        (lambda X, y: svm_path(X, y, loss="hinge"), "loss='hinge' is not"),
        (lambda X, y: svm_path(X, y, unpenalized=[0]), "unpenalized is not"),
        (lambda X, y: svm_path(X, np.arange(60) % 3, multi_class="joint"), "'joint' is not"),
        (lambda X, y: svm_path(X, y, alphas=[0], betas=[0]), "cannot both be 0"),
        (lambda X, y: svm_path(X, y + 0.5), "continuous"),
        (lambda X, y: svm_path(X, y, sample_weight=-y), "not negative"),
        (lambda X, y: svm_path(X, 0 * y), "one class"),
        (lambda X, y: svm_path(X, y[1:]), "y has 59 entries"),
        (lambda X, y: svm_path(X.rechunk((30, 5)), y), "rows only"),
        (lambda X, y: svm_path(X[:, X[0] > 0], y), "unknown number of columns"),
        (lambda X, y: svm_path(da.where(X > 2, np.nan, X), y), "in block .*NaN"),
        (lambda X, y: SparseSVC(warm_start=True).fit(X, y), "warm_start is not"),
        (lambda X, y: SparseSVR(loss="epsilon_insensitive").fit(X, y), "loss=.* is not"),
        (lambda X, y: SparseSVC().fit(X, np.eye(60, 3)), "multilabel y is not"),
        (lambda X, y: SparseSVCCV(calibrate=True).fit(X, y), "calibrate is not"),
        (lambda X, y: SparseSVCCV(scoring=lambda *_: 1).fit(X, y), "make_scorer is not"),
        (lambda X, y: StabilitySelector().fit(X, y), "would gather all"),
    ],
)
def test_unsupported_input_raises(fit, message):
    case = make_hinge_case(0)
    with pytest.raises(ValueError, match=message):
        fit(da.from_array(case.X, chunks=(30, -1)), case.y)


@pytest.mark.parametrize("rechunk", [False, True])
def test_nondeterministic_source_is_computed_once(rechunk):
    case = make_hinge_case(0, n=400)
    table = da.from_array(np.c_[case.X, case.y], chunks=(100, -1))
    table = table.map_blocks(lambda rows: np.random.default_rng().permutation(rows), dtype=float)
    X, y = table[:, :-1], table[:, -1].rechunk(70) if rechunk else table[:, -1]
    path, local = svm_path(X, y, **GRID), svm_path(case.X, case.y, **GRID)
    np.testing.assert_allclose(path.objectives, local.objectives, rtol=0, atol=1e-9)

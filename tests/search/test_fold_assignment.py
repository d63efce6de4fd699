"""`cv="auto"`: five shuffled, stratified folds."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVCCV, SparseSVRCV, load
from sklearn.datasets import dump_svmlight_file

from helpers.cli import run_cli, run_installed

pytestmark = pytest.mark.filterwarnings("ignore:The model (is no better|has found)")

POINT = {"alphas": [0.1], "betas": [0], "cv_tol": 1e-3}


def record_folds(estimator, y, weights=None, groups=None, ids=None, **options):
    """Return the test fold of each row, or -1, as observed by a scorer."""
    n, test_rows = y.shape[0], []

    def record_test_rows(_, X, y, sample_weight=None):
        test_rows.append(np.searchsorted(ids, X[:, 0]))
        return 0.0

    ids = np.arange(n) if ids is None else ids
    X = np.column_stack([ids, ids % 7])
    estimator(scoring=record_test_rows, **POINT, **options).fit(X, y, weights, groups)
    folds = np.full(n, -1)
    for k, rows in enumerate(test_rows[:5]):
        assert (folds[rows] == -1).all()
        folds[rows] = k
    return folds


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_stratified(seed):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.zipf(1.7, rng.integers(40, 200)).clip(max=12))
    folds = record_folds(SparseSVCCV, y, random_state=seed)
    assert np.ptp(np.bincount(folds)) <= 1
    for label in np.unique(y):
        assert np.ptp(np.bincount(folds[y == label], minlength=5)) <= 1


def test_folds_depend_on_seed_but_not_label_names():
    y = np.arange(103) // 40
    first, repeated, other = (record_folds(SparseSVCCV, y, random_state=seed) for seed in (0, 0, 1))
    assert np.array_equal(first, repeated)
    assert (first != other).mean() > 0.6
    assert np.array_equal(first, record_folds(SparseSVCCV, np.array(["z", "a", "m"])[y]))


def test_periodic_rows_are_shuffled():
    folds = record_folds(SparseSVRCV, np.arange(1000.0))
    assert np.bincount(5 * folds + np.arange(1000) % 5).min() > 20


def test_zero_weight_rows_equal_dropped_rows():
    y, weights = np.arange(90) % 2, 1.0 * (np.arange(90) % 7 > 1)
    folds = record_folds(SparseSVCCV, y, weights)
    assert (folds[weights == 0] == -1).all()
    kept = np.flatnonzero(weights)
    assert np.array_equal(folds[kept], record_folds(SparseSVCCV, y[kept], ids=kept))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_rare_labels_are_stratified(storage):
    rows = np.arange(200)[:, None]
    Y = 1 * np.hstack([rows % 2 == 0, rows < 5, (rows >= 100) & (rows < 110)])
    folds = record_folds(SparseSVCCV, storage(Y))
    assert np.bincount(folds[:5]).tolist() == [1] * 5
    assert np.bincount(folds[100:110]).tolist() == [2] * 5


@pytest.mark.parametrize("target_type", ["classes", "labels", "real"])
def test_groups_stay_in_one_fold(target_type):
    groups = np.arange(200) // 5
    y = {"classes": groups % 2, "labels": np.eye(3)[groups % 3], "real": 1.0 * groups}[target_type]
    estimator = SparseSVRCV if target_type == "real" else SparseSVCCV
    first, other = (record_folds(estimator, y, groups=groups, random_state=seed) for seed in (0, 1))
    assert (first.reshape(-1, 5) == first[::5, None]).all()
    assert np.bincount(first).tolist() == [40] * 5
    assert not np.array_equal(first, other)


@pytest.mark.filterwarnings("ignore:The rows are sorted")
@pytest.mark.parametrize("cv", [5, None])
def test_integer_cv_does_not_shuffle(cv):
    assert np.array_equal(record_folds(SparseSVRCV, np.arange(50.0), cv=cv), np.arange(50) // 10)


def test_unknown_cv_string_raises():
    with pytest.raises(ValueError, match="cv must be 'auto'"):
        SparseSVCCV(cv="shuffle").fit(np.eye(10), np.arange(10) % 2)


def make_grouped_by_source():
    """Return rows ordered by source, where each source has its own informative column."""
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 5 == 0
    X = 1.0 * (rng.random((1000, 40)) < 0.002)
    X[np.arange(1000), np.arange(1000) // 100] += y
    return X, y


def test_auto_cv_is_robust_to_row_order(tmp_path, monkeypatch):
    X, y = make_grouped_by_source()
    assert SparseSVCCV().fit(X, y).predict(X)[y].mean() > 0.9
    with pytest.warns(UserWarning, match="folds follow the order of the rows.*cv='auto'"):
        SparseSVCCV(cv=5).fit(X, y)

    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, y, "data", zero_based=False)
    for flags in ([], ["--cv", "auto"]):
        run_cli("train", "data", *flags, "-o", "model")
        assert load("model").cv == "auto"
        assert load("model").best_score_ > 0.85
    assert "--cv auto" in run_installed("train", "data", "--cv", 5, "-o", "model")[1]

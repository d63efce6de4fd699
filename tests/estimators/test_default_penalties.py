"""Default penalties are robust to outliers."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, svm_path
from sklearn.svm import LinearSVC

from helpers.hinge_oracle import HingeCase

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")

RNG = np.random.default_rng(0)
X, X_TEST = RNG.standard_normal((2, 2000, 20))
SIGNAL, SIGNAL_TEST = (
    matrix[:, :5].sum(axis=1) + RNG.normal(0, 0.5, 2000) for matrix in (X, X_TEST)
)
Y, Y_TEST = np.sign(SIGNAL), np.sign(SIGNAL_TEST)
# The index of the entries to overwrite, and their new values.
OUTLIERS = {
    "noise column entry": ((7, 12), 9999),
    "informative column entry": ((7, 0), 9999 * Y[7]),
    "one row": ((7, slice(None)), 9999),
    "three rows": ((slice(3), slice(None)), Y[:3, None] * [[1e9], [1e6], [9999]]),
    "missing value code": ((slice(0, None, 20), 12), 9999),
    "column of large counts": ((slice(None), 12), RNG.poisson(1e6, 2000)),
}


def add_outliers(name):
    index, values = OUTLIERS[name]
    copy = X.copy()
    copy[index] = values
    return copy, copy if "column of" in name else X


@pytest.mark.parametrize("name", OUTLIERS)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV])
def test_outliers_do_not_reduce_accuracy(estimator, storage, name):
    train, test = add_outliers(name)
    assert estimator().fit(storage(train), Y).score(test, Y) > 0.92


@pytest.mark.parametrize("name", ["noise column entry", "one row"])
def test_outliers_do_not_affect_paths_regression_or_multiclass(name):
    train, _ = add_outliers(name)
    assert svm_path(train, Y).score(X_TEST, Y_TEST).max() > 0.92
    classes = X[:, :3].argmax(axis=1)
    for multi_class in ("ovr", "joint"):
        assert SparseSVC(multi_class=multi_class).fit(train, classes).score(X, classes) > 0.95
    if name != "one row":
        assert SparseSVR(standardize=False).fit(train, SIGNAL).score(X_TEST, SIGNAL_TEST) > 0.94


def test_misclassified_outlier_accuracy_matches_liblinear():
    """With a misclassified outlier, no convex loss can use column 0 at any penalty."""
    train = X.copy()
    train[7, 0] = -9999 * Y[7]
    actual, expected = (model.fit(train, Y).score(X, Y) for model in (SparseSVC(), LinearSVC()))
    assert actual > expected - 0.01


def test_explicit_ratios_use_exact_beta_max_and_alpha_max():
    case = HingeCase(add_outliers("one row")[0], Y)
    path = svm_path(case.X, Y, beta_ratios=[0.1], alpha_ratios=[0.01])
    assert path.betas[0] == pytest.approx(0.1 * case.compute_beta_max())
    assert path.alphas[0, 0] == pytest.approx(0.01 * case.compute_alpha_max(path.betas[0]))
    assert svm_path(case.X, Y).beta_max == path.beta_max


def test_default_penalties_ignore_outlier_with_weights_or_repeats():
    train, counts = add_outliers("one row")[0], np.arange(2000) % 3
    weighted = SparseSVC(beta=1e-3).fit(train, Y, counts)
    repeated = SparseSVC(beta=1e-3).fit(train.repeat(counts, axis=0), Y.repeat(counts))
    dropped = SparseSVC(beta=1e-3).fit(X, Y, counts * (np.arange(2000) != 7))
    for other in (repeated, dropped):
        assert (weighted.alpha_, weighted.beta_) == pytest.approx((other.alpha_, other.beta_))


def test_rare_class_is_not_treated_as_outliers():
    rare = np.arange(2000) < 20
    assert SparseSVC().fit(X + 500 * rare[:, None], rare).score(X + 500 * rare[:, None], rare) == 1


def test_target_outlier_does_not_change_alpha():
    with_outlier = np.append(1e9, SIGNAL[1:])
    clean, contaminated = (
        SparseSVR(beta=1e-3, loss="smoothed_epsilon_insensitive").fit(X, y).alpha_
        for y in (SIGNAL, with_outlier)
    )
    assert contaminated == pytest.approx(clean, rel=0.2)

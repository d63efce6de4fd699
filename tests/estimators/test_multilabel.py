"""Multiclass and multilabel fits against NumPy, binary fits and scikit-learn."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, load, save
from sklearn.base import clone
from sklearn.metrics import f1_score, get_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import LinearSVC

from helpers.datasets import make_multilabel_text, make_text_for_labels
from helpers.loss_oracle import LossCase, make_loss_case

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")


@cache
def make_long_tailed_text(seed=0):
    """Return training and test data. The first class has a word that no other class uses."""
    rng = np.random.default_rng(seed)
    sizes = np.maximum(900 // np.arange(1, 25) ** 2, 3)
    y = np.append(rng.permutation(np.arange(24).repeat(sizes)), np.arange(24).repeat(20))
    X = sp.hstack(
        [make_text_for_labels(y[:, None] == np.arange(24), 3000, rng), 0.7 * (y[:, None] == 0)]
    )
    X, n = sp.csr_array(X), sizes.sum()
    return X[:n], y[:n], X[n:], y[n:]


@pytest.mark.parametrize(
    "options",
    [
        {"beta": 0, "loss": "squared_hinge", "fit_intercept": False},
        {"beta": 0},
        {"gamma": 0.2, "penalty_factor": np.arange(1500) % 3, "tol": 1e-8},
        {"tol": 1e-12},
        {"alpha": 0, "loss": "squared_hinge"},
        {"weighted": True},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_each_label_is_within_gap_of_binary_fit(options, capsys):
    (X, Y), options = make_multilabel_text(), {"alpha": 2e-4, "beta": 1e-4} | options
    weights = np.arange(len(Y)) % 4.0 if options.pop("weighted", False) else None
    model = SparseSVC(verbose=2, **options).fit(X, Y, weights)
    assert ("solver=lanes" in capsys.readouterr().err) == (model.alpha > 0)
    assert model.dual_gap_ <= model.tol
    shared = {k: v for k, v in options.items() if k not in ("alpha", "beta", "tol")}
    for k in range(Y.shape[1] - 2):
        binary_model = SparseSVC(**options | {"tol": 1e-12}).fit(X, Y[:, k], weights)
        case = LossCase(X, 2.0 * Y[:, k] - 1, sample_weight=weights, **shared)
        objective, optimum = (
            case.compute_primal(m.coef_[[i]].T, m.intercept_[i], model.alpha, model.beta)
            for m, i in ((model, k), (binary_model, 0))
        )
        assert -1e-12 <= objective - optimum <= model.dual_gap_ + 1e-14
    assert not model.coef_[-2:].any()
    assert model.intercept_[-2:].tolist() == [-1, 1]
    has_loss = ((2 * Y - 1) * model.decision_function(X) < 1).any(axis=1)
    assert np.array_equal(
        model.support_, np.flatnonzero(has_loss * (1 if weights is None else weights))
    )


def test_multiclass_fit_is_invariant_to_column_shift_and_scale():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 9, 3000)
    X = rng.standard_normal((9, 40))[y] + 2 * rng.standard_normal((3000, 40))
    baseline, transformed = (
        SparseSVC(0.01, 0.01, standardize=True, tol=1e-10).fit(A, y).decision_function(A)
        for A in (X, (X + 1000) * 10 ** rng.uniform(-4, 4, 40))
    )
    np.testing.assert_allclose(baseline, transformed, atol=2e-3)


@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV])
def test_label_format_and_thread_count_do_not_change_model(estimator):
    X, Y = make_multilabel_text()
    model = estimator(n_jobs=1).fit(X, Y)
    predicted = model.predict(X)
    assert predicted.dtype == int
    assert np.array_equal(predicted, model.decision_function(X) > 0)
    assert f1_score(Y[:, :-1], predicted[:, :-1], average="micro") > 0.85
    assert model.classes_.tolist() == list(range(11))
    stored_zero = sp.csr_matrix(Y + (np.arange(11) == 9) * 7)
    stored_zero.data[stored_zero.data == 7] = 0
    for labels in (Y > 0, Y.tolist(), pd.DataFrame(Y), sp.csc_array(1.0 * Y), stored_zero):
        other = estimator(n_jobs=2).fit(X, labels)
        assert np.array_equal(other.coef_, model.coef_)
        assert sp.issparse(other.predict(X)) == sp.issparse(labels)
        assert other.score(X, labels) == model.score(X, Y)
    assert stored_zero.nnz == Y.sum() + len(Y)


def test_two_label_columns_are_multilabel_and_one_is_binary(tmp_path):
    X, Y = make_multilabel_text()
    save(SparseSVC().fit(X, Y[:, :2]), tmp_path / "model")
    assert load(tmp_path / "model").predict(X).shape == (len(Y), 2)
    with pytest.warns(UserWarning, match="column-vector"):
        assert SparseSVC().fit(X, Y[:, :1]).predict(X).shape == (len(Y),)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[0, 1], [1, 2], [0, 1]], {}, r"y\[1, 1\] is 2.*MultiLabelBinarizer"),
        ([[0, 1], [np.nan, 1], [0, 1]], {}, r"y\[1, 0\] is nan"),
        ([(0, 1), (2,), ()], {}, "MultiLabelBinarizer"),
        ([["a", "b"]] * 3, {}, "MultiLabelBinarizer"),
        (np.eye(2), {}, "y has 2 rows, but X has 3"),
        (np.eye(3), {"multi_class": "joint"}, "joint.*multilabel"),
        (np.eye(3), {"class_weight": "balanced"}, "class_weight.*multilabel"),
    ],
)
def test_invalid_label_matrix_raises(y, options, message):
    with pytest.raises(ValueError, match=message):
        SparseSVC(**options).fit(np.eye(3), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    "scoring", [None, "f1_macro", "precision_weighted", "recall_micro", "f1_samples"]
)
def test_multilabel_search_matches_grid_search(scoring):
    X, Y = make_multilabel_text(400)
    grid = {"alphas": [1e-2, 1e-3], "betas": [1e-3], "tol": 1e-10, "cv_tol": 1e-10}
    search = SparseSVCCV(scoring=scoring, cv=3, **grid).fit(X, Y)
    points = {"alpha": grid["alphas"], "beta": grid["betas"]}
    reference = GridSearchCV(SparseSVC(tol=1e-10), points, scoring=scoring or "f1_micro", cv=3)
    expected = reference.fit(X, Y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-12)


def test_lane_scores_match_exact_folds_and_custom_scorer(capsys):
    (X, Y), weights = make_multilabel_text(), 1 + np.arange(3000) % 3
    search = SparseSVCCV(alphas=[1e-3, 1e-4], betas=[0, 3e-4], verbose=1)
    means = [
        clone(search).set_params(**options).fit(X, Y, weights).cv_results_["mean_test_score"]
        for options in ({}, {"scoring": get_scorer("f1_micro")}, {"cv_tol": 1e-6})
    ]
    # A fold on which a label is constant needs no lane.
    log = capsys.readouterr().err
    fold_model_count, refit_count = 2 * 4 * (8 * 5 + 4), 3 * 9
    assert log.count("solver=lanes") == fold_model_count + refit_count
    np.testing.assert_allclose(means[0], means[1], atol=1e-4)
    np.testing.assert_allclose(means[0], means[2], atol=3e-3)


def test_max_features_counts_union_over_labels():
    X, Y = make_multilabel_text()
    model = SparseSVCCV(max_features=40).fit(X, Y)
    assert 20 < model.get_support().sum() <= 40
    has_loss = ((2 * Y - 1) * model.decision_function(X) < 1).any(axis=1)
    assert np.array_equal(model.support_, np.flatnonzero(has_loss))


def test_class_missing_from_fold_is_not_predicted():
    X, y, *_ = make_long_tailed_text()
    X, y = X[np.argsort(y != 2, kind="stable")], y[np.argsort(y != 2, kind="stable")]
    point = {"alphas": [1e-3], "betas": [0], "cv_tol": 1e-9, "tol": 1e-9, "fit_intercept": False}
    scores = SparseSVCCV(cv=KFold(4), **point).fit(X, y).cv_results_["split0_test_score"]
    train, test = next(KFold(4).split(y))
    assert 2 not in y[train]
    binary_model = SparseSVC(1e-3, 0, tol=1e-9, fit_intercept=False).fit(X[train], y[train])
    assert scores[0] == pytest.approx(binary_model.score(X[test], y[test]), abs=1e-12)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV])
def test_rare_classes_keep_nonzero_coefficients(estimator):
    X, y, X_test, y_test = make_long_tailed_text()
    model = estimator().fit(X, y)
    actual, expected = (
        f1_score(y_test, m.predict(X_test), average="macro") for m in (model, LinearSVC().fit(X, y))
    )
    assert model.coef_.any(axis=1).all()
    assert actual >= expected - 0.02
    assert np.array_equal(SparseSVC(model.alpha_, model.beta_).fit(X, y).coef_, model.coef_)


def test_joint_svm_search_is_accurate():
    case = make_loss_case("joint", 5, n=150)
    model = SparseSVCCV(multi_class="joint").fit(case.X, np.array(list("abcd"))[case.y])
    assert model.coef_.shape == (4, 15)
    assert model.best_score_ > 0.6

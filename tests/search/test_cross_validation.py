"""`SparseSVCCV` against `GridSearchCV`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sifs_rs import SparseSVC, SparseSVCCV
from sklearn.metrics import make_scorer, matthews_corrcoef
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from helpers.cv_results import get_split_scores, to_param_grid
from helpers.hinge_oracle import make_hinge_case

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)

GRID = {"beta_ratios": [0.5, 0.1, 0.01], "alpha_ratios": [0.3, 0.003]}
CASE = make_hinge_case(0, n=120, p=15)
X, Y = CASE.X, CASE.y
THREE_CLASSES = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]


def assert_same_as_grid_search(X, y, cv=4, scoring="accuracy", weights=None, **options):
    options = {"multi_class": "ovr", "standardize": False} | options
    search = SparseSVCCV(cv=cv, scoring=scoring, **GRID, **options).fit(X, y, sample_weight=weights)
    points = to_param_grid(search)
    fit_arguments = {} if weights is None else {"sample_weight": weights}
    reference = GridSearchCV(SparseSVC(**options), points, cv=cv, scoring=scoring).fit(
        X, y, **fit_arguments
    )
    np.testing.assert_allclose(get_split_scores(search), get_split_scores(reference), atol=1e-12)
    assert search.best_score_ == pytest.approx(reference.best_score_)
    refit = SparseSVC(search.alpha_, search.beta_, **options).fit(X, y, **fit_arguments)
    np.testing.assert_allclose(search.coef_, refit.coef_, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "scoring",
    [
        None,
        "balanced_accuracy",
        "roc_auc",
        "average_precision",
        "f1",
        "f1_macro",
        "precision",
        "recall",
        "f1_weighted",
        make_scorer(matthews_corrcoef),
    ],
)
def test_scores_match_grid_search(scoring, weighted):
    weights = np.resize([1.0, 0.0, 2.5, 1.0, 4.0], len(Y)) if weighted else None
    # Rounding duplicates rows, which gives ranking metrics tied scores.
    assert_same_as_grid_search(
        sp.csr_array(np.round(X[:, :4])), Y, scoring=scoring, weights=weights
    )


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "f1_macro"])
def test_multiclass_scores_with_class_weights_match_grid_search(scoring):
    assert_same_as_grid_search(X, THREE_CLASSES, scoring=scoring, class_weight="balanced")


def test_standardization_uses_only_training_fold():
    with_outlier = X.copy()
    with_outlier[0, :5] = 1e3
    assert_same_as_grid_search(with_outlier, Y, standardize=True)


def test_custom_splits_match_grid_search():
    rng = np.random.default_rng(0)
    bootstrap = [(rng.integers(100, size=100), np.arange(100, 120)) for _ in range(9)]
    assert_same_as_grid_search(X, Y, cv=bootstrap)
    assert_same_as_grid_search(
        pd.DataFrame(X).add_prefix("x"), Y, ShuffleSplit(2, random_state=0), "jaccard"
    )


def test_fold_with_missing_class_matches_grid_search():
    order = np.argsort(THREE_CLASSES != "c", kind="stable")
    assert_same_as_grid_search(X[order], THREE_CLASSES[order], cv=KFold(2))


def test_integer_weights_equal_repeated_rows():
    counts, fold = np.resize([0, 1, 3], len(Y)), np.arange(len(Y)) % 4

    def fit_rows(rows, **fit_arguments):
        splits = [
            (np.flatnonzero(fold[rows] != k), np.flatnonzero(fold[rows] == k)) for k in range(4)
        ]
        return SparseSVCCV(cv=splits).fit(X[rows], Y[rows], **fit_arguments)

    weighted, repeated = (
        fit_rows(np.arange(len(Y)), sample_weight=counts),
        fit_rows(np.arange(len(Y)).repeat(counts)),
    )
    np.testing.assert_allclose(get_split_scores(weighted), get_split_scores(repeated), atol=1e-12)
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-9)


def test_groups_are_passed_directly_or_by_routing():
    groups = np.arange(len(Y)) % 7
    splits = list(GroupKFold(3).split(X, Y, groups))
    expected = get_split_scores(
        SparseSVCCV(cv=splits, **GRID).fit(MaxAbsScaler().fit_transform(X), Y)
    )
    pipeline = make_pipeline(MaxAbsScaler(), SparseSVCCV(cv=GroupKFold(3), **GRID))
    pipeline.fit(X, Y, sparsesvccv__groups=groups)
    np.testing.assert_array_equal(get_split_scores(pipeline[-1]), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = sklearn.clone(pipeline).fit(X, Y, groups=groups)
    np.testing.assert_array_equal(get_split_scores(routed[-1]), expected)


def test_default_cv_keeps_groups_in_one_fold():
    rng = np.random.default_rng(0)
    noise, labels = np.tile(rng.standard_normal((40, 200)), (3, 1)), np.tile([0, 1], 60)
    noise += 0.01 * rng.standard_normal(noise.shape)
    assert SparseSVCCV().fit(noise, labels).best_score_ > 0.95
    assert SparseSVCCV().fit(noise, labels, groups=np.arange(120) % 40).best_score_ < 0.8


def test_too_few_samples_warn_and_fit():
    with pytest.warns(UserWarning, match="too few samples"):
        assert SparseSVCCV().fit([[1.0], [0.0]], [1, 0]).predict([[1.0], [0.0]]).tolist() == [1, 0]
    splits = [(np.flatnonzero(Y > 0), [0, 1]), (np.arange(100), np.arange(100, 120))]
    with pytest.warns(UserWarning, match="1 of 2 splits were skipped"):
        assert get_split_scores(SparseSVCCV(cv=splits, **GRID).fit(X, Y)).shape == (6, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 1},
        {"cv": []},
        {"cv": [([0, 1, 999], [2])]},
        {"scoring": "goodness"},
        {"scoring": ["accuracy", "f1"]},
        {"selection": "worst"},
        {"max_features": -1},
        {"max_features": 1, "beta_ratios": [0.01]},
    ],
)
def test_invalid_parameter_raises(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SparseSVCCV(**options).fit(X, Y)


def test_metric_without_sample_weight_is_unweighted():
    scorer, weights = make_scorer(lambda y, y_pred: np.mean(y == y_pred)), np.ones(len(Y))
    with pytest.warns(UserWarning, match="scores are unweighted"):
        model = SparseSVCCV(scoring=scorer, **GRID).fit(X, Y, weights)
    np.testing.assert_allclose(
        get_split_scores(model), get_split_scores(SparseSVCCV(**GRID).fit(X, Y))
    )

"""`C`, `Cs` and `l1_ratio` give scikit-learn's models."""

import re

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV
from sklearn.base import is_classifier
from sklearn.linear_model import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
)
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC, LinearSVR

from helpers.datasets import make_multiclass
from helpers.locations import ROOT
from helpers.model_files import save_and_load

# The reference solvers cannot always reach the requested tolerance.
pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed|The max_iter was reached")

HIGH_PRECISION = {"tol": 1e-10, "max_iter": 100_000}
LIBLINEAR = {"C": 0.3, "fit_intercept": False, **HIGH_PRECISION}
SQUARED_ERROR = {"loss": "squared_error", "tol": 1e-12}
LOG_LOSS = {"loss": "log_loss", "multi_class": "joint", "tol": 1e-12}
WEIGHTS = [None, np.random.default_rng(0).uniform(0.1, 1.2, 150)]


def make_regression_data(n=150, p=12, n_true=4, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * rng.uniform(0.5, 2, p)
    return X, 3 + X[:, :n_true].sum(axis=1) + noise * rng.standard_normal(n)


CLASSIFIERS = [
    (SparseSVC(loss="squared_hinge", **LIBLINEAR), LinearSVC(**LIBLINEAR)),
    (SparseSVC(loss="hinge", **LIBLINEAR), LinearSVC(loss="hinge", **LIBLINEAR)),
    (
        SparseSVC(loss="squared_hinge", l1_ratio=1, **LIBLINEAR),
        LinearSVC(penalty="l1", **LIBLINEAR),
    ),
    (SparseSVC(C=0.3, **LOG_LOSS), LogisticRegression(alpha=1 / 0.3, **HIGH_PRECISION)),
    (
        SparseSVC(C=0.3, class_weight="balanced", **LOG_LOSS),
        LogisticRegression(alpha=1 / 0.3, class_weight="balanced", **HIGH_PRECISION),
    ),
    (
        SparseSVC(C=0.3, class_weight={0: 1, 1: 7}, **LOG_LOSS),
        LogisticRegression(alpha=1 / 0.3, class_weight={0: 1, 1: 7}, **HIGH_PRECISION),
    ),
    (
        SparseSVC(l1_ratio=0.5, **LOG_LOSS),
        LogisticRegression(l1_ratio=0.5, solver="saga", tol=1e-9, max_iter=10_000),
    ),
]
REGRESSORS = [
    (SparseSVR(0.1, l1_ratio=1, **SQUARED_ERROR), Lasso(0.1, **HIGH_PRECISION)),
    (
        SparseSVR(0.2, l1_ratio=0.3, **SQUARED_ERROR),
        ElasticNet(0.2, l1_ratio=0.3, **HIGH_PRECISION),
    ),
    (SparseSVR(l1_ratio=0.5, **SQUARED_ERROR), ElasticNet(**HIGH_PRECISION)),
    (
        SparseSVR(loss="squared_epsilon_insensitive", epsilon=0.2, **LIBLINEAR),
        LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.2, **LIBLINEAR),
    ),
    (SparseSVR(loss="epsilon_insensitive", **LIBLINEAR), LinearSVR(**LIBLINEAR)),
]


@pytest.mark.parametrize(("model", "reference"), CLASSIFIERS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("weights", WEIGHTS, ids=["unweighted", "weighted"])
def test_classifiers_match_scikit_learn(model, reference, n_classes, weights):
    X, y = make_multiclass(0, 150, n_classes=n_classes)
    scores = [estimator.fit(X, y, weights).decision_function(X) for estimator in (model, reference)]
    np.testing.assert_allclose(*scores, atol=1e-3)
    assert (
        pytest.approx(1 / reference.alpha if hasattr(reference, "alpha") else reference.C)
        == model.C_
    )
    assert model.l1_ratio_ == pytest.approx(model.l1_ratio or 0)


@pytest.mark.parametrize(("model", "reference"), REGRESSORS)
@pytest.mark.parametrize("weights", WEIGHTS, ids=["unweighted", "weighted"])
def test_regressors_match_scikit_learn(model, reference, weights):
    X, y = make_regression_data()
    np.testing.assert_allclose(
        *(m.fit(X, y, weights).predict(X) for m in (model, reference)), atol=1e-3
    )
    assert not model.standardize_


def read_guide_calls():
    guide = (ROOT / "docs" / "guide.md").read_text("utf-8")
    table = guide.split("| their call | ours |\n|---|---|\n")[1].split("\n\n")[0]
    return [re.fullmatch(r"\| `(.+)` \| `(.+)` \|", row).groups() for row in table.splitlines()]


@pytest.mark.parametrize("calls", read_guide_calls(), ids=lambda calls: calls[0])
def test_guide_table_calls_are_equivalent(calls):
    reference, model = (eval(call).set_params(**HIGH_PRECISION) for call in calls)
    if isinstance(reference, LinearSVC | LinearSVR):
        for estimator in reference, model:
            estimator.set_params(fit_intercept=False)
    classes = [make_multiclass(0, 150, n_classes=count) for count in (2, 3)]
    method = "decision_function" if is_classifier(reference) else "predict"
    for X, y in classes if is_classifier(reference) else [make_regression_data()]:
        scores = [getattr(estimator.fit(X, y), method)(X) for estimator in (model, reference)]
        np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("weights", WEIGHTS, ids=["unweighted", "weighted"])
@pytest.mark.parametrize("ratio", [1, [0.2, 0.9]])
def test_explicit_grid_matches_elastic_net_cv(weights, ratio):
    X, y = make_regression_data()
    grid = {"alphas": np.geomspace(1, 1e-3, 9), "l1_ratio": ratio, "cv": KFold(5)}
    model = SparseSVRCV(scoring="neg_mean_squared_error", cv_tol=1e-9, **grid, **SQUARED_ERROR)
    reference = ElasticNetCV(**grid, **HIGH_PRECISION).fit(X, y, weights)
    errors = -model.fit(X, y, weights).cv_results_["mean_test_score"]
    np.testing.assert_allclose(errors, reference.mse_path_.mean(axis=-1).ravel(), rtol=1e-3)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-5)
    assert model.l1_ratio_ == pytest.approx(reference.l1_ratio_)
    np.testing.assert_allclose(
        model.best_estimator_.fit(X, y, weights).coef_, model.coef_, atol=1e-5
    )


@pytest.mark.parametrize("Cs", [5, [0.001, 0.2, 300]])
@pytest.mark.parametrize("weights", WEIGHTS, ids=["unweighted", "weighted"])
def test_cs_match_logistic_regression_cv(Cs, weights):
    X, y = make_multiclass(0, 150)
    options = {"scoring": "neg_log_loss", "cv": KFold(5)}
    model = SparseSVCCV(Cs=Cs, **options, **LOG_LOSS).fit(X, y, weights)
    alphas = Cs if isinstance(Cs, int) else 1 / np.array(Cs)
    reference = LogisticRegressionCV(alphas=alphas, **options, **HIGH_PRECISION).fit(X, y, weights)
    assert pytest.approx(1 / np.ravel(reference.alpha_)[0]) == model.C_
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-4)
    assert save_and_load(model.set_params(cv=5)).C_ == model.C_


@pytest.mark.parametrize("shape", [(3000, 200), (150, 600)])
@pytest.mark.parametrize("grid", [{"l1_ratio": 1}, {"alphas": [0], "standardize": False}])
def test_l1_ratio_search_is_as_accurate_as_lasso_cv(shape, grid):
    X, y = make_regression_data(*shape, n_true=20, noise=2.0)
    options = {"loss": "squared_error", "scoring": "neg_mean_squared_error", "cv": KFold(5)}
    model = SparseSVRCV(**grid, **options).fit(X, y)
    reference = LassoCV(cv=KFold(5), max_iter=10_000).fit(X, y)
    assert -model.best_score_ < 1.005 * reference.mse_path_.mean(axis=1).min()
    assert model.get_support().sum() < 1.35 * np.count_nonzero(reference.coef_)
    assert (model.alpha_, model.alphas_.shape) == (0, (len(model.betas_), 1))


def test_each_l1_ratio_is_searched_within_max_features():
    X, y = make_multiclass(0, 400, 60, 2)
    search = SparseSVCCV(l1_ratio=[0.5, 1], max_features=3).fit(X, y)
    ratios = search.betas_ / (search.betas_ + search.alphas_[:, 0])
    assert set(ratios.round(9)) == {0.5, 1}
    assert 0 < search.get_support().sum() <= 3
    assert SparseSVCCV(l1_ratio=0).fit(X, y).beta_ == 0


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SparseSVC(C=1, beta=0.1), "beta cannot be combined with C"),
        (SparseSVC(0.1, 0.1, l1_ratio=0.5), "beta cannot be combined with C or l1_ratio"),
        (SparseSVC(0.1, C=1), "C and alpha"),
        (SparseSVC(C=0), "C must be positive"),
        (SparseSVC(C=np.inf), "no penalty has no duality gap"),
        (SparseSVC(C="1"), "C must be a number"),
        (SparseSVC(l1_ratio=1.5), "between 0 and 1"),
        (SparseSVC(l1_ratio=[0.1, 0.2]), "l1_ratio must be a number"),
        (SparseSVCCV(Cs=3, betas=[0]), "betas cannot be combined with Cs"),
        (SparseSVCCV(Cs=3, alphas=[1]), "Cs and alphas"),
        (SparseSVCCV(Cs=0), "Cs must be an integer of at least 2"),
        (SparseSVCCV(Cs=[]), "Cs must be a number or a list"),
        (SparseSVR(loss="squared_error", epsilon=0.1), "has no epsilon"),
    ],
)
def test_conflicting_or_invalid_parameters_raise(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_multiclass(0))

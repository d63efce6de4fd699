"""Warnings about models and folds that carry no information."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, svm_path
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, LeaveOneOut

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")

NO_SKILL_WARNING = "no better than a constant"
RNG = np.random.default_rng(0)
X, X_TEST = RNG.standard_normal((2, 2000, 20))
SIGNAL, SIGNAL_TEST = (
    matrix[:, :5].sum(axis=1) + RNG.normal(0, 0.5, 2000) for matrix in (X, X_TEST)
)
Y, Y_TEST = np.sign(SIGNAL), np.sign(SIGNAL_TEST)


@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV])
def test_noise_targets_warn(estimator):
    with pytest.warns(UserWarning, match=f"{NO_SKILL_WARNING}.*no linear relation") as caught:
        estimator().fit(X, Y_TEST if is_classifier(estimator()) else SIGNAL_TEST)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV])
def test_class_imbalance_warns(estimator):
    rare = X[:, 0] + 3 * X_TEST[:, 0] > 6
    with pytest.warns(UserWarning, match="for a constant prediction. One class has.*class_weight"):
        estimator().fit(X, rare)


@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_explicit_penalties_skip_no_skill_warning():
    assert not SparseSVC(beta=99.0).fit(X, Y).coef_.any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("scoring", ["average_precision", "f1", "recall", "balanced_accuracy"])
def test_single_class_folds_warn(scoring):
    with pytest.warns(UserWarning, match=f"one class only.*{scoring}.*cv"):
        SparseSVCCV(cv=LeaveOneOut(), scoring=scoring).fit(X[:30, :5], Y[:30])


def test_leave_one_out_with_accuracy_does_not_warn():
    assert SparseSVCCV(cv=LeaveOneOut()).fit(X[:50, :5], Y[:50]).best_score_ > 0.8


@pytest.mark.parametrize("cv", [5, KFold(3)])
@pytest.mark.parametrize("direction", [1, -1])
def test_rows_sorted_by_target_warn(cv, direction):
    order = np.argsort(direction * SIGNAL)
    with pytest.warns(UserWarning, match="sorted by their target.*cv='auto'"):
        SparseSVRCV(cv=cv).fit(X[order], SIGNAL[order])
    shuffled = SparseSVRCV(cv=KFold(shuffle=True, random_state=0)).fit(X[order], SIGNAL[order])
    assert shuffled.best_score_ > 0.94


@pytest.mark.parametrize("name", ["alphas", "betas", "alpha_ratios", "beta_ratios"])
def test_integer_count_as_penalty_raises(name):
    with pytest.raises(ValueError, match=f"{name}=100 is ambiguous"):
        svm_path(X, Y, **{name: 100})

"""scikit-learn's estimator checks."""

import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, StabilitySelector
from sklearn.utils.estimator_checks import (
    parametrize_with_checks,
)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge", "ignore:The model")
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([SparseSVC(), SparseSVCCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([SparseSVC(loss="logistic")])
def test_scikit_learn_checks_with_logistic_loss(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([SparseSVR(), SparseSVRCV(), SparseSVC(multi_class="joint")])
def test_scikit_learn_checks_for_regressors_and_joint_svm(estimator, check):
    check(estimator)


def get_expected_failures(_):
    reason = "subsamples are drawn by row, so a repeated row differs from a doubled weight"
    return {
        f"check_sample_weight_equivalence_on_{variant}_data": reason
        for variant in ("dense", "sparse")
    }


@parametrize_with_checks(
    [StabilitySelector(n_subsamples=6)], expected_failed_checks=get_expected_failures
)
def test_scikit_learn_checks_for_stability_selector(estimator, check):
    check(estimator)

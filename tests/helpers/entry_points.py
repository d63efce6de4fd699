"""`svm_path`, `SparseSVC` and `SparseSVCCV` behind one signature."""

from typing import NamedTuple

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, svm_path

from helpers.hinge_oracle import get_coefs


class FitResult(NamedTuple):
    coef: np.ndarray
    intercept: float
    penalties: np.ndarray
    predict: object


def fit_path(X, y, **options):
    path = svm_path(X, y, beta_ratios=[0.05], alpha_ratios=[0.01], tol=1e-18, **options)
    penalties = np.array([path.alphas[0, 0], path.betas[0]])
    return FitResult(get_coefs(path)[0], path.intercepts[0, 0], penalties, path.model(0, 0).predict)


def fit_estimator(model, X, y, sample_weight=None, **options):
    model.set_params(**options).fit(X, y, sample_weight=sample_weight)
    penalties = np.array([model.alpha_, model.beta_])
    return FitResult(model.coef_[0], model.intercept_[0], penalties, model.predict)


def fit_svc(X, y, **options):
    return fit_estimator(SparseSVC(), X, y, **options)


def fit_search(X, y, **options):
    return fit_estimator(
        SparseSVCCV(cv=2, beta_ratios=[0.05], alpha_ratios=[0.01]), X, y, **options
    )


def assert_same_fit(actual, expected):
    np.testing.assert_allclose(actual.penalties, expected.penalties, rtol=1e-10)
    np.testing.assert_allclose(actual.coef, expected.coef, atol=1e-8)
    assert actual.intercept == pytest.approx(expected.intercept, abs=1e-8)

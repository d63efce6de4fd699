"""Transformations of the data with a known effect on the model, and degenerate data."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import svm_path

from helpers.entry_points import assert_same_fit
from helpers.hinge_oracle import make_hinge_case

# With 40 rows, a model may be no better than a constant.
pytestmark = pytest.mark.filterwarnings("ignore:The model")

CASE = make_hinge_case(0, n=40, p=12)
X, Y = np.round(3 * CASE.X), CASE.y


@pytest.mark.filterwarnings("ignore:There are too few samples")
def test_degenerate_matrices_give_valid_models(fit_model):
    padded = np.column_stack([X, np.zeros(40), np.full(40, 0.1)])
    model = fit_model(sp.csr_array(padded), Y)
    np.testing.assert_allclose(model.coef, [*fit_model(X, Y).coef, 0, 0], atol=1e-8)
    for constant in (np.zeros((40, 3)), np.full((40, 3), 0.1), sp.csr_array((40, 3))):
        assert not fit_model(constant, Y).coef.any()
    assert fit_model([[1.0], [0.0]], [1, 0]).predict([[1.0], [0.0]]).tolist() == [1, 0]


def test_duplicate_columns_get_equal_coefficients(fit_model):
    coef = fit_model(np.column_stack([X, X[:, 1]]), Y).coef
    assert coef[1] != 0
    assert coef[-1] == pytest.approx(coef[1], abs=1e-9)


@pytest.mark.parametrize("offset", [100, 1e6])
def test_column_shift_changes_only_intercept(fit_model, offset):
    baseline, shifted = fit_model(X, Y), fit_model(X + offset, Y)
    np.testing.assert_allclose(shifted.coef, baseline.coef, atol=1e-7)
    assert shifted.intercept + offset * shifted.coef.sum() == pytest.approx(
        baseline.intercept, abs=1e-7
    )


@pytest.mark.parametrize("scale", [1e-40, 1e-6, 1e6, 1e40])
def test_predictions_are_scale_invariant(fit_model, scale):
    np.testing.assert_allclose(
        fit_model(X * scale, Y).coef * scale, fit_model(X, Y).coef, atol=1e-8
    )


@pytest.mark.parametrize("standardize", [False, True])
def test_integer_weights_equal_repeated_rows(fit_model, standardize):
    counts = np.resize([0, 1, 3], 40)
    repeated = fit_model(X.repeat(counts, axis=0), Y.repeat(counts), standardize=standardize)
    assert_same_fit(fit_model(X, Y, sample_weight=counts, standardize=standardize), repeated)


def test_path_predicts_majority_class_above_beta_max():
    y = np.arange(40) >= 4
    path = svm_path(X, y, beta_ratios=[1.5])
    assert path.coefs.nnz == 0
    assert path.predict(X).all()
    assert path.converged.all()


@pytest.mark.parametrize("seed", range(20))
def test_beta_max_is_zero_for_constant_columns(seed):
    weights = 10 ** np.random.default_rng(seed).uniform(-4, 4, 4)
    path = svm_path(np.full((4, 3), 0.3), [0, 1, 1, 0], sample_weight=weights, gamma=0.001)
    assert path.beta_max == 0
    assert path.converged.all()

"""A single fit on sparse text, which reads X in place, and on very tall data."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, svm_path
from sklearn.svm import LinearSVC

from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import HingeCase, make_hinge_case

X, Y = make_sparse_text(0, 2500, 2500, 30)


@pytest.mark.parametrize("storage", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("beta", [0, 2e-6])
def test_in_place_solver_gap_matches_numpy(storage, fit_intercept, beta, capsys):
    weights = np.resize([1, 0, 2.5], len(Y))
    case = HingeCase(X.toarray(), Y, fit_intercept=fit_intercept, sample_weight=weights)
    point = {"alphas": [1e-3], "betas": [beta], "keep_dual": True, "verbose": 2}
    path = svm_path(storage(X), Y, **point, **case.options)
    assert "solver=dual_cd_in_place" in capsys.readouterr().err
    np.testing.assert_allclose(case.compute_gaps(path), path.gaps, atol=1e-12)
    assert path.gaps.max() <= 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_tall_problem_takes_few_full_iterations(seed):
    case = make_hinge_case(
        seed, 80_000, 4, density=1, weighted=seed > 1, fit_intercept=seed % 2 == 0
    )
    case.X *= [1, 300, 0.01, 20]
    path = svm_path(case.X, case.y, alphas=[1e-5], betas=[1e-4], keep_dual=True, **case.options)
    np.testing.assert_allclose(case.compute_gaps(path), path.gaps, atol=1e-11)
    assert path.gaps.max() <= 1e-6
    assert path.n_iter.max() <= 4


def test_model_matches_liblinear():
    reference = LinearSVC(fit_intercept=False, tol=1e-10).fit(X, Y)
    model = SparseSVC(1 / len(Y), 0, loss="squared_hinge", fit_intercept=False, tol=1e-14).fit(X, Y)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-5)
    np.testing.assert_array_equal(
        model.support_, np.flatnonzero(Y * model.decision_function(X) < 1)
    )

"""Assertions that a path's objectives and duality gaps match those of a `LossCase`."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp


def _standardize_case(case, path):
    """Return the case with standardized columns, and the path with matching coefficients."""
    std_devs = np.sqrt(
        case.normalized_weights.T @ (case.X - case.normalized_weights.T @ case.X) ** 2
    ).ravel()
    std_devs[np.ptp(case.X[case.normalized_weights.ravel() > 0], axis=0) == 0] = 1
    coefs = path.coefs.toarray() * np.tile(std_devs, case.class_indicator.shape[1])
    # The precision of a standard deviation is limited by the smallest sample weight.
    slack = case.slack + 1e-15 / case.normalized_weights[case.normalized_weights > 0].min()
    return replace(case, X=case.X / std_devs, slack=slack), replace(path, coefs=sp.csr_array(coefs))


def assert_gaps_within_rounding(case, path):
    if path.options["standardize"]:
        case, path = _standardize_case(case, path)
    primal, dual = case.compute_objectives(path)
    # A bound on NumPy's rounding error in the scores and correlations.
    column_bounds = np.tile(abs(case.X).max(axis=0), case.class_indicator.shape[1])
    score_bounds = (abs(path.coefs.toarray()) @ column_bounds).reshape(primal.shape)
    slope = abs(case.y).max() if case.is_regression and case.is_squared else 1
    rounding = 1e-12 * slope * (abs(case.y).max() + score_bounds) + 1e-10 * abs(path.gaps)
    # A correlation's error is multiplied by its coefficient, which grows as alpha shrinks.
    coef_bound = np.sqrt(2 * path.gaps / np.where(path.alphas > 0, path.alphas, np.inf))
    rounding += 1e-14 * slope * abs(case.X).max() * coef_bound + case.slack * primal
    assert np.all(abs(path.objectives - primal) <= rounding), "objective"
    assert np.all(abs(path.gaps - (primal - dual)) <= rounding), "gap"


def assert_certified(case, path, tol):
    primal, dual = case.compute_objectives(path)
    np.testing.assert_allclose(path.objectives, primal, rtol=1e-10, atol=1e-13)
    np.testing.assert_allclose(path.gaps, primal - dual, atol=1e-12)
    assert path.gaps.max() <= tol


def scale_tolerance(case, tol):
    """Return `tol`, in regression multiplied by the objective of the best constant."""
    if not case.is_regression:
        return tol
    constants = np.linspace(case.y.min(), case.y.max(), 200)
    return tol * min(case.compute_primal(0 * case.l1_factors, b, 0, 0) for b in constants)

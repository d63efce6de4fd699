"""CVXPY and NumPy oracles for softmax, shared features, bounds and offsets (docs/method.md)."""

import warnings
from dataclasses import dataclass, fields

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import entr, logsumexp
from sifs_rs import (
    svm_path,
)

from helpers.oracle_base import OracleBase

DEFAULT_GAMMAS = {"logistic": 0.0, "squared_error": 1.0}

MULTICLASS_LOSSES = {
    "softmax": {"loss": "logistic", "multi_class": "joint"},
    "logistic": {"loss": "logistic"},
    "smoothed hinge": {"loss": "smoothed_hinge"},
    "squared hinge": {"loss": "squared_hinge"},
}


@dataclass
class SmoothCase(OracleBase):
    """A dense problem with a smooth loss. `y` holds classes, a label matrix or real targets."""

    X: np.ndarray
    y: np.ndarray
    loss: str = "logistic"
    multi_class: str = "ovr"
    share_features: bool = False
    bounds: tuple | None = None
    offset: np.ndarray | None = None
    fit_intercept: bool = True
    sample_weight: np.ndarray | None = None
    penalty_factor: np.ndarray | None = None
    unpenalized: tuple[int, ...] = ()
    gamma: float | None = None

    def __post_init__(self):
        self.gamma = DEFAULT_GAMMAS.get(self.loss, 0.5) if self.gamma is None else self.gamma

    @property
    def options(self):
        return {field.name: getattr(self, field.name) for field in fields(self)[2:]}

    @property
    def is_regression(self):
        return self.loss.endswith(("insensitive", "error"))

    @property
    def is_softmax(self):
        return self.multi_class == "joint" and self.targets.shape[1] > 1

    @property
    def targets(self):
        """Real targets or ±1, of shape (n, K)."""
        if self.is_regression:
            return self.y[:, None]
        is_member = self.y > 0 if self.y.ndim == 2 else self.y[:, None] == np.unique(self.y)
        return 2.0 * (is_member[:, 1:] if is_member.shape[1] == 2 else is_member) - 1

    @property
    def offsets(self):
        return np.zeros((len(self.y), 1)) if self.offset is None else self.offset[:, None]

    @property
    def bound_arrays(self):
        """The lower and the upper bounds, each of shape (p, 1)."""
        bounds = zip(self.bounds or (None, None), (-np.inf, np.inf), strict=True)
        column_count = self.X.shape[1]
        return [
            np.full(column_count, default if bound is None else bound)[:, None]
            for bound, default in bounds
        ]

    def compute_group_norms(self, W):
        return np.linalg.norm(W, axis=1, keepdims=True) if self.share_features else abs(W)

    def compute_primal(self, W, b, alpha, beta):
        lower, upper = self.bound_arrays
        assert np.all((lower <= W) & (upper >= W))
        Z, Y, gamma = self.X @ W + b + self.offsets, self.targets, self.gamma
        if self.is_softmax:
            loss = logsumexp(Z - Z[Y > 0][:, None], axis=1, keepdims=True)
        elif self.loss == "logistic":
            loss = np.logaddexp(0, -Y * Z)
        else:
            t = abs(Y - Z) if self.is_regression else np.maximum(1 - Y * Z, 0)
            is_linear = (t > gamma) & self.loss.startswith("smoothed")
            loss = np.where(is_linear, t - gamma / 2, t**2 / (2 * gamma))
        ridge = alpha / 2 * (self.is_penalized * W**2).sum()
        return (
            (self.normalized_weights * loss).sum()
            + ridge
            + beta * (self.l1_factors * self.compute_group_norms(W)).sum()
        )

    def compute_dual(self, duals, alpha, beta):
        """Return D for duals of shape (n, K), after checking that they are feasible."""
        Y, s = self.targets, self.normalized_weights
        U = duals if self.is_regression else Y * duals
        assert self.is_regression or duals.min() >= 0
        assert self.loss.startswith("squared") or abs(duals).max() <= 1
        if self.is_softmax:
            assert abs(U.sum(axis=1)).max() < 1e-12
            terms = entr((Y > 0) - U)
        elif self.loss == "logistic":
            terms = entr(duals) + entr(1 - duals)
        else:
            terms = Y * U - self.gamma * U**2 / 2
        scale = abs(self.y).max() if self.is_regression else 1
        assert not self.fit_intercept or abs((s * U).sum(axis=0)).max() < 1e-9 * scale
        V = self.X.T @ (s * U)
        rounding = 1e-9 * scale * np.sqrt(self.X.T**2 @ s)
        unpenalized = list(self.unpenalized)
        assert np.all(abs(V[unpenalized]) <= rounding[unpenalized])
        V[unpenalized] = 0
        return (s * (terms - U * self.offsets)).sum() - self.compute_conjugate(
            V, alpha, beta, rounding
        )

    def compute_conjugate(self, V, alpha, beta, rounding):
        excess = np.maximum(self.compute_group_norms(V) - beta * self.l1_factors, 0)
        lower, upper = self.bound_arrays
        max_magnitude = np.inf if self.share_features else np.where(V > 0, upper, -lower)
        if alpha == 0:
            assert np.all((excess <= rounding) | np.isfinite(max_magnitude))
            return (excess * np.where(np.isfinite(max_magnitude), max_magnitude, 0)).sum()
        magnitude = np.minimum(excess / alpha, max_magnitude)
        return (magnitude * excess - alpha / 2 * magnitude**2).sum()

    def solve(self, alpha, beta):
        """Return the objective and the coefficients of CVXPY's solution."""
        Y, s = self.targets, self.normalized_weights
        W, b = cp.Variable((self.X.shape[1], Y.shape[1])), cp.Variable((1, Y.shape[1]))
        Z = self.X @ W + np.ones((len(Y), 1)) @ b + np.broadcast_to(self.offsets, Y.shape)
        if self.is_softmax:
            loss = s[:, 0] @ (cp.log_sum_exp(Z, axis=1) - cp.sum(cp.multiply(Y > 0, Z), axis=1))
        elif self.loss == "logistic":
            loss = cp.sum(s.T @ cp.logistic(-cp.multiply(Y, Z)))
        else:
            t = Y - Z if self.is_regression else cp.pos(1 - cp.multiply(Y, Z))
            terms = cp.huber(t, self.gamma) if self.loss.startswith("smoothed") else cp.square(t)
            loss = cp.sum(s.T @ terms) / (2 * self.gamma)
        norms = cp.norm(W, 2, axis=1) if self.share_features else cp.sum(cp.abs(W), axis=1)
        ridge = cp.sum_squares(cp.multiply(self.is_penalized, W))
        lower, upper = self.bound_arrays
        constraints = [] if self.fit_intercept else [b == 0]
        constraints += [W[j] >= lower[j, 0] for j in np.flatnonzero(np.isfinite(lower))]
        constraints += [W[j] <= upper[j, 0] for j in np.flatnonzero(np.isfinite(upper))]
        objective = cp.Minimize(loss + alpha / 2 * ridge + beta * self.l1_factors[:, 0] @ norms)
        # The objective is recomputed in NumPy, so the solver's accuracy warning is irrelevant.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            cp.Problem(objective, constraints).solve(cp.CLARABEL)
        coefs = np.clip(W.value, lower, upper)
        return self.compute_primal(coefs, b.value * self.fit_intercept, alpha, beta), coefs

    def assert_valid_gaps(self, path):
        """Assert that each reported objective is correct, and each reported gap bounds P - D."""
        primals, duals = self.compute_objectives(path)
        is_separable = not (self.is_softmax or self.share_features)
        n_gaps = self.targets.shape[1] if is_separable else 1
        rounding = 1e-9 * (1 + abs(primals))
        np.testing.assert_allclose(path.objectives, primals, rtol=1e-8, atol=1e-11)
        assert np.all(primals - duals >= -rounding)
        assert np.all(primals - duals <= n_gaps * path.gaps + rounding)


def make_option_variants(n, p, seed=0):
    """Return keyword arguments of `SmoothCase`, by name."""
    rng = np.random.default_rng(seed)
    weights = rng.choice([0, 0.3, 1, 4], n)
    weights[:10] = 1
    return {
        "default": {},
        "no intercept": {"fit_intercept": False},
        "weights": {"sample_weight": weights, "penalty_factor": rng.choice([0.5, 1, 3], p)},
        "unpenalized": {"unpenalized": (1, p - 1)},
    }


def assert_matches_cvxpy(case, alpha, beta, storage=np.asarray):
    grid = {"alphas": [alpha], "betas": [beta], "tol": 1e-10, "keep_dual": True}
    path = svm_path(storage(case.X), case.y, **grid, **case.options)
    case.assert_valid_gaps(path)
    objective, expected_coefs = case.solve(alpha, beta)
    assert path.objectives[0, 0] == pytest.approx(objective, abs=1e-6)
    coefs = path.model(0, 0).coef.toarray().T
    for bound in case.bound_arrays:
        assert np.all((coefs == bound)[abs(expected_coefs - bound) < 1e-8])

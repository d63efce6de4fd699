"""CVXPY and NumPy oracles for the binary smoothed hinge, written from docs/method.md."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np


@dataclass
class HingeCase:
    """A dense binary problem with labels of ±1."""

    X: np.ndarray
    y: np.ndarray
    gamma: float = 0.5
    fit_intercept: bool = True
    sample_weight: np.ndarray | None = None
    penalty_factor: np.ndarray | None = None

    @property
    def options(self):
        names = ("gamma", "fit_intercept", "sample_weight", "penalty_factor")
        return {name: getattr(self, name) for name in names}

    @property
    def normalized_weights(self):
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        return weights / weights.sum()

    @property
    def l1_factors(self):
        return np.ones(self.X.shape[1]) if self.penalty_factor is None else self.penalty_factor

    def compute_margins(self, w, b):
        return 1 - self.y * (self.X @ w + b)

    def compute_correlations(self, theta):
        return self.X.T @ (self.normalized_weights * self.y * theta)

    def soft_threshold(self, v, beta):
        return np.sign(v) * np.maximum(abs(v) - beta * self.l1_factors, 0)

    def compute_primal(self, w, b, alpha, beta):
        t, gamma = self.compute_margins(w, b), self.gamma
        loss = np.where(t > gamma, t - gamma / 2, np.maximum(t, 0) ** 2 / (2 * gamma))
        return self.normalized_weights @ loss + alpha / 2 * w @ w + beta * self.l1_factors @ abs(w)

    def compute_dual(self, theta, alpha, beta):
        assert theta.min() >= 0
        assert theta.max() <= 1
        assert not self.fit_intercept or abs(self.normalized_weights @ (self.y * theta)) < 1e-12
        u = self.soft_threshold(self.compute_correlations(theta), beta)
        return self.normalized_weights @ (theta - self.gamma * theta**2 / 2) - u @ u / (2 * alpha)

    def compute_null_dual(self):
        if not self.fit_intercept:
            return np.ones(len(self.y))
        mass = np.where(
            self.y > 0,
            self.normalized_weights[self.y > 0].sum(),
            self.normalized_weights[self.y < 0].sum(),
        )
        return mass.min() / mass

    def compute_beta_max(self):
        penalized = self.l1_factors > 0
        return (
            abs(self.compute_correlations(self.compute_null_dual()))[penalized]
            / self.l1_factors[penalized]
        ).max()

    def compute_alpha_max(self, beta):
        z = self.X @ self.soft_threshold(self.compute_correlations(self.compute_null_dual()), beta)
        margins = self.y * (z - self.fit_intercept * (self.normalized_weights @ z))
        return margins[self.normalized_weights > 0].max() / (1 - self.gamma)

    def solve(self, alpha, beta):
        """Return the coefficients, intercept and objective of CVXPY's solution."""
        w, b = cp.Variable(self.X.shape[1]), cp.Variable() if self.fit_intercept else cp.Constant(0)
        t = 1 - cp.multiply(self.y, self.X @ w + b)
        loss = self.normalized_weights @ cp.huber(cp.pos(t), self.gamma) / (2 * self.gamma)
        penalty = alpha / 2 * cp.sum_squares(w) + beta * self.l1_factors @ cp.abs(w)
        cp.Problem(cp.Minimize(loss + penalty)).solve(
            cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-10
        )
        return w.value, float(b.value), self.compute_primal(w.value, b.value, alpha, beta)

    def compute_gaps(self, path):
        """Return P - D for each model of a path fitted with `keep_dual=True`."""
        gaps = np.zeros(path.alphas.shape)
        for k, (i, j) in enumerate(np.ndindex(gaps.shape)):
            point = path.alphas[i, j], path.betas[i]
            primal = self.compute_primal(get_coefs(path)[k], path.intercepts[i, j], *point)
            np.testing.assert_allclose(path.objectives[i, j], primal, rtol=1e-9, atol=1e-12)
            gaps[i, j] = primal - self.compute_dual(path.duals[i, j], *point)
        return gaps


def get_coefs(path):
    return path.coefs.toarray()


def make_hinge_case(seed, n=60, p=25, density=0.5, weighted=False, factors=False, **options):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < density)
    true_coefs = rng.standard_normal(p) * (np.arange(p) < max(2, p // 5))
    y = np.where(X @ true_coefs + 0.5 * rng.standard_normal(n) > 0.3, 1.0, -1.0)
    y[:2] = 1, -1
    sample_weight = penalty_factor = None
    if weighted:
        sample_weight = rng.choice([0, 0.3, 1, 4], n)
        sample_weight[:2] = 1
    if factors:
        penalty_factor = rng.choice([0, 0.5, 1, 1, 3], p)
        penalty_factor[0] = 1
    return HingeCase(X, y, sample_weight=sample_weight, penalty_factor=penalty_factor, **options)

"""CVXPY and NumPy oracles for every loss and the joint SVM, written from docs/method.md."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy.special import entr

from helpers.hinge_oracle import make_hinge_case
from helpers.oracle_base import OracleBase

SMOOTHED_SVR = "smoothed_epsilon_insensitive"
LOSS_OPTIONS = {
    "smoothed_hinge": {"gamma": 0.3},
    "squared_hinge": {"loss": "squared_hinge"},
    "huber": {"loss": SMOOTHED_SVR, "gamma": 0.8},
    "svr": {"loss": SMOOTHED_SVR, "gamma": 0.4, "epsilon": 0.6},
    "squared_svr": {"loss": "squared_epsilon_insensitive", "epsilon": 0.3},
    "logistic": {"loss": "logistic", "gamma": 0.0},
    "hinge": {"loss": "hinge", "gamma": 0.0},
    "exact_svr": {"loss": "epsilon_insensitive", "gamma": 0.0, "epsilon": 0.3},
    "joint": {"multi_class": "joint", "gamma": 0.4},
    "joint_squared": {"multi_class": "joint", "loss": "squared_hinge"},
}
SMOOTH_LOSSES = [loss_name for loss_name in LOSS_OPTIONS if loss_name not in ("hinge", "exact_svr")]


@dataclass
class LossCase(OracleBase):
    """A dense problem. `y` holds ±1, real targets or, if joint, class indices."""

    X: np.ndarray
    y: np.ndarray
    loss: str = "smoothed_hinge"
    gamma: float = 0.5
    epsilon: float = 0.0
    multi_class: str = "ovr"
    fit_intercept: bool = True
    sample_weight: np.ndarray | None = None
    penalty_factor: np.ndarray | None = None
    unpenalized: tuple[int, ...] = ()
    slack: float = 1e-13
    """The rounding error allowed in a correlation, relative to the magnitude of its terms."""

    @property
    def options(self):
        excluded = ("X", "y", "slack", *["unpenalized"] * (not self.unpenalized))
        return {name: value for name, value in vars(self).items() if name not in excluded}

    @property
    def is_regression(self):
        return self.loss.endswith("epsilon_insensitive")

    @property
    def is_smooth(self):
        return self.loss not in ("hinge", "epsilon_insensitive")

    @property
    def is_squared(self):
        return self.loss.startswith("squared")

    @property
    def class_indicator(self):
        """The one-hot classes of shape (n, K) if joint, or else one column of 0."""
        if self.multi_class != "joint":
            return np.zeros((len(self.y), 1))
        return (self.y[:, None] == np.unique(self.y)).astype(float)

    def compute_excess(self, Z, xp=np):
        """Return t, of which the loss takes the positive part, for scores of shape (n, K)."""
        y, indicator = self.y[:, None], self.class_indicator
        if self.is_regression:
            return xp.abs(y - Z) - self.epsilon
        if self.multi_class == "joint":
            return (
                1
                - 2 * indicator
                + Z
                - xp.multiply(indicator, Z) @ np.ones((indicator.shape[1],) * 2)
            )
        return 1 - xp.multiply(y, Z)

    def compute_primal(self, W, b, alpha, beta):
        excess, gamma = self.compute_excess(self.X @ W + b), self.gamma
        loss = t = np.maximum(excess, 0)
        if self.loss == "logistic":
            loss = np.logaddexp(0, excess - 1)
        elif self.is_smooth:
            loss = np.where((t > gamma) & (not self.is_squared), t - gamma / 2, t**2 / (2 * gamma))
        penalty = alpha / 2 * self.is_penalized * W**2 + beta * self.l1_factors * abs(W)
        return (self.normalized_weights * loss).sum() + penalty.sum()

    def compute_dual(self, theta, alpha, beta):
        """Return D for duals of shape (n, K), which must be feasible."""
        upper_bound = np.inf if self.is_squared else 1
        assert theta.min() >= (-upper_bound if self.is_regression else 0)
        assert theta.max() <= upper_bound
        assert not (theta * self.class_indicator).any()
        if self.is_regression:
            signed, linear = theta, self.y[:, None] * theta - self.epsilon * abs(theta)
        elif self.multi_class == "joint":
            signed, linear = self.class_indicator * theta.sum(axis=1, keepdims=True) - theta, theta
        else:
            signed = self.y[:, None] * theta
            linear = entr(theta) + entr(1 - theta) if self.loss == "logistic" else theta
        # Only the duals of squared regression losses scale with y.
        scale = abs(self.y).max() if self.is_regression and self.is_squared else 1
        assert (
            not self.fit_intercept
            or abs((self.normalized_weights * signed).sum(axis=0)).max() < 1e-12 * scale
        )
        value = (self.normalized_weights * (linear - self.gamma * theta**2 / 2)).sum()
        violation = np.maximum(
            abs(self.X.T @ (self.normalized_weights * signed)) - beta * self.l1_factors, 0
        )
        unpenalized = list(self.unpenalized)
        assert np.all(
            violation[unpenalized]
            <= 1e-12 * scale * np.sqrt(self.X[:, unpenalized].T ** 2 @ self.normalized_weights)
        )
        violation[unpenalized] = 0
        if alpha == 0:
            assert np.all(
                violation <= self.slack * scale * (abs(self.X).T @ self.normalized_weights)
            )
            return value
        return value - (violation**2).sum() / (2 * alpha)

    def solve(self, alpha, beta):
        """Return the objective of CVXPY's solution."""
        if not self.normalized_weights.all():
            kept = self.sample_weight > 0
            rows = {name: getattr(self, name)[kept] for name in ("X", "y", "sample_weight")}
            return replace(self, **rows).solve(alpha, beta)
        n_scores = self.class_indicator.shape[1]
        W, b = cp.Variable((self.X.shape[1], n_scores)), cp.Variable((1, n_scores))
        excess = self.compute_excess(self.X @ W + np.ones((len(self.y), 1)) @ b, cp)
        t = cp.pos(excess)
        if self.loss == "logistic":
            loss = cp.sum(self.normalized_weights.T @ cp.logistic(excess - 1))
        elif not self.is_smooth:
            loss = cp.sum(self.normalized_weights.T @ t)
        elif self.is_squared:
            loss = cp.sum_squares(cp.multiply(np.sqrt(self.normalized_weights), t))
        else:
            loss = cp.sum(self.normalized_weights.T @ cp.huber(t, self.gamma)) / (2 * self.gamma)
        penalty = alpha / 2 * cp.sum_squares(cp.multiply(self.is_penalized, W))
        penalty += beta * cp.sum(self.l1_factors.T @ cp.abs(W))
        objective = cp.Minimize(loss + penalty)
        cp.Problem(objective, [] if self.fit_intercept else [b == 0]).solve(
            cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-10
        )
        return self.compute_primal(W.value, b.value * self.fit_intercept, alpha, beta)


def make_loss_case(loss_name, seed, n=60, p=15, **options):
    fit_intercept = options.pop("fit_intercept", True)
    hinge_case, rng = make_hinge_case(seed, n, p, **options), np.random.default_rng(seed)
    scores = hinge_case.X[:, :3] @ rng.standard_normal((min(p, 3), 4)) + 0.4 * rng.standard_normal(
        (n, 4)
    )
    y, weights = hinge_case.y, hinge_case.sample_weight
    if "joint" in loss_name:
        y = (scores + np.array([0.5, 0, 0, -0.5])).argmax(axis=1)
        y[:4] = range(4)
        if weights is not None:
            weights[:4] = 1
    elif LOSS_OPTIONS[loss_name].get("loss", "").endswith("epsilon_insensitive"):
        y = 3 + 2 * scores[:, 0]
    shared = {"sample_weight": weights, "penalty_factor": hinge_case.penalty_factor}
    return LossCase(
        hinge_case.X, y, fit_intercept=fit_intercept, **shared, **LOSS_OPTIONS[loss_name]
    )

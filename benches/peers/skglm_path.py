"""Our problem in skglm's terms: its AndersonCD solver, given the smoothed hinge as a datafit.

Run it in the peers' environment as `DIRECTORY LIMIT`. It prints ">" if it was stopped after LIMIT
seconds and "=" if not, and then its time.
"""

import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numba import float64
from skglm.datafits import BaseDatafit
from skglm.penalties import L1_plus_L2
from skglm.solvers import AndersonCD
from skglm.utils.jit_compilation import compiled_clone


class SmoothedHinge(BaseDatafit):
    """The mean loss, with the methods that AndersonCD calls for CSC input."""

    def __init__(self, gamma):
        self.gamma = gamma

    def get_spec(self):
        return (("gamma", float64),)

    def params_to_dict(self):
        return {"gamma": self.gamma}

    def initialize_sparse(self, values, offsets, rows, y):
        pass

    def get_lipschitz_sparse(self, values, offsets, rows, y):
        constants = np.zeros(len(offsets) - 1)
        for j in range(len(constants)):
            for k in range(offsets[j], offsets[j + 1]):
                constants[j] += values[k] ** 2
        return constants / (self.gamma * len(y))

    def value(self, y, w, scores):
        total = 0.0
        for i in range(len(y)):
            t = 1 - y[i] * scores[i]
            clipped = min(max(t, 0.0), self.gamma)
            total += clipped * (t - clipped / 2)
        return total / (self.gamma * len(y))

    def gradient_scalar_sparse(self, values, offsets, rows, y, scores, j):
        total = 0.0
        for k in range(offsets[j], offsets[j + 1]):
            i = rows[k]
            total -= values[k] * y[i] * min(max(1 - y[i] * scores[i], 0.0), self.gamma)
        return total / (self.gamma * len(y))

    def full_grad_sparse(self, values, offsets, rows, y, scores):
        gradient = np.empty(len(offsets) - 1)
        for j in range(len(gradient)):
            gradient[j] = self.gradient_scalar_sparse(values, offsets, rows, y, scores, j)
        return gradient


class SkglmPath:
    """One warm-started sequence of fits. Compiling and transposing happen here, untimed."""

    def __init__(self, X: sp.csr_array, y: np.ndarray, gamma: float) -> None:
        self.X, self.y = sp.csc_array(X), y
        self.datafit = compiled_clone(SmoothedHinge(gamma))
        self.penalty = compiled_clone(L1_plus_L2(1.0, 0.5))
        self.reset_coefs()
        AndersonCD(max_iter=1, max_epochs=20, tol=0, fit_intercept=False)._solve(
            self.X, self.y, self.datafit, compiled_clone(L1_plus_L2(1e-6, 0.5))
        )
        self.compute_objective(1.0, 1.0)

    def reset_coefs(self) -> None:
        self.w, self.scores = np.zeros(self.X.shape[1]), np.zeros(self.X.shape[0])

    def compute_objective(self, alpha: float, beta: float) -> float:
        penalty = alpha / 2 * self.w @ self.w + beta * abs(self.w).sum()
        return self.datafit.value(self.y, self.w, self.scores) + penalty

    def run_epochs(self, alpha: float, beta: float, tol: float) -> bool:
        """Run a bounded number of epochs, and return whether skglm's stopping criterion was met."""
        self.penalty.alpha, self.penalty.l1_ratio = alpha + beta, beta / (alpha + beta)
        solver = AndersonCD(max_iter=20, max_epochs=1000, tol=tol, fit_intercept=False)
        # The public `solve` would wrap the datafit and the penalty anew for every model.
        *_, violation = solver._solve(
            self.X, self.y, self.datafit, self.penalty, self.w, self.scores
        )
        return bool(violation <= tol)


def time_grid(directory: Path, time_limit: float) -> tuple[str, float]:
    """Time skglm on our grid.

    It does not stop on the gap. So for each model its tolerance is tightened tenfold at a time,
    only until its objective is within `tol` of the reference. These checks are not timed.
    """
    reference = dict(np.load(directory / "reference.npz"))
    peer = SkglmPath(sp.load_npz(directory / "X.npz"), reference["y"], float(reference["gamma"]))
    seconds = 0.0
    for beta, alphas, objectives in zip(
        reference["betas"], reference["alphas"], reference["objectives"], strict=True
    ):
        peer.reset_coefs()
        exponent = 1
        for alpha, objective in zip(alphas, objectives, strict=True):
            exponent = max(2, exponent - 1)
            while peer.compute_objective(alpha, beta) > objective + reference["tol"]:
                if seconds > time_limit:
                    return ">", seconds
                start = time.perf_counter()
                exponent += peer.run_epochs(alpha, beta, reference["beta_max"] * 10.0**-exponent)
                seconds += time.perf_counter() - start
    return "=", seconds


if __name__ == "__main__":
    print(*time_grid(Path(sys.argv[1]), float(sys.argv[2])))

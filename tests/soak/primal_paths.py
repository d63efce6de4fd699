"""Check random ill-conditioned paths with softmax, shared features, bounds and offsets.

NumPy recomputes every gap. Run `PYTHONPATH=tests python -m soak.primal_paths FIRST_SEED COUNT`.
"""

import sys
import warnings

import numpy as np
from sifs_rs import svm_path

from helpers.datasets import degrade_matrix, make_multiclass
from helpers.matrix_formats import STORAGE_FORMATS
from helpers.smooth_oracle import SmoothCase
from soak.runner import check_seeds, parse_seeds

PROBLEM_TYPES = [
    "softmax",
    "shared softmax",
    "shared",
    "bounded softmax",
    "two classes",
    "regression",
]
CLASSIFICATION_LOSSES = ["logistic", "smoothed_hinge", "squared_hinge"]
REGRESSION_LOSSES = ["squared_error", "smoothed_epsilon_insensitive", "squared_epsilon_insensitive"]


def draw_bounds(X, rng):
    """Return a mix of active, zero and infinite bounds."""
    std_devs = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    lower, upper = rng.choice([0, 0.05, 1, np.inf], (2, X.shape[1])) / std_devs
    return (0, None) if rng.random() < 0.3 else (-lower, upper)


def make_problem(seed):
    """Return a case, its matrix in a random storage format, and options for `svm_path`."""
    rng = np.random.default_rng(seed)
    problem_type = PROBLEM_TYPES[seed % len(PROBLEM_TYPES)]
    n, p = int(rng.choice([12, 40, 300])), int(rng.choice([4, 15, 120]))
    n_classes = 2 if problem_type in PROBLEM_TYPES[4:] else int(rng.choice([3, 7]))
    X, y = make_multiclass(seed, n, p, n_classes, rng.choice([0.1, 0.5, 1]), rng.choice([0.05, 1]))
    dtype = rng.choice([np.float64, np.float32])
    X = degrade_matrix(X, rng).astype(dtype).astype(np.float64)
    options = {
        "fit_intercept": bool(rng.random() < 0.75),
        "share_features": "shared" in problem_type,
    }
    if "softmax" in problem_type:
        options["multi_class"] = "joint"
    else:
        options["loss"] = str(
            rng.choice(REGRESSION_LOSSES if problem_type == "regression" else CLASSIFICATION_LOSSES)
        )
    if problem_type == "regression":
        y = y + rng.standard_normal(n) + rng.choice([0, 20])
    has_offset = problem_type in PROBLEM_TYPES[4:] and rng.random() < 0.6
    if has_offset:
        options["offset"] = rng.normal(rng.choice([0, 5]), rng.choice([0.1, 3]), n)
    if problem_type in PROBLEM_TYPES[3:] and (not has_offset or rng.random() < 0.5):
        options["bounds"] = draw_bounds(X, rng)
    if rng.random() < 0.3:
        options["sample_weight"] = 10 ** rng.uniform(-3, 0, n) * 10 ** rng.uniform(-6, 6)
    if rng.random() < 0.3:
        options["penalty_factor"] = rng.choice([0.5, 1, 3], p)

    grid = {
        "beta_ratios": [1.001, *10 ** rng.uniform(-3, 0, 2)],
        "alpha_ratios": [*10 ** rng.uniform(-4, 0, 3)],
        "tol": rng.choice([1e-4, 1e-6, 1e-9]),
        "max_iter": 3000,
        "n_jobs": 1,
    }
    if (choice := rng.random()) < 0.5:
        grid["alpha_ratios" if choice < 0.25 else "beta_ratios"][-1] = 0
    return (
        SmoothCase(X, y, **options),
        STORAGE_FORMATS[rng.integers(len(STORAGE_FORMATS))](X.astype(dtype)),
        grid,
    )


def check_seed(seed):
    """Check the gaps, and return whether every model converged."""
    case, X, grid = make_problem(seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*did not reach tol")
        try:
            path = svm_path(X, case.y, keep_dual=True, **grid, **case.options)
        except ValueError as error:
            # If beta_max and alpha_max are 0, every ratio gives a penalty of 0.
            if "cannot both be 0" not in str(error):
                raise
            return True
    case.assert_valid_gaps(path)
    return path.converged.all()


if __name__ == "__main__":
    failed, unconverged = check_seeds(check_seed, parse_seeds())
    sys.exit(bool(failed or unconverged))

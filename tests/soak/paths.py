"""Check random ill-conditioned paths: `PYTHONPATH=tests python -m soak.paths FIRST_SEED COUNT`.

NumPy recomputes every gap. Unsafe screening is detected in two ways: `screen` is compared with the
optimum, and a screened path must converge wherever the unscreened path converges quickly.
"""

import json
import sys
import warnings

import numpy as np
import scipy.sparse as sp
from sifs_rs import screen, svm_path

from helpers.certificates import assert_gaps_within_rounding
from helpers.datasets import degrade_matrix
from helpers.loss_oracle import LOSS_OPTIONS, SMOOTHED_SVR, LossCase, make_loss_case
from helpers.matrix_formats import STORAGE_FORMATS
from soak.runner import check_seeds, parse_seeds

RATIOS_NEAR_ONE = [1, 1 - 1e-9, 1 + 1e-9, 1 - 1e-3, 1.001]


def make_problem(seed):
    """Return a case, its matrix in a random storage format, and options for `svm_path`."""
    rng = np.random.default_rng(seed)
    loss_name, n = rng.choice(list(LOSS_OPTIONS)), int(rng.choice([4, 7, 25, 90]))
    case = make_loss_case(
        loss_name,
        seed,
        n,
        int(rng.choice([1, 3, 12, 60])),
        density=rng.choice([0.1, 0.5, 1]),
        weighted=rng.random() < 0.3,
        factors=rng.random() < 0.3,
        fit_intercept=bool(rng.random() < 0.6),
    )
    case.X = degrade_matrix(case.X, rng)
    if rng.random() < 0.2:
        case.sample_weight = 10 ** rng.uniform(-6, 0, n) * 10 ** rng.uniform(-6, 6)
    if case.is_regression:
        scale = 10 ** rng.uniform(-6, 6)
        case.y, case.epsilon = scale * case.y, scale * case.epsilon
        if case.loss == SMOOTHED_SVR:
            case.gamma = scale * rng.choice([0.02, 0.5, 20])
    else:
        if rng.random() < 0.2:
            case.y[4:] = case.y[0]
        if case.loss == "smoothed_hinge":
            case.gamma = rng.choice([0.02, 0.3, 0.95])
    dtype = rng.choice([np.float64, np.float32])
    case.X = case.X.astype(dtype).astype(np.float64)

    def draw_ratios(min_exponent):
        return [rng.choice(RATIOS_NEAR_ONE), *10 ** rng.uniform(min_exponent, 0, 2)]

    options = {
        "beta_ratios": draw_ratios(-3),
        "alpha_ratios": draw_ratios(-4),
        "screening": rng.choice(["auto", "auto", "sifs", "sifs", "features", "samples", "none"]),
        "first": rng.choice(["samples", "features"]),
        "standardize": bool(rng.random() < 0.2),
        "tol": rng.choice([1e-4, 1e-6, 1e-9]),
        "n_jobs": 1,
    }
    if not case.is_smooth and options["screening"] != "none":
        options["screening"] = "auto"
    choice = rng.random()
    if choice < 0.25 and case.l1_factors.all():
        options["alpha_ratios"][-1] = 0
    elif choice < 0.4:
        options["beta_ratios"][-1] = 0
    elif choice < 0.5:
        options |= {"solver": "dual_cd", "alpha_ratios": draw_ratios(-1)}
    return case, STORAGE_FORMATS[rng.integers(len(STORAGE_FORMATS))](case.X.astype(dtype)), options


def make_timestamp_problem(rng):
    X = rng.standard_normal((1000, 20))
    y = np.sign(X[:, :5].sum(axis=1) + rng.standard_normal(1000))
    X[:, -1] = 1.7e12 + rng.uniform(0, 3e10, 1000)
    return LossCase(X, y, loss="squared_hinge"), {"alphas": [0], "betas": [1e-3]}


def make_count_problem(rng):
    n, p = 4000, 3000
    lengths = np.ceil(rng.lognormal(np.log(30), 1, n)).astype(int)
    words = rng.choice(p, lengths.sum(), p=(zipf := 1 / np.arange(1, p + 1)) / zipf.sum())
    X = np.zeros((n, p))
    np.add.at(X, (np.arange(n).repeat(lengths), words), 1)
    scores = (X > 0) @ rng.standard_normal(p) + rng.standard_normal(n)
    return LossCase(X, np.where(scores > np.median(scores), 1.0, -1.0)), {
        "alphas": [1e-4],
        "betas": [1e-4],
    }


def make_collinear_problem(rng):
    X = rng.standard_normal((1000, 100))
    y = np.sign(X[:, :20].sum(axis=1) + rng.standard_normal(1000))
    X = np.hstack([X, X + 1e-4 * rng.standard_normal(X.shape)])
    return LossCase(X, y, loss=str(rng.choice(["squared_hinge", "smoothed_hinge"]))), {
        "alphas": [0],
        "beta_ratios": [0.01],
    }


def make_small_gamma_problem(rng):
    X = 1.0 * (rng.random((2000, 40)) < 0.2)
    y = np.sign(X @ rng.standard_normal(40) + rng.standard_normal(2000))
    X = np.hstack([X, rng.poisson(1e6, (2000, 3))])
    return LossCase(X, y, gamma=1e-3), {"alphas": [1e-3], "betas": [1e-3]}


# Badly scaled or nearly collinear problems, which are ill-conditioned only when large.
LARGE_PROBLEMS = [
    make_timestamp_problem,
    make_count_problem,
    make_collinear_problem,
    make_small_gamma_problem,
]


def check_large_seed(seed):
    """Check the gap, and return the iteration count, or None if the fit did not converge."""
    case, point = LARGE_PROBLEMS[seed % len(LARGE_PROBLEMS)](np.random.default_rng(seed))
    X = sp.csr_array(case.X) if np.mean(case.X != 0) < 0.5 else case.X
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*did not reach tol")
        path = svm_path(X, case.y, keep_dual=True, n_jobs=1, **point, **case.options)
    assert_gaps_within_rounding(case, path)
    return int(path.n_iter[0, 0]) if path.converged.all() else None


def check_screening(case, X, path, seed):
    """Screen one grid point from a perturbed reference, and compare with its optimum."""
    rng, (start, alpha), beta = np.random.default_rng(seed), path.alphas[1, 1:], path.betas[1]
    options = {k: v for k, v in case.options.items() if k not in ("loss", "epsilon", "multi_class")}
    alpha = start * rng.choice([0.7, 0.98, 1.1])
    point = {"betas": [beta], "alphas": [alpha], "screening": "none", "tol": 1e-16}
    exact = svm_path(X, case.y, keep_dual=True, max_iter=1000, **point, **options)
    perturbation = 1 + rng.choice([0, 1e-3, 0.1]) * rng.standard_normal(X.shape[1])
    reference = start, path.model(1, 1).coef.toarray()[0] * perturbation, path.duals[1, 1]
    result = screen(X, case.y, alpha=alpha, beta=beta, reference=reference, **options)
    gap, theta = exact.gaps[0, 0] + 1e-20, exact.duals[0, 0]
    # Strong convexity bounds the distance from `exact` to the optimum by the gap.
    coef_errors = alpha * (exact.coefs.toarray()[0] * result.zero_features) ** 2
    dual_errors = result.zero_samples * theta + result.one_samples * (1 - theta)
    assert (
        coef_errors.sum() + case.gamma * (case.normalized_weights.ravel() @ dual_errors**2)
        <= 2.01 * gap
    ), "decision"


def save_problem(seed, file):
    """Store a seed's problem as data, so that changes to `make_problem` cannot alter it."""
    case, X, options = make_problem(seed)
    arrays = {key: value for key, value in vars(case).items() if isinstance(value, np.ndarray)}
    scalars = {key: value for key, value in vars(case).items() if key not in arrays}
    layout = getattr(X, "format", None) or ("C" if X.flags.c_contiguous else "F")
    metadata = {
        "seed": seed,
        "layout": layout,
        "dtype": X.dtype.name,
        "case": scalars,
        "path": options,
    }
    text = json.dumps(metadata, default=lambda number: number.item())
    np.savez_compressed(file, facts=text, **arrays)


def load_problem(file):
    """Return the arguments of `check_problem` for a stored problem."""
    with np.load(file) as stored:
        arrays = dict(stored)
    metadata = json.loads(arrays.pop("facts").item())
    case, layout = LossCase(**arrays, **metadata["case"]), metadata["layout"]
    X = case.X.astype(metadata["dtype"])
    X = np.array(X, order=layout) if layout in ("C", "F") else sp.coo_array(X).asformat(layout)
    return case, X, metadata["path"], metadata["seed"]


def check_seed(seed):
    return check_problem(*make_problem(seed), seed)


def check_problem(case, X, options, seed):
    """Check gaps and screening decisions, and return whether every model converged."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*did not reach tol")
        path = svm_path(X, case.y, keep_dual=True, **options, **case.options)
        assert_gaps_within_rounding(case, path)
        is_hinge = (case.loss, case.multi_class) == ("smoothed_hinge", "ovr")
        if is_hinge and path.alphas[1, 1] > 0 and not options["standardize"]:
            check_screening(case, X, path, seed)
        if not path.converged.all() and options["screening"] not in ("auto", "none"):
            unscreened = svm_path(X, case.y, **options | {"screening": "none"}, **case.options)
            is_easy = unscreened.converged & (unscreened.n_iter < 200)
            assert not np.any(is_easy & ~path.converged), "screening stopped convergence"
    return path.converged.all()


def main():
    seeds = parse_seeds()
    failed, unconverged = check_seeds(check_seed, seeds)
    # solver="dual_cd" may fail to converge on ill-conditioned problems.
    default_unconverged = [seed for seed in unconverged if "solver" not in make_problem(seed)[2]]
    print(f"unconverged with the default solver: {default_unconverged}")
    large_seeds = seeds[: len(seeds) // 100]
    large_unconverged = [seed for seed in large_seeds if check_large_seed(seed) is None]
    print(f"unconverged of {len(large_seeds)} large problems: {large_unconverged}")
    return bool(failed or default_unconverged or large_unconverged)


if __name__ == "__main__":
    sys.exit(main())

"""One fit against LIBLINEAR and L-BFGS, at equal accuracy.

A peer's tolerance is tightened until its objective is within 1e-6 of sifs-rs's, but never past
its default. If it never gets there, the speed-up is a lower bound.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import (
    BINARY,
    DENSE_CLASSES,
    SOFTMAX,
    SPARSE_CLASSES,
    Ratio,
    Table,
    format_seconds,
    geometric_mean,
    load_dataset,
    time_fit,
    wrap_multilabel,
)
from sifs_rs import SparseSVC
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import label_binarize
from sklearn.svm import LinearSVC

TOL = 1e-6
# A peer that takes this many times our time is not tightened further.
MAX_TIME_RATIO = 20
# The beta of the L1 problems, as a fraction of beta_max.
L1_BETA_RATIO = 0.003

LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "squared_hinge": lambda margin: np.maximum(1 - margin, 0) ** 2,
    "hinge": lambda margin: np.maximum(1 - margin, 0),
    "logistic": lambda margin: np.logaddexp(0, -margin),
}
SLOPES_AT_ZERO = {"squared_hinge": 2.0, "logistic": 0.5}


class LiblinearProblem(NamedTuple):
    """A problem that LIBLINEAR solves, and the values of `dual` that it takes."""

    loss: str
    penalty: str
    duals: tuple[bool, ...]


PROBLEMS = {
    "L2": LiblinearProblem("squared_hinge", "l2", (False, True)),
    "L1": LiblinearProblem("squared_hinge", "l1", (False,)),
    "hinge, L2": LiblinearProblem("hinge", "l2", (True,)),
    "logistic, L2": LiblinearProblem("logistic", "l2", (False, True)),
    "logistic, L1": LiblinearProblem("logistic", "l1", (False,)),
}


class Comparison(NamedTuple):
    X: Any
    y: np.ndarray
    objective: Callable[[Any], float]

    def measure_speedup(self, model: Any, seconds: float, peers: Iterable[Any]) -> Ratio:
        """Return the time of the first of `peers` that matches `model`, divided by `seconds`."""
        max_objective = self.objective(model) + TOL
        for peer in peers:
            peer_seconds = time_fit(peer, self.X, self.y, runs=1)
            is_inaccurate = self.objective(peer) > max_objective
            if peer_seconds > MAX_TIME_RATIO * seconds:
                return Ratio(MAX_TIME_RATIO, is_lower_bound=True)
            if not is_inaccurate:
                break
        return Ratio(min(peer_seconds, time_fit(peer, self.X, self.y)) / seconds, is_inaccurate)


def compare_with_liblinear(
    X: Any, y: np.ndarray, problem: LiblinearProblem
) -> tuple[Any, float, Ratio]:
    """Return our model with no intercept, its seconds, and the speed-up over the faster solver."""
    n_rows = len(y)
    signs = 2.0 * (y if y.ndim == 2 else label_binarize(y, classes=np.unique(y))) - 1
    alpha = 1 / n_rows
    beta = 0.0
    if problem.penalty == "l1":
        alpha = 0.0
        beta = L1_BETA_RATIO * SLOPES_AT_ZERO[problem.loss] * abs(X.T @ signs).max() / n_rows

    def compute_objective(fitted: Any) -> float:
        coefs = np.vstack([part.coef_ for part in getattr(fitted, "estimators_", [fitted])])
        penalty = alpha / 2 * np.sum(coefs**2) + beta * abs(coefs).sum()
        return float(LOSSES[problem.loss](signs * (X @ coefs.T)).mean() + penalty / len(coefs))

    if problem.loss == "logistic":
        make_peer = partial(LogisticRegression, solver="liblinear", l1_ratio=float(beta > 0))
    else:
        make_peer = partial(LinearSVC, loss=problem.loss, penalty=problem.penalty)
    make_peer = partial(
        make_peer, C=1 / (n_rows * (alpha + beta)), fit_intercept=False, random_state=0
    )
    model = SparseSVC(alpha, beta, loss=problem.loss, fit_intercept=False)
    seconds = time_fit(model, X, y)
    speedups = []
    for dual in problem.duals:
        peers = (
            wrap_multilabel(make_peer(dual=dual, tol=tol), y) for tol in np.geomspace(1, 1e-4, 9)
        )
        speedups.append(Comparison(X, y, compute_objective).measure_speedup(model, seconds, peers))
    return model, seconds, min(speedups)


def measure_binary(data_directory: Path) -> Table:
    table = Table(["set", "L2, seconds", *PROBLEMS])
    intercept_ratios: dict[str, list[Ratio]] = {title: [] for title in PROBLEMS}
    for name in BINARY:
        X, y = load_dataset(name, data_directory)
        times = {}
        speedups = []
        for title, problem in PROBLEMS.items():
            model, times[title], speedup = compare_with_liblinear(X, y, problem)
            speedups.append(speedup)
            with_intercept = time_fit(model.set_params(fit_intercept=True), X, y)
            intercept_ratios[title].append(Ratio(with_intercept / times[title]))
        table.add_row(name, format_seconds(times["L2"]), *speedups)
    table.add_mean_row().add_row(
        "our time with an intercept", "", *map(geometric_mean, intercept_ratios.values())
    )
    return table


def measure_multiclass(data_directory: Path) -> Table:
    table = Table(["set", "classes", "seconds", "LIBLINEAR takes"])
    for name in SPARSE_CLASSES:
        model, seconds, speedup = compare_with_liblinear(
            *load_dataset(name, data_directory), PROBLEMS["L2"]
        )
        table.add_row(name, len(model.classes_), format_seconds(seconds), speedup)
    return table


def compute_softmax_objective(X: Any, y: np.ndarray, model: Any) -> float:
    coefs = model.coef_.astype(float)
    scores = X @ coefs.T + model.intercept_
    losses = np.logaddexp.reduce(scores, axis=1) - scores[y[:, None] == model.classes_]
    return float((losses.sum() + np.sum(coefs**2) / 2) / len(y))


def measure_softmax(data_directory: Path) -> Table:
    table = Table(["set", "seconds", "L-BFGS takes"])
    for name in [*DENSE_CLASSES, "news20-multiclass"]:
        X, y = load_dataset(name, data_directory)
        model = SparseSVC(C=1, **SOFTMAX)
        seconds = time_fit(model, X, y)
        peers = (LogisticRegression(tol=tol, max_iter=1000) for tol in (1e-2, 1e-3, 1e-4))
        speedup = Comparison(X, y, partial(compute_softmax_objective, X, y)).measure_speedup(
            model, seconds, peers
        )
        table.add_row(name, format_seconds(seconds), speedup)
    return table.add_mean_row()


def measure_joint(data_directory: Path) -> Table:
    """The two problems differ, so each solver runs at its defaults."""
    table = Table(["set", "seconds", "Crammer and Singer takes"])
    for name in [*DENSE_CLASSES, "news20-multiclass"]:
        X, y = load_dataset(name, data_directory)
        seconds = time_fit(SparseSVC(C=1, multi_class="joint"), X, y)
        peer_seconds = time_fit(LinearSVC(multi_class="crammer_singer", random_state=0), X, y)
        table.add_row(name, format_seconds(seconds), Ratio(peer_seconds / seconds))
    return table.add_mean_row()

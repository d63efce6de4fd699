"""Full paths with no intercept, against other libraries at equal accuracy."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness import (
    ROOT,
    WIDE,
    Ratio,
    Table,
    UnavailableError,
    format_seconds,
    load_dataset,
    time_best_of,
)
from sifs_rs import _paper, svm_path

DEEP_GRID: dict[str, Any] = {
    "beta_ratios": np.geomspace(0.1, 1e-3, 5),
    "alpha_ratios": np.geomspace(1, 1e-4, 20),
    "gamma": 0.5,
    "tol": 1e-6,
}
# The seconds after which skglm is stopped on a data set.
SKGLM_TIMEOUT = 10.0
LOGISTIC_GRID = {"alphas": [0], "beta_ratios": np.geomspace(1, 0.003, 50)}
# A peer of the logistic path is not tightened further once it takes this many times our time.
MAX_TIME_RATIO = 3.0
PEERS_PYTHON = ROOT / "target/peers/bin/python"


def time_skglm(X: sp.csr_array, y: np.ndarray, path: Any) -> tuple[float, bool]:
    """Return skglm's seconds for our grid, and whether it was stopped."""
    if not PEERS_PYTHON.exists():
        raise UnavailableError("its peers are not installed: run it through `make figures`")
    problem = {name: path.options[name] for name in ("gamma", "tol")}
    grid = {"betas": path.betas, "alphas": path.alphas, "beta_max": path.beta_max}
    with tempfile.TemporaryDirectory() as directory:
        sp.save_npz(Path(directory, "X"), sp.csc_matrix(X), compressed=False)
        np.savez(Path(directory, "reference"), y=y, objectives=path.objectives, **problem, **grid)
        command = [
            PEERS_PYTHON,
            ROOT / "benches/peers/skglm_path.py",
            directory,
            str(SKGLM_TIMEOUT),
        ]
        relation, seconds = subprocess.check_output(command, text=True).split()
    return float(seconds), relation == ">"


def measure_deep(data_directory: Path) -> Table:
    table = Table(["set", "seconds", "unscreened takes", "skglm takes"])
    for name in *_paper.SHAPES, "news20-binary", "rcv1-1000", "a9a", "w8a", *WIDE:
        X, y = load_dataset(name, data_directory)
        fit = partial(svm_path, X, y, fit_intercept=False, **DEEP_GRID)
        seconds, path = time_best_of(fit)
        unscreened, _ = time_best_of(partial(fit, screening="none"))
        skglm, was_stopped = time_skglm(X, y, path)
        speedups = Ratio(unscreened / seconds), Ratio(skglm / seconds, was_stopped)
        table.add_row(name, format_seconds(seconds), *speedups)
    return table.add_mean_row()


def time_logistic_peer(peer: str, directory: str, seconds: float) -> Ratio:
    time_limit = MAX_TIME_RATIO * seconds
    command = [
        PEERS_PYTHON,
        ROOT / "benches/peers/logistic_path.py",
        peer,
        directory,
        str(time_limit),
    ]
    try:
        relation, peer_seconds = subprocess.check_output(
            command, timeout=40 + 2 * time_limit, text=True
        ).split()
    except subprocess.TimeoutExpired:
        return Ratio(MAX_TIME_RATIO, is_lower_bound=True)
    return Ratio(float(peer_seconds) / seconds, relation == ">")


def measure_logistic(data_directory: Path) -> Table:
    if not PEERS_PYTHON.exists():
        raise UnavailableError("its peers are not installed: run it through `make figures`")
    table = Table(["set", "seconds", "adelie takes", "skglm takes"])
    for name in "news20-binary", "rcv1-1000", "w8a", "leukemia":
        X, y = load_dataset(name, data_directory)
        fit = partial(svm_path, X, y, loss="logistic", fit_intercept=False, **LOGISTIC_GRID)
        seconds, path = time_best_of(fit)
        with tempfile.TemporaryDirectory() as directory:
            sp.save_npz(Path(directory, "X"), sp.csc_matrix(X), compressed=False)
            np.savez(
                Path(directory, "reference"), y=y > 0, betas=path.betas, objectives=path.objectives
            )
            speedups = [
                time_logistic_peer(peer, directory, seconds) for peer in ("adelie", "skglm")
            ]
        table.add_row(name, format_seconds(seconds), *speedups)
    return table

"""The experiment of the SIFS paper: its grid, and its modes with dual coordinate descent."""

from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from harness import FIGURES_DIRECTORY, Ratio, Table, format_seconds, load_dataset, time_best_of
from sifs_rs import SVMPath, _paper, plot, screen, svm_path

# The speed-ups that the paper gives for SIFS. Its rcv1 is the full training set.
PUBLISHED = {"syn1": "34x", "syn2": "54x", "syn3": "77x", "rcv1-1000": "277x"}
FIRST_RULES = {"ISS": "samples", "IFS": "features"}
SHOWN_TRIGGERS = 3

solve_paper_grid = partial(svm_path, fit_intercept=False, **_paper.GRID)


def measure_speed(data_directory: Path) -> Table:
    speedup_titles = "ISS", "IFS", "SIFS", "published", "the default"
    table = Table(
        ["set", "no screening, s", *speedup_titles, "SIFS: share screening", "its scaling ratio"]
    )
    for name, published in PUBLISHED.items():
        X, y = load_dataset(name, data_directory)
        solve_dual_cd = partial(solve_paper_grid, X, y, solver="dual_cd")
        unscreened, iss, ifs = (
            time_best_of(partial(solve_dual_cd, screening=mode), time_limit=2)[0]
            for mode in ("none", "samples", "features")
        )
        sifs, path = time_best_of(partial(solve_dual_cd, screening="sifs"), time_limit=2)
        default, _ = time_best_of(partial(solve_paper_grid, X, y))
        screening = path.screening_seconds.sum()
        table.add_row(
            name,
            format_seconds(unscreened),
            *(Ratio(unscreened / seconds) for seconds in (iss, ifs, sifs)),
            published,
            Ratio(unscreened / default),
            f"{screening / (screening + path.solving_seconds.sum()):.0%}",
            f"{path.scaling_ratios.mean():.2%}",
        )
    return table


def compute_rejection_ratios(path: SVMPath, rule: str) -> list[float]:
    """Return the mean fraction of the inactive set screened by each trigger, then by all."""
    inactive = path.n_features - path.n_nonzero if rule == "features" else path.n_at_bound
    counts = [[t.found for t in model if t.rule == rule] for row in path.triggers for model in row]
    ratios = np.array(list(zip_longest(*counts, fillvalue=0))) / np.maximum(inactive.ravel(), 1)
    by_trigger = np.append(ratios.mean(axis=1), np.zeros(SHOWN_TRIGGERS))
    return [*by_trigger[:SHOWN_TRIGGERS], ratios.sum(axis=0).mean()]


def check_rule_orders_agree(X: Any, y: np.ndarray) -> None:
    """Screen 30 points in both orders from one reference. The sets must be the same."""
    path = solve_paper_grid(X, y, keep_dual=True)
    for i, beta in enumerate(path.betas):
        for j in range(9, path.alphas.shape[1] - 1, 30):
            reference = path.alphas[i, j], path.model(i, j).coef, path.duals[i, j]
            point = {"alpha": path.alphas[i, j + 1], "beta": beta, "reference": reference}
            shared = {"gamma": _paper.GRID["gamma"], "fit_intercept": False, **point}
            samples_first, features_first = (
                screen(X, y, first=first, **shared) for first in FIRST_RULES.values()
            )
            for mask in "zero_features", "zero_samples", "one_samples":
                np.testing.assert_array_equal(
                    getattr(samples_first, mask), getattr(features_first, mask)
                )


def measure_rejection(data_directory: Path) -> Table:
    """Also draws the scaling ratios and the rejection ratios."""
    triggers = (f"trigger {k + 1}" for k in range(SHOWN_TRIGGERS))
    table = Table(["set", "first", "finds", *triggers, "all"])
    for name in "syn1", "rcv1-1000":
        X, y = load_dataset(name, data_directory)
        check_rule_orders_agree(X, y)
        for title, first in FIRST_RULES.items():
            path = solve_paper_grid(X, y, screening="sifs", first=first, solver="dual_cd")
            for rule in "features", "samples":
                table.add_row(
                    name, title, rule, *(f"{r:.2%}" for r in compute_rejection_ratios(path, rule))
                )
            figure_path = FIGURES_DIRECTORY / f"{name}-rejection-{title.lower()}.png"
            plot(path, "rejection").savefig(figure_path, dpi=70)
        plot(path, "scaling").savefig(FIGURES_DIRECTORY / f"{name}-scaling.png", dpi=70)
    return table


def measure_joint(data_directory: Path) -> Table:
    table = Table(["`screening`", "seconds", "of which screening", "speed-up", "scaling ratio"])
    fit = partial(solve_paper_grid, *load_dataset("dna", data_directory), multi_class="joint")
    times = {}
    for mode in "none", "sifs", "auto":
        times[mode], path = time_best_of(partial(fit, screening=mode), time_limit=5)
        parts = f"{times[mode]:.2f}", f"{path.screening_seconds.sum():.2f}"
        speedup = Ratio(times["none"] / times[mode])
        table.add_row(f'`"{mode}"`', *parts, speedup, f"{path.scaling_ratios.mean():.2%}")
    return table

"""A search's speed-up: measured on two threads, and estimated for more from work counts."""

import contextlib
import heapq
import io
import json
import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import Ratio, Table, format_seconds, load_dataset, time_best_of
from sifs_rs import SparseSVCCV

MANY_THREADS = 16


class Stage(NamedTuple):
    """Jobs that the scheduler can run concurrently, with the matrix entries that each read."""

    seconds: float
    entries: list[int]

    def compute_makespan(self) -> int:
        """Return the entries of the busiest thread, if each job goes to the first that is free."""
        loads = [0] * MANY_THREADS
        for entries in self.entries:
            heapq.heapreplace(loads, loads[0] + entries)
        return max(loads)


def record_stages(X: Any, y: np.ndarray, n_jobs: int) -> tuple[float, list[Stage]]:
    """Return the seconds of a search, and its stages, of which the last is the refit."""
    log = io.StringIO()
    with contextlib.redirect_stderr(log):
        seconds, _ = time_best_of(partial(SparseSVCCV(n_jobs=n_jobs, verbose=2).fit, X, y), runs=1)
    lines = re.findall(r"jobs: seconds=(\S+) entries=(\[.*\])", log.getvalue())
    return seconds, [Stage(float(duration), json.loads(entries)) for duration, entries in lines]


def estimate_speedup(X: Any, y: np.ndarray) -> Ratio:
    """Time outside the stages is taken as serial, and so is each job."""
    seconds, (*folds, refit) = record_stages(X, y, 1)
    fold_seconds = sum(stage.seconds for stage in folds)
    per_entry = fold_seconds / sum(sum(stage.entries) for stage in folds)
    # More threads score more rows at once, so the stages differ.
    _, (*parallel_folds, _) = record_stages(X, y, MANY_THREADS)
    parallel_seconds = per_entry * sum(stage.compute_makespan() for stage in parallel_folds)
    parallel_seconds += refit.seconds * refit.compute_makespan() / sum(refit.entries)
    return Ratio(seconds / (seconds - fold_seconds - refit.seconds + parallel_seconds))


def measure_speedups(data_directory: Path) -> Table:
    table = Table(["set", "one thread, s", "two, measured", f"{MANY_THREADS}, estimated"])
    for name in "imdb", "w8a", "dorothea", "news20-multiclass":
        X, y = load_dataset(name, data_directory)
        serial, parallel = (
            time_best_of(partial(SparseSVCCV(n_jobs=n).fit, X, y), 5, 3)[0] for n in (1, 2)
        )
        table.add_row(
            name, format_seconds(serial), Ratio(serial / parallel), estimate_speedup(X, y)
        )
    return table

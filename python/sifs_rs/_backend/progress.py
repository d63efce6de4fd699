"""A progress bar that appears only once the work has lasted a while."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._validation.options import is_auto

AUTO_DELAY_SECONDS = 1.0


class ProgressCallback:
    """Receives the number of models finished."""

    def __init__(self, bar: Any) -> None:
        self.bar = bar

    def __call__(self, n_finished: int) -> None:
        # A search that extends its grid may fit more models than were expected.
        self.bar.total = max(self.bar.total, n_finished)
        self.bar.update(n_finished - self.bar.n)


@contextmanager
def show_progress(progress: Any, total: int, verbose: int) -> Iterator[ProgressCallback | None]:
    """Yield the callback that updates a progress bar, or None if no bar is shown."""
    if not (is_auto(progress) or isinstance(progress, bool | np.bool_)):
        raise ValueError(f"progress must be 'auto', True or False, got {progress!r}")
    is_shown = progress
    if is_auto(progress):
        is_shown = _is_interactive() and not verbose
    if not is_shown:
        yield None
        return
    from tqdm.auto import tqdm

    delay = AUTO_DELAY_SECONDS if is_auto(progress) else 0.0
    with tqdm(total=total, unit="model", leave=not is_auto(progress), delay=delay) as bar:
        on_progress = ProgressCallback(bar)
        yield on_progress
        on_progress(on_progress.bar.total)


def _is_interactive() -> bool:
    if "ipykernel" in sys.modules:
        return True
    return hasattr(sys.stderr, "isatty") and bool(sys.stderr.isatty())

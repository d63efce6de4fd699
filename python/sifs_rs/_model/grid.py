"""Grids of penalties: their absolute values, and the memory that their models need."""

from typing import Any, NamedTuple

from .. import _core
from .._memory import fits_in_memory
from .._specs import Floats, GridSpec
from .._validation.task import Task

# The memory for one model, apart from its coefficients and duals, in the core and Python together.
BYTES_PER_MODEL = 500


class ResolvedGrid(NamedTuple):
    """Absolute penalties, of shapes (B,) and (B, A), with their `beta_max` and `alpha_max`."""

    betas: Floats
    alphas: Floats
    beta_max: float
    alpha_max: Floats


def resolve_grid(task: Task, grid: GridSpec, n_threads: int) -> ResolvedGrid:
    """Return the grid that a path would have, without fitting anything."""
    return read_grid(_core.fit_paths(task.problems, grid, None, n_threads, None)[0])


def read_grid(fields: dict[str, Any]) -> ResolvedGrid:
    alphas = fields["alphas"].reshape(len(fields["betas"]), -1)
    return ResolvedGrid(**{**fields, "alphas": alphas})


def count_models(task: Task, grid: GridSpec) -> int:
    return task.n_problems * grid.shape[0] * grid.shape[1]


def check_memory(n_models: int, duals_per_model: int) -> None:
    n_bytes = n_models * (BYTES_PER_MODEL + 8 * duals_per_model)
    # The result is held twice while it is concatenated.
    if not fits_in_memory(2 * n_bytes):
        advice = " or keep_dual=False" if duals_per_model else ""
        raise MemoryError(
            f"{n_models} models would take {n_bytes / 1e9:.1f} GB, more than there is memory to "
            f"gather: use a smaller grid{advice}"
        )

"""Single fits, paths and searches on any backend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._model.grid import check_memory, count_models
from .._model.path import SVMPath
from .._model.results import Fit, assemble_path, read_fit
from .._model.search_result import SearchResult
from .._specs import GridSpec, OptionsSpec, SearchSpec, SelectionSpec
from .._validation.task import Task
from .fold_count import can_skip_folds
from .progress import show_progress
from .protocol import Backend

# The number of grid points that a progress bar expects of a search with the default grid.
DEFAULT_POINT_COUNT = 12


def fit_point(backend: Backend, point: GridSpec, options: OptionsSpec, progress: Any) -> Fit:
    """Fit the model of a grid that has one point."""
    task = backend.task
    with show_progress(progress, task.n_problems, options.verbose) as on_progress:
        grid, result = backend.fit_paths(
            point._replace(reports_maxima=False), options._replace(keep_scores=True), on_progress
        )
    return read_fit(result, task, float(grid["alphas"][0]), float(grid["betas"][0]))


def fit_path(backend: Backend, grid: GridSpec, options: OptionsSpec, progress: Any) -> SVMPath:
    """Fit a model at every point of `grid`."""
    task = backend.task
    n_models = count_models(task, grid)
    n_duals = backend.n_rows * task.n_scores // task.n_problems if options.keep_dual else 0
    with show_progress(progress, n_models, options.verbose) as on_progress:
        check_memory(n_models, n_duals)
        resolved_grid, result = backend.fit_paths(grid, options, on_progress)
    row_counts = backend.n_rows, backend.count_weighted_rows()
    return assemble_path(task, options, resolved_grid, result, *row_counts)


def run_search(backend: Backend, spec: SearchSpec, progress: Any) -> SearchResult:
    """Cross-validate the grid of `spec`, and fit its best point on all the rows."""
    if can_skip_folds(spec):
        spec = spec._replace(n_folds=spec.folds.count_needed_folds())
    grid = spec.grid
    is_explicit = len(grid.explicit_axes) == 2 or len(grid.alphas) > 1
    n_points = grid.shape[0] * grid.shape[1] if is_explicit else DEFAULT_POINT_COUNT
    n_models = spec.n_folds * backend.task.n_problems * n_points
    with show_progress(progress, n_models, spec.options.verbose) as on_progress:
        return SearchResult.from_core(backend.search(spec, on_progress), backend.task)


def count_selections(
    task: Task, options: OptionsSpec, spec: SelectionSpec, n_threads: int
) -> tuple[NDArray[np.int64], Any]:
    """Return how many subsamples select each feature, and the core's convergence record."""
    counts, convergence = _core.count_selections(task.problems, options, spec, n_threads)
    return np.array(counts), convergence

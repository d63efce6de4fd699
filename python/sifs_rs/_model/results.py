"""Models and paths from the arrays that the core returns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._specs import Booleans, Floats, OptionsSpec
from .._validation.task import Task
from .convergence import Convergence
from .fitted_options import build_task_options
from .path import PathModel, SVMPath, Trigger

SUMMED_OVER_CLASSES = (
    "objectives",
    "n_nonzero",
    "n_screened_features",
    "n_screened_zero",
    "n_screened_one",
    "n_at_bound",
    "n_iter",
    "screening_seconds",
    "solving_seconds",
)


def assemble_path(
    task: Task,
    options: OptionsSpec,
    grid: dict[str, Any],
    result: dict[str, Any],
    n_rows: int,
    n_weighted_rows: int,
) -> SVMPath:
    """Build the path. For one-vs-rest, each grid point combines a problem for each class."""
    features = task.features
    n_scores = task.n_scores
    n_problems = task.n_problems
    shape = (len(grid["betas"]), len(grid["alphas"]) // len(grid["betas"]))
    by_score = shape if n_scores == 1 else (*shape, n_scores)

    def reshape_by_problem(name: str) -> Any:
        return result[name].reshape(*shape, -1)

    sums = {name: reshape_by_problem(name).sum(axis=-1) for name in SUMMED_OVER_CLASSES}
    sums["n_screened_features"] += n_scores * (features.n_features - features.spec.shape[1])
    triggers = [
        [
            Trigger(*trigger)
            for part in result["triggers"][first : first + n_problems]
            for trigger in part
        ]
        for first in range(0, len(result["triggers"]), n_problems)
    ]
    coefs = read_coefs(result, task)
    if n_scores > 1:
        coefs = sp.csr_array(coefs.reshape(len(triggers), n_scores * features.n_features))
    return SVMPath(
        betas=grid["betas"],
        alphas=grid["alphas"].reshape(shape),
        beta_max=grid["beta_max"],
        alpha_max=grid["alpha_max"],
        classes=task.classes,
        coefs=coefs,
        intercepts=reshape_by_problem("intercepts").reshape(by_score),
        gaps=reshape_by_problem("gaps").max(axis=-1),
        converged=reshape_by_problem("converged").all(axis=-1),
        duals=reshape_by_problem("duals").reshape(*by_score, -1) if options.keep_dual else None,
        triggers=[
            triggers[start : start + shape[1]] for start in range(0, len(triggers), shape[1])
        ],
        n_samples=n_rows,
        n_weighted_samples=n_weighted_rows,
        n_features=features.n_features,
        options=build_task_options(task, options),
        **sums,
    )


def read_core_coefs(result: dict[str, Any], task: Task) -> sp.csr_array:
    """Return a row of coefficients on the core's columns for each grid point and score."""
    features = task.features
    offsets = np.append(0, np.cumsum(result["n_nonzero"]))
    index_type = np.int32 if offsets[-1] < 2**31 else np.int64
    indices = result["indices"].astype(index_type, copy=False)
    shape = len(offsets) - 1, features.spec.shape[1] * task.n_scores // task.n_problems
    coefs = sp.csr_array((result["coefs"], indices, offsets.astype(index_type)), shape=shape)
    if task.problems.joint:
        coefs = sp.csr_array(coefs.reshape(-1, features.spec.shape[1]))
    return coefs


def read_coefs(result: dict[str, Any], task: Task) -> sp.csr_array:
    """Return `read_core_coefs` on the user's columns, which include any empty ones."""
    coefs = read_core_coefs(result, task)
    features = task.features
    if features.columns is None:
        return coefs
    indices = features.columns.view(np.int32)[coefs.indices]
    return sp.csr_array((coefs.data, indices, coefs.indptr), (coefs.shape[0], features.n_features))


class Fit(NamedTuple):
    """A model fitted on all the rows."""

    model: PathModel
    n_iter: int
    convergence: Convergence
    training_scores: Floats | None
    """With one score per row: the scores of the rows that have weight, if the core kept them."""
    has_loss: Booleans | None
    """With several: whether each row has a positive loss, if the core computed that."""


def read_models(
    result: dict[str, Any], task: Task, points: Sequence[tuple[float, float]]
) -> Iterator[PathModel]:
    """Yield the model at each `(alpha, beta)`."""
    coefs = read_coefs(result, task)
    n_problems = task.n_scores
    intercepts, gaps = (result[name].reshape(len(points), -1) for name in ("intercepts", "gaps"))
    for k, (alpha, beta) in enumerate(points):
        yield PathModel(
            coef=coefs if len(points) == 1 else coefs[k * n_problems : (k + 1) * n_problems],
            intercept=intercepts[k],
            classes=task.classes,
            alpha=alpha,
            beta=beta,
            gap=float(gaps[k].max()),
            feature_names=None,
        )


def read_fit(result: dict[str, Any], task: Task, alpha: float, beta: float) -> Fit:
    """Return the model of a `result` that has one grid point."""
    argmax = result["argmax"]
    return Fit(
        model=next(read_models(result, task, [(alpha, beta)])),
        n_iter=int(result["n_iter"].sum()),
        convergence=Convergence.from_models(result["gaps"], result["converged"], result["n_iter"]),
        training_scores=result["scores"] if len(result["scores"]) else None,
        has_loss=None if argmax is None else argmax["has_loss"],
    )

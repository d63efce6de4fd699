"""The scores of a search: `cv_results_`, and the warnings about them."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from .._specs import Floats, Integers
from .._text import warn
from .grid import ResolvedGrid, read_grid

# Scores within this relative difference tie, since weighted means differ by rounding.
TIE_TOLERANCE = 1e-12
# A score is still increasing at an edge if it exceeds the rest of the grid by this fraction.
MIN_EDGE_GAIN = 1e-3
# Above this fraction of beta_max or alpha_max, no warning suggests a stronger penalty.
MAX_EDGE_RATIO = 0.75


@dataclass(frozen=True)
class SearchTable:
    """The core's scores. Arrays have an entry for each grid point, in row-major order."""

    grid: ResolvedGrid
    scores: Floats
    """Of shape (folds, points)."""
    ranking_scores: Floats
    """The means that rank the points. For the default R², the negative validation loss."""
    feasible_scores: Floats
    """The same, but -inf for a model that exceeds `max_features`."""
    mean_feature_counts: Floats
    n_features: Integers
    """With `max_features`: the features that each model uses when fitted on all the rows."""
    is_truncated: bool
    """Whether the search would have continued to weaker penalties, if they could be solved."""
    best: int
    baseline_scores: Floats
    """For each fold, the score of the model that ignores X."""
    test_row_count: int
    max_test_class_count: int

    @classmethod
    def from_core(cls, result: dict[str, Any]) -> Self:
        grid = read_grid(result["grid"])
        result = result | {"grid": grid, "scores": result["scores"].reshape(grid.alphas.size, -1).T}
        return cls(**{field.name: result[field.name] for field in fields(cls)})

    @property
    def best_point(self) -> tuple[float, float]:
        """The alpha and the beta of the best point."""
        row, column = divmod(self.best, self.grid.alphas.shape[1])
        return float(self.grid.alphas[row, column]), float(self.grid.betas[row])


def check_scores(table: SearchTable) -> None:
    """Raise if no point has a score, and warn of folds that have none."""
    if not np.isfinite(table.ranking_scores).any():
        raise ValueError(
            "the scorer gave NaN at every grid point: AUC needs both classes in each fold, and R² "
            "more than 1 sample. Use fewer folds, or another scorer"
        )
    if 0 < (n_failed := int(np.isnan(table.scores).all(axis=1).sum())) < len(table.scores):
        warn(
            f"{n_failed} of {len(table.scores)} folds scored NaN, and are ignored, since they lack "
            "the rows that the scorer needs. Set cv to fewer folds."
        )


def build_cv_results(
    grid: ResolvedGrid, scores: Floats, ranking_scores: Floats, n_features: Floats
) -> dict[str, Any]:
    """Return `cv_results_`, from `scores` of shape (folds, models)."""
    is_scored = ~np.isnan(scores).all(axis=1)
    scored = scores[is_scored] if is_scored.any() else scores
    alphas = grid.alphas.ravel()
    betas = grid.betas.repeat(grid.alphas.shape[1])
    means = scored.mean(axis=0)
    std_devs = scored.std(axis=0)
    # A point's rank is 1 more than the number of points that beat it by more than a tie.
    tie_limits = ranking_scores + TIE_TOLERANCE * abs(np.nan_to_num(ranking_scores, neginf=0))
    n_better = len(means) - np.searchsorted(np.sort(ranking_scores), tie_limits, "right")
    return {
        "params": [
            {"alpha": float(a), "beta": float(b)} for a, b in zip(alphas, betas, strict=True)
        ],
        "param_alpha": alphas,
        "param_beta": betas,
        "mean_n_features": n_features,
        **{f"split{k}_test_score": row for k, row in enumerate(scores)},
        "mean_test_score": means,
        "std_test_score": std_devs,
        "sem_test_score": std_devs / np.sqrt(max(1, len(scored) - 1)),
        "rank_test_score": 1 + n_better,
    }


def warn_if_best_on_edge(
    grid: ResolvedGrid, scores: Floats, parameter_names: dict[str, str]
) -> None:
    """Warn if the best score lies on an edge of an explicit axis, and increases towards it.

    `parameter_names` maps "alpha" or "beta" to the parameter that gave its values.
    """
    scores = scores.reshape(grid.alphas.shape)
    betas = np.broadcast_to(grid.betas[:, None], scores.shape)
    axes: dict[str, tuple[Any, ...]] = {
        "beta": (betas, betas.min(), betas.max(), grid.beta_max),
        "alpha": (
            grid.alphas,
            grid.alphas.min(axis=1, keepdims=True),
            grid.alphas.max(axis=1, keepdims=True),
            grid.alpha_max[:, None],
        ),
    }
    for name, parameter in parameter_names.items():
        values, min_value, max_value, max_penalty = axes[name]
        strong_edge = (values == max_value) & (values < MAX_EDGE_RATIO * max_penalty)
        weak_edge = (values == min_value) & (values > 0)
        for edge, direction in ((weak_edge, "smaller"), (strong_edge, "larger")):
            best_interior = scores[~edge].max(initial=-np.inf)
            if np.isfinite(best_interior) and scores.max() - best_interior > MIN_EDGE_GAIN * abs(
                scores.max()
            ):
                warn(
                    "The best score lies on the edge of the grid, at "
                    f"{name}={values.flat[scores.argmax()]:.3g}, and gains "
                    f"{scores.max() - best_interior:.2g} there: add {direction} {parameter}."
                )
                return

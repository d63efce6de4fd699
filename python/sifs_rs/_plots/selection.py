"""Plots of model selection: the scores of a search, and the frequencies of a selector."""

from typing import Any

import numpy as np

from .._estimators.search import Search
from .._estimators.stability import StabilitySelector
from .canvas import Canvas, draw_heat_map, escape_label, set_log_axis

MAX_LABELLED_CELLS = 60
# Bars are drawn for the selected features and this many others, up to what fits a page.
MAX_UNSELECTED_BARS = 12
MAX_BARS = 50


def _format_title(search: Search) -> str:
    count = len(search.get_support(indices=True))
    score = f"{search._score_name} {search.best_score_:.4f}"
    noun = "feature" if count == 1 else "features"
    return f"Chosen: {score}, {count} {noun}"


def _draw_lattice(search: Search, canvas: Canvas) -> None:
    """Draw a search whose grid has a row for each point. Points that it skipped stay blank."""
    results = search.cv_results_
    betas, rows = np.unique(results["param_beta"], return_inverse=True)
    alphas, columns = np.unique(results["param_alpha"], return_inverse=True)
    means = np.full((len(betas), len(alphas)), np.nan)
    means[rows, columns] = results["mean_test_score"]
    axes, _, _ = draw_heat_map(canvas, means, betas, alphas, f"mean {search._score_name}")
    positions = np.array([len(alphas) - 1 - columns, len(betas) - 1 - rows])
    axes.plot(*positions[:, search.best_index_], "*", ms=12, c="white", mec="black")
    axes.set(xlabel="alpha", ylabel="beta", title=_format_title(search))


def draw_scores(search: Search, canvas: Canvas) -> None:
    if search.alphas_.shape[1] == 1 and len(np.unique(search.betas_)) < len(search.betas_):
        _draw_lattice(search, canvas)
        return
    means = search.cv_results_["mean_test_score"].reshape(search.alphas_.shape)
    i, j = divmod(search.best_index_, means.shape[1])
    axes, by_beta, by_alpha = draw_heat_map(
        canvas, means, search.betas_, search.alphas_[i], f"mean {search._score_name}"
    )
    axes.plot(np.argmax(by_alpha == j), np.argmax(by_beta == i), "*", ms=12, c="white", mec="black")
    axes.set(xlabel="alpha (in the chosen row)", ylabel="beta", title=_format_title(search))
    if "n_features" in search.cv_results_ and search.max_features is not None:
        sizes = search.cv_results_["n_features"].reshape(means.shape)[by_beta][:, by_alpha]
        axes.plot(*np.nonzero(sizes > search.max_features)[::-1], "x", c="0.5")
        axes.set_title(f"{_format_title(search)}; x is over max_features")
    if means.size <= MAX_LABELLED_CELLS:
        # Each row has alphas of its own.
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        for (row, column), alpha in np.ndenumerate(-np.sort(-search.alphas_[by_beta])):
            axes.text(
                column + 0.45, row + 0.45, f"{alpha:.2g}", ha="right", va="bottom", size=7, bbox=box
            )
        axes.set(xticks=[], xlabel="alpha, as written in each cell")


def draw_scores_by_size(search: Search, canvas: Canvas) -> None:
    """Draw every grid point, with error bars on those that beat all sparser ones."""
    results = search.cv_results_
    best = search.best_index_
    is_exact = "n_features" in results
    sizes = results["n_features" if is_exact else "mean_n_features"]
    means = results["mean_test_score"]
    errors = results["sem_test_score"]
    ranked = np.nan_to_num(means, nan=-np.inf)
    order = np.lexsort((-ranked, sizes))
    best_before = np.maximum.accumulate(np.append(-np.inf, ranked[order]))[:-1]
    pareto_front = order[ranked[order] > best_before]

    axes = canvas.create_panel((7.5, 4.2))
    style = {"fmt": "o-", "ms": 4, "lw": 1, "capsize": 2}
    label = "best for its size, ± 1 s.e."
    handles = [
        axes.errorbar(
            sizes[pareto_front], means[pareto_front], errors[pareto_front], label=label, **style
        )
    ]
    handles += axes.plot(sizes, means, ".", c="0.65", zorder=1, label="other grid points")
    star = {"ms": 14, "c": "gold", "mec": "black", "zorder": 5}
    handles += axes.plot(sizes[best], means[best], "*", label="chosen", **star)
    set_log_axis(axes, sizes, "features" if is_exact else "features (mean over the folds)")
    if is_exact and search.max_features is not None and search.max_features < sizes.max():
        limits = axes.get_xlim()
        label = f"over max_features={search.max_features}"
        infeasible_range = search.max_features + 0.5, limits[1]
        handles.append(axes.axvspan(*infeasible_range, color="0.92", zorder=0, label=label))
        axes.set_xlim(limits)
    axes.set(ylabel=f"mean {search._score_name}", title=_format_title(search))
    canvas.add_legend(axes, handles)


def draw_frequencies(selector: StabilitySelector, names: Any, canvas: Canvas) -> None:
    frequencies = selector.frequencies_
    is_selected = selector.get_support()
    count = max(
        1, min(is_selected.sum() + MAX_UNSELECTED_BARS, MAX_BARS, np.count_nonzero(frequencies))
    )
    shown = np.argsort(-frequencies, kind="stable")[:count]
    axes = canvas.create_panel((6, 1.5 + 0.2 * count))
    axes.barh(range(count), frequencies[shown], color=np.where(is_selected[shown], "C0", "0.75"))
    axes.axvline(selector.threshold, color="black", linestyle="--", linewidth=1)
    labels = shown if names is None else np.asarray(names)[shown]
    axes.set_yticks(range(count), list(map(escape_label, labels)))
    axes.set(xlim=(0, 1), ylim=(count - 0.3, -0.7), xlabel="fraction of subsamples that chose it")
    axes.set_title(
        f"{is_selected.sum()} selected; at most {selector.expected_false_:.2g} false expected"
    )

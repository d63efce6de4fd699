"""Plots of a path."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._model.path import SVMPath
from .._specs import Floats
from .canvas import Canvas, draw_heat_map, escape_label, set_log_axis

MAX_LINES = 200
NAMED_LINES = 8
# The values of beta / beta_max at which the paper shows its rejection ratios.
REJECTION_BETA_RATIOS = (0.05, 0.1, 0.5, 0.9)
SEPARATE_TRIGGERS = 3


class PathSlice(NamedTuple):
    """The weights as one penalty changes."""

    penalty: str
    values: Floats
    coefs: sp.csr_array
    title: str


def _divide_safely(values: Any, denominator: Any) -> Floats:
    return np.asarray(values / np.where(denominator > 0, denominator, 1))


def _set_descending_axis(axes: Any, values: Floats, label: str) -> None:
    """Penalties weaken from left to right."""
    set_log_axis(axes, values, label)
    axes.invert_xaxis()


def _slice_along_beta(path: SVMPath) -> PathSlice:
    """Return the weights along beta, interpolated to the weakest alpha that every row reaches."""
    order = np.argsort(path.betas)
    has_weights = np.asarray(path.n_nonzero.any(axis=1) & path.alphas.any(axis=1))
    if not has_weights.any():
        has_weights = np.ones_like(has_weights)
    common = path.alphas[has_weights].min(axis=1).max()
    interpolation = np.zeros((len(order), *path.alphas.shape))
    reached = []
    for k, i in enumerate(order):
        by_alpha = np.argsort(path.alphas[i])
        # The tiny term gives an alpha of 0 a finite logarithm.
        logs = np.log(np.append(path.alphas[i, by_alpha], common) + 1e-300)
        position = np.interp(logs[-1], logs[:-1], range(len(by_alpha)))
        interpolation[k, i, by_alpha] = np.maximum(0, 1 - abs(np.arange(len(by_alpha)) - position))
        if has_weights[i]:
            reached.append(min(common, path.alphas[i].max()))
    low, high = f"{min(reached):.2g}", f"{common:.2g}"
    title = f"at alpha = {high}" if low == high else f"at alpha from {low} to {high}"
    coefs = sp.csr_array(interpolation.reshape(len(order), -1)) @ path.coefs
    return PathSlice("beta", path.betas[order], coefs, title)


def _slice_along_alpha(path: SVMPath) -> PathSlice:
    weakest = path.betas.argmin()
    order = np.argsort(path.alphas[weakest])
    coefs = path.coefs[weakest * len(order) + order]
    return PathSlice(
        "alpha", path.alphas[weakest, order], coefs, f"at beta = {path.betas[weakest]:.2g}"
    )


def draw_weights(path: SVMPath, names: Any, canvas: Canvas) -> None:
    both = [_slice_along_beta(path), _slice_along_alpha(path)]
    slices = [path_slice for path_slice in both if len(path_slice.values) > 1] or both[:1]
    if canvas.user_axes is not None and len(canvas.user_axes) in (1, 2):
        slices = slices[:1] if len(canvas.user_axes) == 1 else both
    shown = sp.csr_array(sp.vstack([path_slice.coefs for path_slice in slices]))
    used, local_indices = np.unique(shown.indices, return_inverse=True)
    columns = used[np.argsort(-np.bincount(local_indices, abs(shown.data)))[:MAX_LINES]]

    panels = canvas.create_panels((1, len(slices)), (2 + 4.5 * len(slices), 4.2))[0]
    for axes, (penalty, values, coefs, title) in zip(panels, slices, strict=True):
        part = coefs.tocoo()
        named = []
        for rank, column in enumerate(columns):
            is_in_column = part.col == column
            line = np.bincount(part.row[is_in_column], part.data[is_in_column], len(values))
            if rank < NAMED_LINES:
                style = {"marker": "." if len(values) < 25 else "", "zorder": 3}
                named += axes.plot(
                    values, line, label=_format_feature(path, names, column), **style
                )
            else:
                axes.plot(values, line, color="0.8", linewidth=0.6)
        _set_descending_axis(axes, values, penalty)
        axes.set_title(f"along {penalty}, {title}")
    panels[0].set_ylabel("weight" if len(used) <= MAX_LINES else f"the {MAX_LINES} largest weights")
    if named:
        canvas.add_legend(panels[-1], named, "feature")


def _format_feature(path: SVMPath, names: Any, column: int) -> str:
    class_index, feature = divmod(int(column), path.n_features)
    name = feature + (path.index_base or 0) if names is None else np.asarray(names)[feature]
    is_multiclass = path.classes is not None and len(path.classes) > 2
    return escape_label(
        f"{name} (class {np.asarray(path.classes)[class_index]})" if is_multiclass else name
    )


def draw_scaling(path: SVMPath, canvas: Canvas) -> None:
    weakest = path.betas.argmin()
    betas = _divide_safely(path.betas, path.beta_max)
    alphas = _divide_safely(path.alphas[weakest], path.alpha_max[weakest])
    axes, *_ = draw_heat_map(canvas, path.scaling_ratios, betas, alphas, "scaling ratio")
    axes.set(xlabel="alpha / alpha_max", ylabel="beta / beta_max")
    axes.set_title("The fraction of the matrix that the solver did not need")


def draw_rejection(path: SVMPath, canvas: Canvas) -> None:
    """Draw the count that each trigger screened, as a fraction of all that is inactive."""
    if path.intercepts.ndim > 2 or not any(map(any, path.triggers)):
        raise ValueError("rejection ratios need screening='sifs', and at most two classes")
    beta_ratios = _divide_safely(path.betas, path.beta_max)
    rows = list(dict.fromkeys(abs(beta_ratios - r).argmin() for r in REJECTION_BETA_RATIOS))
    inactive = {"features": path.n_features - path.n_nonzero, "samples": path.n_at_bound}
    labels = [f"trigger {k + 1}" for k in range(SEPARATE_TRIGGERS)] + ["later ones"]
    panels = canvas.create_panels((2, len(rows)), (2 + 2.6 * len(rows), 5), sharey=True)
    for line, (rule, totals) in zip(panels, inactive.items(), strict=True):
        for axes, i in zip(line, rows, strict=True):
            counts = np.zeros((len(labels), path.alphas.shape[1]))
            for j, triggers in enumerate(path.triggers[i]):
                for k, count in enumerate(t.found for t in triggers if t.rule == rule):
                    counts[min(k, SEPARATE_TRIGGERS), j] += count
            order = np.argsort(path.alphas[i])
            alphas = _divide_safely(path.alphas[i], path.alpha_max[i])[order]
            areas = axes.stackplot(
                alphas, _divide_safely(counts, totals[i])[:, order], labels=labels
            )
            _set_descending_axis(axes, alphas, "alpha / alpha_max")
            axes.set(title=f"beta / beta_max = {beta_ratios[i]:.2g}", ylim=(0, 1.02), xmargin=0)
        line[0].set_ylabel(f"rejection ratio of {rule}")
    canvas.add_legend(panels[0, -1], areas)

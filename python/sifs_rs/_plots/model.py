"""The weights of a fitted estimator."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._estimators.base import SparseModel
from .._specs import Floats
from .canvas import Canvas, escape_label

# The most features and classes that fit a page, and the most classes whose cells show values.
MAX_SHOWN_FEATURES = 40
MAX_SHOWN_CLASSES = 40
MAX_NUMBERED_CLASSES = 12
# From this fraction of the colour scale on, a cell is dark enough to need white text.
MIN_DARK_FRACTION = 0.6


def draw_weights(model: SparseModel, names: Any, canvas: Canvas) -> None:
    """Draw the largest weights: as a table of features by classes, or as bars for one score."""
    coef = model.sparse_coef_
    used, local_indices = np.unique(coef.indices, return_inverse=True)
    order = np.argsort(-np.bincount(local_indices, coef.data**2), kind="stable")[
        :MAX_SHOWN_FEATURES
    ]
    table = sp.csr_array((coef.data, local_indices, coef.indptr), (coef.shape[0], len(used)))
    values = table[:, order].toarray().T
    shown = used[order]
    labels = shown + getattr(model, "index_base_", 0) if names is None else np.asarray(names)[shown]
    title = "1 feature" if len(used) == 1 else f"{len(used)} features"
    if len(shown) < len(used):
        title = f"The {len(shown)} largest of {title}"
    if coef.shape[0] > 1 and len(shown):
        _draw_table(values, labels, model.classes_, title, canvas)
    else:
        _draw_bars(values[:, 0], labels, model._classes, title, canvas)


def _draw_bars(values: Floats, labels: Any, classes: Any, title: str, canvas: Canvas) -> None:
    order = np.argsort(-values, kind="stable")
    axes = canvas.create_panel((6, 1.5 + 0.22 * len(values)))
    axes.barh(range(len(values)), values[order], color=np.where(values[order] > 0, "C3", "C0"))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(values)), list(map(escape_label, labels[order])))
    axes.set(ylim=(max(len(values), 1) - 0.3, -0.7), xlabel="weight", title=title)
    if classes is not None and len(values):
        axes.set_xlabel(f"weight (positive for {escape_label(classes[-1])})")


def _draw_table(values: Floats, labels: Any, classes: Any, title: str, canvas: Canvas) -> None:
    if len(classes) > MAX_SHOWN_CLASSES:
        title += f", in {MAX_SHOWN_CLASSES} of {len(classes)} classes"
        kept = np.sort(np.argsort(-abs(values).max(axis=0), kind="stable")[:MAX_SHOWN_CLASSES])
        values = values[:, kept]
        classes = classes[kept]
    # Sort features by the class of their largest weight, so that the table is nearly block
    # diagonal.
    order = np.lexsort((-values.max(axis=1), values.argmax(axis=1)))
    values = values[order]
    is_numbered = len(classes) <= MAX_NUMBERED_CLASSES
    columns = list(map(escape_label, classes))
    longest = max(map(len, columns))
    is_rotated = longest > (5 if is_numbered else 2)
    width = 3 + (0.52 if is_numbered else 0.22) * len(classes)
    height = 1.4 + 0.24 * len(values)
    if is_rotated:
        height += min(0.06 * longest, 2)
    axes = canvas.create_panel((width, height))
    limit = abs(values).max()
    image = axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    axes.figure.colorbar(image, ax=axes, label="weight", aspect=30)
    rotation = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_rotated else {}
    axes.set_xticks(range(len(classes)), columns, **rotation)
    axes.set_yticks(range(len(values)), list(map(escape_label, labels[order])))
    axes.tick_params(length=0)
    axes.set_title(title)
    if not is_numbered:
        return
    # Numbers keep the signs readable in print without colour.
    decimals = max(0, 1 - int(np.floor(np.log10(limit))))
    for (row, column), value in np.ndenumerate(values):
        if round(value, decimals) != 0:
            text = f"{value:.{decimals}f}" if decimals <= 3 and limit < 1e4 else f"{value:.0e}"
            colour = "white" if abs(value) > MIN_DARK_FRACTION * limit else "black"
            axes.text(column, row, text, ha="center", va="center", size=7, color=colour)

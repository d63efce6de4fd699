"""The axes of a plot, and the elements that several plots share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._specs import Floats
from .._text import escape_unprintable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plots need matplotlib: install sifs-rs with its `plot` extra") from None
    return pyplot


class Canvas:
    """The caller's axes, or a new figure once its panels are known."""

    figure: Figure

    def __init__(self, ax: Any) -> None:
        self.user_axes = None if ax is None else np.ravel(ax)
        kind = require_pyplot().Axes
        if self.user_axes is not None and not all(
            isinstance(axes, kind) for axes in self.user_axes
        ):
            raise TypeError(f"ax must be matplotlib Axes, or a sequence of them, got {ax!r}")

    def create_panels(
        self, shape: tuple[int, int], inches: tuple[float, float], sharey: bool = False
    ) -> Any:
        if self.user_axes is None:
            self.figure = require_pyplot().figure(figsize=inches, layout="constrained")
            return self.figure.subplots(*shape, sharey=sharey, squeeze=False)
        if len(self.user_axes) != (count := shape[0] * shape[1]):
            raise ValueError(f"this plot has {count} panels, but ax has {len(self.user_axes)}")
        # The axes may be in a subfigure, whose `figure` is the root figure.
        self.figure = self.user_axes[0].figure.figure
        return self.user_axes.reshape(shape)

    def create_panel(self, inches: tuple[float, float]) -> Any:
        return self.create_panels((1, 1), inches)[0, 0]

    def add_legend(self, axes: Any, handles: list[Any], title: str | None = None) -> None:
        """Put a legend beside the plot, or inside the caller's axes, which may have no margin."""
        outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        placement = outside if self.user_axes is None else {"loc": "best", "fontsize": "small"}
        legend = axes.legend(handles, ["?"] * len(handles), title=title, **placement)
        # Given as labels, names that start with an underscore would be omitted.
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set_text(handle.get_label())


def escape_label(name: Any) -> str:
    """Return a label that matplotlib will not parse as mathtext."""
    return escape_unprintable(f"{name}").replace("$", r"\$")


def set_log_axis(axes: Any, values: Floats, label: str) -> None:
    """Make the x axis logarithmic, with room for 0, and so few labels that none overlap."""
    from matplotlib import ticker

    positive = values[values > 0]
    decades = np.log10(positive.max() / positive.min()) if len(positive) else 0
    axes.set_xlabel(label)
    if decades < 1:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=values.dtype.kind == "i"))
        return
    min_exponent = np.floor(np.log10(positive.min()))
    powers = 10 ** np.arange(min_exponent, np.log10(positive.max()) + 1, np.ceil(decades / 5))
    ticks = np.outer(powers, [1, 3] if decades < 2.2 else [1]).ravel()
    if len(positive) < len(values):
        axes.set_xscale("symlog", linthresh=10**min_exponent, linscale=max(0.6, decades / 6))
        axes.set_xlim(left=-0.2 * 10**min_exponent, right=1.3 * positive.max())
        ticks = np.append(0, ticks)
    else:
        axes.set_xscale("log")
    axes.xaxis.set_major_locator(ticker.FixedLocator(ticks.tolist()))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def draw_heat_map(
    canvas: Canvas, values: Floats, betas: Floats, alphas: Floats, label: str
) -> tuple[Any, Any, Any]:
    """Draw one cell for each model, strongest penalties at the top left; return the orders used."""
    by_beta, by_alpha = np.argsort(-betas), np.argsort(-alphas)
    axes = canvas.create_panel((7.5, 4.2))
    image = axes.imshow(values[by_beta][:, by_alpha], aspect="auto")
    axes.figure.colorbar(image, ax=axes, label=label)
    for axis, ticks, max_ticks in (
        (axes.yaxis, betas[by_beta], 12),
        (axes.xaxis, alphas[by_alpha], 5),
    ):
        positions = np.arange(0, len(ticks), -(-len(ticks) // max_ticks))
        axis.set_ticks(positions, [f"{tick:.2g}" for tick in ticks[positions]])
    return axes, by_beta, by_alpha

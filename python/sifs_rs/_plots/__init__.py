"""`plot`. matplotlib is imported only when it is used."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .._estimators.base import SparseModel
from .._estimators.search import Search
from .._estimators.stability import StabilitySelector
from .._model.path import SVMPath
from .._validation.options import check_choice
from . import model, path, selection
from .canvas import Canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    result: SVMPath | SparseModel | StabilitySelector,
    kind: str | None = None,
    *,
    feature_names: Any = None,
    ax: Any = None,
) -> "Figure":  # noqa: UP037 - `inspect.signature` would evaluate it without the quotes.
    """Draw a path, a fitted estimator or a fitted selector. It needs the `plot` extra.

    Parameters
    ----------
    result : SVMPath, fitted estimator or StabilitySelector
        What to draw.
    kind : str, default=None
        None is the first kind that is listed for the result.

        - A path: "weights" along beta and alpha, "scaling" for the fraction of the matrix that was
          screened, or "rejection" for what each of the paper's rules found.
        - A search: "scores" over the grid, "features" for the score against the number of
          features, or "weights".
        - A single fit: "weights", for its largest coefficients.
        - A selector: "frequencies".
    feature_names : sequence of str, default=None
        Labels for the features, instead of the result's own names or column numbers.
    ax : Axes or sequence of Axes, default=None
        Where to draw, with one for each panel. None makes a new figure. Given only one, a path's
        "weights" omits its second panel.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn in.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sifs_rs import SparseSVC, plot
    >>> iris = load_iris()
    >>> model = SparseSVC().fit(iris.data, iris.target)
    >>> figure = plot(model, "weights", feature_names=iris.feature_names)
    >>> figure.axes[0].get_title()
    '4 features'
    """
    kinds: dict[str, Callable[[Canvas], None]]
    if isinstance(result, SVMPath):
        names = result.feature_names if feature_names is None else feature_names
        kinds = {
            "weights": partial(
                path.draw_weights, result, _check_feature_names(names, int(result.n_features))
            ),
            "scaling": partial(path.draw_scaling, result),
            "rejection": partial(path.draw_rejection, result),
        }
    elif not isinstance(result, SparseModel | StabilitySelector):
        raise TypeError(
            "plot takes an SVMPath, a fitted estimator or a StabilitySelector, not a "
            f"{type(result).__name__}"
        )
    elif not hasattr(result, "n_features_in_"):
        raise ValueError(f"this {type(result).__name__} is not fitted yet")
    else:
        names = (
            getattr(result, "feature_names_in_", None) if feature_names is None else feature_names
        )
        kinds = _list_estimator_plots(result, _check_feature_names(names, result.n_features_in_))
    canvas = Canvas(ax)
    kinds[check_choice(kind or next(iter(kinds)), "kind", *kinds)](canvas)
    return canvas.figure


def _list_estimator_plots(
    result: SparseModel | StabilitySelector, names: Any
) -> dict[str, Callable[[Canvas], None]]:
    if isinstance(result, StabilitySelector):
        return {"frequencies": partial(selection.draw_frequencies, result, names)}
    weights = partial(model.draw_weights, result, names)
    if not isinstance(result, Search):
        return {"weights": weights}
    return {
        "scores": partial(selection.draw_scores, result),
        "features": partial(selection.draw_scores_by_size, result),
        "weights": weights,
    }


def _check_feature_names(names: Any, n_features: int) -> Any:
    if names is not None and len(names) != n_features:
        raise ValueError(f"feature_names has {len(names)} names, for {n_features} columns")
    return names

"""scikit-learn's callbacks and metadata routing around a fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import process_routing

from .._validation.task import Data


class RoutedMetadata(NamedTuple):
    """The metadata for each consumer of a fit."""

    scorer: dict[str, Any] | None
    """None unless metadata routing is enabled."""
    splitter: dict[str, Any]
    on_begin: dict[str, Any]
    on_end: dict[str, Any]


def route_metadata(
    model: Any, data: Data, params: dict[str, Any], groups: Any = None
) -> RoutedMetadata:
    weights = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
    if not get_config()["enable_metadata_routing"]:
        if params:
            raise ValueError(
                f"fit got the extra arguments {sorted(params)}, which are only supported with "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        return RoutedMetadata(None, {}, weights, weights)
    named = {"offset": data.offset, "groups": groups}
    metadata = weights | {name: value for name, value in named.items() if value is not None}
    routed = process_routing(model, "fit", **metadata, **params)
    return RoutedMetadata(
        scorer=dict(routed.get("scorer", {}).get("score", {})),
        splitter=dict(routed.get("splitter", {}).get("split", {})),
        on_begin=routed["callback"]["on_fit_task_begin"],
        on_end=routed["callback"]["on_fit_task_end"],
    )


def select_rows(metadata: dict[str, Any], rows: Any, row_count: int) -> dict[str, Any]:
    """Return `metadata` with each per-row value restricted to `rows`."""

    def is_per_row(value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return shape[:1] == (row_count,)

    return {
        name: _safe_indexing(value, rows) if is_per_row(value) else value
        for name, value in metadata.items()
    }


@contextmanager
def run_callbacks(model: Any, data: Data, routed: RoutedMetadata) -> Iterator[None]:
    """Report the block to the model's callbacks as one task. `fit` must be `with_callbacks`."""
    context = model._init_callback_context()
    context.call_on_fit_task_begin(estimator=model, X=data.X, y=data.y, metadata=routed.on_begin)
    yield
    context.call_on_fit_task_end(
        estimator=model, X=data.X, y=data.y, metadata=routed.on_end, reconstruction_attributes={}
    )

"""`sifs-rs inspect`."""

from argparse import Namespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._files.store import read_model
from .._files.tables import as_csv, as_json
from .._model.path import SVMPath
from .._text import escape_unprintable
from .._training.base import Trainer
from . import inputs, outputs
from .arguments import UsageError
from .path import list_path_records

SHOWN_WEIGHTS = 10
SHOWN_CLASSES = 50
WEIGHT_COLUMNS = ("index", "name", "class", "weight")


def run(arguments: Namespace) -> None:
    if arguments.json:
        output_format = "json"
    elif arguments.csv:
        output_format = "csv"
    else:
        output_format = "text"
    if arguments.intercept and not arguments.csv:
        raise UsageError("--intercept needs --csv; the other formats always show the intercept")
    stored = read_model(inputs.resolve_source(arguments.model), as_estimator=False)
    if arguments.intercept and isinstance(stored, SVMPath):
        raise UsageError(f"--intercept is for a single model, and {arguments.model} holds a path")
    output = format_report(stored, output_format, arguments.intercept)
    with outputs.open_output(None) as stream:
        stream.write(output)


def format_report(
    stored: SVMPath | Trainer, output_format: str, with_intercept: bool = False
) -> bytes:
    if isinstance(stored, SVMPath):
        metadata = _get_path_metadata(stored)
        title = "models"
        rows = list_path_records(stored)
    else:
        count = SHOWN_WEIGHTS if output_format == "text" else None
        metadata = _get_model_metadata(stored)
        title = "weights"
        rows = _list_weights(stored, count)
        if with_intercept:
            rows = _list_intercepts(stored) + rows
    if output_format == "json":
        return as_json({**metadata, title: rows})
    if output_format == "csv":
        return as_csv(rows, WEIGHT_COLUMNS)
    text = f"{stored!r}\n" if isinstance(stored, SVMPath) else _format_summary(metadata, rows)
    return text.encode()


def _format_labels(classes: Any) -> list[int | str] | None:
    return None if classes is None else list(map(outputs.format_label, classes))


def _get_path_metadata(path: SVMPath) -> dict[str, Any]:
    return {
        "kind": "SVMPath",
        "classes": _format_labels(path.classes),
        "n_features": path.n_features,
        "index_base": path.index_base,
        "options": path.options,
    }


def _get_model_metadata(model: Trainer) -> dict[str, Any]:
    fitted = model._fitted_options
    multi_class = fitted["multi_class"] if len(model.intercept_) > 1 else None
    return {
        "kind": type(model).__name__,
        "classes": _format_labels(model._classes),
        "n_features": model.n_features_in_,
        "n_selected": len(model._find_used_features()),
        "index_base": getattr(model, "index_base_", None),
        "loss": fitted["loss"],
        "gamma": fitted["gamma"],
        "multi_class": "multilabel" if model._multilabel else multi_class,
        "standardize": fitted["standardize"],
        "alpha": model.alpha_,
        "beta": model.beta_,
        "gap": model.dual_gap_,
        "cv_score": getattr(model, "best_score_", None),
        "intercept": model.intercept_.tolist(),
        "options": fitted,
        "params": {name: getattr(model, name) for name in model._list_parameters()},
    }


def _list_score_classes(model: Trainer) -> list[Any]:
    """Two classes have one score, which is that of the larger. A regressor's has no class."""
    classes = _format_labels(model._classes)
    if classes is None:
        return [None]
    return classes[-len(model.intercept_) :]


def _list_weights(model: Trainer, count: int | None) -> list[dict[str, Any]]:
    """Return the weights that are not 0, largest first, with indices as a data file has them."""
    weights = sp.coo_array(model._coefs)
    base = inputs.get_index_base(model)
    order = np.argsort(-abs(weights.data), kind="stable")[:count]
    entries = (part[order].tolist() for part in (weights.row, weights.col, weights.data))
    classes = _list_score_classes(model)
    names = getattr(model, "feature_names_in_", None)
    return [
        {
            "index": j + base,
            "name": None if names is None else str(names[j]),
            "class": classes[k],
            "weight": weight,
        }
        for k, j, weight in zip(*entries, strict=True)
    ]


def _list_intercepts(model: Trainer) -> list[dict[str, Any]]:
    """Return a row for each intercept. Having no index distinguishes it from any feature."""
    classes = _list_score_classes(model)
    return [
        {"index": None, "name": "(intercept)", "class": classes[k], "weight": b}
        for k, b in enumerate(model.intercept_.tolist())
    ]


def _abbreviate_list(value: Any) -> str:
    is_long = isinstance(value, list) and len(value) > SHOWN_CLASSES
    return f"{str(value[:SHOWN_CLASSES])[:-1]}, ... {len(value)} in all]" if is_long else str(value)


def _format_summary(metadata: dict[str, Any], weights: list[dict[str, Any]]) -> str:
    shown = {name: value for name, value in metadata.items() if not isinstance(value, dict | None)}
    lines = [f"{name:12}{_abbreviate_list(value)}" for name, value in shown.items()]
    lines.append("largest weights:" if weights else "no weights")
    if metadata["classes"]:
        line = "  {weight:+12.5g}  class {class}  index {index}  {name}"
    else:
        line = "  {weight:+12.5g}  index {index}  {name}"
    lines += [line.format_map(row | {"name": row["name"] or ""}).rstrip() for row in weights]
    return "\n".join(map(escape_unprintable, lines)) + "\n"

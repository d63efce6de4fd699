"""`sifs-rs path`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _paper as paper
from .._files.store import save
from .._files.tables import as_csv, as_json
from .._losses import REGRESSION
from .._model.path import SVMPath
from .._svm_path import svm_path
from .._validation.options import DEFAULT_ALPHA_RATIOS, DEFAULT_BETA_RATIOS
from . import inputs, outputs
from .arguments import UsageError
from .options import collect_library_options, get_given_options

MAX_AXIS_LENGTH = 100_000
COLUMNS = {
    "alpha": "alphas",
    "objective": "objectives",
    "gap": "gaps",
    "converged": "converged",
    "n_nonzero": "n_nonzero",
    "n_screened_features": "n_screened_features",
    "n_screened_zero": "n_screened_zero",
    "n_screened_one": "n_screened_one",
    "scaling_ratio": "scaling_ratios",
    "n_iter": "n_iter",
    "screening_seconds": "screening_seconds",
    "solving_seconds": "solving_seconds",
}


def run(arguments: Namespace) -> None:
    options = _collect_options(arguments)
    outputs.check_outputs(arguments)
    data = inputs.read_training_data(arguments)
    is_multiclass = arguments.loss not in REGRESSION and len(np.unique(data.y)) > 2
    if arguments.plot_kind == "rejection" and is_multiclass:
        raise UsageError("--plot-kind rejection needs at most two classes")
    path = svm_path(
        data.X,
        data.y,
        sample_weight=data.sample_weight,
        offset=data.offset,
        penalty_factor=data.penalty_factor,
        **options,
    )
    path = replace(path, index_base=data.base, feature_names=data.feature_names)
    if arguments.save:
        save(path, arguments.save)
    if arguments.plot:
        from .._plots import plot

        outputs.save_figure(plot(path, arguments.plot_kind), arguments.plot)
    inferred_format = "json" if (arguments.output or "").lower().endswith(".json") else "csv"
    with outputs.open_output(arguments.output) as stream:
        stream.write(
            as_json(list_path_records(path))
            if (arguments.format or inferred_format) == "json"
            else as_csv(list_path_records(path))
        )
        stream.flush()
    outputs.print_note(repr(path))


def list_path_records(path: SVMPath) -> list[dict[str, Any]]:
    """Return one row for each model."""
    columns = {"beta": path.betas.repeat(path.alphas.shape[1])}
    columns |= {title: getattr(path, name).ravel() for title, name in COLUMNS.items()}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _collect_options(arguments: Namespace) -> dict[str, Any]:
    options: dict[str, Any] = {
        "beta_ratios": DEFAULT_BETA_RATIOS,
        "alpha_ratios": DEFAULT_ALPHA_RATIOS,
    }
    if arguments.grid == "paper":
        options = {**paper.GRID, "fit_intercept": False}
        if arguments.loss not in (None, "smoothed_hinge"):
            options["gamma"] = "auto"
    options |= collect_library_options(arguments)
    for name in ("beta", "alpha"):
        options[f"{name}_ratios"] = _build_axis(arguments, name, options[f"{name}_ratios"])
    if arguments.save == "-":
        raise UsageError("--save needs a file; standard output is for the table")
    if arguments.plot_kind and not arguments.plot:
        raise UsageError("--plot-kind needs --plot FILE")
    if arguments.plot_kind == "rejection" and arguments.screening in (None, "auto", "none"):
        raise UsageError("--plot-kind rejection needs --screening sifs, features or samples")
    return options


def _build_axis(arguments: Namespace, name: str, default: Any) -> Any:
    """Return the ratios as listed, or log-spaced between bounds that default to the grid's."""
    listed = getattr(arguments, f"{name}_ratios")
    spacing = {
        f"{name}_ratio_max": default.max(),
        f"{name}_ratio_min": default.min(),
        f"n_{name}s": len(default),
    }
    changed = get_given_options(arguments, *spacing)
    if not changed:
        return default if listed is None else listed
    if listed is not None:
        raise UsageError(f"--{name}-ratios lists the values, and takes no bounds or size")
    max_ratio, min_ratio, count = (spacing | changed).values()
    if min_ratio > max_ratio:
        raise UsageError(
            f"--{name}-ratio-min ({min_ratio:g}) is above --{name}-ratio-max ({max_ratio:g})"
        )
    if count > MAX_AXIS_LENGTH:
        raise UsageError(f"--n-{name}s may be at most {MAX_AXIS_LENGTH}")
    return np.geomspace(max_ratio, min_ratio, count)

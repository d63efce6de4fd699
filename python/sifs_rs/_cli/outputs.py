"""The outputs of the commands, and their validation before the work starts."""

import os
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._files.atomic import atomic_writer, check_writable, get_file_id, is_special_file
from .._text import escape_unprintable
from .arguments import UsageError
from .options import get_given_options
from .overwrite import FileKind, check_replaceable

INPUTS = ("data", "model", "sample_weight", "offset", "penalty_factor", "feature_names")
OUTPUTS = ("output", "save", "plot")
# By command and flag. Predictions and tables are "other content".
OUTPUT_KINDS: dict[tuple[str, str], FileKind] = {
    ("train", "output"): "a model",
    ("path", "save"): "a model",
    ("export", "output"): "an exported model",
}


def resolve_sink(name: str | None) -> Any:
    return sys.stdout.buffer if name in (None, "-") else name


def open_output(name: str | None) -> AbstractContextManager[BinaryIO]:
    return atomic_writer(resolve_sink(name))


def print_note(message: str) -> None:
    print(escape_unprintable(message, keep="\n"), file=sys.stderr)


def check_outputs(arguments: Namespace) -> None:
    """Raise before the work starts if an output cannot be written."""
    inputs = get_given_options(arguments, *INPUTS).values()
    used_files = {get_file_id(name) for name in inputs if name != "-" and os.path.isfile(name)}
    if "-" in inputs:
        with suppress(OSError):
            status = os.fstat(sys.stdin.fileno())
            used_files.add((status.st_dev, status.st_ino))
    for flag, name in get_given_options(arguments, *OUTPUTS).items():
        if name != "-" and not is_special_file(name):
            if (file := get_file_id(name)) in used_files:
                raise UsageError(f"{name} is named twice, and writing it would lose the other file")
            used_files.add(file)
            check_writable(name)
            # A plot's name must have the suffix of an image, which no data file or model has.
            if flag != "plot" and not arguments.force:
                kind = OUTPUT_KINDS.get((arguments.command, flag), "other content")
                check_replaceable(name, kind)
    if get_given_options(arguments, "plot"):
        from .._plots.canvas import require_pyplot

        try:
            pyplot = require_pyplot()
        except ImportError as error:
            raise UsageError(error) from None
        pyplot.switch_backend("agg")
        if _get_figure_format(arguments.plot) not in ("png", "pdf", "svg", "jpg", "jpeg", "eps"):
            raise UsageError(f"--plot {arguments.plot}: the name must end in .png, .pdf or .svg")


def _get_figure_format(name: str) -> str:
    return Path(name).suffix[1:].lower()


def save_figure(figure: Any, name: str) -> None:
    with open_output(name) as stream:
        figure.savefig(stream, format=_get_figure_format(name), dpi=120)


def format_label(label: Any) -> int | str:
    """Return a class as a data file writes it."""
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    return str(label) if is_time or isinstance(label, str) else int(label)

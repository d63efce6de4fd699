"""The entry point. No slow import happens until a command runs."""

import os
import re
import signal
import sys
import warnings
from functools import partial
from importlib import import_module
from typing import Any

from .._files.atomic import OUT_OF_SPACE
from .._text import escape_unprintable
from .arguments import UsageError, make_parser

BAD_DATA = 1
BAD_USAGE = 2
INTERRUPTED = 130
# Messages from the library name its arguments, which are flags here.
FLAGS = {
    "beta_ratios": "--beta-ratios",
    "alpha_ratios": "--alpha-ratios",
    "max_iter": "--max-iter",
    "max_features": "--max-features",
    "standardize=True": "--standardize",
    "class_weight='balanced'": "--class-weight balanced",
    "cv='auto'": "--cv auto",
    "loss='logistic'": "--loss logistic",
    "tune_threshold=True": "--tune-threshold",
}
ARGUMENT = re.compile(rf"\b({'|'.join(map(re.escape, FLAGS))})(?!\w)")
# Phrases in the reader's errors which mean that the file is a table, not LIBSVM text.
TABLE_ERROR = re.compile("a CSV file|a dense table|header line must")
TABLE_HINT = (
    "\nIf it is a table, read it with pandas.read_csv. Then fit the frame in Python, or convert it "
    "with sklearn.datasets.dump_svmlight_file."
)


def main() -> int:
    arguments = make_parser().parse_args()
    warnings.showwarning = partial(_show_warning, set())
    # A job scheduler's SIGTERM should clean up temporary files as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        import_module(f".{arguments.command}", __package__).run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_stdout()
    except KeyboardInterrupt:
        return INTERRUPTED
    except UsageError as error:
        _print_message("error", error)
        return BAD_USAGE
    except OSError as error:
        name = error.filename or ("standard output" if error.errno in OUT_OF_SPACE else None)
        _print_message("error", f"{name}: {error.strerror}" if name else error)
        _discard_stdout()
        return BAD_DATA
    except (ValueError, MemoryError) as error:
        hint = TABLE_HINT if TABLE_ERROR.search(str(error)) else ""
        _print_message("error", f"{error}{hint}" or "out of memory")
        return BAD_DATA
    return 0


def _discard_stdout() -> None:
    """Keep Python from flushing to a broken stdout again, and printing an error, at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print_message(level: str, message: object) -> None:
    text = ARGUMENT.sub(lambda match: FLAGS[match[0]], escape_unprintable(message, keep="\n"))
    print(f"sifs-rs: {level}: {text}", file=sys.stderr)


def _show_warning(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    """Show each warning once. Python's own record is reset whenever a library changes a filter."""
    if str(message) not in shown:
        shown.add(str(message))
        _print_message("warning", message)

"""From flags to the library's arguments."""

from argparse import Namespace
from typing import Any

from .._losses import FIXED_GAMMA, REGRESSION
from .arguments import UsageError

LIBRARY_OPTIONS = (
    "loss",
    "gamma",
    "epsilon",
    "multi_class",
    "share_features",
    "relax",
    "bounds",
    "fit_intercept",
    "standardize",
    "tol",
    "max_iter",
    "screening",
    "first",
    "solver",
    "random_state",
    "n_jobs",
    "verbose",
)


def get_given_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the flags that this command has, and that were given."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def list_given_flags(arguments: Namespace, *names: str) -> list[str]:
    """Return the names from `get_given_options`, spelled as on the command line."""
    return [f"--{name.replace('_', '-')}" for name in get_given_options(arguments, *names)]


def collect_library_options(arguments: Namespace) -> dict[str, Any]:
    """Return the flags that are arguments of the library, after checking them against the loss."""
    options = get_given_options(arguments, *LIBRARY_OPTIONS, "class_weight")
    loss = options.get("loss", "smoothed_hinge")
    unsupported = ["epsilon"]
    if loss in REGRESSION:
        unsupported = ["class_weight", "multi_class", "share_features"]
    if loss in FIXED_GAMMA:
        unsupported.append("gamma")
    if flags := list_given_flags(arguments, *unsupported):
        raise UsageError(f"{flags[0]} cannot be combined with --loss {loss}")
    if loss == "smoothed_hinge" and options.get("gamma", 0) >= 1:
        raise UsageError(f"--gamma must be below 1 for the smoothed hinge, got {options['gamma']}")
    return options

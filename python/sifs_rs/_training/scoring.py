"""Validation of a search's `scoring`, and the metrics that the core computes."""

from typing import Any

from .. import _core
from .._losses import resolve_loss_alias
from .._validation.defaults import resolve_scoring
from .._validation.options import as_bool
from .._validation.task import Task

PROBABILITY_METRICS = ("neg_log_loss", "neg_brier_score")


def get_prediction_kind(task: Task) -> str:
    """Return the core's name for what a task predicts."""
    if task.classes is None:
        return "values"
    if task.is_multilabel:
        return "labels"
    if len(task.classes) > 2:
        return "classes"
    return (
        "one_or_not"
        if task.classes.dtype.kind in "biufO" and task.classes[1] == 1
        else "two_classes"
    )


def has_core_metric(search: Any, task: Task) -> bool:
    """Check a search's scoring, and return whether the core has it."""
    scoring = resolve_scoring(search)
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be None, a name or a scorer, got {scoring!r}")
    calibrates = as_bool(getattr(search, "calibrate", False), "calibrate")
    has_link = calibrates or resolve_loss_alias(search.loss) == "logistic"
    if task.classes is not None and scoring in PROBABILITY_METRICS and not has_link:
        raise ValueError(
            f"scoring={scoring!r} needs probabilities: use loss='logistic', or calibrate=True"
        )
    return not callable(scoring) and _core.has_native_scorer(scoring, get_prediction_kind(task))

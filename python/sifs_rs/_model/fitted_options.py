"""The resolved options that a model or a path stores."""

from typing import Any

from .._specs import LossSpec, OptionsSpec
from .._validation.task import Task

# A key of `_fitted_options`: the feature names were given to `save`, so X need not have them.
OPTIONAL_NAMES = "named_later"
# A key of `_fitted_options`: loss="auto" chose the logistic loss. The methods of an estimator
# depend on its parameters alone, so the model has no `predict_proba`.
AUTO_LOSS = "auto_loss"


def build_task_options(task: Task, options: OptionsSpec) -> dict[str, Any]:
    """Return `SVMPath.options`."""
    problems = task.problems
    fitted_options = build_fitted_options(
        problems.loss, task.is_joint, problems.fit_intercept, problems.standardize, options
    )
    if problems.coupling.shares_features:
        fitted_options["share_features"] = True
    if problems.offsets is not None:
        fitted_options["offset"] = True
    if options.relax:
        fitted_options["relax"] = True
    return fitted_options


def build_fitted_options(
    loss: LossSpec, joint: bool, fit_intercept: bool, standardize: bool, options: OptionsSpec
) -> dict[str, Any]:
    """Return the options that every model has."""
    return {
        "loss": loss.name,
        "gamma": loss.gamma,
        "epsilon": loss.epsilon,
        "multi_class": "joint" if joint else "ovr",
        "fit_intercept": bool(fit_intercept),
        "standardize": bool(standardize),
        "screening": options.screening,
        "tol": options.tol,
    }

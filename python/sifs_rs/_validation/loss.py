"""A loss and its parameters."""

from collections.abc import Callable
from typing import Any

from .._losses import FIXED_GAMMA
from .._specs import Floats, LossSpec
from .options import as_number, is_auto
from .robust import LocalTargets, compute_robust_std_dev

HINGE_GAMMA = 0.5
# In standard deviations of y: squared error for all but outliers.
REGRESSION_GAMMA = 3.0


def make_classification_loss(name: str, gamma: Any, epsilon: Any) -> LossSpec:
    if as_number(epsilon, "epsilon") != 0:
        raise ValueError(f"epsilon must be 0 for a classifier, got {epsilon!r}")
    return LossSpec(name, _resolve_gamma(name, gamma, lambda: HINGE_GAMMA), 0.0)


def make_regression_loss(
    name: str, gamma: Any, epsilon: Any, y: Floats, weights: Floats | None
) -> LossSpec:
    if name == "squared_error" and as_number(epsilon, "epsilon") != 0:
        raise ValueError("the loss 'squared_error' has no epsilon: use squared_epsilon_insensitive")

    def compute_default_gamma() -> float:
        targets = LocalTargets(y, weights)
        return REGRESSION_GAMMA * compute_robust_std_dev(targets, targets.compute_quantile(0.5))

    gamma = _resolve_gamma(name, gamma, compute_default_gamma)
    return LossSpec(name, gamma, as_number(epsilon, "epsilon"))


def _resolve_gamma(name: str, value: Any, default: Callable[[], float]) -> float:
    if is_auto(value):
        return FIXED_GAMMA[name] if name in FIXED_GAMMA else default()
    gamma = as_number(value, "gamma")
    if gamma != FIXED_GAMMA.get(name, gamma):
        raise ValueError(f"the loss {name!r} has no gamma to choose, got {gamma}")
    return gamma

"""The core's registry of losses. It imports nothing else, so the command starts quickly."""

from ._core import list_losses

_LOSSES = list_losses()

CLASSIFICATION = tuple(loss["name"] for loss in _LOSSES if loss["is_classification"])
REGRESSION = tuple(loss["name"] for loss in _LOSSES if not loss["is_classification"])
NOT_SMOOTH = tuple(loss["name"] for loss in _LOSSES if not loss["is_smooth"])
# The gamma of each loss whose smoothing width is not a parameter.
FIXED_GAMMA = {
    loss["name"]: loss["fixed_gamma"] for loss in _LOSSES if loss["fixed_gamma"] is not None
}
# The names that scikit-learn has for some of them.
ALIASES = {alias: loss["name"] for loss in _LOSSES for alias in loss["aliases"]}


def resolve_loss_alias(loss: object) -> object:
    """Return the canonical name of a loss. Any other value is returned for validation later."""
    return ALIASES.get(loss, loss) if isinstance(loss, str) else loss

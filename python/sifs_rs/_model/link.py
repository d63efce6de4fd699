"""Link functions from scores to probabilities: calibrated, or that of the logistic loss."""

from typing import NamedTuple, Self

import numpy as np

from .. import _core
from .._specs import Floats

# The attribute in which a model stores a fitted link, indexed by `Link.is_softmax`.
CALIBRATION_ATTRIBUTES = ("_sigmoids", "_softmax")
MIN_SLOPE = 1e-6


class Link(NamedTuple):
    coefs: Floats
    """The slope and the offset that turn each score into a logit, along the last axis."""
    is_softmax: bool = False
    """If not, each logit has its own sigmoid, and multiclass probabilities are then normalized."""

    @classmethod
    def from_core(cls, result: tuple[list[list[float]], bool]) -> Self:
        coefs, is_softmax = result
        return cls(np.array(coefs), is_softmax)

    def compute_logits(self, scores: Floats) -> Floats:
        return np.asarray(scores * self.coefs[..., 0] + self.coefs[..., 1])

    def compute_probabilities(self, scores: Floats, multilabel: bool, is_log: bool) -> Floats:
        """`scores` has a column for each class or label, or one for two classes."""
        maps = np.broadcast_to(self.coefs, (scores.shape[1], 2)).tolist()
        flat = _core.compute_probabilities(
            scores.ravel(), maps, self.is_softmax, multilabel, is_log
        )
        return flat.reshape(len(scores), max(2, len(maps)))

    def split_offsets(self) -> tuple[Floats, Self]:
        """Return a shift of each score, and the link with no offsets of the shifted scores."""
        # Constant scores give a slope of 0, which no shift could compensate for.
        slopes = np.where(self.coefs[:, 0] > 0, self.coefs[:, 0], MIN_SLOPE)
        coefs = np.column_stack([slopes, np.zeros(len(slopes))])
        return self.coefs[:, 1] / slopes, self._replace(coefs=coefs)

    def shift(self, shifts: Floats) -> Self:
        """Return the link that gives the same probabilities for scores that are `shifts` lower."""
        slopes, offsets = np.broadcast_to(self.coefs, (len(shifts), 2)).T
        return self._replace(coefs=np.column_stack([slopes, offsets + slopes * shifts]))

    def store_in(self, model: object) -> None:
        setattr(model, CALIBRATION_ATTRIBUTES[self.is_softmax], self.coefs)


LOGISTIC_LINK = Link(np.array([1.0, 0.0]))
SOFTMAX_LINK = LOGISTIC_LINK._replace(is_softmax=True)


def get_calibration(model: object) -> Link | None:
    """Return the link that was fitted for a model, if any was."""
    for is_softmax, name in enumerate(CALIBRATION_ATTRIBUTES):
        if name in vars(model):
            return Link(vars(model)[name], bool(is_softmax))
    return None

"""The convergence status of a set of models, and its warning."""

from typing import NamedTuple, Self

from .._specs import Booleans, Floats, Integers, OptionsSpec
from .._text import warn


class Convergence(NamedTuple):
    """The core returns this tuple for a search and for stability selection."""

    n_models: int
    n_failed: int
    max_gap: float
    max_failed_iterations: int

    @classmethod
    def from_models(cls, gaps: Floats, converged: Booleans, iterations: Integers) -> Self:
        failed = iterations[~converged]
        return cls(gaps.size, failed.size, float(gaps.max()), int(failed.max(initial=0)))

    def warn_if_unconverged(self, options: OptionsSpec, category: type[Warning]) -> None:
        """Warn once for all the models."""
        if self.n_failed:
            warn(
                f"{self.n_failed} of {self.n_models} models did not reach tol={options.tol:g}; the "
                f"worst gap is {self.max_gap:.2g}. {self._describe_stop_reason(options)}",
                category,
            )

    def _describe_stop_reason(self, options: OptionsSpec) -> str:
        if self.max_failed_iterations >= options.max_iter:
            return f"The solver stopped at {options.max_iter} iterations: raise max_iter."
        return f"The solver stalled after {self.max_failed_iterations} iterations: raise tol."

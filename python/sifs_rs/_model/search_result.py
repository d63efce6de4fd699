"""The result of a search: its scores, and the model at its best point."""

from typing import Any, NamedTuple, Self

from .._specs import Floats
from .._validation.task import Task
from .convergence import Convergence
from .cv_results import SearchTable
from .link import Link
from .results import Fit, read_fit


class SearchResult(NamedTuple):
    table: SearchTable
    fit: Fit
    convergence: Convergence
    """Of all the models that the search reports on, where `fit` covers only the final one."""
    calibration: Link | None
    is_calibrated_on_training_rows: bool
    thresholds: list[float] | None
    """The decision thresholds, if the core tuned them."""
    held_out_scores: list[tuple[Any, Floats]]
    """Each fold's test rows and their scores, if a Python scorer has to tune the thresholds."""

    @classmethod
    def from_core(cls, result: dict[str, Any], task: Task) -> Self:
        table = SearchTable.from_core(result)
        return cls(
            table=table,
            fit=read_fit(result["fitted"], task, *table.best_point),
            convergence=Convergence(*result["convergence"]),
            calibration=None
            if result["calibration"] is None
            else Link.from_core(result["calibration"]),
            is_calibrated_on_training_rows=result["is_calibrated_on_training_rows"],
            thresholds=result["thresholds"],
            held_out_scores=result["held_out"],
        )

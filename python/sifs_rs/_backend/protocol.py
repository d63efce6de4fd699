"""What a fit needs of its training data, wherever the rows are stored."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .._model.results import Fit
from .._specs import GridSpec, Indices, OptionsSpec, SearchSpec
from .._validation.options import is_auto
from .._validation.statistics import ColumnStatistics
from .._validation.task import Data, Task
from .progress import ProgressCallback

# Takes a function that computes the column statistics, and whether y is multiclass or multilabel.
type OptionResolver = Callable[[Callable[[], ColumnStatistics], bool, bool], dict[str, Any]]


class ProblemOptions(NamedTuple):
    """The options that define a problem, apart from its data and its penalties."""

    task_options: dict[str, Any]
    """Keyword arguments of `make_task`. The loss must not be "auto"."""
    class_weight: Any = None
    resolve_auto: OptionResolver | None = None
    """Returns the entries of `task_options` that depend on the data."""


class Splitters(NamedTuple):
    """The functions of scikit-learn that folds need."""

    check_cv: Callable[[Any], Any]
    """Returns the splitter of a splitter or of a list of splits."""
    check_groups: Callable[[Any], Any]
    """Returns `groups` as an array."""
    get_k_fold: Callable[[bool, bool], Any]
    """Returns the splitter class for whether folds are stratified, and whether they are grouped."""
    hash_keys: Callable[[Any], Any]
    """Returns an unsigned hash of each int32. Dask workers call it."""


class FoldOptions(NamedTuple):
    """The options that define the folds of a search."""

    cv: Any
    groups: Any
    seed: int
    metadata: dict[str, Any]
    """The metadata that was routed to the splitter."""
    data: Data
    """The data before validation, since a splitter may read the index of a data frame."""
    warns: bool
    """Whether to warn of splits that are skipped."""
    is_sequential: bool
    """Whether the folds are contiguous in the order of the rows."""
    get_splitters: Callable[[], Splitters]
    """Not called for local data with cv="auto" and no groups."""

    @property
    def is_default(self) -> bool:
        """Whether the folds are random samples of the rows, which the caller has not chosen."""
        return is_auto(self.cv) and self.groups is None


class Folds(Protocol):
    """The folds of a search."""

    is_validated: bool
    """False if there are too few rows for any split, so that the only fold has no held-out rows."""

    def __len__(self) -> int: ...

    def count_needed_folds(self) -> int:
        """Return how many of the first folds suffice to rank points by a mean over the rows."""

    def activate_folds(self, span: tuple[int, int] | None) -> Any:
        """Activate the range `span` of the folds or, if it is None, the folds of `cv="auto"`.

        The core calls this, and reads the description of the active folds that it returns.
        """

    def compute_training_fraction(self) -> float:
        """Return the fraction of the total weight that a fold trains on, averaged over folds."""


class Backend(Protocol):
    """Validated training data, and the calls into the core that read it."""

    task: Task
    """The problem, with class weights applied. On Dask it has placeholder rows."""

    @property
    def n_rows(self) -> int: ...

    def count_weighted_rows(self) -> int:
        """Return the number of rows whose weight is not 0."""

    def fit_paths(
        self, grid: GridSpec, options: OptionsSpec, on_progress: ProgressCallback | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Fit a grid on all the rows. Return the core's resolved grid and its models."""

    def make_folds(self, options: FoldOptions) -> Folds: ...

    def search(self, spec: SearchSpec, on_progress: ProgressCallback | None) -> dict[str, Any]:
        """Cross-validate on the folds from `make_folds`, and refit the best point."""

    def find_support(self, fit: Fit) -> Indices | Callable[[], Indices]:
        """Return the support vectors or, for remote data, a function that computes them."""

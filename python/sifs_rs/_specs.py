"""The arguments of the compiled module, which reads these tuples by field name."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.intp]
Booleans = NDArray[np.bool_]
# The unit of a penalty. "max" is beta_max or alpha_max. "robust" is computed without outliers.
# "robust_limited" is that value, limited so that the rarest of several classes keeps some features.
Unit = Literal["absolute", "max", "robust", "robust_limited"]


class MatrixSpec(NamedTuple):
    """Contiguous, aligned arrays. `layout` is "csr", "csc", "dense" or "dense_by_columns"."""

    layout: str
    shape: tuple[int, int]
    offsets: NDArray[np.uintp]
    indices: NDArray[np.uint32]
    values: NDArray[np.floating[Any]]


class LossSpec(NamedTuple):
    name: str
    gamma: float
    epsilon: float


class CouplingSpec(NamedTuple):
    """How the problems of the classes are coupled."""

    has_joint_loss: bool = False
    """Whether the logistic loss is the multinomial one."""
    shares_features: bool = False
    """Whether the penalty takes the coefficients of a feature as a group."""


class BoundsSpec(NamedTuple):
    """For each of the core's columns. Either may be infinite."""

    lower: Floats
    upper: Floats


class ProblemsSpec(NamedTuple):
    """One problem, or a one-vs-rest problem for each class or label."""

    matrix: MatrixSpec
    targets: Floats
    """Labels of ±1, real numbers or, if `joint`, class numbers. Empty if there are `class_rows`."""
    class_rows: tuple[NDArray[np.uintp], NDArray[np.uint32]] | None
    """The rows of each class or label, as the offsets and indices of a CSC matrix."""
    joint: bool
    """Whether it is the joint SVM, which is one problem for all the classes."""
    sample_weight: Floats | None
    penalty_factor: Floats | None
    fit_intercept: bool
    standardize: bool
    loss: LossSpec
    unpenalized: tuple[int, ...] = ()
    warm_starts: MatrixSpec | None = None
    """A row of starting coefficients for each problem."""
    coupling: CouplingSpec = CouplingSpec()
    bounds: BoundsSpec | None = None
    offsets: Floats | None = None
    """Added to each row's score. In regression they are already subtracted from `targets`."""


class RowsSpec(NamedTuple):
    """The per-row arguments of a search in memory."""

    class_indices: NDArray[np.uint32] | None
    """If each row has one class: its index, or a larger one for a label with no weight."""
    n_classes: int
    weights: Floats
    """The sample weights without class weights."""
    score_weights: Floats
    """The weights by which held-out scores are averaged."""
    has_class_weights: bool


class SplitSpec(NamedTuple):
    """The weight of each row in a fold's training, and the rows that it tests on."""

    weights: Floats
    test: NDArray[np.uint32]


class ShardSpec(NamedTuple):
    """Checked blocks of rows, with vectors over all of them."""

    blocks: list[MatrixSpec]
    labels: Floats
    """Real targets, or label indices."""
    weights: Floats
    offsets: Floats | None
    counts: NDArray[np.uint8]
    """How often each fold trains on each row: a (folds, rows) array, flattened."""
    factors: list[list[float]]
    """Multipliers of the sample weights, by label: a list for all rows, then one for each fold."""
    classes: list[int]
    """The label index of each class."""
    loss: LossSpec
    coupling: CouplingSpec


class TargetsSpec(NamedTuple):
    """Statistics of regression targets."""

    min: float
    max: float
    mean: float
    std_dev: float
    robust_std_dev: float
    """The standard deviation without outliers."""


class SetupSpec(NamedTuple):
    """The problem on a cluster, as known before the solver's first pass over the rows."""

    loss: LossSpec
    coupling: CouplingSpec
    bounds: BoundsSpec | None
    has_offsets: bool
    fit_intercept: bool
    standardize: bool
    penalty_factor: Floats
    positive_fractions: list[float]
    """In classification, each problem's weight fraction of positive labels."""
    targets: TargetsSpec | None
    rows_per_worker: float


class GridSpec(NamedTuple):
    """`alphas` has one row for each beta, or one for all."""

    betas: list[float]
    beta_unit: Unit
    alphas: list[list[float]]
    alpha_unit: Unit
    reports_maxima: bool = True
    """Whether to compute beta_max and alpha_max even if the units are absolute."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.betas), len(self.alphas[0])

    @property
    def explicit_axes(self) -> list[str]:
        """The penalties whose values are given, and not chosen by a search."""
        units = {"beta": self.beta_unit, "alpha": self.alpha_unit}
        return [name for name, unit in units.items() if unit != "robust"]


class OptionsSpec(NamedTuple):
    screening: str
    first: str
    solver: str
    tol: float
    max_iter: int
    keep_dual: bool
    seed: int
    verbose: int
    polish: bool = False
    """Whether to continue past `tol`: to 1% of the objective and, if cheap, to the optimum."""
    keep_scores: bool = False
    """Whether to return the training scores, or a summary if there are several for each row."""
    relax: bool = False


class SearchSpec(NamedTuple):
    grid: GridSpec
    options: OptionsSpec
    cv_tol: float | None
    n_folds: int
    scoring: str | None
    prediction: str
    has_default_scoring: bool
    """If so, class weights weigh the score, and an R² is ranked by the validation loss."""
    one_standard_error: bool
    max_features: int | None
    n_features: int
    l1_ratios: list[float]
    """If there are any, the search varies only the strength at each, and ignores the grid."""
    fold_factor: float
    """Multiplies the penalties on a fold, so that C means the same on fewer rows."""
    calibrates: bool
    tunes_thresholds: bool
    folds: Any
    """A `Folds`. The core calls its `use` to select folds."""
    scorer: Any
    """None if the core computes the metric. Otherwise it calls `score` and `score_constant`."""


class SelectionSpec(NamedTuple):
    alpha: float
    n_features: int
    n_subsamples: int
    groups: NDArray[np.uint32]
    strata: NDArray[np.uint32]

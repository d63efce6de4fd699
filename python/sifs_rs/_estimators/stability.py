"""`StabilitySelector`."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from .._backend.fit import count_selections
from .._backend.local import LocalBackend
from .._docstrings import expand_docstring
from .._model.convergence import Convergence
from .._model.fitted import INPUT_ATTRIBUTES
from .._model.grid import resolve_grid
from .._specs import Booleans, SelectionSpec
from .._text import warn
from .._validation.frames import resolve_column_indices
from .._validation.matrix import reject_dask, spec_to_array, to_numpy
from .._validation.options import as_integer, as_number, count_threads, is_auto
from .._validation.task import Data, Task
from .ordinal import has_ordinal_labels
from .single import SingleFit
from .subsamples import stratify_groups
from .svc import SparseSVC
from .svr import SparseSVR

# With more distinct integers than this in y, a warning says how they were interpreted.
MAX_SILENT_CLASSES = 20
# A column whose range is this many times the median column's is taken to be in other units.
MAX_RANGE_RATIO = 5


@expand_docstring
class StabilitySelector(SelectorMixin, AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """Select the features that are chosen on most random half-samples.

    This is stability selection (Meinshausen and Bühlmann, 2010) on complementary pairs (Shah and
    Samworth, 2013). Each half is stratified by class, and does not split `groups`.

    Parameters
    ----------
    n_features : int or "auto", default="auto"
        The maximum number of features that one half may choose. Its `beta` is lowered until the
        model would have more. Columns that have no L1 penalty are not counted, and are always kept.
        "auto" is the largest count for which `expected_false_` is at most 1, and at least 1.
    n_subsamples : int, default=100
        The number of halves to fit, at least 2.
    threshold : float, default=0.6
        The fraction of the halves that must choose a feature. It must be above 1/2.
    estimator : SparseSVC or SparseSVR, default=None
        Gives `alpha`, the loss and the other options. Its `beta` and `relax` are not used.
        None is `SparseSVC(standardize=True)`, or `SparseSVR(standardize=True)` for real targets and
        for integers on which the columns depend linearly, such as ratings.
    n_jobs : int, default=None
        The number of threads, which does not change the result. None takes the estimator's.
    $random_state

    Attributes
    ----------
    frequencies_ : ndarray of shape (n_features_in_,)
        The fraction of the halves that chose each feature.
    expected_false_ : float
        `n_features² / ((2·threshold - 1)·p)`, where p counts the penalized columns. It bounds the
        expected number of noise features selected, if they are exchangeable and the rows, or
        their groups, are independent.
    $input_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sifs_rs import StabilitySelector
    >>> X, y = make_regression(200, 20, n_informative=3, noise=1, random_state=0)
    >>> selector = StabilitySelector(n_features=3, n_subsamples=20).fit(X, y)
    >>> selector.get_support(indices=True)
    array([ 0, 13, 17])
    >>> selector.transform(X).shape
    (200, 3)
    """

    # Metadata routing passes `groups` by default, as it does to group splitters.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_features: int | Literal["auto"] = "auto",
        n_subsamples: int = 100,
        threshold: float = 0.6,
        estimator: SingleFit | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_features = n_features
        self.n_subsamples = n_subsamples
        self.threshold = threshold
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.random_state = random_state

    @expand_docstring
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Count how often each feature is chosen.

        Parameters
        ----------
        $local_X
        $y
        sample_weight : float or array-like of shape (n_samples,), default=None
            A row keeps its weight in the half that it joins.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as the samples of a patient, join the same half.

        Returns
        -------
        self
            The fitted selector.
        """
        n_subsamples = as_integer(self.n_subsamples, "n_subsamples", 2)
        threshold = self._check_threshold()
        reject_dask(X, "StabilitySelector")
        X, y, sample_weight, groups = map(to_numpy, (X, y, sample_weight, groups))
        model, task = self._prepare_estimator(X, y, sample_weight)
        unpenalized = _find_unpenalized(model, task)
        n_penalized = task.features.n_features - len(unpenalized)
        if is_auto(self.n_features):
            max_selected = max(1, math.isqrt(int((2 * threshold - 1) * n_penalized + 1e-9)))
        else:
            max_selected = as_integer(self.n_features, "n_features", 1)
        strata = stratify_groups(task, groups)
        n_threads = count_threads(model.n_jobs if self.n_jobs is None else self.n_jobs)
        options = model._make_solver_options()._replace(polish=False, relax=False)
        point = model._build_grid(task.total_weight)
        alpha = point.alphas[0][0]
        if point.alpha_unit != "absolute":
            alpha = float(resolve_grid(task, point, n_threads).alphas[0, 0])
        spec = SelectionSpec(
            alpha, min(max_selected, task.features.n_features), n_subsamples, *strata
        )
        counts, convergence = count_selections(task, options, spec, n_threads)

        columns = task.features.columns
        core_frequencies = counts / n_subsamples
        _warn_if_scales_differ(task, core_frequencies >= threshold)
        frequencies = np.zeros(task.features.n_features)
        if columns is None:
            frequencies[:] = core_frequencies
        else:
            frequencies[columns] = core_frequencies
        frequencies[unpenalized] = 1
        for name in INPUT_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(
            {name: vars(model)[name] for name in vars(model).keys() & INPUT_ATTRIBUTES}
        )
        self.frequencies_ = frequencies
        self.expected_false_ = (
            max_selected**2 / ((2 * threshold - 1) * n_penalized) if n_penalized else 0.0
        )
        Convergence(*convergence).warn_if_unconverged(options, ConvergenceWarning)
        return self

    def _check_threshold(self) -> float:
        if not 0.5 < (threshold := as_number(self.threshold, "threshold")) <= 1:
            raise ValueError(f"threshold must be above 1/2 and at most 1, got {threshold}")
        return threshold

    def _prepare_estimator(self, X: Any, y: Any, sample_weight: Any) -> tuple[SingleFit, Task]:
        def prepare_task(model: SingleFit) -> tuple[SingleFit, Task]:
            # The estimator's own beta would change what "auto" means for its other options.
            model.set_params(beta="auto", random_state=self.random_state)
            # Softmax would couple the classes in each of the many fits.
            if is_auto(getattr(model, "multi_class", None)):
                model.set_params(multi_class="ovr")
            data, problem = model._validate_training_data(Data(X, y, sample_weight, None))
            return model, LocalBackend(data, problem, n_threads=1).task

        if self.estimator is not None:
            return prepare_task(self._clone_estimator())
        if y is not None and type_of_target(y, "y") == "continuous":
            return prepare_task(SparseSVR(standardize=True))
        classifier, task = prepare_task(SparseSVC(standardize=True))
        is_ordinal = has_ordinal_labels(task)
        if (
            task.n_scores > MAX_SILENT_CLASSES
            and not task.is_multilabel
            and task.y.dtype.kind in "iuf"
        ):
            warn(
                f"y has {task.n_scores} distinct integers, which were read as "
                f"{'regression targets' if is_ordinal else 'classes'}. For classes, pass "
                "estimator=SparseSVC(standardize=True); for regression, estimator=SparseSVR()."
            )
        return prepare_task(SparseSVR(standardize=True)) if is_ordinal else (classifier, task)

    def _clone_estimator(self) -> SingleFit:
        if not isinstance(self.estimator, SingleFit):
            raise ValueError(
                f"estimator must be a SparseSVC or a SparseSVR, not a "
                f"{type(self.estimator).__name__}; of a fitted search, pass its best_estimator_"
            )
        model: SingleFit = clone(self.estimator)
        return model

    def _get_support_mask(self) -> Booleans:
        check_is_fitted(self)
        return np.asarray(self.frequencies_ >= self._check_threshold())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _find_unpenalized(model: SingleFit, task: Task) -> list[int]:
    """Return the user's columns that have no L1 penalty."""
    features = task.features
    names = getattr(model, "feature_names_in_", None)
    unpenalized = resolve_column_indices(model.unpenalized, names, features.n_features)
    if (factors := task.problems.penalty_factor) is None:
        return unpenalized
    without_l1 = np.flatnonzero(factors == 0)
    return sorted(
        {
            *unpenalized,
            *(without_l1 if features.columns is None else features.columns[without_l1]).tolist(),
        }
    )


def _warn_if_scales_differ(task: Task, is_selected: Booleans) -> None:
    """Warn if a selected column has a far larger range than most, and no penalty compensates."""
    problems = task.problems
    if problems.standardize or problems.penalty_factor is not None or not is_selected.any():
        return
    X = spec_to_array(task.features.spec)
    high = X.max(axis=0).astype(np.float64)
    ranges = high - X.min(axis=0)
    ranges = np.ravel(ranges.toarray() if sp.issparse(ranges) else ranges)
    ratio = ranges[is_selected].max() / np.median(ranges[ranges > 0]) if ranges.any() else 0
    if ratio > MAX_RANGE_RATIO:
        warn(
            f"A selected column has {ratio:.0f} times the range of the median column. Such "
            "columns are chosen even if they are noise, so expected_false_ does not hold: give "
            "the estimator standardize=True."
        )

"""A task: the matrix, its targets and weights, checked against each other."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._losses import CLASSIFICATION, NOT_SMOOTH, REGRESSION, resolve_loss_alias
from .._specs import CouplingSpec, Floats, MatrixSpec, ProblemsSpec
from .bounds import as_bounds
from .columns import take_columns
from .frames import align_to_columns, get_column_names, resolve_column_indices
from .loss import make_classification_loss, make_regression_loss
from .matrix import Features, as_features, as_spec, drop_empty_columns
from .options import as_bool, check_choice
from .vectors import (
    as_labels,
    as_offsets,
    as_sample_weight,
    as_targets,
    as_weights,
    check_offset,
    find_class_indices,
    find_classes,
)


class Data(NamedTuple):
    """The data arguments of a fit."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any


@dataclass(frozen=True)
class Task:
    features: Features
    y: Any
    """A vector or, for multilabel data, a CSR indicator matrix."""
    classes: NDArray[Any] | None
    """None in regression. Labels are numbered from 0."""
    multi_class: str
    problems: ProblemsSpec
    share_features: bool = False
    """As the user gave it. With two classes it is ignored, and unset in `problems.coupling`."""
    total_weight: float = np.nan
    """The total weight of the rows, which is the n of 1/(C·n)."""

    @property
    def is_multilabel(self) -> bool:
        return bool(sp.issparse(self.y))

    @property
    def is_single_label(self) -> bool:
        """Whether each row has one class: the task is binary or multiclass."""
        return self.classes is not None and not self.is_multilabel

    @property
    def is_joint(self) -> bool:
        """Whether one loss takes the scores of all the classes."""
        return self.problems.joint or self.problems.coupling.has_joint_loss

    @property
    def n_rows(self) -> int:
        return self.features.spec.shape[0]

    @property
    def n_scores(self) -> int:
        """How many scores a row gets from one model."""
        return int(self.y.shape[1]) if self.is_multilabel else count_scores(self.classes)

    @property
    def n_problems(self) -> int:
        return 1 if self.problems.class_rows is None else self.n_scores

    def with_weights(self, weights: Floats | None) -> Self:
        """Return the task under other sample weights, which may leave fewer classes."""
        classes = class_rows = None
        joint = False
        targets = np.zeros(0)
        is_softmax = self.multi_class == "joint" and self.problems.loss.name == "logistic"
        if self.problems.loss.name in REGRESSION:
            offsets = self.problems.offsets
            targets = self.y if offsets is None else self.y - offsets
        elif self.is_multilabel:
            classes = np.arange(self.y.shape[1])
            by_label = self.y.tocsc()
            class_rows = by_label.indptr.astype(np.uintp), by_label.indices.astype(np.uint32)
        elif len(classes := find_classes(self.y, weights)) == 2:
            targets = np.where(self.y == classes[1], 1.0, -1.0)
        elif self.multi_class == "joint" and not is_softmax:
            joint = True
            # A label with no weight has the index -1. Its rows are ignored, so any index is valid.
            targets = np.maximum(find_class_indices(self.y, classes), 0).astype(np.float64)
        else:
            class_indices = find_class_indices(self.y, classes)
            # The rows whose label has no weight come first, and are dropped.
            ends = np.cumsum(np.bincount(class_indices + 1))
            rows = np.argsort(class_indices, kind="stable")[ends[0] :]
            class_rows = (ends - ends[0]).astype(np.uintp), rows.astype(np.uint32)
        problems = self.problems._replace(
            sample_weight=weights,
            targets=targets,
            class_rows=class_rows,
            joint=joint,
            coupling=CouplingSpec(
                has_joint_loss=is_softmax and class_rows is not None,
                shares_features=self.share_features and class_rows is not None,
            ),
        )
        return replace(self, classes=classes, problems=problems)

    def _as_warm_starts(self, coefs: sp.csr_array) -> MatrixSpec:
        """Convert coefficients on the user's columns, a row for each score, for the core."""
        if self.features.columns is not None:
            coefs = take_columns(coefs, self.features.columns)
        return as_spec(sp.csr_array(coefs.reshape(self.n_problems, -1), dtype=np.float64))

    def with_warm_start(self, coefs: sp.csr_array) -> Self:
        return replace(
            self, problems=self.problems._replace(warm_starts=self._as_warm_starts(coefs))
        )


def count_scores(classes: NDArray[Any] | None) -> int:
    """Return how many scores a row gets from one model."""
    return 1 if classes is None or len(classes) == 2 else len(classes)


def as_penalty_factors(
    penalty_factor: Any, names: NDArray[Any] | None, features: Features
) -> Floats | None:
    if penalty_factor is None:
        return None
    factors = as_weights(
        align_to_columns(penalty_factor, names, features.n_features, "penalty_factor", 1.0),
        "penalty_factor",
    )
    return features.select(factors, "penalty_factor")


def make_task(
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    penalty_factor: Any,
    fit_intercept: Any,
    standardize: Any,
    loss: Any,
    gamma: Any,
    epsilon: Any = 0.0,
    multi_class: Any = "ovr",
    names: NDArray[Any] | None = None,
    multilabel: bool = False,
    unpenalized: Any = None,
    share_features: Any = False,
    bounds: Any = None,
    offset: Any = None,
) -> Task:
    """`names` are those of X's columns, if it had any before it became an array.

    With `multilabel`, y is as `as_label_matrix` returns it.
    """
    loss = check_choice(resolve_loss_alias(loss), "loss", *CLASSIFICATION, *REGRESSION)
    is_regression = loss in REGRESSION
    features = X if isinstance(X, Features) else as_features(X)
    n_rows = features.spec.shape[0]
    if not multilabel:
        y = (as_targets if is_regression else as_labels)(y, n_rows)
    elif y.shape[0] != n_rows:
        raise ValueError(f"y has {y.shape[0]} rows, but X has {n_rows}")
    weights = as_sample_weight(sample_weight, n_rows)
    offsets = as_offsets(offset, n_rows)
    if is_regression:
        loss = make_regression_loss(
            loss, gamma, epsilon, y if offsets is None else y - offsets, weights
        )
    else:
        loss = make_classification_loss(loss, gamma, epsilon)
    problems = ProblemsSpec(
        matrix=features.spec,
        targets=np.zeros(0),
        class_rows=None,
        joint=False,
        sample_weight=None,
        penalty_factor=None,
        fit_intercept=as_bool(fit_intercept, "fit_intercept"),
        standardize=as_bool(standardize, "standardize"),
        loss=loss,
        offsets=offsets,
    )
    multi_class = check_choice(multi_class, "multi_class", "ovr", "joint")
    if multilabel and multi_class == "joint":
        raise ValueError("multi_class='joint' needs one class for each row, but y is multilabel")
    shares_features = as_bool(share_features, "share_features")
    task = Task(features, y, None, multi_class, problems, shares_features).with_weights(weights)
    if task.n_scores > 1:
        features = drop_empty_columns(features)
    if names is None and any(x is not None for x in (penalty_factor, unpenalized, bounds)):
        names = get_column_names(X)
    factors = as_penalty_factors(penalty_factor, names, features)
    unpenalized_indices = features.find_core_indices(
        resolve_column_indices(unpenalized, names, features.n_features)
    )
    problems = task.problems._replace(
        matrix=features.spec,
        penalty_factor=factors,
        unpenalized=unpenalized_indices,
        bounds=as_bounds(bounds, names, features, unpenalized_indices),
    )
    task = replace(task, features=features, problems=problems)
    check_combination(task)
    return task


def check_combination(task: Task) -> None:
    """Raise `ValueError` for an unsupported combination of options."""
    problems = task.problems
    is_shared = problems.coupling.shares_features
    check_offset(problems.offsets, False, task.n_scores)
    needs_smooth_loss = {
        "share_features=True": is_shared,
        "bounds": problems.bounds is not None,
        "offset": problems.offsets is not None and task.classes is not None,
    }
    for name, is_set in needs_smooth_loss.items():
        if is_set and problems.loss.name in NOT_SMOOTH:
            raise ValueError(f"{name} needs a smooth loss, which {problems.loss.name!r} is not")
    if problems.joint and (task.share_features or problems.bounds is not None):
        name = "share_features=True" if task.share_features else "bounds"
        raise ValueError(f"with multi_class='joint', {name} needs loss='logistic'")
    if is_shared and problems.bounds is not None:
        raise ValueError("bounds cannot be combined with share_features=True")

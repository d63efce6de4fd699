"""The strata by which `StabilitySelector` splits the rows in half, without splitting a group."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from .._text import escape_unprintable
from .._validation.task import Task
from .._validation.vectors import find_class_indices


class SubsampleStrata(NamedTuple):
    groups: NDArray[np.uint32]
    """For each row, the index of its group."""
    strata: NDArray[np.uint32]
    """For each group, its stratum. The groups of each stratum alternate between the halves."""


def stratify_groups(task: Task, groups: Any) -> SubsampleStrata:
    """Check that both halves can be fitted. With no `groups`, each row is a group of its own."""
    unit = "sample" if groups is None else "group"
    group_indices = _encode_groups(groups, task.n_rows)
    n_groups = int(group_indices.max()) + 1
    weights = task.problems.sample_weight
    rows = np.arange(task.n_rows) if weights is None else np.flatnonzero(weights)
    if np.ptp(group_indices[rows]) == 0:
        raise ValueError(f"X has 1 {unit} with weight, and two halves need two")
    if task.classes is None or task.is_multilabel:
        return SubsampleStrata(group_indices, np.zeros(n_groups, np.uint32))

    n_classes = len(task.classes)
    classes = find_class_indices(task.y[rows], task.classes)
    pairs = np.unique(group_indices[rows].astype(np.int64) * n_classes + classes)
    groups_per_class = np.bincount(pairs % n_classes)
    if groups_per_class.min() < 2 and task.n_problems == 1:
        label = escape_unprintable(task.classes[groups_per_class.argmin()])
        raise ValueError(f"the class {label} has 1 {unit}, and each half of the rows needs one")

    # A group's stratum is its lowest and highest class. With two classes, mixed groups then sort
    # between the pure ones, so the groups with either class are consecutive and reach both halves.
    first = np.full(n_groups, n_classes)
    last = np.zeros(n_groups, int)
    np.minimum.at(first, group_indices[rows], classes)
    np.maximum.at(last, group_indices[rows], classes)
    strata = np.unique(first * n_classes + last, return_inverse=True)[1]
    return SubsampleStrata(group_indices, strata.astype(np.uint32))


def _encode_groups(groups: Any, n_rows: int) -> NDArray[np.uint32]:
    if groups is None:
        return np.arange(n_rows, dtype=np.uint32)
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows")
    groups = check_array(groups, input_name="groups", ensure_2d=False, dtype=None)
    try:
        return np.asarray(np.unique(groups, return_inverse=True)[1], np.uint32)
    except TypeError:
        raise ValueError("groups must hold only numbers or only strings, none missing") from None

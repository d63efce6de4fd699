"""Splits of the rows, as weights: a fold is the one shared matrix with some weights at 0."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._specs import Floats, Indices
from .._text import warn
from .._validation.options import as_integer, is_auto
from .._validation.task import Task
from .._validation.vectors import find_class_indices
from .fold_assignment import assign_folds, find_rarest_labels, group_rows
from .protocol import FoldOptions

N_FOLDS = 5
MIN_ROWS_FOR_SORT_CHECK = 20
# The fraction of the ranks' variance left within folds: about 1 if shuffled, and 0.04 if sorted.
MAX_SORTED_VARIANCE_FRACTION = 0.4


class Fold(NamedTuple):
    """Row indices. Rows of weight 0 are in neither part."""

    train: Indices
    test: Indices

    def scale_weights(self, weights: Floats) -> Floats:
        return weights * np.bincount(self.train, minlength=len(weights))


def is_fold_count(cv: Any) -> bool:
    """Whether `cv` asks for scikit-learn's folds, in the order of the rows."""
    return cv is None or isinstance(cv, Integral)


def count_folds(cv: Any) -> int:
    return N_FOLDS if cv is None or is_auto(cv) else as_integer(cv, "cv", 2)


class TooFewRowsError(ValueError):
    """No split can be both trained and tested."""


def split_rows(
    options: FoldOptions,
    X: Any,
    y: Any,
    task: Task,
    weights: Floats,
    get_row_keys: Callable[[int], Floats],
) -> list[Fold]:
    """Return the splits that can be trained and tested, and warn of any others."""
    cv = options.cv
    groups = options.groups

    def as_folds(splits: list[Any]) -> tuple[list[Fold], list[Fold]]:
        folds = [
            Fold(*(_select_weighted_rows(selection, weights) for selection in split))
            for split in splits
        ]
        return folds, [f for f in folds if len(f.test) and _is_trainable(task, f.train)]

    if is_auto(cv):
        folds, usable = as_folds(_make_default_splits(task, options, weights, get_row_keys))
        # If only one class is tested, no model can score above the constant one.
        if usable and not _is_trainable(task, np.concatenate([fold.test for fold in usable])):
            usable = []
    elif is_fold_count(cv):
        n_folds = count_folds(cv)
        folds, usable = as_folds(
            _make_sequential_splits(n_folds, task, options, np.arange(len(weights)))
        )
        if len(usable) < len(folds) and not weights.all():
            folds, usable = as_folds(
                _make_sequential_splits(n_folds, task, options, np.flatnonzero(weights))
            )
    elif isinstance(cv, str):
        raise ValueError(f"cv must be 'auto', a number, a splitter or a list of splits, got {cv!r}")
    else:
        metadata = dict(options.metadata)
        groups = metadata.pop("groups", groups)
        folds, usable = as_folds(
            list(options.get_splitters().check_cv(cv).split(X, y, groups, **metadata))
        )
        if not folds:
            raise ValueError("cv gave no splits; a generator can only be used for one fit")
    if task.classes is None and options.is_sequential and groups is None:
        _warn_if_sorted(task.y, usable)
    if not usable:
        raise TooFewRowsError("there are too few rows, or too few of some class, to cross-validate")
    if options.warns:
        warn_if_splits_skipped(len(usable), len(folds))
    return usable


def warn_if_splits_skipped(n_usable: int, n_folds: int) -> None:
    if n_usable < n_folds:
        warn(
            f"{n_folds - n_usable} of {n_folds} splits were skipped, because they have too few "
            "rows with weight to train on two classes and to test. Set cv to splits that have more."
        )


def _is_trainable(task: Task, rows: Indices) -> bool:
    if len(rows) == 0:
        return False
    if not task.is_single_label:
        return True
    return bool((task.y[rows] != task.y[rows[0]]).any())


def count_max_folds(sizes: Indices, is_stratified: bool) -> int:
    """Return how many folds strata of these sizes allow. R² needs two rows in a fold."""
    return int(sizes.max() if is_stratified else sizes.sum() // 2)


def _make_sequential_splits(
    n_folds: int, task: Task, options: FoldOptions, rows: Indices
) -> list[Any]:
    """Return scikit-learn's `n_folds` folds of `rows`, or as many as they allow."""
    groups = options.groups
    strata = _find_strata(task, rows) if task.is_single_label else np.zeros(len(rows), np.intp)
    n_folds = min(n_folds, count_max_folds(np.bincount(strata), task.is_single_label))
    splitter = options.get_splitters().get_k_fold(task.is_single_label, groups is not None)
    if groups is not None:
        groups = _encode_groups(options, task, rows)
        n_folds = min(n_folds, int(groups.max()) + 1)
    if n_folds < 2:
        return []
    return [
        (rows[train], rows[test]) for train, test in splitter(n_folds).split(rows, strata, groups)
    ]


def _make_default_splits(
    task: Task, options: FoldOptions, weights: Floats, get_row_keys: Callable[[int], Floats]
) -> list[Any]:
    """Return the folds of `cv="auto"`."""
    seed = options.seed
    rows = np.flatnonzero(weights)
    strata = (
        find_rarest_labels(task.y[rows], weights[rows])
        if task.is_multilabel
        else _find_strata(task, rows)
    )
    if options.groups is None:
        ranks = group_rows(
            get_row_keys(seed)[rows], task.y[rows] if task.classes is None else strata
        )
        group_strata = np.empty(ranks.max() + 1, np.intp)
        group_strata[ranks] = strata
        n_folds = min(N_FOLDS, count_max_folds(np.bincount(group_strata), task.is_single_label))
        if n_folds < 2:
            return []
        folds = assign_folds(group_strata, n_folds, seed)[ranks]
        return [(rows[folds != k], rows[folds == k]) for k in range(n_folds)]

    _, first_rows, strata, sizes = np.unique(strata, True, True, True)
    groups = _encode_groups(options, task, rows)
    n_folds = min(
        N_FOLDS,
        count_max_folds(sizes, task.is_single_label),
        int(groups.max()) + 1,
        int(sizes.max()),
    )
    if n_folds < 2:
        return []
    # The splitters balance the folds and break ties by group number, so shuffle those numbers.
    groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    splitter = options.get_splitters().get_k_fold(task.classes is not None, True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(splitter(n_folds).split(rows, first_rows[strata], groups))
    return [(rows[train], rows[test]) for train, test in splits]


def _find_strata(task: Task, rows: Indices) -> Indices:
    """Return for each of `rows` the index of its class, or 0 in regression."""
    if task.classes is None:
        return np.zeros(len(rows), np.intp)
    indices = find_class_indices(task.y[rows], task.classes)
    # A label whose rows all have weight 0 is not among the classes, and has the index -1.
    return indices if indices.min() >= 0 else np.unique(task.y[rows], return_inverse=True)[1]


def _encode_groups(options: FoldOptions, task: Task, rows: Indices) -> Indices:
    groups = options.groups
    if len(groups) != task.n_rows:
        raise ValueError(f"groups has {len(groups)} entries, but X has {task.n_rows} rows")
    groups = options.get_splitters().check_groups(groups)[rows]
    names, indices = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise ValueError("groups has only one group, and cross-validation needs two")
    return np.asarray(indices)


def _warn_if_sorted(y: Floats, folds: list[Fold]) -> None:
    """Warn if the folds explain most of the variance of the targets' ranks."""
    from scipy.stats import rankdata

    n_rows = sum(len(fold.test) for fold in folds)
    if not n_rows:
        return
    ranks = rankdata(y)
    tested = np.concatenate([ranks[fold.test] for fold in folds])
    within = sum(ranks[fold.test].var() * len(fold.test) for fold in folds) / n_rows
    warn_if_folds_differ(within, tested.var(), n_rows, len(folds))


def warn_if_folds_differ(within: float, total: float, n_rows: int, n_folds: int) -> None:
    """Warn if the variance of the targets, or their ranks, `within` folds is far below `total`."""
    has_enough_rows = n_rows >= max(MIN_ROWS_FOR_SORT_CHECK, 4 * n_folds)
    if has_enough_rows and within < MAX_SORTED_VARIANCE_FRACTION * total:
        warn(
            "The rows are sorted by their target, or nearly so, and the folds are contiguous: "
            f"only {within / total:.0%} of the variance lies within folds, so the scores are too "
            "low. Set cv='auto'."
        )


def _select_weighted_rows(selection: Any, weights: Floats) -> Indices:
    try:
        rows = np.arange(len(weights))[np.asarray(selection) if len(selection) else slice(0)]
    except IndexError as cause:
        raise ValueError(
            f"cv returned a split that is not valid for the rows of X: {cause}"
        ) from None
    return np.asarray(rows[weights[rows] > 0])

"""The folds of `cv="auto"`, which depend on the content of the rows and not on their order.

Rows are sorted by stratum and then by key. Each run of as many rows as there are folds gives one to
each fold, in a random order. Copies of a row count as one, and so stay in one fold.
"""

from itertools import permutations
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._specs import Floats, Indices


def group_rows(keys: Floats, targets: NDArray[Any]) -> Indices:
    """Return the rank of each row in the order of its `keys`. Copies of a row share a rank.

    Equal rows also occur by chance where columns take few values. Those are independent samples,
    and in one fold they could not be predicted from the others. So equal rows count as copies only
    if they have one target, and each half of their columns occurs in no other row.
    """
    totals = keys.sum(axis=1)
    order = np.argsort(totals)
    is_first = np.append(True, np.diff(totals[order]) != 0)
    if not is_first.all():
        order = order[np.lexsort((targets[order], np.cumsum(is_first)))]
        starts = np.flatnonzero(is_first)
        ends = np.append(starts[1:], len(order)) - 1
        is_duplicate = targets[order[starts]] == targets[order[ends]]
        for half in keys[order[starts]].T:
            _, inverse, counts = np.unique(half, return_inverse=True, return_counts=True)
            is_duplicate &= (counts[inverse] == 1) & (half != 0)
        is_first |= ~is_duplicate[np.cumsum(is_first) - 1]
    ranks = np.empty_like(order)
    ranks[order] = np.cumsum(is_first) - 1
    return ranks


def assign_folds(strata: Indices, fold_count: int, seed: int) -> Indices:
    """Return a fold for each of some groups of rows, which are in the order of their keys."""
    # Strata are numbered by their first group, so that folds do not depend on the labels' values.
    first_groups = np.full(strata.max() + 1, len(strata))
    first_groups[strata[::-1]] = np.arange(len(strata))[::-1]
    # NumPy sorts small integers by radix.
    stratum_indices = np.argsort(np.argsort(first_groups)).astype(
        np.min_scalar_type(len(first_groups))
    )
    order = np.argsort(stratum_indices[strata], kind="stable")
    sizes = np.bincount(stratum_indices[strata])
    positions = np.arange(len(strata))
    ranks = positions - np.repeat(np.cumsum(sizes) - sizes, sizes)
    run_positions = ranks % fold_count
    orders = np.array(list(permutations(range(fold_count))))
    draws = np.random.default_rng(seed).integers(len(orders), size=len(strata))[
        positions - run_positions
    ]
    # A stratum's last run may be short. Those rows are assigned round-robin, to keep the folds
    # equal in size.
    is_partial_run = ranks - run_positions + fold_count > np.repeat(sizes, sizes)
    folds = np.empty_like(order)
    folds[order] = np.where(
        is_partial_run, (positions + seed % 60) % fold_count, orders[draws, run_positions]
    )
    return folds


def find_rarest_labels(labels: Any, weights: Floats) -> Indices:
    """Return for each row of a label matrix the stratum of its rarest label, or 0 for none."""
    by_frequency = np.argsort(-(weights / weights.max()) @ labels, kind="stable")
    rarity = 1 + np.argsort(by_frequency)
    by_rarity = sp.csr_array((rarity[labels.indices], labels.indices, labels.indptr), labels.shape)
    return np.asarray(by_rarity.max(axis=1).toarray().ravel(), np.intp)

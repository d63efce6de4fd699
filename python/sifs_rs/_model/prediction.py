"""Scores for any supported type of X, including Dask arrays."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._specs import Floats
from .._validation.dask_input import as_aligned_arrays
from .._validation.matrix import is_dask
from .._validation.vectors import add_offsets
from .linear import LinearPredictor


def compute_scores(
    X: Any, coefs: Any, intercepts: Floats, offset: Any = None, *vectors: Any
) -> tuple[Floats, list[Any]]:
    """Return `X @ coefs.T + intercepts + offset`, and `vectors` in memory, in the same row order.

    The scores have a column for each row of `coefs`.
    """
    if is_dask(X):
        scores, offset, *computed = _score_dask_array(X, coefs, intercepts, (offset, *vectors))
    else:
        scores = LinearPredictor(coefs, intercepts)(X)
        computed = list(vectors)
    return add_offsets(scores, offset), computed


def _score_dask_array(
    X: Any, coefs: Any, intercepts: Floats, vectors: tuple[Any, ...]
) -> list[Any]:
    """Return the scores of a Dask array, followed by `vectors`.

    They are computed in one call. Otherwise a source with no fixed row order, such as a shuffle,
    could give the rows and their labels in different orders.
    """
    import dask

    arrays = as_aligned_arrays(X, vectors)
    score = dask.delayed(partial(_score_block, sp.csr_array(coefs), intercepts))
    # Optimised separately, each array could take its own copy of the tasks that they share.
    optimize = not any(map(is_dask, arrays))
    blocks = [score(block) for block in X.to_delayed(optimize_graph=optimize).ravel()]
    parts = [
        list(array.rechunk(dict.fromkeys(range(1, array.ndim), -1)).to_delayed(False).ravel())
        for array in filter(is_dask, arrays)
    ]
    results = map(np.concatenate, dask.compute(blocks, *parts, optimize_graph=optimize))
    return [next(results), *(next(results) if is_dask(array) else array for array in arrays)]


def score_batches(X: Any, coefs: Any, intercepts: Floats) -> Iterator[Floats]:
    """Yield the scores in batches of rows, to bound the memory of a multilabel model."""
    if is_dask(X):
        yield compute_scores(X, coefs, intercepts)[0]
    else:
        yield from (scores for _, scores in LinearPredictor(coefs, intercepts).iterate_batches(X))


def _score_block(coefs: sp.csr_array, intercepts: Floats, X: Any) -> Floats:
    return LinearPredictor(coefs, intercepts)(X) if X.shape[0] else np.zeros((0, len(intercepts)))

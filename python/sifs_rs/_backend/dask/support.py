"""The support vectors of a model that was fitted on a Dask array."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._model.path import PathModel
from ..._model.support import has_positive_loss
from ..._specs import Indices
from ..._validation.matrix import is_dask, list_row_blocks
from ..._validation.task import Data, Task


def compute_dask_support(
    model: PathModel, task: Task, block_sizes: NDArray[Any], data: Data
) -> Indices:
    """Runs on whichever scheduler is current, since the cluster of the fit may have been closed."""
    import dask

    def split_by_block(vector: Any) -> Any:
        if np.ndim(vector) == 0:
            return [vector] * len(block_sizes)
        if not is_dask(vector):
            return np.split(np.asarray(vector), np.cumsum(block_sizes)[:-1])
        array = vector.to_dask_array() if hasattr(vector, "to_dask_array") else vector
        if not np.array_equal(array.chunks[0], data.X.chunks[0], equal_nan=True):
            array = copy(array).compute_chunk_sizes().rechunk({0: tuple(block_sizes.tolist())})
        return array.to_delayed().ravel()

    find_in_block = dask.delayed(partial(_find_block_support, model, task))
    vectors = map(split_by_block, (data.y, data.sample_weight, data.offset))
    by_block = dask.compute(*map(find_in_block, list_row_blocks(data.X), *vectors, strict=True))
    starts = np.cumsum(block_sizes) - block_sizes
    return np.concatenate([start + rows for start, rows in zip(starts, by_block, strict=True)])


def _find_block_support(
    model: PathModel, task: Task, X: Any, y: Any, weights: Any, offset: Any
) -> Indices:
    if X.shape[0] == 0:
        return np.zeros(0, np.intp)
    y = np.ravel(y)
    targets = y if task.classes is None else np.where(y == task.classes[-1], 1.0, -1.0)
    task = replace(task, y=y, problems=task.problems._replace(targets=targets))
    has_loss = has_positive_loss(task, slice(None), model.decision_function(X, offset=offset))
    return np.flatnonzero(has_loss if weights is None else has_loss & (np.asarray(weights) > 0))

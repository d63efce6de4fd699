"""Held-out scores on the workers, for a Python scorer.

Lists of sums start with an unused 0.0, since `add_sums` takes the maximum of the first entry.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._model.linear import BATCH_SCORES, LinearPredictor, predict_class_indices
from ..._model.metrics import compute_confusion_matrix
from ..._specs import Floats
from .worker import Rows, iterate_blocks

# Coefficients with a row for each model and score, and intercepts of shape (models, scores).
FoldModels = tuple[sp.csr_array, Floats]


class ScoreBatch(NamedTuple):
    """Some rows of a shard."""

    scores: Floats
    """(rows, models, scores)."""
    y: Any
    """Their targets, or their class indices."""
    weights: Floats


def _iterate_batches(
    blocks: list[Any], rows: Rows, is_selected: Any, models: FoldModels, class_indices: Any
) -> Iterator[ScoreBatch]:
    """`class_indices` has the index of each label among the classes, and is None in regression."""
    coefs, intercepts = models
    predictor = LinearPredictor(coefs, intercepts.ravel())
    step = max(1, BATCH_SCORES // intercepts.size)
    for X, row_range in iterate_blocks(blocks):
        first = row_range.start
        selected = np.flatnonzero(is_selected[row_range])
        for part in (selected[start : start + step] for start in range(0, len(selected), step)):
            y = rows.y[first + part]
            weights = rows.weights[first + part]
            scores = predictor(X, part.astype(np.uint32)).reshape(len(part), *intercepts.shape)
            if rows.offsets is not None:
                scores += rows.offsets[first + part, None, None]
                if class_indices is None:
                    y = y + rows.offsets[first + part]
            yield ScoreBatch(
                scores, y if class_indices is None else class_indices[y.astype(np.intp)], weights
            )


def sum_confusion_matrices(
    blocks: list[Any], rows: Rows, models: list[FoldModels], class_indices: Any
) -> list[Any]:
    """Return by fold and model the test weight of each pair of a true and a predicted class."""
    totals: list[Any] = [0.0]
    for test, fold_models in zip(rows.tests, models, strict=True):
        n_models, n_scores = fold_models[1].shape
        n_classes = max(2, n_scores)
        sums = np.zeros((n_models, n_classes**2))
        for scores, y, weights in _iterate_batches(blocks, rows, test, fold_models, class_indices):
            predicted = predict_class_indices(
                scores[:, :, 0] if n_classes == 2 else scores, n_classes
            ).T
            sums += [compute_confusion_matrix(y, p, weights, n_classes) for p in predicted]
        totals.append(sums)
    return totals


def collect_test_batches(
    blocks: list[Any], rows: Rows, models: list[FoldModels], class_indices: Any
) -> list[Any]:
    """Return for each fold the batches of its test rows, for a scorer that needs every row."""
    folds = zip(rows.tests, models, strict=True)
    return [
        list(_iterate_batches(blocks, rows, test, fold_models, class_indices))
        for test, fold_models in folds
    ]

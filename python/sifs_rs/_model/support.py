"""Support vectors: the training rows on which a model has a positive loss."""

from collections.abc import Iterator

import numpy as np

from .._specs import Booleans, Floats, Indices
from .._validation.columns import take_columns
from .._validation.matrix import spec_to_array
from .._validation.task import Task
from .._validation.vectors import add_offsets, find_class_indices
from .linear import LinearPredictor
from .results import Fit


def has_positive_loss(task: Task, rows: slice, scores: Floats) -> Booleans:
    """Return for each of `rows` whether its margin is below 1, or its error above epsilon."""
    if task.classes is None:
        return np.asarray(abs(task.y[rows] - scores) > task.problems.loss.epsilon)
    if task.n_scores == 1:
        return np.asarray(task.problems.targets[rows] * scores < 1)
    if task.is_multilabel:
        is_true = task.y[rows].toarray() > 0
    else:
        is_true = find_class_indices(task.y[rows], task.classes)[:, None] == range(task.n_scores)
    if task.is_joint:
        true_scores = (scores * is_true).sum(axis=1, keepdims=True)
        # The true class always counts once, with a margin of 0.
        return np.asarray((true_scores - scores < 1).sum(axis=1) > 1)
    return np.asarray((np.where(is_true, scores, -scores) < 1).any(axis=1))


def compute_support(task: Task, fit: Fit) -> Indices:
    """Return the indices of the support vectors of a task in memory."""
    has_loss = fit.has_loss
    if has_loss is None:
        batches = _iterate_training_scores(task, fit)
        has_loss = np.concatenate([has_positive_loss(task, *batch) for batch in batches])
    weights = task.problems.sample_weight
    return np.flatnonzero(has_loss if weights is None else has_loss & (weights > 0))


def _iterate_training_scores(task: Task, fit: Fit) -> Iterator[tuple[slice, Floats]]:
    """Yield ranges of rows with their scores, which are computed unless the core returned them."""
    scores = fit.training_scores
    if scores is None:
        columns = task.features.columns
        coefs = fit.model.coef if columns is None else take_columns(fit.model.coef, columns)
        predictor = LinearPredictor(coefs, fit.model.intercept)
        X = spec_to_array(task.features.spec)
        if task.n_scores > 1:
            yield from predictor.iterate_batches(X)
            return
        scores = predictor(X)[:, 0]
    yield slice(None), add_offsets(scores, task.problems.offsets)

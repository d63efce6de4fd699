"""The inputs of the metrics of paths, the command and Dask workers. The core has the formulas."""

import numpy as np

from .. import _core
from .._specs import Booleans, Floats, Indices


class LabelCounts:
    """For each class or label: the numbers of true positive, predicted and actual rows."""

    def __init__(self, n_labels: int) -> None:
        self.true_positives, self.predicted, self.actual = np.zeros((3, n_labels), np.int64)

    def add_classes(self, actual: Indices, predicted: Indices) -> None:
        """Add rows given as class indices. An `actual` of -1 is a class that the model lacks."""
        n_classes = len(self.actual)
        self.true_positives += np.bincount(predicted[predicted == actual], minlength=n_classes)
        self.predicted += np.bincount(predicted, minlength=n_classes)
        self.actual += np.bincount(actual[actual >= 0], minlength=n_classes)

    def add_indicators(self, actual: Booleans, predicted: Booleans) -> None:
        """Add multilabel rows given as indicator matrices."""
        self.true_positives += (actual & predicted).sum(axis=0)
        self.predicted += predicted.sum(axis=0)
        self.actual += actual.sum(axis=0)


def compute_confusion_matrix(
    actual: Indices, predicted: Indices, weights: Floats, n_classes: int
) -> Floats:
    """Return the weight of each pair of an actual and a predicted class, flattened by rows."""
    return np.asarray(np.bincount(actual * n_classes + predicted, weights, n_classes**2))


def compute_metric(name: str, y: Floats, scores: Floats, weights: Floats | None = None) -> float:
    """Return scikit-learn's scorer `name` for real targets or, if it ranks, for labels of ±1."""
    vectors = y, scores, np.ones(len(y)) if weights is None else weights
    return _core.compute_row_metric(name, *(np.require(x, float, ["C", "A"]) for x in vectors))


def find_top_k(scores: Floats, count: int) -> Indices:
    """Return the columns of each row's highest scores. Ties keep their order."""
    scores = scores.copy()
    rows = np.arange(len(scores))
    if count > np.log2(scores.shape[1]) ** 2:
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    columns = []
    for _ in range(min(count, scores.shape[1])):
        columns.append(scores.argmax(axis=1))
        scores[rows, columns[-1]] = -np.inf
    return np.transpose(columns)

"""The metrics that `sifs-rs predict` prints, accumulated by batch over the labelled rows."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._model.linear import predict_class_indices
from .._model.metrics import LabelCounts, compute_metric, find_top_k
from .._specs import Booleans, Floats
from .inputs import build_label_matrix
from .outputs import format_label, print_note


class RegressionMetrics:
    """The root mean squared error and R²."""

    def __init__(self) -> None:
        self.pairs: list[Floats] = []

    def add(self, y: Floats, scores: Floats) -> None:
        self.pairs.append(np.stack([y, scores])[:, ~np.isnan(y)])

    def print_report(self) -> None:
        y, scores = np.concatenate(self.pairs, axis=1)
        if len(y):
            print_note(f"RMSE {-compute_metric('neg_root_mean_squared_error', y, scores):.6g}")
            print_note(f"R2 {compute_metric('r2', y, scores):.6f}")


class ClassificationMetrics:
    """Accuracy, that of the majority class and, for two classes, precision, recall and AUC."""

    def __init__(self, classes: NDArray[Any]) -> None:
        self.classes = classes
        # Python compares integers with floats exactly, and NumPy does not.
        self.class_indices = {label: k for k, label in enumerate(classes.tolist())}
        self.label_frequencies: Counter[float] = Counter()
        self.counts = LabelCounts(len(classes))
        self.scores: list[Floats] = []
        self.is_positive: list[Booleans] = []

    def add(self, y: Floats, scores: Floats) -> None:
        if self.classes.dtype.kind not in "biuf":
            return
        has_label = ~np.isnan(y)
        y = y[has_label]
        scores = scores[has_label]
        n_classes = len(self.classes)
        labels, label_indices, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.label_frequencies.update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
        actual = np.array([self.class_indices.get(label, -1) for label in labels.tolist()], int)[
            label_indices
        ]
        self.counts.add_classes(actual, predict_class_indices(scores, n_classes))
        if n_classes == 2:
            self.scores.append(scores[actual >= 0])
            self.is_positive.append(actual[actual >= 0] == 1)

    def print_report(self) -> None:
        total = self.label_frequencies.total()
        n_correct = self.counts.true_positives.sum()
        if not total:
            return
        ((majority, size),) = self.label_frequencies.most_common(1)
        print_note(
            f"accuracy {n_correct / total:.4%} ({n_correct}/{total}); "
            f"majority class {size / total:.4%} (always {majority:.17g})"
        )
        if unknown := sum(
            n for label, n in self.label_frequencies.items() if label not in self.class_indices
        ):
            classes = ", ".join(str(format_label(label)) for label in self.classes[:10])
            print_note(f"{unknown} rows have a label that the model lacks (it has {classes})")
        if len(self.classes) > 2:
            return
        for label, k in reversed(self.class_indices.items()):
            precision, recall = (
                _format_fraction(self.counts.true_positives[k], n)
                for n in (self.counts.predicted[k], self.counts.actual[k])
            )
            print_note(f"class {format_label(label)}: precision {precision}, recall {recall}")
        is_positive = np.concatenate(self.is_positive)
        if is_positive.any() and not is_positive.all():
            auc = compute_metric("roc_auc", 2.0 * is_positive - 1, np.concatenate(self.scores))
            print_note(f"AUC {auc:.6f}")


class MultilabelMetrics:
    """Micro and macro F1, and precision at k. A label that the model lacks is always missed."""

    def __init__(self, labels: NDArray[Any], ranks: list[int]) -> None:
        self.labels = labels
        self.ranks = ranks
        self.counts = LabelCounts(len(labels))
        self.hits = np.zeros(len(ranks), np.int64)
        self.n_rows = 0
        self.unknown: Counter[float] = Counter()

    def read_labels(self, rows: dict[str, Any]) -> Any:
        """Return the true labels of a batch."""
        row_indices = np.repeat(np.arange(len(rows["labels"])), rows["labels"].astype(np.intp))
        is_unknown = ~np.isin(rows["label_lists"], self.labels)
        pairs = set(
            zip(
                row_indices[is_unknown].tolist(),
                rows["label_lists"][is_unknown].tolist(),
                strict=True,
            )
        )
        self.unknown.update(label for _, label in pairs)
        return build_label_matrix(rows, self.labels)

    def add(self, y: Any, scores: Floats) -> None:
        is_true = y.toarray()
        self.counts.add_indicators(is_true, scores > 0)
        by_rank = np.take_along_axis(is_true, find_top_k(scores, self.ranks[-1]), 1).sum(axis=0)
        self.hits += [by_rank[:k].sum() for k in self.ranks]
        self.n_rows += len(scores)

    def print_report(self) -> None:
        n_unknown = self.unknown.total()
        if not self.counts.actual.any() and not n_unknown:
            return
        known = [self.counts.true_positives, self.counts.predicted, self.counts.actual]
        counts = np.transpose(known).tolist() + [[0, 0, n] for n in self.unknown.values()]
        for average in ("micro", "macro"):
            print_note(f"{average} F1 {_core.compute_label_metric(f'f1_{average}', counts):.4%}")
        for k, hits in zip(self.ranks, self.hits.tolist(), strict=True):
            print_note(f"precision at {k} {_format_fraction(hits, k * self.n_rows)}")
        if n_unknown:
            print_note(f"{len(self.unknown)} labels that the model lacks occur {n_unknown} times")


def _format_fraction(numerator: int | np.integer, denominator: int | np.integer) -> str:
    return (
        f"{numerator / denominator:.4%} ({numerator}/{denominator})"
        if denominator
        else "undefined (0/0)"
    )

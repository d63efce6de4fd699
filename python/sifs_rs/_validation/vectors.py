"""Labels, weights and other vectors."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._specs import Floats, Indices
from .._text import escape_unprintable
from .matrix import as_real_array, reject_masked, to_numpy

# The maximum number of classes or labels of one model.
MAX_CLASSES = 50_000
# With more classes than this, y must have two rows for each class on average.
MAX_SINGLETON_CLASSES = 2_000


def as_vector(values: Any, name: str) -> Floats:
    vector = as_real_array(values, name)
    if vector.ndim != 1:
        raise ValueError(f"{name} must have one dimension, but has shape {vector.shape}")
    return vector.astype(np.float64, copy=False)


def as_weights(values: Any, name: str) -> Floats:
    """Return a vector whose entries are finite and not negative."""
    weights = as_vector(values, name)
    if len(invalid := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        k = invalid[0]
        raise ValueError(f"{name} must be finite and not negative, but {name}[{k}] is {weights[k]}")
    return weights


def as_sample_weight(values: Any, n_rows: int) -> Floats | None:
    if values is None:
        return None
    is_scalar = isinstance(values, Real) or getattr(values, "ndim", None) == 0
    weights = as_weights(np.full(n_rows, values) if is_scalar else values, "sample_weight")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n_rows} rows")
    if n_rows and not weights.any():
        raise ValueError("sample_weight must have at least one non-zero weight, but all are zero")
    return weights


def as_offsets(values: Any, n_rows: int) -> Floats | None:
    """Return a finite number for each row. A scalar is broadcast."""
    if values is None:
        return None
    offsets = as_real_array(values, "offset").astype(np.float64, copy=False)
    if offsets.ndim == 0:
        offsets = np.full(n_rows, offsets)
    if offsets.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"offset has shape {offsets.shape}, but X has {n_rows} rows")
    offsets = offsets.ravel()
    if len(invalid := np.flatnonzero(~np.isfinite(offsets))):
        k = invalid[0]
        raise ValueError(f"offset must be finite, but offset[{k}] is {offsets[k]}")
    return offsets


def check_offset(offset: Any, is_required: bool, n_scores: int) -> None:
    """Raise if a model with `n_scores` scores per row needs an offset, or cannot take one."""
    if offset is not None and n_scores > 1:
        raise ValueError(
            "offset is for two classes or regression, not for multiclass or multilabel data"
        )
    if is_required and offset is None:
        raise ValueError(
            "the model was fitted with an offset, so pass offset= for these rows too, or offset=0 "
            "for the scores without it. In cross_val_score or a Pipeline, use "
            "sklearn.set_config(enable_metadata_routing=True) to pass it on"
        )


def add_offsets(scores: Floats, offset: Any) -> Floats:
    """Return `scores`, whose first axis is by row, with each row's offset added."""
    if offset is None:
        return scores
    offsets = np.asarray(as_offsets(offset, len(scores)))
    return np.asarray((scores.T + offsets).T)


def _as_row_vector(y: Any, n_rows: int) -> NDArray[Any]:
    reject_masked(y, "y")
    labels = np.asarray(to_numpy(y))
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y must have one dimension, but has shape {labels.shape}")
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels)} entries, but X has {n_rows} rows")
    if n_rows == 0:
        raise ValueError("X has no rows")
    return labels


def _require_finite(y: NDArray[Any]) -> None:
    if len(invalid := np.flatnonzero(~np.isfinite(y))):
        k = invalid[0]
        raise ValueError(f"y contains NaN or infinity: y[{k}] is {y[k]}")


def as_targets(y: Any, n_rows: int) -> Floats:
    """Return one real number for each row."""
    targets = as_vector(_as_row_vector(y, n_rows), "y")
    _require_finite(targets)
    return targets


def as_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """Return one class label, of any type that sorts, for each row."""
    labels = _as_row_vector(y, n_rows)
    if labels.dtype.kind == "T":
        # Model files cannot hold `StringDType`.
        labels = labels.astype(object)
    if labels.dtype.kind in "Oc" and not all(isinstance(label, str) for label in labels):
        labels = np.array(labels.tolist())
        if labels.dtype.kind not in "biuf":
            raise ValueError("y must hold only real numbers or only strings, with none missing")
    if labels.dtype.kind in "fmM":
        _require_finite(labels)
    if labels.dtype.kind == "f":
        reject_rounded_labels(y, labels)
        if len(fractional := np.flatnonzero(labels != np.round(labels))):
            k = fractional[0]
            raise ValueError(f"y looks continuous, not like class labels: y[{k}] is {labels[k]}")
    return labels


def reject_rounded_labels(raw_labels: Any, labels: NDArray[Any]) -> None:
    """Reject integers that were rounded in conversion to floats: two classes could merge."""
    if labels.dtype.kind == "f" and float(abs(labels).max()) >= 2**53:
        exact = np.array(
            raw_labels.tolist() if hasattr(raw_labels, "tolist") else raw_labels, object
        ).ravel()
        for old, new in zip(exact, labels.tolist(), strict=True):
            if int(old) != int(new):
                raise ValueError(
                    f"y has the label {old}, which would be rounded to {new:.0f}: pass the labels "
                    "as a NumPy array of integers, or as strings"
                )


class OneClassError(ValueError):
    """Only rows of the class `label` have weight."""

    def __init__(self, message: str, label: Any = None) -> None:
        super().__init__(message)
        self.label = label


def check_classes(labels: NDArray[Any]) -> None:
    if len(labels) > MAX_SINGLETON_CLASSES:
        check_class_count(len(np.unique(labels, sorted=False)), len(labels))


def check_class_count(class_count: int, row_count: int) -> None:
    if class_count > MAX_SINGLETON_CLASSES and 2 * class_count > row_count:
        raise ValueError(
            f"y has {class_count} classes in {row_count} rows, so it looks like IDs or a "
            f"continuous target. The limit is {MAX_SINGLETON_CLASSES} classes, unless there are "
            "two rows for each on average"
        )
    if class_count > MAX_CLASSES:
        raise ValueError(f"y has {class_count} classes, and the limit is {MAX_CLASSES}")


def find_classes(labels: NDArray[Any], weights: Floats | None) -> NDArray[Any]:
    """Return the sorted classes of the rows that have weight."""
    classes = np.unique(labels if weights is None else labels[weights > 0])
    require_two_classes(classes, weights is not None)
    return classes


def require_two_classes(classes: NDArray[Any], is_weighted: bool) -> None:
    if len(classes) == 0:
        raise ValueError("sample_weight and class_weight together leave no row with any weight")
    if len(classes) < 2:
        among = " among the rows with a positive sample_weight" if is_weighted else ""
        message = f"y has only one class ({escape_unprintable(classes[0])}){among}; two are needed"
        raise OneClassError(message, classes[0])


def find_class_indices(labels: NDArray[Any], classes: NDArray[Any]) -> Indices:
    """Return the index of each label among the classes, or -1."""
    indices = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    return np.where(classes[indices] == labels, indices, -1)

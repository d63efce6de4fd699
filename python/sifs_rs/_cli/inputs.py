"""The inputs of the commands: models, training data, and lists with one entry a line."""

import io
import sys
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._files.libsvm import read_file
from .._files.store import read_model
from .._files.streams import get_source_name, read_text_chunks
from .._losses import REGRESSION
from .._model.path import SVMPath
from .._specs import Floats
from .._training.base import Trainer
from .._validation.vectors import MAX_CLASSES, as_labels, find_class_indices, find_classes
from .options import get_given_options

# Up to this many distinct integers are classes, even if they are ordered, as ratings are.
MAX_UNCHECKED_CLASSES = 20


def resolve_source(name: str) -> Any:
    return sys.stdin.buffer if name == "-" else name


def load_model(name: str, as_estimator: bool = False) -> Trainer:
    model: Trainer | SVMPath = read_model(resolve_source(name), as_estimator)
    if isinstance(model, SVMPath):
        raise ValueError(f"{name} holds a path; `sifs-rs train` makes a single model")
    return model


class TrainingData(NamedTuple):
    X: sp.csr_array
    y: Any
    base: int
    sample_weight: Floats | None
    offset: Floats | None
    penalty_factor: Floats | None
    feature_names: NDArray[Any] | None
    labels: NDArray[Any] | None
    """If y is multilabel: the label of each of its columns."""


def read_training_data(arguments: Namespace) -> TrainingData:
    names = None if arguments.feature_names is None else _read_lines(arguments.feature_names)
    sample_weight = read_numbers(arguments.sample_weight)
    offset = read_numbers(arguments.offset)
    penalty_factor = read_numbers(arguments.penalty_factor)
    multilabel = getattr(arguments, "multilabel", False)
    X, rows, base = read_file(
        resolve_source(arguments.data),
        "auto" if arguments.zero_based is None else arguments.zero_based,
        arguments.n_features,
        np.float32 if arguments.float32 else np.float64,
        arguments.n_jobs,
        multilabel,
    )
    for file, values in (
        (arguments.feature_names, names),
        (arguments.penalty_factor, penalty_factor),
    ):
        if arguments.n_features is None and values is not None and len(values) > X.shape[1]:
            hint = "; if it is for index 0, use --zero-based" if base == 1 else ""
            raise ValueError(
                f"{file} has {len(values)} lines, but the data has only the indices {base} to "
                f"{X.shape[1] - 1 + base}. If the last columns are empty, add --n-features "
                f"{len(values)}; if its first line is a header, remove it{hint}"
            )
    if names is not None and len(names) != X.shape[1]:
        raise ValueError(
            f"{arguments.feature_names} has {len(names)} names, for {X.shape[1]} columns"
        )
    y = rows["labels"]
    labels = None
    file = get_source_name(resolve_source(arguments.data))
    if multilabel:
        labels = _collect_labels(rows, file)
        y = build_label_matrix(rows, labels)
    elif arguments.loss not in REGRESSION:
        y = _as_class_labels(y, file)
        if not get_given_options(arguments, "loss", "multi_class", "class_weight", "calibrate"):
            _reject_regression_target(X, y, file)
    feature_names = None if names is None else np.array(names, object)
    return TrainingData(X, y, base, sample_weight, offset, penalty_factor, feature_names, labels)


def _collect_labels(rows: dict[str, Any], file: str) -> NDArray[Any]:
    """Return the labels that occur, or 0 to L - 1 if a size line declares L that cover them."""
    labels = np.unique(rows["label_lists"])
    if len(fractional := labels[labels != np.round(labels)]):
        raise ValueError(f"{file}: labels must be integers, but one is {fractional[0]}")
    n_declared = rows["declared_size"][2] if rows["declared_size"] else 0
    if n_declared <= MAX_CLASSES and ((labels >= 0) & (labels < n_declared)).all():
        labels = np.arange(n_declared, dtype=float)
    if len(labels) < 2:
        raise ValueError(f"{file}: --multilabel needs two labels or more, and found {len(labels)}")
    return labels.astype(np.int64) if abs(labels).max() < 2**53 else labels


def build_label_matrix(rows: dict[str, Any], labels: NDArray[Any]) -> sp.csr_array:
    """Return the rows' listed labels as 0 and 1, less any that are not among `labels`."""
    counts = rows["labels"].astype(np.intp)
    columns = find_class_indices(rows["label_lists"], labels)
    cells = np.repeat(np.arange(len(counts)), counts)[columns >= 0], columns[columns >= 0]
    return sp.csr_array((np.ones(len(cells[0]), bool), cells), (len(counts), len(labels)))


def _as_class_labels(y: Floats, file: str) -> NDArray[Any]:
    try:
        find_classes(as_labels(y, len(y)), None)
    except ValueError as error:
        hint = " (for regression, use --loss squared_error)" if "continuous" in str(error) else ""
        raise ValueError(f"{file}: {error}{hint}") from None
    return y.astype(np.int64) if abs(y).max() < 2**53 else y


def _reject_regression_target(X: sp.csr_array, y: NDArray[Any], file: str) -> None:
    """Raise if the integer labels are more likely regression targets than classes."""
    class_count = len(np.unique(y))
    if class_count <= MAX_UNCHECKED_CLASSES:
        return
    from .._estimators.ordinal import has_linear_trend

    if 2 * class_count > len(y) or has_linear_trend(X, y):
        raise ValueError(
            f"{file}: the labels are {class_count} distinct integers in {len(y)} rows, and "
            "look like regression targets. For regression, add --loss squared_error; to fit "
            f"{class_count} classes, add --multi-class ovr"
        )


def _read_lines(name: str) -> list[str]:
    try:
        text = b"".join(read_text_chunks(name)).decode("utf-8-sig")
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    # `splitlines` would also break a name at a form feed or a Unicode separator.
    return [line.strip() for line in io.StringIO(text.rstrip(), newline=None)]


def read_numbers(name: str | None) -> Floats | None:
    if name is None:
        return None
    values = []
    for number, line in enumerate(_read_lines(name), 1):
        try:
            values.append(float(line))
        except ValueError:
            raise ValueError(
                f"{name}: line {number}: expected a number, found {line[:40]!r}"
            ) from None
    return np.array(values)


def get_index_base(model: Trainer) -> int:
    """Return the training file's first index or, if that was not saved, LIBSVM's own."""
    return int(getattr(model, "index_base_", 1))

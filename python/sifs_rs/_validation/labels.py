"""Multilabel targets, as an indicator matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .matrix import as_spec, spec_to_array
from .vectors import MAX_CLASSES

USE_BINARIZER = "sklearn.preprocessing.MultiLabelBinarizer turns lists of labels into such a matrix"


def is_label_matrix(y: Any) -> bool:
    """Whether y has several columns. One column is a plain vector of classes."""
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple | set | np.ndarray):
        if isinstance(y[0], set) or len({np.size(row) for row in y}) > 1:
            raise ValueError(f"a multilabel y must be a matrix of 0 and 1: {USE_BINARIZER}")
        return np.size(y[0]) > 1
    shape: Any = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def as_label_matrix(y: Any) -> sp.csr_array:
    """Return a copy that stores only the ones."""
    if (label_count := np.shape(y)[1]) > MAX_CLASSES:
        raise ValueError(
            f"y has {label_count} labels, and the limit is {MAX_CLASSES}: drop the rarest, or fit "
            "a model for each subset of its columns"
        )
    try:
        if not sp.issparse(y):
            y = np.asarray(y)
            y = sp.coo_array(y.astype(float) if y.dtype.kind == "O" else y)
        spec = as_spec(y.tocoo())
    except (TypeError, ValueError) as cause:
        message = f"y has several columns, so it must be a matrix of 0 and 1: {USE_BINARIZER}"
        raise ValueError(message) from cause
    labels = spec_to_array(spec).tocoo()
    if len(invalid := np.flatnonzero((labels.data != 0) & (labels.data != 1))):
        k = invalid[0]
        raise ValueError(
            f"y has several columns, so it must be a matrix of 0 and 1, but "
            f"y[{labels.row[k]}, {labels.col[k]}] is {labels.data[k]:g}: {USE_BINARIZER}"
        )
    labels = sp.csr_array(labels, dtype=np.int8)
    labels.eliminate_zeros()
    return labels

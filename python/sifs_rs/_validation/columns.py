"""Selecting columns with memory proportional to the non-zeros, however wide the matrix is."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray


def find_local_indices(indices: NDArray[Any], used: NDArray[Any], n_features: int) -> NDArray[Any]:
    """Return each index's position in `used`, or `len(used)` if it is not there."""
    if n_features <= 8 * len(indices):
        lookup = np.full(n_features, len(used), np.int32)
        lookup[used] = np.arange(len(used))
        return np.asarray(np.take(lookup, indices))
    local_indices = np.searchsorted(used, indices)
    return np.where(
        np.append(used.astype(np.int64), -1)[local_indices] == indices, local_indices, len(used)
    )


def take_columns(X: Any, columns: NDArray[Any]) -> Any:
    """Return the increasing `columns` of a CSR or dense X."""
    if not sp.issparse(X):
        return X.take(columns, axis=1)
    # SciPy's own indexing is faster, but takes memory for every column: too much for hashed ids.
    if X.shape[1] < X.nnz:
        return X[:, columns]
    local_indices = find_local_indices(X.indices, columns, X.shape[1])
    is_kept = local_indices < len(columns)
    offsets = np.append(0, np.cumsum(is_kept))[X.indptr]
    return sp.csr_array(
        (X.data[is_kept], local_indices[is_kept], offsets), shape=(X.shape[0], len(columns))
    )

"""One matrix in every supported format, and invalid matrices."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp

# Each value is a function that corrupts X, and the pattern of the expected error.
INVALID_MATRICES = {
    "index too large": (lambda X: corrupt_sparse(X, sp.csr_array, "indices", 0, 99), "index 99"),
    "negative index": (lambda X: corrupt_sparse(X, sp.csr_array, "indices", 0, -1), "index -1"),
    "csc index": (lambda X: corrupt_sparse(X, sp.csc_array, "indices", 0, 99), "row index 99"),
    "coo index": (lambda X: corrupt_sparse(X, sp.coo_array, "row", 0, 99), "row index 99"),
    "index overflows int32": (
        lambda X: corrupt_sparse(X, sp.csr_array, "indices", 0, 2**32 + 1, np.int64),
        "index 4294967297",
    ),
    "decreasing indptr": (
        lambda X: corrupt_sparse(X, sp.csr_array, "indptr", 3, 0),
        "indptr.*row 2",
    ),
    "indptr overruns": (lambda X: corrupt_sparse(X, sp.csr_array, "indptr", -1, 10**6), "indptr"),
    "indptr starts above 0": (lambda X: corrupt_sparse(X, sp.csr_array, "indptr", 0, 1), "indptr"),
    "nan": (lambda X: with_entry(X, np.nan), "NaN at row 2, column 3"),
    "sparse nan": (lambda X: sp.csc_array(with_entry(X, np.nan)), "NaN at row 2, column 3"),
    "infinity": (lambda X: sp.csr_array(with_entry(X, -np.inf)), "infinity at row 2, column 3"),
    "huge": (lambda X: X * 1e200, "rescale X"),
    "tiny": (lambda X: X * 1e-200, "rescale X"),
    "too few rows": (lambda X: X[:-1], "y has 40 entries, but X has 39 rows|39, 40"),
    "no columns": (lambda X: X[:, :0], "no columns|0 feature"),
    "one dimension": (lambda X: X[:, 0], "two dimensions|2D array"),
    "complex": (lambda X: X + 1j, "[cC]omplex"),
    "text": (lambda X: np.full(X.shape, "a"), "real numbers|string"),
}

STORAGE_FORMATS = [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_matrix, sp.coo_array]


def with_int64_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def make_misaligned(X):
    view = np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(X.shape)
    view[...] = X
    return view


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_noncanonical(X, sparse_type=sp.csr_array):
    """Store every entry twice, as x - 5 and 5, with descending minor indices."""
    canonical = sparse_type(X)
    major_indices = np.repeat(np.arange(len(canonical.indptr) - 1), np.diff(canonical.indptr))
    order = np.lexsort((-canonical.indices, major_indices))
    data = np.column_stack([canonical.data[order] - 5, np.full(canonical.nnz, 5)]).ravel()
    noncanonical = sparse_type(
        (data, np.repeat(canonical.indices[order], 2), 2 * canonical.indptr), shape=X.shape
    )
    noncanonical.has_canonical_format = True
    return noncanonical


MATRIX_FORMATS = {
    **{
        f"{name}_{container}": getattr(sp, f"{name}_{container}")
        for name in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
        for container in ("array", "matrix")
    },
    "int64 indices": with_int64_indices,
    "repeated csr": make_noncanonical,
    "repeated csc": lambda X: make_noncanonical(X, sp.csc_array),
    "repeated coo": lambda X: make_noncanonical(X).tocoo(),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "misaligned": make_misaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": make_read_only,
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "float32": lambda X: X.astype(np.float32),
    "float32 csr": lambda X: sp.csr_array(X.astype(np.float32)),
    "int8": lambda X: X.astype(np.int8),
    "int64 csr": lambda X: sp.csr_array(X.astype(np.int64)),
}


def corrupt_sparse(X, sparse_type, attribute, index, value, dtype=None):
    X = sparse_type(X)
    array = getattr(X, attribute).astype(dtype or getattr(X, attribute).dtype)
    array[index] = value
    setattr(X, attribute, array)
    return X


def with_entry(X, value):
    X = X.copy()
    X[2, 3] = value
    return X

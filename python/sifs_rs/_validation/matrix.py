"""Feature matrices: any SciPy format, array, frame or list."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .. import _core
from .._specs import Floats, MatrixSpec
from .frames import is_sparse_frame, unify_sparse_dtype

MAX_DIMENSION = 2**31 - 1
PLAIN_TYPES = (np.ndarray, sp.csr_array, sp.csr_matrix)
NO_PATTERN = np.zeros(0, np.uintp), np.zeros(0, np.uint32)
CORE_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


class Features(NamedTuple):
    """A matrix for the core, and how its columns map to the user's."""

    spec: MatrixSpec
    n_features: int
    columns: NDArray[np.uint32] | None
    """The user's index of each of the core's columns, if empty ones were dropped."""

    def select(self, per_feature: Floats, name: str) -> Floats:
        """Return the entries of a vector over the user's columns for the core's columns."""
        if len(per_feature) != self.n_features:
            raise ValueError(
                f"{name} has {len(per_feature)} entries, but X has {self.n_features} columns"
            )
        return per_feature if self.columns is None else per_feature[self.columns]

    def find_core_indices(self, columns: list[int]) -> tuple[int, ...]:
        """Return the core's indices of some of the user's columns, less any that were dropped."""
        if self.columns is None or not columns:
            return tuple(columns)
        return tuple(np.flatnonzero(np.isin(self.columns, columns)).tolist())


def as_features(X: Any) -> Features:
    """Return X for the core, without a copy where its layout allows."""
    spec = as_spec(X)
    n_rows, n_features = spec.shape
    if spec.layout != "csr" or n_features <= 2 * len(spec.indices) + 2**17:
        return Features(spec, n_features, None)
    # Hashed ids leave nearly every column empty. Drop those, so that they take no memory.
    _check_range(spec.indices.view(np.int32), n_features, "column")
    columns, indices = np.unique(np.append(spec.indices, np.uint32(0)), return_inverse=True)
    spec = spec._replace(shape=(n_rows, len(columns)), indices=indices[:-1].astype(np.uint32))
    return Features(spec, n_features, columns.astype(np.uint32, copy=False))


def drop_empty_columns(features: Features) -> Features:
    """Drop empty columns if they are many. They would cost time and memory for each class."""
    spec = features.spec
    width = features.n_features
    if features.columns is not None or spec.layout.startswith("dense") or width <= 2**17:
        return features
    _core.check_matrix(spec)
    if spec.layout == "csc":
        is_used = np.diff(spec.offsets) > 0
    else:
        is_used = np.zeros(width, bool)
        is_used[spec.indices] = True
    columns = np.flatnonzero(is_used).astype(np.uint32)
    if not 0 < len(columns) < 0.75 * width:
        return features
    if spec.layout == "csc":
        spec = spec._replace(offsets=np.append(spec.offsets[columns], spec.offsets[-1:]))
    else:
        spec = spec._replace(indices=(np.cumsum(is_used, dtype=np.uint32) - 1)[spec.indices])
    return Features(spec._replace(shape=(spec.shape[0], len(columns))), width, columns)


def as_operand(X: Any, n_features: int) -> Any:
    """Return X as a checked CSR or dense array, to be multiplied by coefficients."""
    spec = as_spec(X)
    check_width(spec, n_features)
    _core.check_matrix(spec)
    return spec_to_array(spec)


def check_width(spec: MatrixSpec, n_features: int) -> None:
    if spec.shape[1] != n_features:
        raise ValueError(f"X has {spec.shape[1]} features, but the model has {n_features}")


def spec_to_array(spec: MatrixSpec) -> Any:
    """Return a CSR or dense array over a matrix that the core has accepted."""
    layout, shape, offsets, indices, values = spec
    if layout.startswith("dense"):
        return values.reshape(shape, order="C" if layout == "dense" else "F")
    array_type = sp.csr_array if layout == "csr" else sp.csc_array
    index_type = np.int32 if len(values) <= MAX_DIMENSION else np.int64
    return array_type(
        (values, indices.view(np.int32), offsets.astype(index_type)), shape=shape
    ).tocsr()


def is_plain_matrix(X: Any) -> bool:
    """Whether X is a non-empty array or CSR matrix of floats, which only the core need validate."""
    return type(X) in PLAIN_TYPES and X.ndim == 2 and X.dtype.char in "fd" and 0 not in X.shape


def is_dask(values: Any) -> bool:
    return type(values).__module__.partition(".")[0] in ("dask", "dask_expr")


def reject_dask(X: Any, operation: str) -> None:
    if is_dask(X):
        raise ValueError(
            f"{operation} is not supported with a Dask array: it would gather all of X"
        )


def list_row_blocks(X: Any) -> list[Any]:
    """Return each block of a Dask matrix, delayed."""
    check_row_blocks(X)
    return list(X.to_delayed().ravel())


def reject_query_planning() -> None:
    import dask.config

    if dask.config.get("array.query-planning", None):
        raise ValueError(
            "Dask's experimental array.query-planning is not supported: set it to False before "
            "importing dask.array"
        )


def check_row_blocks(X: Any) -> None:
    reject_query_planning()
    if getattr(X, "ndim", 0) != 2 or not hasattr(X, "numblocks"):
        raise ValueError(f"X must be a dask.array with two dimensions, got {type(X).__name__}")
    if X.numblocks[1] != 1:
        raise ValueError("X must be chunked by rows only: use X.rechunk({1: -1})")
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: use X.compute_chunk_sizes()")


def reject_masked(values: Any, name: str) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill or drop them")


def to_numpy(values: Any) -> Any:
    """Return an array of another Array API library, or of bfloat16, as a plain NumPy array."""
    if isinstance(values, np.ndarray):
        # ml_dtypes registers its narrow floats with the kind "V".
        is_narrow_float = values.dtype.kind == "V" and np.can_cast(values.dtype, np.float32)
        return values.astype(np.float32) if is_narrow_float else values
    if hasattr(values, "__array_namespace__") and hasattr(values, "__dlpack__"):
        return np.from_dlpack(values, device="cpu")
    return values


def as_real_array(
    values: Any, name: str, allow_fortran_order: bool = False
) -> NDArray[np.floating[Any]]:
    """Return a contiguous array in the narrowest of float32 and float64 that holds the values."""
    if type(values) is np.ndarray and values.dtype in CORE_DTYPES and values.flags.carray:
        return values
    reject_masked(values, name)
    try:
        array = np.asarray(to_numpy(values))
        if array.dtype.kind not in "biufO":
            raise ValueError(f"its dtype is {array.dtype}")
        fits_float32 = array.dtype.kind != "O" and np.can_cast(array.dtype, np.float32)
        dtype = np.float32 if fits_float32 else np.float64
        if allow_fortran_order and array.flags.f_contiguous:
            return np.require(array, dtype, ["F", "A", "E"])
        return np.require(array, dtype, ["C", "A", "E"])
    except (TypeError, ValueError, OverflowError) as cause:
        raise ValueError(f"{name} must be an array of real numbers: {cause}") from None


def as_spec(X: Any) -> MatrixSpec:
    if type(X) not in PLAIN_TYPES:
        reject_dask(X, "conversion to a local matrix")
        if is_sparse_frame(X):
            X = unify_sparse_dtype(X).sparse.to_coo()
    if type(X) is not np.ndarray and sp.issparse(X):
        return _as_sparse_spec(X, _check_shape(X.shape))
    values = as_real_array(X, "X", allow_fortran_order=True)
    layout = "dense" if values.flags.c_contiguous else "dense_by_columns"
    return MatrixSpec(layout, _check_shape(values.shape), *NO_PATTERN, values.ravel("K"))


def _check_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(f"X must have two dimensions (samples, features), but has shape {shape}")
    if max(shape) > MAX_DIMENSION:
        raise ValueError(f"X has shape {shape}, and neither may exceed {MAX_DIMENSION}")
    return int(shape[0]), int(shape[1])


def _as_sparse_spec(X: Any, shape: tuple[int, int]) -> MatrixSpec:
    if X.format not in ("csr", "csc"):
        # SciPy does not check the coordinates, and would sum duplicates in their narrow dtype.
        X = X.tocoo()
        _check_range(X.row, shape[0], "row")
        _check_range(X.col, shape[1], "column")
        X = sp.coo_array((as_real_array(X.data, "X"), (X.row, X.col)), shape=shape).tocsr()
    if X.indices.dtype != np.int32:
        width, name = (shape[1], "column") if X.format == "csr" else (shape[0], "row")
        _check_range(X.indices, width, name)
    indices = X.indices
    if indices.dtype != np.int32 or not indices.flags.carray:
        indices = np.require(indices, np.int32, ["C", "A", "E"])
    offsets = np.array(X.indptr, np.intp).view(np.uintp)
    return MatrixSpec(X.format, shape, offsets, indices.view(np.uint32), as_real_array(X.data, "X"))


def _check_range(indices: NDArray[Any], size: int, name: str) -> None:
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        entry = np.flatnonzero((indices < 0) | (indices >= size))[0]
        raise ValueError(
            f"X has {name} index {indices[entry]} in stored entry {entry}, "
            f"outside the range 0 to {size - 1}"
        )

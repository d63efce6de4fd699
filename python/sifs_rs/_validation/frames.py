"""Column names and sparse columns of data frames."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray


def get_column_names(X: Any) -> NDArray[Any] | None:
    """Return the names of a frame's columns, if all are strings."""
    # Narwhals rejects a pandas frame with duplicate names, so read its columns directly.
    if is_pandas_dataframe(X):
        names = list(X.columns)
    else:
        names = nw.from_native(X).columns if is_into_dataframe(X) else []
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None


def check_column_names(X: Any, expected: NDArray[Any] | None) -> None:
    actual = get_column_names(X)
    if actual is None or expected is None or len(actual) != len(expected):
        return
    if len(different := np.flatnonzero(actual != expected)):
        k = different[0]
        raise ValueError(
            f"column {k} of X is {actual[k]!r}, but it was {expected[k]!r} in training"
        )


def align_to_columns(
    values: Any, names: NDArray[Any] | None, n_features: int, parameter: str, default: float
) -> Any:
    """Return values by position, from a dict or a Series that names its columns."""
    if isinstance(values, Mapping):
        return _align_mapping(
            values, [] if names is None else names.tolist(), n_features, parameter, default
        )
    if not is_pandas_series(values):
        return values
    index = list(values.index)
    if not any(isinstance(key, str) for key in index):
        if not values.index.is_monotonic_increasing:
            raise ValueError(
                f"{parameter} is a Series with the unsorted index {index[:5]}, so the column of "
                "each value is ambiguous: pass its .sort_index(), or its .to_numpy()"
            )
        return values
    if names is None or index == names.tolist():
        return values
    known = set(index)
    missing = [name for name in names if name not in known]
    if missing:
        raise ValueError(
            f"{parameter} has no entry for the columns {missing[:5]} of X: add them, or pass a "
            f"dict, where omitted columns get {default:g}"
        )
    if len(known) < len(index):
        raise ValueError(f"{parameter} names a column twice, and is not in the order of X")
    return values.loc[names]


def _align_mapping(
    values: Mapping[Any, Any], names: list[str], n_features: int, parameter: str, default: float
) -> list[Any]:
    known = set(names)
    aligned = [values.get(name, default) for name in names] if names else [default] * n_features
    for key in values.keys() - known:
        if not (isinstance(key, Integral) and 0 <= int(key) < n_features):
            hint = "" if names else ": X has no column names, so the keys must be positions"
            raise ValueError(f"{parameter} has {key!r}, which is not a column of X{hint}")
        aligned[int(key)] = values[key]
    return aligned


def resolve_column_indices(columns: Any, names: NDArray[Any] | None, n_features: int) -> list[int]:
    """Return the column indices of `unpenalized`, which has names, indices, or a mask."""
    if columns is None:
        return []
    entries = [columns] if isinstance(columns, str | Integral) else columns
    if not isinstance(entries, Iterable) or isinstance(entries, Mapping):
        raise ValueError(f"unpenalized must be a list of column names or indices, got {columns!r}")
    entries = list(entries)
    if entries and all(isinstance(column, bool | np.bool_) for column in entries):
        if len(entries) != n_features:
            raise ValueError(f"unpenalized is a mask of {len(entries)}, for {n_features} columns")
        if is_pandas_series(columns):
            entries = align_to_columns(columns, names, n_features, "unpenalized", 0)
        return list(np.flatnonzero(np.array(entries)).tolist())
    indices: set[int] = set()
    for column in entries:
        if isinstance(column, str) and names is not None and column in names:
            indices.update(np.flatnonzero(names == column).tolist())
        elif isinstance(column, Integral) and -n_features <= int(column) < n_features:
            indices.add(int(column) % n_features)
        else:
            lacks_names = isinstance(column, str) and names is None
            hint = ": X has no column names, so give indices" if lacks_names else ""
            raise ValueError(f"unpenalized has {column!r}, which is not a column of X{hint}")
    return sorted(indices)


def is_sparse_frame(X: Any) -> bool:
    """Return whether X is a pandas frame whose columns are all sparse with a fill value of 0."""
    if not (is_pandas_dataframe(X) and len(X.columns)):
        return False
    return all(_is_zero(getattr(dtype, "fill_value", None)) for dtype in X.dtypes)


def unify_sparse_dtype(X: Any) -> Any:
    """Return X, cast if it is a sparse frame of mixed types, which pandas would turn to objects."""
    if not is_sparse_frame(X) or len(set(X.dtypes)) == 1:
        return X
    sparse_dtype = type(X.dtypes.iloc[0])
    return X.astype(sparse_dtype(np.float64, 0.0))


def _is_zero(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_) and bool(value == 0)

"""LIBSVM text as sparse matrices."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Literal, overload

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .. import _core
from .._docstrings import expand_docstring
from .._specs import Floats
from .._validation.matrix import MAX_DIMENSION
from .._validation.options import as_bool, as_integer, count_threads, is_auto
from .streams import get_source_name, read_text_chunks


@overload
def load_libsvm(
    source: Any,
    *,
    zero_based: bool | Literal["auto"] = ...,
    n_features: int | None = ...,
    dtype: DTypeLike = ...,
    return_base: Literal[False] = ...,
    n_jobs: int | None = ...,
    multilabel: Literal[False] = ...,
) -> tuple[sp.csr_array, Floats]: ...
@overload
def load_libsvm(
    source: Any,
    *,
    zero_based: bool | Literal["auto"] = ...,
    n_features: int | None = ...,
    dtype: DTypeLike = ...,
    return_base: Literal[True],
    n_jobs: int | None = ...,
    multilabel: Literal[False] = ...,
) -> tuple[sp.csr_array, Floats, int]: ...
@overload
def load_libsvm(
    source: Any,
    *,
    zero_based: bool | Literal["auto"] = ...,
    n_features: int | None = ...,
    dtype: DTypeLike = ...,
    return_base: bool = ...,
    n_jobs: int | None = ...,
    multilabel: bool,
) -> tuple[Any, ...]: ...
@expand_docstring
def load_libsvm(
    source: Any,
    *,
    zero_based: bool | Literal["auto"] = "auto",
    n_features: int | None = None,
    dtype: DTypeLike = np.float64,
    return_base: bool = False,
    n_jobs: int | None = None,
    multilabel: bool = False,
) -> tuple[Any, ...]:
    r"""Read a LIBSVM (svmlight) file into a CSR array and its labels.

    Parameters
    ----------
    source : path or file object
        Plain, or compressed with gzip, bzip2, xz or zstd.
    $zero_based
    $n_features
    $dtype
    $return_base
    $n_jobs
    multilabel : bool, default=False
        Whether a row starts with any number of labels, separated by commas. The file may then open
        with the Extreme Classification Repository's line `rows features labels`, which sets the
        width, and makes "auto" count from 0 unless the largest index equals the width.

    Returns
    -------
    X : csr_array of shape (n_samples, n_features)
        The samples.
    y : ndarray of shape (n_samples,), or list of tuples
        The labels. With `multilabel`, the sorted labels of each row, for `MultiLabelBinarizer`.
    base : int
        The index of the first column, 0 or 1. Only with `return_base`.

    Examples
    --------
    >>> from io import StringIO
    >>> from sifs_rs import load_libsvm
    >>> X, y = load_libsvm(StringIO("+1 1:0.5 3:2\n-1 2:1\n"))
    >>> X.toarray()
    array([[0.5, 0. , 2. ],
           [0. , 1. , 0. ]])
    >>> y
    array([ 1., -1.])
    """
    is_multilabel = as_bool(multilabel, "multilabel")
    X, rows, base = read_file(source, zero_based, n_features, dtype, n_jobs, is_multilabel)
    y = rows["labels"]
    if is_multilabel:
        labels = iter(rows["label_lists"].tolist())
        y = [tuple(sorted(islice(labels, count))) for count in y.astype(int).tolist()]
    return (X, y, base) if return_base else (X, y)


def read_file(
    source: Any,
    zero_based: Any,
    n_features: int | None,
    dtype: DTypeLike,
    n_jobs: int | None,
    multilabel: bool,
) -> tuple[sp.csr_array, dict[str, Any], int]:
    """Return the matrix, the reader's other fields, and the index of the first column."""
    base = check_options(zero_based, n_features, dtype)
    rows = read_rows(source, dtype, count_threads(n_jobs), "multilabel" if multilabel else "one")
    has_zero = rows["first_zero_line"] is not None
    max_index, _ = rows["largest_index"] or (0, 0)
    if rows["declared_size"]:
        with _add_filename_to_errors(source):
            _restore_empty_rows([rows], rows["declared_size"][0])
            width = rows["declared_size"][1]
            if base is None:
                base = 1 if max_index == width and not has_zero else 0
            if max_index - base >= max(width, n_features or 1):
                line = rows["largest_index"][1]
                raise ValueError(
                    f"line {line}: index {max_index} is beyond the size line's {width} features"
                )
        n_features = n_features or width or None
    if len(rows["labels"]) == 0:
        raise ValueError(f"{get_source_name(source)}: the file has no rows")
    if base is None:
        base = 0 if has_zero else 1
    return as_matrix(source, rows, base, n_features), rows, base


def _restore_empty_rows(batches: list[dict[str, Any]], n_declared: int, n_before: int = 0) -> None:
    """Turn blank lines into empty rows, until there are `n_declared` rows in total.

    `batches` are the rest of a file, after `n_before` rows with no blank line among them.
    """
    n_found = n_before
    n_blank = 0
    n_inner = 0
    for rows in batches:
        if count := len(rows["labels"]):
            n_inner = n_blank + int(np.count_nonzero(rows["blank_line_rows"] < count))
        n_found += count
        n_blank += len(rows["blank_line_rows"])
    n_missing = n_declared - n_found
    if n_missing and not n_inner <= n_missing <= n_blank:
        raise ValueError(_format_row_count_error(n_declared, n_found, n_blank))
    for rows in batches:
        positions = rows["blank_line_rows"][:n_missing].astype(np.intp)
        rows["labels"] = np.insert(rows["labels"], positions, 0)
        rows["offsets"] = np.insert(rows["offsets"], positions, rows["offsets"][positions])
        rows["blank_lines"] -= len(positions)
        n_missing -= len(positions)


def _format_row_count_error(n_declared: int, n_found: int, n_blank: int) -> str:
    return (
        f"the size line declares {n_declared} rows, but there are {n_found}, and {n_blank} blank "
        "lines: was the file truncated, or concatenated with another?"
    )


def check_options(zero_based: Any, n_features: Any, dtype: DTypeLike) -> int | None:
    """Return the index of the first column, if it is given."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, got {np.dtype(dtype)}")
    if n_features is not None and as_integer(n_features, "n_features", 1) > MAX_DIMENSION:
        raise ValueError(f"n_features may be at most {MAX_DIMENSION}, got {n_features}")
    if is_auto(zero_based):
        return None
    return 0 if as_bool(zero_based, "zero_based") else 1


def read_rows(
    source: Any, dtype: DTypeLike, n_threads: int, labels: Literal["one", "multilabel"] = "one"
) -> dict[str, Any]:
    """Return all the rows of a file, with indices as they were written."""
    reader = _core.LibsvmReader(np.dtype(dtype) == np.float32, labels, n_threads)
    with _add_filename_to_errors(source):
        for chunk in _iterate_line_chunks(source):
            reader.feed(chunk)
    return reader.take()


def as_matrix(source: Any, rows: dict[str, Any], base: int, n_features: int | None) -> sp.csr_array:
    with _add_filename_to_errors(source):
        X = _as_csr(rows, base, n_features or 1)
        if n_features is not None and X.shape[1] > n_features:
            index, line = rows["largest_index"]
            raise ValueError(f"line {line}: index {index} is beyond n_features={n_features}")
    return X


def stream_libsvm(
    source: Any, base: int, min_width: int, n_jobs: int | None, multilabel: bool
) -> Iterator[tuple[sp.csr_array, dict[str, Any]]]:
    """Yield a file batch by batch, with the reader's other fields. A missing label is NaN."""
    labels: Literal["multilabel", "optional"] = "multilabel" if multilabel else "optional"
    reader = _core.LibsvmReader(False, labels, count_threads(n_jobs))
    size: list[int] = []
    n_rows = 0
    # Whether a blank line is a row is known only once all the rows are counted.
    pending: list[dict[str, Any]] = []
    with _add_filename_to_errors(source):
        for chunk in _iterate_line_chunks(source):
            reader.feed(chunk)
            rows = reader.take()
            size = size or rows["declared_size"]
            if pending or (size and rows["blank_lines"]):
                pending.append(rows)
            else:
                n_rows += len(rows["labels"])
                yield _as_csr(rows, base, min_width), rows
        if size:
            _restore_empty_rows(pending, size[0], n_rows)
        for rows in pending:
            n_rows += len(rows["labels"])
            yield _as_csr(rows, base, min_width), rows
        if not n_rows:
            raise ValueError("the file has no rows")


def _iterate_line_chunks(source: Any) -> Iterator[bytes]:
    last = b"\n"
    for last in filter(None, read_text_chunks(source)):
        yield last
    if not last.endswith(b"\n"):
        yield b"\n"


@contextmanager
def _add_filename_to_errors(source: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{get_source_name(source)}: {error}") from None


def _as_csr(rows: dict[str, Any], base: int, min_width: int) -> sp.csr_array:
    if base == 1 and rows["first_zero_line"] is not None:
        raise ValueError(
            f"line {rows['first_zero_line']}: found index 0, but expected indices that count from 1"
        )
    indices = rows["indices"].view(np.int32)
    indices -= base
    width = 0 if rows["largest_index"] is None else rows["largest_index"][0] + 1 - base
    offsets = rows["offsets"].astype(np.int32 if len(indices) <= MAX_DIMENSION else np.int64)
    shape = (len(offsets) - 1, max(width, min_width))
    return sp.csr_array((rows["values"], indices, offsets), shape=shape)

"""A set of LIBSVM files as Dask arrays."""

import glob
import os
import secrets
from functools import partial
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._docstrings import expand_docstring
from .._specs import Floats
from .._validation.matrix import reject_query_planning
from .libsvm import as_matrix, check_options, read_rows


@expand_docstring
def load_libsvm_dask(
    files: Any,
    *,
    zero_based: bool | Literal["auto"] = "auto",
    n_features: int | None = None,
    dtype: DTypeLike = np.float64,
    return_base: bool = False,
) -> tuple[Any, ...]:
    """Read LIBSVM files into Dask arrays, with a block for each file. It needs the `dask` extra.

    The files are read once now, to find their shapes and one index base for all, and again when
    the arrays are used.

    Parameters
    ----------
    files : list of paths, path or glob pattern
        Every worker must be able to open them. The matches of a pattern are sorted by name.
    $zero_based
    $n_features
    $dtype
    $return_base

    Returns
    -------
    X : dask.array.Array of shape (n_samples, n_features)
        The samples, in CSR blocks.
    y : dask.array.Array of shape (n_samples,)
        The labels.
    base : int
        The index of the first column, 0 or 1. Only with `return_base`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from sifs_rs import load_libsvm_dask
    >>> with TemporaryDirectory() as directory:
    ...     _ = Path(directory, "part-0.svm").write_text("+1 1:0.5 3:2")
    ...     _ = Path(directory, "part-1.svm").write_text("-1 2:1")
    ...     X, y = load_libsvm_dask(Path(directory, "part-*.svm"))
    ...     print(X.shape, y.compute())
    (2, 3) [ 1. -1.]
    """
    import dask
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    reject_query_planning()
    base = check_options(zero_based, n_features, dtype)
    paths = _expand_paths(files)
    summaries = dask.compute(*(dask.delayed(_scan_file)(path, dtype) for path in paths))
    lengths, has_zero, max_index = zip(*summaries, strict=True)
    if base is None:
        base = 0 if any(has_zero) else 1
    width = n_features or max(1, max(max_index) + 1 - base)

    for path, index in zip(paths, max_index, strict=True):
        if index - base >= width:
            raise ValueError(f"{path}: index {index} is beyond n_features={width}")

    name = f"libsvm-{secrets.token_hex(8)}"
    layers: dict[str, dict[Any, Any]] = {name: {}, f"X-{name}": {}, f"y-{name}": {}}
    for k, path in enumerate(paths):
        layers[name][name, k] = (partial(_read_block, path, base, width, dtype),)
        layers[f"X-{name}"][f"X-{name}", k, 0] = (itemgetter(0), (name, k))
        layers[f"y-{name}"][f"y-{name}", k] = (itemgetter(1), (name, k))
    graph = HighLevelGraph(layers, {name: set(), f"X-{name}": {name}, f"y-{name}": {name}})
    meta = sp.csr_array((0, 0), dtype=dtype)
    X = dask.array.Array(graph, f"X-{name}", (lengths, (width,)), meta=meta)
    y = dask.array.Array(graph, f"y-{name}", (lengths,), dtype=np.float64)
    return (X, y, base) if return_base else (X, y)


def _expand_paths(files: Any) -> list[str]:
    paths = files
    if isinstance(files, str | os.PathLike):
        paths = [files] if os.path.exists(files) else sorted(glob.glob(os.fspath(files)))
    # A worker may have another working directory.
    paths = [os.path.abspath(path) for path in paths]
    if not paths:
        raise FileNotFoundError(f"no file matches {files!r}")
    return paths


def _scan_file(path: str, dtype: DTypeLike) -> tuple[int, bool, int]:
    rows = read_rows(path, dtype, 1)
    max_index = (rows["largest_index"] or [0])[0]
    return len(rows["labels"]), rows["first_zero_line"] is not None, max_index


def _read_block(path: str, base: int, width: int, dtype: DTypeLike) -> tuple[sp.csr_array, Floats]:
    rows = read_rows(path, dtype, 1)
    return as_matrix(path, rows, base, width), rows["labels"]

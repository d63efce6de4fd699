"""Checks that Dask will give X and its vectors, such as y, in the same row order."""

from collections.abc import Iterable
from typing import Any

from .matrix import check_row_blocks, is_dask


def as_aligned_arrays(X: Any, vectors: Iterable[Any]) -> list[Any]:
    """Return `vectors`, with any Dask Series as an array. Compute them in one call with X."""
    check_row_blocks(X)
    arrays = [v.to_dask_array() if hasattr(v, "to_dask_array") else v for v in vectors]
    for array in filter(is_dask, arrays):
        if _has_separate_source(array, X) and _hash_blocks(array) != _hash_blocks(array):
            raise ValueError(
                "y, sample_weight or offset has another row order each time that Dask computes it, "
                "so it would not match the rows of X: call df = df.persist() on the DataFrame "
                "before selecting X and y from it"
            )
    return arrays


def _has_separate_source(array: Any, X: Any) -> bool:
    """Whether `array` starts from tasks that X lacks, as each selection from a DataFrame does."""
    dependencies = array.dask.dependencies
    return any(not inputs and name not in X.dask.layers for name, inputs in dependencies.items())


def _hash_blocks(array: Any) -> tuple[str, ...]:
    import dask
    from dask.tokenize import tokenize

    hash_block = dask.delayed(tokenize, pure=False)
    return tuple(dask.compute(*map(hash_block, array.to_delayed().ravel())))


def reject_on_dask(**unsupported: Any) -> None:
    for name, is_set in unsupported.items():
        if is_set:
            raise ValueError(
                f"{name} is not supported with a Dask array; docs/scale.md lists what is"
            )

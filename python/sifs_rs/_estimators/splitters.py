"""scikit-learn's splitters, which the backends receive instead of importing them."""

from functools import partial
from typing import Any

from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import check_array, murmurhash3_32

from .._backend.protocol import Splitters


def is_sequential_splitter(cv: Any) -> bool:
    """Whether the folds are contiguous in the order of the rows."""
    return type(cv) in (KFold, StratifiedKFold) and not cv.shuffle


def _get_k_fold(is_stratified: bool, is_grouped: bool) -> Any:
    if is_grouped:
        return StratifiedGroupKFold if is_stratified else GroupKFold
    return StratifiedKFold if is_stratified else KFold


SPLITTERS = Splitters(
    check_cv=check_cv,
    check_groups=partial(check_array, input_name="groups", ensure_2d=False, dtype=None),
    get_k_fold=_get_k_fold,
    hash_keys=partial(murmurhash3_32, positive=True),
)

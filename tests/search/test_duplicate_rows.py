"""Duplicate rows are assigned to one fold, so that they do not leak into validation."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVCCV, SparseSVRCV
from sifs_rs._backend.fold_assignment import group_rows


@pytest.mark.parametrize("storage", [np.asarray, sp.csc_array])
def test_duplicate_rows_do_not_leak_between_folds(storage):
    rng = np.random.default_rng(0)
    order = rng.permutation(np.repeat(np.arange(80), 3))
    X, y = rng.normal(size=(80, 300))[order], rng.normal(size=80)[order]
    with pytest.warns(UserWarning, match="no better than a constant"):
        assert SparseSVRCV().fit(storage(X), y).best_score_ < 0.2


@pytest.mark.parametrize("level_count", [2, 3, 30])
def test_coincidentally_equal_rows_are_split_across_folds(level_count):
    levels = np.random.default_rng(0).integers(level_count, size=600)
    assert SparseSVCCV().fit(np.eye(level_count)[levels], levels % 2).best_score_ == 1


def test_equal_rows_with_different_targets_are_not_grouped():
    keys = np.array([[1.0, 2], [1, 2], [3, 5], [3, 5]])
    assert group_rows(keys, np.array([0, 0, 0, 1])).tolist() == [0, 0, 1, 2]

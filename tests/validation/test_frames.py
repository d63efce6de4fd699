"""Data frames: column names and sparse columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, svm_path

from helpers.allocations import trace_peak_bytes
from helpers.hinge_oracle import make_hinge_case
from helpers.model_files import save_and_load

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)

GRID = {"beta_ratios": [0.5, 0.1], "alpha_ratios": [0.1]}
CASE = make_hinge_case(0, p=4)
COLUMNS = dict(zip("abcd", CASE.X.T, strict=True))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_path_raises_on_reordered_columns(frame):
    path = save_and_load(svm_path(frame(COLUMNS), CASE.y, **GRID))
    assert path.feature_names.tolist() == list("abcd")
    np.testing.assert_array_equal(path.predict(frame(COLUMNS)), path.predict(CASE.X))
    for fitted in (path, path.model(0, 0)):
        with pytest.raises(ValueError, match="column 1 of X is 'c', but it was 'b'"):
            fitted.predict(frame(COLUMNS)[list("acbd")])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_scorer_receives_frame(frame):
    def compute_score(model, X, y):
        assert list(X.columns) == list("abcd")
        return model.score(X, y)

    search = SparseSVCCV(scoring=compute_score, **GRID).fit(frame(COLUMNS), CASE.y)
    assert search.best_score_ == pytest.approx(SparseSVCCV(**GRID).fit(CASE.X, CASE.y).best_score_)


@pytest.mark.parametrize("fit", [lambda X, y: svm_path(X, y, **GRID), SparseSVCCV(**GRID).fit])
def test_sparse_frame_is_not_densified(fit):
    X = sp.random(20_000, 200, density=0.001, random_state=0).toarray()
    frame = pd.DataFrame(X).add_prefix("x").astype(pd.SparseDtype(float, 0.0))
    _, peak = trace_peak_bytes(lambda: fit(frame, np.arange(len(X)) % 2))
    assert peak < X.nbytes / 4


def test_nonzero_fill_value_is_not_read_as_zero():
    X = np.where(CASE.X > 0.5, CASE.X, 5.0)
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 5.0))
    objectives = (svm_path(matrix, CASE.y, **GRID).objectives for matrix in (frame, X))
    np.testing.assert_array_equal(*objectives)
    with pytest.raises(ValueError, match="fill value must be 0"):
        SparseSVC().fit(frame, CASE.y)


def test_sparse_frame_may_mix_dtypes():
    frame = pd.get_dummies(pd.Series(CASE.X[:, 0].round()), prefix="is", sparse=True)
    frame["b"] = pd.arrays.SparseArray(np.maximum(CASE.X[:, 1], 0), fill_value=0.0)
    X = frame.to_numpy(float)
    objectives = (svm_path(matrix, CASE.y, **GRID).objectives for matrix in (frame, X))
    np.testing.assert_allclose(*objectives, atol=1e-6)
    for model in (SparseSVC(), SparseSVCCV(**GRID)):
        scores = [model.fit(matrix, CASE.y).decision_function(matrix) for matrix in (frame, X)]
        np.testing.assert_allclose(*scores, atol=1e-8)


def test_column_names_may_shadow_frame_attributes():
    names = ["column_names", "columns", "sparse", "ndim"]
    path = svm_path(pd.DataFrame(CASE.X, columns=names), CASE.y, **GRID)
    assert path.feature_names.tolist() == names

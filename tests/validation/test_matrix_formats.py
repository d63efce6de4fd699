"""Every matrix format gives the same model, and an invalid matrix raises."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import screen, svm_path
from sifs_rs._validation.matrix import as_features

from helpers.datasets import make_sparse_text
from helpers.entry_points import assert_same_fit
from helpers.hinge_oracle import make_hinge_case
from helpers.matrix_formats import INVALID_MATRICES, MATRIX_FORMATS

# With 40 rows, a model may be no better than a constant.
pytestmark = pytest.mark.filterwarnings("ignore:The model")

CASE = make_hinge_case(0, n=40, p=12)
X, Y = np.round(3 * CASE.X), CASE.y


@pytest.mark.parametrize("format_name", MATRIX_FORMATS)
def test_every_format_gives_same_model_and_is_not_modified(fit_model, format_name):
    matrix = MATRIX_FORMATS[format_name](X)
    before = pickle.dumps(matrix)
    model, expected = fit_model(matrix, Y), fit_model(X, Y)
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(model.predict(matrix), expected.predict(X))
    assert pickle.dumps(matrix) == before


def test_boolean_and_memory_mapped_input(fit_model, tmp_path):
    np.save(tmp_path / "X.npy", X)
    assert_same_fit(fit_model(np.load(tmp_path / "X.npy", mmap_mode="r"), Y), fit_model(X, Y))
    assert_same_fit(fit_model(sp.csr_array(X > 0), Y), fit_model((X > 0) * 1.0, Y))


@pytest.mark.parametrize("defect", INVALID_MATRICES)
def test_invalid_matrix_raises_in_fit(fit_model, defect):
    factory, message = INVALID_MATRICES[defect]
    with pytest.raises(ValueError, match=message):
        fit_model(factory(X), Y)


@pytest.mark.parametrize(
    "defect", [name for name in INVALID_MATRICES if "ind" in name or "nan" in name]
)
def test_invalid_matrix_raises_in_predict(fit_model, defect):
    model = fit_model(X, Y)
    with pytest.raises(ValueError, match=r"ind|NaN"):
        model.predict(INVALID_MATRICES[defect][0](X))


def test_empty_matrix_raises(fit_model):
    with pytest.raises(ValueError, match=r"no rows|0 sample"):
        fit_model(X[:0], Y[:0])


def test_hashed_features_need_memory_only_for_nonzeros():
    narrow = sp.csr_array(X)
    ids = (np.arange(12) * 180_000_000 + 7).astype(np.int32)
    wide = sp.csr_array((narrow.data, ids[narrow.indices], narrow.indptr), shape=(40, 2 * 10**9))
    path, expected = svm_path(wide, Y, tol=1e-14), svm_path(narrow, Y, tol=1e-14)
    np.testing.assert_array_equal(path.coefs.indices, ids[expected.coefs.indices])
    np.testing.assert_allclose(
        path.decision_function(wide), expected.decision_function(X), atol=1e-4
    )


def test_screen_counts_empty_columns():
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((40, 10**6))], format="csr")
    result, expected = (screen(matrix, Y, alpha=50.0, beta=0.2) for matrix in (wide, X))
    np.testing.assert_array_equal(result.zero_features[:12], expected.zero_features)
    assert result.zero_features[12:].all()
    assert (
        sum(t.found for t in result.triggers if t.rule == "features") == result.zero_features.sum()
    )


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
def test_row_and_column_major_input_is_not_copied(storage):
    stored = storage(X)
    values = stored.data if sp.issparse(stored) else stored
    assert np.shares_memory(as_features(stored).spec.values, values)


def test_memory_mapped_csr_is_not_copied(tmp_path):
    X, y = make_sparse_text(0, 2000, 500, 200)
    for name in ("data", "indices", "indptr"):
        np.save(tmp_path / name, getattr(X, name))
    arrays = (np.load(tmp_path / f"{name}.npy", "r") for name in ("data", "indices", "indptr"))
    mapped = sp.csr_array(tuple(arrays), shape=X.shape)
    spec = as_features(mapped).spec
    assert np.shares_memory(spec.values, mapped.data)
    assert np.shares_memory(spec.indices, mapped.indices)
    assert not spec.values.flags.writeable
    np.testing.assert_array_equal(svm_path(mapped, y).objectives, svm_path(X, y).objectives)

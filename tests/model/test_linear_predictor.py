"""The core's product of X with fitted models, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs._model.linear import LinearPredictor


def make_coefs(rng, n_models, width, density, used_fraction):
    is_nonzero = (rng.random((n_models, width)) < density) & (rng.random(width) < used_fraction)
    return rng.normal(size=(n_models, width)) * is_nonzero


@pytest.mark.parametrize("n_models", [1, 2, 3, 9, 70])
@pytest.mark.parametrize(
    ("density", "used_fraction"), [(1, 1), (0.5, 1), (0.5, 0.1), (0.02, 1), (0, 0)]
)
def test_scores_match_numpy_for_every_layout(n_models, density, used_fraction):
    rng = np.random.default_rng(n_models)
    coefs = make_coefs(rng, n_models, 90, density, used_fraction)
    intercepts = rng.normal(size=n_models)
    values = rng.normal(size=(600, 90)).astype(np.float32)
    with_zeros = values * (rng.random(values.shape) < 0.2)
    with_zeros[3], with_zeros[4] = values[3], 0
    for stored in (coefs, sp.csr_array(coefs)):
        predictor = LinearPredictor(stored, intercepts)
        for X in (
            values[:1],
            values,
            with_zeros,
            np.ones_like(values),
            with_zeros != 0,
            values[:1],
        ):
            expected = X.astype(float) @ coefs.T + intercepts
            for convert in (np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array):
                for dtype in (np.float32, np.float64):
                    actual = predictor(convert(X.astype(dtype)))
                    np.testing.assert_allclose(actual, expected, atol=1e-12)
        rows = np.arange(1, 600, 3, dtype=np.uint32)
        for X in (with_zeros, sp.csr_array(with_zeros)):
            np.testing.assert_allclose(predictor(X, rows), predictor(X)[rows], atol=1e-12)


@pytest.mark.parametrize(("n_models", "density"), [(1, 0.5), (5, 0.5), (200, 0.01)])
def test_hashed_features_score_as_consecutive_features(n_models, density):
    rng = np.random.default_rng(0)
    X = sp.random_array((700, 300), density=0.1, format="csr", rng=rng)
    coefs = sp.csr_array(make_coefs(rng, n_models, 300, density, 0.7))
    columns = np.sort(rng.choice(2**31 - 1, 300, replace=False))
    wide_X, wide_coefs = (
        sp.csr_array((a.data, columns[a.indices], a.indptr), (a.shape[0], 2**31 - 1))
        for a in (X, coefs)
    )
    actual = LinearPredictor(wide_coefs, np.zeros(n_models))(wide_X)
    np.testing.assert_array_equal(actual, LinearPredictor(coefs, np.zeros(n_models))(X))
    np.testing.assert_allclose(actual, X @ coefs.T.toarray(), atol=1e-13)


def test_models_beyond_one_table_are_scored_in_groups():
    rng = np.random.default_rng(0)
    X = sp.random_array((300, 50_000), density=0.005, format="csr", rng=rng)
    coefs = sp.random_array((101, 50_000), density=0.1, format="csr", rng=rng)
    actual = LinearPredictor(coefs, np.zeros(101))(X)
    np.testing.assert_allclose(actual, (X @ coefs.T).toarray(), atol=1e-12)


def test_unsorted_coefficients_are_sorted():
    coefs = sp.csr_array(([1.0, 2.0, 3.0], [3, 0, 1], [0, 3]), (1, 5))
    X = sp.csr_array([[0.0, 0, 0, 7, 0]])
    assert LinearPredictor(coefs, np.zeros(1))(X).tolist() == [[7]]


def test_error_in_a_batch_names_the_row_of_x(monkeypatch):
    monkeypatch.setattr("sifs_rs._model.linear.BATCH_SCORES", 30)
    X = np.zeros((50, 2))
    X[41, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 41, column 1"):
        list(LinearPredictor(np.ones((3, 2)), np.zeros(3)).iterate_batches(X))

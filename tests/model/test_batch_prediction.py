"""Large batches, whose rows are validated in parts, and probabilities."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import log_expit, log_softmax
from sifs_rs._model.linear import LinearPredictor
from sifs_rs._model.link import Link


def make_batch(model_count, coef_density):
    rng = np.random.default_rng(0)
    X = sp.random_array((3000, 400), density=0.1, format="csr", rng=rng)
    coefs = sp.random_array((model_count, 400), density=coef_density, format="csr", rng=rng)
    stored = coefs.toarray() if coef_density == 1 else coefs
    return X, coefs, LinearPredictor(stored, np.zeros(model_count))


MODELS = pytest.mark.parametrize("shape", [(1, 1), (1, 0.1), (9, 1), (40, 0.01), (9, 0)])


@MODELS
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e61])
@pytest.mark.parametrize("is_dense", [False, True])
def test_invalid_value_in_the_last_row_is_named(shape, value, is_dense):
    X, _, predictor = make_batch(*shape)
    X.data[-1] = value
    with pytest.raises(ValueError, match=f"at row 2999, column {X.indices[-1]}"):
        predictor(X.toarray() if is_dense else X)


@MODELS
def test_invalid_index_in_the_last_row_is_named(shape):
    X, _, predictor = make_batch(*shape)
    X.indices[-1] = 400
    with pytest.raises(ValueError, match="column index 400 in row 2999"):
        predictor(X)


@MODELS
def test_unsorted_and_duplicate_indices_in_the_last_row_are_summed(shape):
    X, coefs, predictor = make_batch(*shape)
    X.indices[-1] = X.indices[-3]
    np.testing.assert_allclose(predictor(X), X.toarray() @ coefs.T, atol=1e-12)


@pytest.mark.parametrize("scale", [0.1, 30, 1e4])
@pytest.mark.parametrize("kind", ["binary", "softmax", "sigmoids", "multilabel"])
def test_probabilities_match_scipy(scale, kind):
    rng = np.random.default_rng(0)
    scores = scale * rng.standard_normal((200, 1 if kind == "binary" else 7))
    link = Link(rng.uniform(0.5, 2, (scores.shape[1], 2)), kind == "softmax")
    logits = link.compute_logits(scores)
    expected = {
        "binary": log_expit(np.hstack([-logits, logits])),
        "softmax": log_softmax(logits, axis=1),
        "sigmoids": log_softmax(log_expit(logits), axis=1),
        "multilabel": log_expit(logits),
    }[kind]
    logarithms, probabilities = (
        link.compute_probabilities(scores, kind == "multilabel", is_log) for is_log in (True, False)
    )
    np.testing.assert_allclose(logarithms, expected, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(probabilities, np.exp(expected), rtol=1e-11, atol=1e-300)

"""A fitted model stays sparse until `coef_` is accessed."""

import io
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, load, save
from sklearn.pipeline import make_pipeline

from helpers.allocations import trace_peak_bytes
from helpers.datasets import make_multilabel_text


def fit_hashed(model, n_classes, width):
    y = np.arange(4 * n_classes) % n_classes
    return model.fit(sp.csr_array((np.ones(len(y)), (np.arange(len(y)), y)), (len(y), width)), y)


@pytest.mark.parametrize("width", [2**20, 2**28])
@pytest.mark.parametrize("model", [SparseSVC(), SparseSVCCV(betas=[1e-4], alphas=[1e-3], cv=2)])
def test_repr_and_dir_do_not_densify_model(model, width):
    fit_hashed(model, 40, width)

    def display_model():
        assert type(model).__name__ in model._repr_mimebundle_()["text/html"]
        make_pipeline(model)._repr_html_()
        assert "sparse_coef_" in dir(model)

    _, peak = trace_peak_bytes(display_model)
    assert peak < 8 * 2**20


def test_dir_lists_lazy_attributes_but_not_unavailable_methods():
    names = dir(fit_hashed(SparseSVC(), 3, 10))
    assert {"coef_", "support_", "predict"} <= set(names)
    assert "predict_proba" not in names


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_coefficients_stay_sparse_until_coef_is_accessed():
    X, Y = make_multilabel_text()
    wide = sp.csr_array((X.data, X.indices * 2000, X.indptr), (len(Y), 2**22))
    model, narrow = SparseSVC().fit(wide, Y), SparseSVC().fit(X, Y)
    weights, file = model.sparse_coef_, io.BytesIO()
    assert isinstance(weights, sp.csr_array)
    np.testing.assert_allclose(weights[:, ::2000][:, :1500].toarray(), narrow.coef_, atol=0.02)
    save(model, file)
    for copy in (model, load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(wide), model.predict(wide))
        assert copy.get_support().sum() == len(set(weights.indices))
        assert "coef_" not in vars(copy)
    weights.data[:] = 0
    assert model.sparse_coef_.data.all()

    model.coef_[0] = 0
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert copy.sparse_coef_[[0]].nnz == 0
        assert np.all(copy.decision_function(wide[:5])[:, 0] == model.intercept_[0])
    assert max(len(pickle.dumps(model)), file.tell()) < 16 * weights.nnz + 30_000


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_batched_scores_match_for_sparse_and_dense_coefficients(monkeypatch):
    X, Y = make_multilabel_text()
    model = SparseSVC().fit(X, Y)
    expected = X @ model.sparse_coef_.T.toarray() + model.intercept_
    monkeypatch.setattr("sifs_rs._model.linear.BATCH_SCORES", 5000)
    for coefs in (model.sparse_coef_, model.coef_):
        monkeypatch.setattr(SparseSVC, "_coefs", coefs)
        for rows in (X, X.toarray(), X.tocsc()):
            np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-12)
            assert np.array_equal(model.predict(rows), expected > 0)

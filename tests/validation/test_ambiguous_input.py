"""An ambiguous argument raises or warns."""

import numpy as np
import pandas as pd
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, svm_path
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge

X, Y = make_classification(200, 4, n_redundant=0, class_sep=2, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.mark.parametrize(
    "options",
    [{"alphas": 100}, {"betas": 20}, {"alpha_ratios": 5}, {"Cs": 1}, {"alphas": 1, "l1_ratio": 1}],
)
def test_integer_that_could_be_count_or_value_raises(options):
    name = next(iter(options))
    with pytest.raises(ValueError, match=rf"pass {name}=\["):
        SparseSVRCV(**options).fit(X, Y)


def test_alpha_alone_is_ridge():
    model = SparseSVR(0.1, loss="squared_error", tol=1e-12).fit(X, Y)
    assert model.beta_ == SparseSVC(0.1).fit(X, Y).beta_ == 0
    np.testing.assert_allclose(model.coef_, Ridge(0.1 * len(Y)).fit(X, Y).coef_, atol=1e-6)


@pytest.mark.parametrize("index", [list("ABCD"), list("abcD"), [3, 2, 1, 0]])
@pytest.mark.parametrize("name", ["bounds", "penalty_factor", "unpenalized"])
def test_series_whose_index_does_not_match_columns_raises(name, index):
    values = pd.Series([True, False, False, False], index)
    value = {"bounds": (None, 1.0 * values), "penalty_factor": 1.0 * values}.get(name, values)
    with pytest.raises(ValueError, match=name):
        SparseSVC(**{name: value}).fit(FRAME, Y)
    with pytest.raises(ValueError, match=name):
        svm_path(FRAME, Y, **{name: value})


def test_penalty_that_leaves_no_coefficient_warns_with_conversion():
    options = {"l1_ratio": 0.5, "loss": "log_loss"}
    with pytest.warns(UserWarning, match="Every coefficient is 0.*n_samples=200"):
        SparseSVC(4.0, **options).fit(X, Y)
    with pytest.warns(UserWarning, match="Every coefficient is 0"):
        SparseSVCCV(alphas=[4.0, 8.0], **options).fit(X, Y)
    expected = LogisticRegression(alpha=4.0, l1_ratio=0.5, tol=1e-10).fit(X, Y).coef_
    actual = SparseSVC(4.0 / 200, tol=1e-12, **options).fit(X, Y).coef_
    np.testing.assert_allclose(actual, expected, atol=1e-4)

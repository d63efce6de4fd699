"""Arguments that refer to columns by name."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, save, svm_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers.hinge_oracle import make_hinge_case
from helpers.model_files import save_and_load

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)

CASE = make_hinge_case(0, n=120, p=4, density=1)
X, Y = CASE.X, CASE.y
FRAME = pd.DataFrame(X, columns=list("abcd"))
GRID = {"beta_ratios": [0.1], "alpha_ratios": [0.1, 0.01]}


@pytest.mark.parametrize(
    "factors",
    [
        pd.Series([0.0, 1, 1, 1], list("dcba")),
        pd.Series([1.0, 0, 1, 5, 1], list("adbzc")),
        pd.Series([1.0, 1, 1, 0]),
        {"d": 0},
        {3: 0},
    ],
)
def test_penalty_factors_are_aligned_by_column_name(factors):
    model = SparseSVC(0.1, 99.0, penalty_factor=factors).fit(FRAME, Y)
    path = svm_path(FRAME, Y, betas=[99], alphas=[0.1], penalty_factor=factors)
    search = SparseSVCCV(betas=[0.1], alphas=[0.1], penalty_factor=factors).fit(FRAME, Y)
    assert model.get_support(indices=True).tolist() == path.coefs.indices.tolist() == [3]
    assert search.get_support()[3]
    np.testing.assert_array_equal(save_and_load(model).fit(FRAME, Y).coef_, model.coef_)


@pytest.mark.parametrize(
    ("factors", "data", "message"),
    [
        (pd.Series([0.0, 1, 1, 1], list("abcz")), FRAME, r"no entry for the columns \['d'\]"),
        (pd.Series([0.0, 1, 1, 1, 2], list("abcda")), FRAME, "twice"),
        ({"z": 0}, FRAME, "'z', which is not a column"),
        ({"a": 0}, X, "no column names"),
    ],
)
def test_mismatched_penalty_factor_names_raise(factors, data, message):
    with pytest.raises(ValueError, match=message):
        SparseSVC(penalty_factor=factors).fit(data, Y)


@pytest.mark.parametrize("names", [list("wxyz"), np.array(list("wxyz")), pd.Index(list("wxyz"))])
def test_save_stores_feature_names(names):
    model = SparseSVC().fit(X, Y)
    loaded = save_and_load(model, feature_names=names)
    assert not hasattr(model, "feature_names_in_")
    named = save_and_load(loaded)
    assert named.feature_names_in_.tolist() == list("wxyz")
    for rows in (X, sp.csr_array(X), X.tolist(), pd.DataFrame(X, columns=list("wxyz"))):
        np.testing.assert_array_equal(named.predict(rows), model.predict(X))
    with pytest.raises(ValueError, match="feature names should match"):
        named.predict(FRAME)
    with pytest.raises(ValueError, match="3 features"):
        named.predict(X[:, :3])
    path = save_and_load(svm_path(X, Y, **GRID), feature_names=names)
    assert path.feature_names.tolist() == list("wxyz")


def test_save_rejects_pipeline_and_invalid_feature_names(tmp_path):
    model = make_pipeline(StandardScaler(), SparseSVC()).fit(X, Y)
    with pytest.raises(TypeError, match=r"joblib.dump.*save\(pipeline\[-1\]"):
        save(model, tmp_path / "model")
    for names, message in ((["a"], "1 names, for 4"), ("abcd", "a str"), ({"a": 0}, "a dict")):
        with pytest.raises(ValueError, match=message):
            save(model[-1], tmp_path / "model", feature_names=names)
    assert not list(tmp_path.iterdir())

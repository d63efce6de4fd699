"""Labels keep their dtype and their values."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, svm_path

from helpers.hinge_oracle import make_hinge_case
from helpers.model_files import save_and_load

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)

CASE = make_hinge_case(0, n=120, p=4, density=1)
X, Y = CASE.X, CASE.y
GRID = {"beta_ratios": [0.1], "alpha_ratios": [0.1, 0.01]}


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["2020-01-01", "2021-06-30"], "datetime64[D]"),
        np.array(["2020-01-01T00:00:00.000000001", "2021-06-30"], "datetime64[ns]"),
        np.array([-5, 90], "timedelta64[s]"),
        np.array([2**53, 2**53 + 1]),
        np.array([2**63, 2**63 + 1], np.uint64),
    ],
)
def test_label_dtype_survives_save_and_load(classes):
    y = classes[(Y > 0).astype(int)]
    model = SparseSVC().fit(X, y)
    np.testing.assert_array_equal(save_and_load(model).predict(X), model.predict(X), strict=True)
    np.testing.assert_array_equal(
        save_and_load(svm_path(X, y, **GRID)).classes, classes, strict=True
    )


def test_bytes_labels_survive_save_and_load():
    path = svm_path(X, np.where(Y > 0, b"\xff", b"no"), **GRID)
    np.testing.assert_array_equal(save_and_load(path).classes, path.classes, strict=True)


@pytest.mark.parametrize("fit_function", [svm_path, SparseSVC().fit])
def test_labels_that_round_to_same_float_raise(fit_function):
    with pytest.raises(ValueError, match="9007199254740993, which would be rounded"):
        fit_function(X, [2**53, 2**53 + 1, 0.0] * 40)

"""The maximum numbers of classes and labels."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, StabilitySelector, svm_path

FIT_FUNCTIONS = [SparseSVC().fit, SparseSVCCV().fit, StabilitySelector().fit, svm_path]


@pytest.mark.parametrize("fit", FIT_FUNCTIONS)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.arange(2001), "looks like IDs"),
        (np.arange(20_000).astype(str), "looks like IDs"),
        (np.arange(150_003) // 3, "the limit is 50000"),
    ],
)
def test_too_many_classes_raise(fit, y, message):
    with pytest.raises(ValueError, match=message):
        fit(np.zeros((len(y), 1)), y)


@pytest.mark.parametrize("fit", FIT_FUNCTIONS[:2])
def test_too_many_labels_raise(fit):
    with pytest.raises(ValueError, match="50001 labels"):
        fit(np.eye(20), sp.eye_array(20, 50_001))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_input_at_the_limits_is_fitted():
    model = SparseSVC(C=1).fit(sp.eye_array(2000), np.arange(2000))
    assert model.score(sp.eye_array(2000), np.arange(2000)) == 1
    labels = sp.eye_array(4, 50_000, dtype=int)
    assert (SparseSVC(C=100).fit(np.eye(4), labels).predict(np.eye(4)) != labels).nnz == 0

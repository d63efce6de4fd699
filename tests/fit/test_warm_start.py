"""`warm_start=True` gives the same model in fewer iterations."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVR

from helpers.loss_oracle import make_loss_case

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")


@pytest.mark.parametrize("loss_name", ["svr", "joint", "squared_hinge"])
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_warm_start_reduces_iterations_for_each_loss(loss_name, alpha):
    case = make_loss_case(loss_name, 4, n=400, p=210)
    options = {name: case.options[name] for name in ("loss", "gamma")}
    estimator_type = SparseSVR if loss_name == "svr" else SparseSVC
    model = estimator_type(alpha, 0.02, warm_start=True, tol=1e-9, **options)
    if loss_name == "joint":
        model.set_params(multi_class="joint")
    cold, iterations = model.fit(case.X, case.y).coef_, model.n_iter_
    np.testing.assert_allclose(model.fit(case.X, case.y).coef_, cold, atol=1e-3)
    assert model.n_iter_ < iterations

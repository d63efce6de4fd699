"""`sifs-rs export` to LIBLINEAR's format."""

import numpy as np
import pytest
import sifs_rs
from liblinear import liblinearutil
from sklearn.datasets import dump_svmlight_file

from helpers.cli import X, Y, run_cli, run_installed

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.parametrize("y", [Y, Y == 2, 7 - 3 * X[:, :3].argmax(axis=1)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_liblinear_predictions_match_exported_model(y, fit_intercept):
    model = sifs_rs.SparseSVC(fit_intercept=fit_intercept).fit(X, y)
    sifs_rs.save(model, "model")
    run_cli("export", "model", "-o", "exported")
    labels, rows = liblinearutil.svm_read_problem("data.svm")
    actual, _, scores = liblinearutil.predict(
        labels, rows, liblinearutil.load_model("exported"), "-q"
    )
    np.testing.assert_array_equal(actual, model.predict(X))
    np.testing.assert_allclose(np.squeeze(scores), model.decision_function(X), atol=1e-12)


def test_regression_model_is_trained_inspected_and_exported():
    y = X @ np.arange(10.0) + 0.5
    dump_svmlight_file(X, y, "real.svm", zero_based=False)
    assert "--loss squared_error" in run_cli("train", "real.svm", "-o", "new", status=1)[1]
    loss = ("--loss", "smoothed_epsilon_insensitive")
    assert "R²" in run_installed("train", "real.svm", "-o", "new", *loss, "--plot", "scores.png")[0]
    out, err = run_cli("predict", "new", "real.svm")
    assert float(err.split("R2 ")[1]) > 0.99
    assert "index 10" in run_cli("inspect", "new")[0]
    run_cli("export", "new", "-o", "exported")
    exported = liblinearutil.load_model("exported")
    actual = liblinearutil.predict(*liblinearutil.svm_read_problem("real.svm"), exported, "-q")[0]
    np.testing.assert_allclose(actual, np.array(out.split(), float), atol=1e-12)
    assert "real targets" in run_installed("path", "real.svm", *loss, "--plot", "weights.png")[1]

"""Files and pickles of earlier releases load and give the same outputs."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sifs_rs import load, save
from sklearn.base import clone

from helpers.locations import FORMATS_DIRECTORY
from helpers.model_files import save_and_load

DEFAULT_CV_BY_RELEASE = {"second": 5, "third": "auto"}
OUTPUTS = {
    release: json.loads((FORMATS_DIRECTORY / f"v1-{release}-outputs.json").read_text())
    for release in DEFAULT_CV_BY_RELEASE
}
PICKLES = [
    (release, name) for release in DEFAULT_CV_BY_RELEASE for name in OUTPUTS[release] if name != "X"
]
FILES = [(release, name) for release, name in PICKLES if name not in ("best-estimator", "selector")]


def assert_outputs_unchanged(model, release, name):
    X = np.array(OUTPUTS[release]["X"])
    assert OUTPUTS[release][name]
    for method, expected in OUTPUTS[release][name].items():
        np.testing.assert_allclose(getattr(model, method)(X), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(("release", "name"), FILES)
def test_released_files_keep_outputs(release, name, tmp_path):
    model = load(FORMATS_DIRECTORY / f"v1-{release}-{name}.sifs")
    assert_outputs_unchanged(model, release, name)
    save(model, tmp_path / "again")
    assert_outputs_unchanged(load(tmp_path / "again"), release, name)


@pytest.mark.parametrize(("release", "name"), PICKLES)
def test_released_pickles_keep_outputs(release, name):
    model = pickle.loads((FORMATS_DIRECTORY / f"v1-{release}-pickles.pkl").read_bytes())[name]
    assert_outputs_unchanged(model, release, name)
    if hasattr(model, "cv"):
        assert clone(model).cv == DEFAULT_CV_BY_RELEASE[release]


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_version_1_multilabel_file_loads():
    model = load(FORMATS_DIRECTORY / "v1-multilabel.sifs")
    assert model.predict(np.eye(3)).tolist() == [[1, 0], [0, 1], [1, 1]]


# The scores of the version 1 files when they were written.
SVC_SCORES = [5.4363775768619504, -1.2484104736657375]
SEARCH_SCORES = [1.8974843471529153, -0.5504205149010193]
PATH_SCORES = [1.8966781770172818, -0.5503689366104846]
SVR_SCORES = [2.82536582821231, -1.9678624863589627]
JOINT_SCORES = [0.5875170051121209, -0.653134580721205, 1.1621597981661511]


@pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)
def test_version_1_files_load():
    rows = pd.DataFrame([[1.0, 0.0, 5.0], [-1.0, 2.0, 0.0]], columns=["a", "b", "c"])
    model, search, path = (
        load(FORMATS_DIRECTORY / f"v1-{name}.sifs") for name in ("svc", "svccv", "path")
    )
    assert (model.index_base_, model.class_weight) == (0, {"yes": 2.0})
    assert model.predict(rows).tolist() == ["yes", "no"]
    np.testing.assert_allclose(model.decision_function(rows), SVC_SCORES, rtol=1e-14)
    np.testing.assert_allclose(search.decision_function(rows), SEARCH_SCORES, rtol=1e-14)
    np.testing.assert_allclose(path.decision_function(rows)[:, 1, 1], PATH_SCORES, rtol=1e-14)
    regressor, joint = (load(FORMATS_DIRECTORY / f"v1-{name}.sifs") for name in ("svrcv", "joint"))
    np.testing.assert_allclose(regressor.predict(rows), SVR_SCORES, rtol=1e-14)
    np.testing.assert_allclose(joint.decision_function(rows)[0, 1, 1], JOINT_SCORES, rtol=1e-14)
    assert len(pd.DataFrame(search.cv_results_)) == path.gaps.size == 4
    assert path.triggers[0][0][0].rule == "samples"


@pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)
def test_first_release_pickles_load_and_refit():
    stored = pickle.loads((FORMATS_DIRECTORY / "v1-pickles.pkl").read_bytes())
    X = pd.DataFrame(stored["X"], columns=list("abc"))
    for name, model in stored["models"].items():
        score = getattr(model, "decision_function", model.predict)
        np.testing.assert_allclose(score(X), stored["scores"][name], rtol=1e-12, atol=1e-14)
        if hasattr(model, "fit"):
            assert model.get_params()["verbose"] == 0
            assert save_and_load(model).alpha_ == model.alpha_
            assert (
                clone(model).fit(X, stored["targets"][name]).score(X, stored["targets"][name]) > 0.6
            )
    assert stored["screening"].triggers[0].rule == "samples"

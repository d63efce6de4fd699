"""`save` and `load` of models and paths."""

import dataclasses
import hashlib
import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, load, save, svm_path
from sifs_rs._files import container
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from helpers.hinge_oracle import make_hinge_case
from helpers.model_files import save_and_load, save_to_bytes

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)

CASE = make_hinge_case(0, p=6)
FRAME = pd.DataFrame(CASE.X).add_prefix("gène ")
THREE_CLASSES = np.array(["a", "b", "c"])[CASE.X[:, :3].argmax(axis=1)]


def assert_identical(expected, actual):
    if sp.issparse(expected):
        expected, actual = expected.toarray(), actual.toarray()
    if isinstance(expected, dict):
        assert expected.keys() == actual.keys()
        for key in expected:
            assert_identical(expected[key], actual[key])
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(expected, actual, strict=True)
    else:
        assert expected == actual


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (SparseSVC(class_weight={1: 2.0}, penalty_factor=np.arange(6.0)), CASE.X, CASE.y),
        (SparseSVC(beta=99), CASE.X, CASE.y > 0),
        (SparseSVCCV(scoring="f1_macro", beta_ratios=(0.5, 0.1)), FRAME, THREE_CLASSES),
        (SparseSVCCV(standardize=True), FRAME, pd.Series(THREE_CLASSES)),
    ],
)
@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_estimator_round_trips(model, X, y, tmp_path):
    save(model.fit(X, y), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert_identical(vars(model), vars(loaded))
    assert loaded.decision_function(X).tobytes() == model.decision_function(X).tobytes()


@pytest.mark.parametrize("y", [CASE.y, THREE_CLASSES])
def test_path_round_trips(y):
    path = svm_path(CASE.X, y, screening="sifs", keep_dual=True)
    loaded = save_and_load(path)
    for field in dataclasses.fields(path):
        assert_identical(getattr(path, field.name), getattr(loaded, field.name))
    assert loaded.decision_function(CASE.X).tobytes() == path.decision_function(CASE.X).tobytes()


def test_index_base_is_kept_until_refit(tmp_path):
    save(SparseSVC().fit(CASE.X, CASE.y), tmp_path / "model", index_base=0)
    model = save_and_load(load(tmp_path / "model"))
    assert model.index_base_ == 0
    assert not hasattr(model.fit(CASE.X, CASE.y), "index_base_")


def test_file_size_depends_on_nonzeros():
    X = sp.hstack([sp.csr_array(CASE.X), sp.csr_array((60, 10**6))], format="csr")
    assert len(save_to_bytes(SparseSVC().fit(X, CASE.y))) < 3000


def test_support_vectors_take_one_bit_each():
    case = make_hinge_case(0, n=20_000, p=3)
    model = SparseSVC().fit(case.X, case.y)
    assert len(save_to_bytes(model)) < 2000 + 20_000 / 8 < 8 * len(model.support_)


def test_fitted_options_are_stored():
    model = SparseSVC().fit(CASE.X, CASE.y).set_params(loss="squared_hinge")
    options = container.read(io.BytesIO(save_to_bytes(model)))["state"]["options"]
    assert (options["loss"], options["gamma"]) == ("smoothed_hinge", 0.5)


def test_unknown_option_warns_and_unknown_kind_raises():
    def load_document(document):
        file = io.BytesIO()
        container.write(file, document)
        return load(io.BytesIO(file.getvalue()))

    model = SparseSVC().fit(CASE.X, CASE.y)
    document = container.read(io.BytesIO(save_to_bytes(model)))
    document["params"]["unknown_option"] = document["state"]["options"]["unknown_option"] = 3
    with pytest.warns(UserWarning, match="unknown_option.*newer release"):
        np.testing.assert_array_equal(load_document(document).coef_, model.coef_)
    with pytest.raises(ValueError, match=r"'Forest', written by sifs-rs 9\.0.*newer release"):
        load_document(document | {"kind": "Forest", "written_by": "9.0"})


def test_variable_length_string_labels_are_saved():
    path = svm_path(CASE.X, THREE_CLASSES.astype("T"), beta_ratios=[0.1], alpha_ratios=[0.1])
    assert save_and_load(path).classes.tolist() == ["a", "b", "c"]


def test_unserializable_objects_are_reported():
    model = SparseSVCCV(cv=KFold(3)).fit(CASE.X, CASE.y)
    with pytest.warns(UserWarning, match="cv=KFold.*default"):
        assert save_and_load(model).best_score_ == model.best_score_
    with pytest.raises(NotFittedError):
        save_to_bytes(SparseSVC())
    with pytest.raises(TypeError, match="not a str"):
        save("model.sifs", model)


def test_truncation_and_byte_corruption_are_detected():
    content = save_to_bytes(SparseSVC().fit(CASE.X, CASE.y))
    for k in range(len(content)):
        with pytest.raises(ValueError, match=r"truncated|not a sifs-rs"):
            load(io.BytesIO(content[:k]))
        with pytest.raises(ValueError, match=r"corrupt|truncated|not a sifs-rs|newer"):
            load(io.BytesIO(content[:k] + bytes([content[k] ^ 0x41]) + content[k + 1 :]))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        load(io.BytesIO(content[:8] + b"\x02" + content[9:]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"csr": [1, 6,', b'"csr": [1, 2,'),
        (b'"csr": [1, 6,', b'"csr": [1, 2000000000,'),
        (b'["<f8", [1]]', b'["<f8", [1000000000000]]'),
        (b'["<f8", [1]]', b'["|O", [1]]'),
        (b'["<f8", [1]]', b'["<f8", [-1]]'),
        (b'["<f8", [1]]', b'[",f8", [1]]'),
        (b'"SparseSVC"', b'"os.system"'),
        (b'"intercept_"', b'"other"'),
        (b'"auto"', b"[" * 10**5),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_header_is_validated_when_checksum_matches(old, new):
    content = save_to_bytes(SparseSVC(C=1).fit(CASE.X, CASE.y))
    magic, version, header_bytes, array_bytes = container.PREFIX.unpack_from(content)
    assert old in content
    prefix = container.PREFIX.pack(magic, version, header_bytes + len(new) - len(old), array_bytes)
    body = prefix + content[len(prefix) : -32].replace(old, new, 1)
    with pytest.raises(ValueError, match="corrupt"):
        load(io.BytesIO(body + hashlib.sha256(body).digest()))

"""The command rejects or explains input that it could misinterpret."""

import csv
from pathlib import Path

import numpy as np
import pytest
from sifs_rs import SparseSVC, load, save
from sklearn.datasets import dump_svmlight_file

from helpers.cli import run_line

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = (X[:, 0] + 0.3 * RNG.normal(size=300) > 0).astype(int)


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, Y, "data.svm", zero_based=False)
    save(SparseSVC(C=1, loss="logistic").fit(X, Y), "model.sifs", index_base=1)


@pytest.mark.parametrize("flags", ["--C 1 --cv 5", "--Cs 1", "--C 1 --calibrate"])
def test_given_c_is_cross_validated(flags):
    output = run_line(f"train data.svm {flags} -o m").out
    assert "cross-validated" in output
    assert "classification, 2 classes" in output
    assert pytest.approx(1) == load("m").C_


def test_header_in_feature_names_is_rejected():
    Path("names").write_text("name\nage\nweight\nheight\n")
    assert "header" in run_line("train data.svm --feature-names names -o m", status=1).err
    run_line("train data.svm --feature-names names --n-features 4 -o m")


@pytest.mark.parametrize("scale", [5, 500])
def test_integer_regression_target_is_not_classified(scale):
    dump_svmlight_file(X, np.round(scale * X[:, 0]), "real.svm", zero_based=False)
    assert "--loss squared_error" in run_line("train real.svm -o m", status=1).err
    assert "regression" in run_line("train real.svm --loss squared_error -o m").out


def test_many_unordered_classes_are_classified():
    y = np.arange(600) % 30
    features = 5 * RNG.normal(size=(30, 10))[y] + RNG.normal(size=(600, 10))
    dump_svmlight_file(features, y, "classes.svm", zero_based=False)
    assert "30 classes" in run_line("train classes.svm --C 1 -o m").out


@pytest.mark.parametrize(
    ("line", "hints"),
    [
        ("train -s 6 -c 4 -v 5 data.svm", ["--loss logistic --l1-ratio 1", "--C 4", "--cv 5"]),
        ("train data.svm m", ["train DATA -o MODEL"]),
        ("predict data.svm model.sifs labels", ["predict MODEL DATA -o FILE"]),
        ("predict data.svm model.sifs", ["predict MODEL DATA -o FILE"]),
    ],
)
def test_liblinear_command_line_gets_hints(line, hints):
    error = run_line(line, status=2).err
    assert [hint for hint in hints if hint not in error] == []


def test_text_labels_are_quoted_and_columns_are_named():
    labels = np.array(['5" disk', "Lee, B", "plain"])
    model = SparseSVC(C=1, loss="logistic").fit(X, labels[X.argmax(axis=1)])
    save(model, "text.sifs", index_base=1)
    rows = list(csv.reader(run_line("predict text.sifs data.svm --top 3").out.splitlines()))
    assert rows == labels[np.argsort(-model.decision_function(X))].tolist()
    assert '"5"" disk","Lee, B",plain' in run_line("predict text.sifs data.svm --probabilities").err


def test_model_with_offset_needs_one_and_has_no_liblinear_export():
    np.savetxt("offsets", X[:, 1])
    run_line("train data.svm --C 1 --offset offsets -o m")
    assert "--offset" in run_line("predict m data.svm", status=2).err
    assert len(run_line("predict m data.svm --offset offsets").out.split()) == len(Y)
    assert "offset" in run_line("export m -o exported", status=1).err
    assert not Path("exported").exists()

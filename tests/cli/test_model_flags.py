"""The flags for multiclass models, `C`, `l1_ratio`, thresholds and offsets."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, load
from sklearn.datasets import dump_svmlight_file

from helpers.cli import run_line
from helpers.datasets import make_multiclass

X, CLASSES = make_multiclass(0, 200)
X = X.round(3)
RARE_LABELS = 1 * (CLASSES[1] == CLASSES)
OFFSET = np.linspace(-1, 1, 200).round(3)
SOFTMAX = "--loss log_loss --multi-class joint"


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, CLASSES, "classes.svm", zero_based=False)
    dump_svmlight_file(X, RARE_LABELS, "rare.svm", zero_based=False)
    np.savetxt("offset.txt", OFFSET)


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        (f"--C 2 {SOFTMAX}", SparseSVC(C=2, loss="logistic", multi_class="joint")),
        ("--C 2 --l1-ratio 0.5 --bounds=0,", SparseSVC(C=2, l1_ratio=0.5, bounds=(0, None))),
        (
            "--alpha 0.1 --l1-ratio 1 --loss squared_error",
            SparseSVR(0.1, l1_ratio=1, loss="squared_error"),
        ),
        ("--Cs 0.1,10", SparseSVCCV(Cs=[0.1, 10])),
        ("--Cs 3 --l1-ratio 0.2,1", SparseSVCCV(Cs=3, l1_ratio=[0.2, 1])),
        (
            "--share-features --relax --max-features 4",
            SparseSVCCV(share_features=True, relax=True, max_features=4),
        ),
    ],
)
def test_flags_match_estimator_parameters(flags, model):
    run_line(f"train classes.svm -o model {flags}")
    np.testing.assert_allclose(load("model").coef_, model.fit(X, CLASSES).coef_, atol=1e-4)
    run_line("inspect model")


def test_softmax_is_predicted_and_exported():
    run_line(f"train classes.svm -o model --C 1 {SOFTMAX}")
    printed = np.loadtxt(run_line("predict model classes.svm --probabilities")[0].splitlines())
    np.testing.assert_allclose(printed, load("model").predict_proba(X))
    assert "probabilities would differ" in run_line("export model -o liblinear.txt")[1]


def test_tuned_threshold_with_offset():
    out, _ = run_line("train rare.svm -o model --scoring f1 --tune-threshold --offset offset.txt")
    assert "threshold" in out
    printed = np.loadtxt(run_line("predict model rare.svm --offset offset.txt")[0].splitlines())
    np.testing.assert_array_equal(printed, load("model").predict(X, offset=OFFSET))
    for count in (199, 201):
        np.savetxt("other.txt", np.zeros(count))
        assert f"{count} offsets" in run_line("predict model rare.svm --offset other.txt", 1)[1]


@pytest.mark.parametrize(
    "flags",
    ["--C 1 --beta 1", "--C 1 --l1-ratio 0,1", "--bounds=1,2", "--bounds 0"],
)
def test_invalid_flags_exit_with_usage_error(flags):
    assert run_line(f"train rare.svm -o model {flags}", 2)[1]

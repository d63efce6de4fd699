"""Error messages and exit statuses of the installed command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.cli import COMMAND, run_cli, run_installed

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.skipif(sys.platform != "linux", reason="needs limits and /dev/full")
def test_full_disk_error_names_file():
    limited = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", COMMAND]
    arguments = ["predict", "model", "data.svm", "--scores", "-o"]
    for name in ("scores.txt", "/dev/full"):
        result = subprocess.run([*limited, *arguments, name], capture_output=True, text=True)
        assert (result.returncode, f"error: {name}: " in result.stderr) == (1, True)
    assert sorted(os.listdir()) == ["data.svm", "model"]


def test_output_that_aliases_input_is_rejected():
    """A hard link simulates a second spelling on a case-insensitive file system."""
    os.link("data.svm", "other.svm")
    assert "named twice" in run_installed("train", "data.svm", "-o", "other.svm", status=2)[1]
    with open("data.svm") as stdin:
        command = [COMMAND, "train", "-", "-o", "data.svm"]
        assert subprocess.run(command, stdin=stdin, capture_output=True).returncode == 2


@pytest.mark.parametrize(
    ("arguments", "stdin", "status", "message"),
    [
        ("train - -o model", b"", 1, "no rows"),
        ("train - -o model", b"1 1:1\n1 2:1", 1, "one class"),
        ("train - -o model", b"0.3 1:1\n0.7 2:1", 1, "continuous"),
        ("train - -o model", b"1 1:1\n0 2000000000:1", 1, "limit is"),
        ("train missing -o model", b"", 1, "missing: No such file"),
        ("train - -o nowhere/model", b"not even read", 1, "nowhere/model: No such file"),
        ("predict model - -o model.txt", b"1 1:1\n" * 300_000 + b"1 1:x", 1, "line 300001"),
        ("predict data.svm data.svm", b"", 1, "not a sifs-rs model"),
        ("train data.svm -o data.svm", b"", 2, "named twice"),
        ("train data.svm -o model --alpha -1", b"", 2, "not negative"),
        ("train data.svm -o model --epsilon 1", b"", 2, "cannot be combined with"),
        ("train data.svm -o model --scoring best", b"", 2, "--scoring"),
        ("train data.svm -o model --alpha 1 --beta 1 --cv 1", b"", 2, "--cv"),
        ("train data.svm -o model --scoring neg_log_loss", b"", 2, "is not supported for"),
        ("train data.svm -o model --alpha 0 --beta 0", b"", 2, "--beta above 0"),
        ("path data.svm --plot figure.doc", b"", 2, ".png"),
        ("path data.svm --save -", b"", 2, "needs a file"),
        ("", b"", 2, "usage"),
    ],
    ids=range(18),
)
def test_errors_leave_files_unchanged(arguments, stdin, status, message):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert message in run_installed(*arguments.split(), stdin=stdin, status=status)[1]
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    "table", ["y,a,b\n1,2,3\n", "1,2,3\n", '"y";"a"\r\n1;2,5\r\n', "y\ta\n1\t2\n", "1\t2\t3\n"]
)
def test_csv_input_error_suggests_pandas(table):
    Path("table.csv").write_text(table)
    for command in (["train", "-o", "new"], ["predict", "model"]):
        assert "pandas.read_csv" in run_cli(*command, "table.csv", status=1)[1]

"""The command overwrites a file of another format only with `--force`."""

import gzip
from pathlib import Path

import pytest

from helpers.cli import run_line

pytestmark = pytest.mark.usefixtures("workspace")

WRITING_COMMANDS = [
    "train data.svm --C 1 -o",
    "predict model data.svm -o",
    "path data.svm -o",
    "path data.svm --save",
    "export model -o",
    "export model --format onnx -o",
]


@pytest.mark.parametrize("command", WRITING_COMMANDS)
@pytest.mark.parametrize("encode", [bytes, gzip.compress, lambda b: b.decode().encode("utf-16")])
def test_data_file_is_replaced_only_with_force(command, encode):
    content = encode(Path("data.svm").read_bytes())
    Path("other.svm").write_bytes(content)
    assert "--force" in run_line(f"{command} other.svm", status=2).err
    assert Path("other.svm").read_bytes() == content
    run_line(f"{command} other.svm --force")
    assert Path("other.svm").read_bytes() != content
    run_line(f"{command} other.svm")


@pytest.mark.parametrize(
    ("first", "second"), [(0, 1), (0, 2), (0, 4), (3, 1), (4, 1), (5, 1), (1, 0), (2, 3)]
)
def test_output_of_another_format_is_not_overwritten(first, second):
    run_line(f"{WRITING_COMMANDS[first]} output")
    expected = Path("output").read_bytes()
    run_line(f"{WRITING_COMMANDS[second]} output", status=2)
    assert Path("output").read_bytes() == expected

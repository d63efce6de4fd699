"""Running the `sifs-rs` command, and the data of the `workspace` fixture."""

import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

import numpy as np
from sifs_rs._cli.main import main

from helpers.hinge_oracle import make_hinge_case

COMMAND = str(Path(sysconfig.get_path("scripts"), "sifs-rs"))
CASE = make_hinge_case(0, n=200, p=10)
X, Y = np.round(CASE.X, 3), np.where(CASE.y > 0, 4, 2)
FIXED_PENALTIES = ("--alpha", "0.01", "--beta", "0.01")


class Output(NamedTuple):
    out: str
    err: str


def run_installed(*arguments, status=0, stdin=b""):
    """Run the installed command in a subprocess, and assert its exit status."""
    result = subprocess.run([COMMAND, *map(str, arguments)], input=stdin, capture_output=True)
    output = Output(result.stdout.decode(), result.stderr.decode())
    assert result.returncode == status, output.err
    assert "Traceback" not in output.err
    return output


def run_cli(*arguments, status=0, stdin=b""):
    """Call `main` in this process, which saves the imports' time, and assert its exit status.

    The test's warning filters apply, so a warning that they do not allow raises.
    """
    with TemporaryDirectory() as directory:
        files = {name: Path(directory, name) for name in ("stdin", "stdout", "stderr")}
        files["stdin"].write_bytes(stdin)
        with (
            files["stdin"].open(encoding="utf-8") as in_stream,
            files["stdout"].open("w", encoding="utf-8") as out_stream,
            files["stderr"].open("w", encoding="utf-8", errors="backslashreplace") as err_stream,
            mock.patch.multiple(sys, stdin=in_stream, stdout=out_stream, stderr=err_stream),
        ):
            actual_status = _call_main(arguments)
        output = Output(*(files[name].read_bytes().decode() for name in ("stdout", "stderr")))
    assert actual_status == status, output.err
    return output


def run_line(line, status=0):
    """Call `run_cli` with the space-separated arguments in `line`."""
    return run_cli(*line.split(), status=status)


def _call_main(arguments):
    """Return the exit status, and undo `main`'s changes to signal handlers and warnings."""
    with (
        mock.patch.object(sys, "argv", ["sifs-rs", *map(str, arguments)]),
        mock.patch("signal.signal"),
        warnings.catch_warnings(),
    ):
        try:
            return main()
        except SystemExit as error:
            return error.code

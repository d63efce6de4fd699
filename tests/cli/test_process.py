"""The installed command as a process: start-up, the demo and signals."""

import os
import signal
import subprocess
import sys

import pytest
import sifs_rs

from helpers.cli import COMMAND, run_installed

pytestmark = pytest.mark.usefixtures("workspace")


def test_demo():
    out, _ = run_installed("demo")
    assert out.count("untuned LinearSVC fits") == out.count("held out") == 3
    assert out.count("worst gap") == out.count("screened") == 2
    assert out.index("tuned") < out.index("screened")


def test_help_and_version_skip_numerical_imports():
    assert run_installed("--version")[0].strip() == f"sifs-rs {sifs_rs.__version__}"
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from sifs_rs._cli.main import main; main()",
    ]
    result = subprocess.run([*command, "train", "--help"], capture_output=True, text=True)
    assert "--max-features" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "scipy", "sklearn"))


def test_common_commands_do_not_import_sklearn(tmp_path):
    data, model = tmp_path / "data.svm", tmp_path / "model.sifs"
    data.write_text("".join(f"{k % 3} {k % 3 + 1}:1 4:{k}\n" for k in range(30)))
    program = "import sys; from sifs_rs._cli.main import main; sys.exit(main())"
    for arguments in (
        ["train", data, "-o", model, "--C", "1"],
        ["train", data, "-o", model, "--calibrate"],
        ["predict", model, data, "--probabilities"],
        ["inspect", model],
    ):
        command = [sys.executable, "-X", "importtime", "-c", program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        assert "scipy.sparse" in result.stderr
        assert "sklearn" not in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_broken_pipe_and_sigint_exit_silently():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "predict", "model", "data.svm"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)

    # A child inherits an ignored SIGINT, as in a background job, but not a handled one.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([COMMAND, "predict", "model", "-", "-o", "out"], **pipes)
    signal.signal(signal.SIGINT, previous_handler)
    with process:
        # This exceeds the pipe buffer, so the command is reading when the write returns.
        process.stdin.write(b"1 1:1\n" * 400_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.wait()) == (b"", 130)
    assert sorted(os.listdir()) == ["data.svm", "model"]

"""The type stub of the compiled module."""

import subprocess
import sys


def test_stub_matches_compiled_module():
    command = [sys.executable, "-m", "mypy.stubtest", "--mypy-config-file", "pyproject.toml"]
    result = subprocess.run([*command, "sifs_rs._core"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout

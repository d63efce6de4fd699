"""Running Python in a subprocess."""

import os
import subprocess
import sys


def run_python(source, **environment):
    """Return the `CompletedProcess` of `source`, run with extra environment variables."""
    command = [sys.executable, "-c", source]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def read_python_output(source):
    """Return the standard output of `source`, which must succeed."""
    result = run_python(source)
    assert result.returncode == 0, result.stderr[-500:]
    return result.stdout

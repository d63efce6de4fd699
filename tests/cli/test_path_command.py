"""`sifs-rs path`."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import sifs_rs

from helpers.cli import X, Y, run_installed

pytestmark = pytest.mark.usefixtures("workspace")


def test_path_writes_csv_and_json():
    grid = (
        "--beta-ratio-max",
        0.5,
        "--beta-ratio-min",
        0.05,
        "--n-betas",
        2,
        "--alpha-ratios",
        "1,0.1,0.01",
    )
    rows = list(
        csv.DictReader(io.StringIO(run_installed("path", "data.svm", *grid, "--save", "path")[0]))
    )
    expected = sifs_rs.svm_path(X, Y, beta_ratios=[0.5, 0.05], alpha_ratios=[1, 0.1, 0.01])
    np.testing.assert_allclose(
        [float(r["objective"]) for r in rows], expected.objectives.ravel(), atol=1e-6
    )
    assert len(json.loads(run_installed("inspect", "path", "--json")[0])["models"]) == 6
    assert "holds a path" in run_installed("predict", "path", "data.svm", status=1)[1]

    figure = ("--plot", "figure.svg", "--plot-kind", "rejection", "--screening", "sifs")
    run_installed("path", "data.svm", "--grid", "paper", "-o", "paper.json", *figure)
    rows = json.loads(Path("paper.json").read_text())
    assert len(rows) == 1000
    assert max(row["gap"] for row in rows) <= 1e-9
    assert "<svg" in Path("figure.svg").read_text()

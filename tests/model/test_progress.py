"""The progress bar and the `verbose` log."""

import io
import re
import sys

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, svm_path

from helpers.datasets import make_lane_data
from helpers.hinge_oracle import make_hinge_case
from helpers.logs import parse_log_values


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_search_progress_reaches_100_percent(capsys):
    SparseSVCCV(progress=True).fit(*make_lane_data("text"))
    assert re.search(r"100%.* (\d+)/\1 ", capsys.readouterr().err)


GRID = {"beta_ratios": [0.1, 0.01], "alpha_ratios": np.geomspace(1, 1e-4, 6)}


@pytest.mark.parametrize(
    ("progress", "is_terminal", "delay", "is_shown"),
    [
        (True, False, 1e9, True),
        (False, True, 0, False),
        ("auto", False, 0, False),
        ("auto", True, 0, True),
        ("auto", True, 1e9, False),
    ],
)
def test_progress_bar_visibility(monkeypatch, progress, is_terminal, delay, is_shown):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr("sifs_rs._backend.progress.AUTO_DELAY_SECONDS", delay)
    case = make_hinge_case(0)
    svm_path(case.X, case.y, progress=progress, **GRID)
    assert ("/12" in stderr.getvalue()) == is_shown


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_verbose_logs_each_model_and_round(capsys):
    case, grid = make_hinge_case(0), {"beta_ratios": [0.5, 0.1], "alpha_ratios": [0.1, 0.01]}
    quiet = svm_path(case.X, case.y, **grid)
    assert capsys.readouterr() == ("", "")
    path = svm_path(case.X, case.y, verbose=1, **grid)
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 4)
    assert sorted(parse_log_values(err, "model", "nonzero")) == sorted(path.n_nonzero.flat)
    np.testing.assert_array_equal(path.gaps, quiet.gaps)

    SparseSVC(verbose=2).fit(case.X, case.y)
    line = r"round: solver=\w+ working_set=\d+ .*passes=\S+ gap=\S+"
    assert re.search(line, capsys.readouterr().err)
    SparseSVCCV(verbose=True, cv=3, **grid).fit(case.X, case.y)
    assert capsys.readouterr().err.count("model: ") >= 4
    with pytest.raises(ValueError, match="verbose"):
        svm_path(case.X, case.y, verbose=-1)

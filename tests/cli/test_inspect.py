"""`sifs-rs inspect`, and the escaping of names and labels."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import sifs_rs

from helpers.cli import FIXED_PENALTIES, X, Y, run_cli, run_installed

pytestmark = pytest.mark.usefixtures("workspace")


def test_inspect_escapes_spreadsheet_formulas():
    names = ["=1+1", "+x", "@y", "-z", "SEPT2", "007", "1e5", "a,b", "TP53", "é"]
    Path("names").write_text("\n".join(names), "utf-8")
    run_cli("train", "data.svm", "-o", "new", "--alpha", 1, "--beta", 0, "--feature-names", "names")
    rows = sorted(
        csv.DictReader(io.StringIO(run_cli("inspect", "new", "--csv")[0])),
        key=lambda r: int(r["index"]),
    )
    assert [row["name"] for row in rows] == [f"'{name}" for name in names[:7]] + names[7:]
    summary = json.loads(run_cli("inspect", "new", "--json")[0])
    assert (summary["classes"], summary["n_selected"], summary["index_base"]) == ([2, 4], 10, 1)
    assert {row["name"] for row in summary["weights"]} == set(names)
    assert "TP53" in run_cli("inspect", "new")[0]


def test_surrogates_in_labels_are_escaped():
    sifs_rs.save(sifs_rs.SparseSVC().fit(X, np.where(Y == 4, "\ud800", "a")), "model")
    assert r"\ud800" in run_installed("inspect", "model", "--csv")[0]
    assert r"\ud800" in run_installed("predict", "model", "data.svm")[0]


def test_control_characters_are_escaped():
    Path("names").write_text("\n".join(f"\x1b[31m\u2028\x0c{k}" for k in range(10)), "utf-8")
    run_cli("train", "data.svm", "-o", "named", *FIXED_PENALTIES, "--feature-names", "names")
    sifs_rs.save(sifs_rs.SparseSVC().fit(X, np.where(Y == 4, "z\x1b[2J", "two\nlines")), "model")
    for model in ("named", "model"):
        for format_flags in ([], ["--csv"], ["--json"]):
            out = run_cli("inspect", model, *format_flags)[0]
            assert "\x1b" not in out
            assert r"\x1b[" in out or r"\u001b[" in out
    lines = run_cli("predict", "model", "data.svm")[0].splitlines()
    assert (len(lines), set(lines)) == (200, {r"z\x1b[2J", r"two\nlines"})
    assert r"\x1b[2J" in run_cli("inspect", "\x1b[2J", status=1)[1]


@pytest.mark.parametrize("y", [Y, X[:, :3].argmax(axis=1), X[:, 0] + 7])
def test_inspect_lists_feature_names_and_intercepts(y):
    model = (sifs_rs.SparseSVR if y.dtype.kind == "f" else sifs_rs.SparseSVC)().fit(X, y)
    sifs_rs.save(model, "named", feature_names=[f"word{j}" for j in range(10)])
    without_intercept, full = (
        list(csv.DictReader(io.StringIO(run_cli("inspect", "named", "--csv", *flag)[0])))
        for flag in ([], ["--intercept"])
    )
    count = len(model.intercept_)
    assert full[count:] == without_intercept
    assert all(row["name"] == f"word{int(row['index']) - 1}" for row in without_intercept)
    assert [float(row["weight"]) for row in full[:count]] == model.intercept_.tolist()
    assert {(row["index"], row["name"]) for row in full[:count]} == {("", "(intercept)")}
    assert "--csv" in run_cli("inspect", "named", "--intercept", status=2)[1]

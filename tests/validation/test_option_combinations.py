"""The guide's table "Which options combine" is correct, apart from Dask, which is not checked."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV

from helpers.locations import ROOT

N_ROWS = 60
CLASSES = np.arange(N_ROWS) % 3
IS_CLASS = np.eye(3, dtype=int)[CLASSES]
# Each class has an indicator column, so that no fit warns of a poor model.
X = np.random.default_rng(0).normal(size=(N_ROWS, 5))
X[:, :3] += 4 * IS_CLASS
TARGETS = {
    "two classes": IS_CLASS[:, 0],
    "three classes": CLASSES,
    "labels": IS_CLASS,
    "values": X[:, 0] + 0.1 * X[:, 4],
}
SIFS_MODES = [{"screening": mode} for mode in ("sifs", "features", "samples")]
FIT_ARGUMENTS = {"sample_weight", "offset"}

# The options that each table row represents.
ROWS = {
    "`standardize`, sample weights, `penalty_factor`, `max_features`": [
        {"standardize": True},
        {"sample_weight": 1.0 + np.arange(N_ROWS) % 2},
        {"penalty_factor": [1, 1, 1, 2, 0]},
        {"max_features": 5},
    ],
    "`relax`, which needs an `alpha` above 0": [{"relax": True}],
    "`unpenalized`": [{"unpenalized": [4]}],
    "`share_features`": [{"share_features": True}],
    "`bounds`": [{"bounds": (0, None)}],
    "`offset`": [{"offset": np.linspace(-0.1, 0.1, N_ROWS)}],
    "`calibrate`": [{"calibrate": True}],
    "`tune_threshold`": [{"tune_threshold": True}],
    "the paper's modes": SIFS_MODES,
}


class Scenario(NamedTuple):
    target: str
    options: dict


# The problems that each table column represents.
COLUMNS = {
    "exact losses": [
        Scenario("two classes", {"loss": "hinge"}),
        Scenario("three classes", {"loss": "hinge"}),
        Scenario("values", {"loss": "epsilon_insensitive"}),
    ],
    "one-vs-rest": [Scenario("two classes", {}), Scenario("three classes", {})],
    "softmax": [Scenario("three classes", {"multi_class": "joint", "loss": "logistic"})],
    "joint SVM": [
        Scenario("three classes", {"multi_class": "joint", "loss": loss})
        for loss in ("smoothed_hinge", "squared_hinge")
    ],
    "multilabel": [Scenario("labels", {})],
    "regression": [Scenario("values", {})],
    "paper's modes": [
        Scenario(target, mode)
        for target in ("two classes", "three classes", "values")
        for mode in SIFS_MODES
    ],
}
# The targets that each cell value supports. Any other target must raise.
ALLOWED = {
    "yes": set(TARGETS),
    "no": set(),
    "two classes": {"two classes"},
    "in regression": {"values"},
}


def read_table():
    """Return the text of each cell, by its row and its column."""
    guide = (ROOT / "docs" / "guide.md").read_text("utf-8")
    section = guide.split("## Which options combine\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {
        (row[0], column): cell
        for row in rows
        for column, cell in zip(header[1:], row[1:], strict=True)
        if "Dask" not in (row[0], column)
    }


TABLE = read_table()


def select_cases(row, column):
    """Return the column's scenarios that are relevant to this cell."""
    cases = COLUMNS[column]
    if row == "`share_features`":
        # Two classes have one score, so there is nothing to share.
        cases = [case for case in cases if case.target != "two classes"]
    if column in ("exact losses", "paper's modes"):
        # These columns cover several targets, of which another cell may exclude some.
        cases = [case for case in cases if is_allowed_by_default(row, case.target)]
    return cases


def is_allowed_by_default(row, target):
    cell = TABLE[row, "regression" if target == "values" else "one-vs-rest"]
    return bool(cell) and target in ALLOWED[cell]


def make_estimators(target, options):
    """Return the search and the single estimator, each if it has all the options."""
    if target == "values":
        models = [SparseSVRCV(alphas=[0.01], betas=[0.01], cv=2), SparseSVR(0.01, 0.01)]
    else:
        models = [SparseSVCCV(alphas=[0.01], betas=[0.01], cv=2), SparseSVC(0.01, 0.01)]
    parameters = options.keys() - FIT_ARGUMENTS
    return [model for model in models if parameters <= model.get_params().keys()]


def fit_with_options(model, target, options):
    parameters = {name: value for name, value in options.items() if name not in FIT_ARGUMENTS}
    arguments = {name: value for name, value in options.items() if name in FIT_ARGUMENTS}
    return model.set_params(n_jobs=1, **parameters).fit(X, TARGETS[target], **arguments)


def test_table_has_expected_rows_and_columns():
    assert TABLE.keys() == {(row, column) for row in ROWS for column in COLUMNS}


@pytest.mark.parametrize(("row", "column"), [key for key, cell in TABLE.items() if cell])
def test_cell_matches_behavior(row, column):
    cases = select_cases(row, column)
    assert cases
    for option in ROWS[row]:
        for case in cases:
            options = case.options | option
            models = make_estimators(case.target, options)
            assert models
            for model in models:
                if case.target in ALLOWED[TABLE[row, column]]:
                    fitted = fit_with_options(model, case.target, options)
                    assert fitted.score(X, TARGETS[case.target], offset=options.get("offset")) > 0.8
                else:
                    with pytest.raises(ValueError, match="|".join(map(re.escape, options))):
                        fit_with_options(model, case.target, options)


@pytest.mark.parametrize(("row", "column"), [key for key, cell in TABLE.items() if not cell])
def test_empty_cell_has_no_estimator_with_option(row, column):
    if (row, column) == ("the paper's modes", "paper's modes"):
        return
    for option in ROWS[row]:
        for case in COLUMNS[column]:
            assert not make_estimators(case.target, option)

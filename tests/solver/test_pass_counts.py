"""Limits on the matrix passes of fixed problems, which detect a slowdown without a clock."""

import numpy as np
import pytest
from sifs_rs import SparseSVCCV, svm_path

from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import make_hinge_case
from helpers.logs import parse_log_values

DEEP_GRID = {"beta_ratios": [0.1, 0.003], "alpha_ratios": np.geomspace(1, 1e-4, 20)}
FINE_GRID = {
    "beta_ratios": [0.3],
    "alpha_ratios": np.geomspace(1, 0.01, 100),
    "gamma": 0.05,
    "tol": 1e-9,
}
L1 = {"beta_ratios": [0.01], "alphas": [0], "loss": "squared_hinge"}
L2 = {"betas": [0], "alphas": [1e-3], "loss": "squared_hinge"}


def make_dense_data(n, p):
    case = make_hinge_case(0, n, p, density=1)
    return case.X, case.y


DATASETS = {
    "text": lambda: make_sparse_text(0, 5000, 20_000, 60),
    "tall": lambda: make_dense_data(10_000, 30),
    "wide": lambda: make_dense_data(80, 4000),
}


# Each limit is about twice the measured number of matrix passes for the full path.
@pytest.mark.parametrize(
    ("data_name", "options", "limit"),
    [
        ("text", DEEP_GRID, 1800),
        ("text", FINE_GRID, 20),
        ("text", FINE_GRID | {"screening": "sifs"}, 120),
        ("text", L1, 220),
        ("text", L1 | {"loss": "logistic", "fit_intercept": False}, 160),
        ("text", L2, 30),
        ("tall", DEEP_GRID, 90),
        ("tall", L1, 36),
        ("tall", L2, 30),
        ("wide", DEEP_GRID, 600),
        ("wide", L1, 100),
        ("wide", L2, 18),
        ("wide", L2 | {"loss": "logistic", "alphas": [1e-6]}, 28),
    ],
)
def test_path_pass_count_is_within_limit(data_name, options, limit, capsys):
    X, y = DATASETS[data_name]()
    counts = []
    for n_jobs in (1, 2):
        svm_path(X, y, verbose=1, n_jobs=n_jobs, **options)
        counts.append(sorted(parse_log_values(capsys.readouterr().err, "model", "passes")))
    assert counts[0] == counts[1]
    assert limit / 8 < sum(counts[0]) < limit


@pytest.mark.parametrize(("data_name", "limit"), [("text", 400), ("tall", 150)])
def test_search_pass_count_is_within_limit(data_name, limit, capsys):
    SparseSVCCV(verbose=1).fit(*DATASETS[data_name]())
    assert limit / 8 < sum(parse_log_values(capsys.readouterr().err, "model", "passes")) < limit

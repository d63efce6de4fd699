"""The core's quantile and outlier rules, against NumPy."""

import numpy as np
import pytest
from sifs_rs import _core
from sifs_rs._validation.robust import LocalTargets, compute_robust_std_dev


@pytest.mark.parametrize("seed", range(5))
def test_robust_std_dev_matches_numpy_on_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    y, counts = rng.standard_cauchy(200), rng.integers(4, size=200)
    repeated = np.repeat(y, counts)
    median = np.quantile(repeated, 0.5, method="inverted_cdf")
    limit = 7 * np.quantile(abs(repeated - median), 0.9, method="inverted_cdf")
    targets = LocalTargets(y, counts.astype(float))
    assert targets.compute_quantile(0.5) == median
    expected = np.clip(repeated - median, -limit, limit).std()
    assert compute_robust_std_dev(targets, median) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("ratio", "expected"), [(5.4, False), (5.6, True)])
def test_cluster_detects_rows_just_below_the_local_limit(ratio, expected):
    distances = np.array([1, 1, 1, ratio]) ** 2
    actual = _core.may_have_outlier_rows(distances.max(), lambda t: [(distances < t).sum(), 4])
    assert actual == expected


@pytest.mark.parametrize(("ratio", "expected"), [(8.9, False), (9.1, True)])
def test_cluster_detects_columns_just_below_the_local_limit(ratio, expected):
    assert _core.may_have_outlier_columns(np.array([1, 1, ratio]), np.ones(3), ratio) == expected
    assert _core.may_have_outlier_columns(np.array([1, ratio, ratio]), np.ones(3), 1) == expected

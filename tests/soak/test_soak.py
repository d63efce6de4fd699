"""The first seeds of each soak program, and the stored hard problems."""

import numpy as np
import pytest

from helpers.locations import HARD_PROBLEMS_DIRECTORY
from soak import estimators, paths, primal_paths


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_random_paths_have_valid_gaps(first_seed):
    assert [
        seed for seed in range(first_seed, first_seed + 100) if not paths.check_seed(seed)
    ] == []


@pytest.mark.parametrize("seed", range(3 * len(paths.LARGE_PROBLEMS)))
def test_large_ill_conditioned_problems_converge(seed):
    assert paths.check_large_seed(seed) is not None


@pytest.mark.parametrize("first_seed", range(0, 180, 60))
def test_random_primal_paths_have_valid_gaps(first_seed):
    assert [
        seed for seed in range(first_seed, first_seed + 60) if not primal_paths.check_seed(seed)
    ] == []


@pytest.mark.usefixtures("thread_client")
# Seeds 6 and 16 are joint searches on nearly collinear columns, which take a minute each.
@pytest.mark.parametrize("seed", sorted(set(range(26)) - {6, 16}))
def test_random_estimator_calls_pass_checks(seed):
    estimators.check_seed(seed, on_dask=seed % 6 == 5)


def test_default_penalties_with_bounds_and_outliers_match_on_dask(thread_client):
    estimators.check_seed(1023, on_dask=True)


# Seed 150 can overflow a solver, and seed 571 needs a beta between the default ones.
@pytest.mark.parametrize("seed", [150, 571])
def test_regression_seeds_have_valid_gaps(seed):
    call = estimators.make_basic_call(seed)
    search = call.fit()
    estimators.check_gap(call, search)
    if call.is_regression:
        assert -search.best_score_ < 0.005


@pytest.mark.parametrize(
    "file", sorted(HARD_PROBLEMS_DIRECTORY.glob("*.npz")), ids=lambda file: file.stem
)
def test_stored_hard_problems_converge(file):
    assert paths.check_problem(*paths.load_problem(file))


def test_stored_problem_round_trips(tmp_path):
    assert len(list(HARD_PROBLEMS_DIRECTORY.glob("*.npz"))) >= 10
    paths.save_problem(0, tmp_path / "copy.npz")
    (case, X, options), (loaded, loaded_X, loaded_options, _) = (
        paths.make_problem(0),
        paths.load_problem(tmp_path / "copy.npz"),
    )
    np.testing.assert_equal(vars(loaded), vars(case))
    assert (loaded_X.dtype, loaded_options) == (X.dtype, options)


def test_bound_on_a_high_variance_column_keeps_the_grid_in_range():
    """Seed 33 bounds a length column beside text. The weakest penalties have an RMSE of 259."""
    estimators.check_seed(33)
    assert -estimators.make_call(33).fit().best_score_ < 200


# Seed 110 overfits at every alpha of the lattice, and 286 has a tie of accuracies on a line.
# Seed 485 diverges at the limit of precision, and in 531 noise columns enter before the signal.
@pytest.mark.parametrize("seed", [110, 286, 485, 531])
def test_hard_estimator_calls_pass_checks(seed):
    estimators.check_seed(seed)


def test_inexact_folds_do_not_end_a_search_early():
    """Seed 55 has almost no noise. The best grid point has an RMSE of 2.95e-5."""
    assert -estimators.make_call(55).fit().best_score_ < 3.1e-5


def test_shared_features_converge_on_duplicate_columns():
    assert primal_paths.check_seed(1490)

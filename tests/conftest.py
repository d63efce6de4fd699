"""Fixtures that several test directories share."""

import pytest

pytest.register_assert_rewrite("helpers")

from helpers.clusters import start_process_cluster, start_thread_cluster  # noqa: E402
from helpers.entry_points import fit_path, fit_search, fit_svc  # noqa: E402


# Clusters have module scope. A running cluster is Dask's global default, and its background threads
# would disturb the tests of forks and of peak memory.
@pytest.fixture(scope="module")
def process_client():
    """A Dask client of two worker processes."""
    with start_process_cluster(worker_count=2) as client:
        yield client


@pytest.fixture(scope="module")
def thread_client():
    """A Dask client of two workers in this process, which start faster."""
    with start_thread_cluster() as client:
        yield client


@pytest.fixture(params=[fit_path, fit_svc, fit_search])
def fit_model(request):
    """Each public way to fit a binary classifier, as a function that returns a `FitResult`."""
    return request.param

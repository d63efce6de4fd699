"""Limits on the rounds of fixed searches on Dask, which detect a slowdown without a clock."""

from unittest import mock

import dask.array as da
import pytest
from sifs_rs import SparseSVCCV, svm_path
from sifs_rs._backend.dask.cluster import Cluster

from helpers.datasets import make_sparse_text


def count_rounds(client, fit, X, y):
    """Return the rounds of `fit` on X in four blocks, and its result."""
    cluster = Cluster(client)
    with mock.patch.object(Cluster, "connect", return_value=cluster):
        result = fit(da.from_array(X, (X.shape[0] // 4, -1), asarray=False), y)
    return cluster.rounds, result


def test_default_search_of_large_data_takes_few_rounds(thread_client):
    X, y = make_sparse_text(0, 20_000, 20_000, 30)
    round_count, search = count_rounds(thread_client, SparseSVCCV().fit, X, y)
    assert round_count < 80
    assert "split1_test_score" not in search.cv_results_
    assert search.dual_gap_ <= search.tol
    assert search.best_score_ == pytest.approx(SparseSVCCV().fit(X, y).best_score_, abs=0.02)


def test_rows_of_a_grid_share_rounds_and_keep_their_bits(thread_client):
    X, y = make_sparse_text(0, 2000, 5000, 30)

    def fit_rows(betas):
        return count_rounds(
            thread_client, lambda *data: svm_path(*data, betas=betas, alphas=[1e-2, 1e-3]), X, y
        )

    betas = [3e-3, 1e-3, 1e-4]
    round_count, path = fit_rows(betas)
    separate_counts, rows = zip(*(fit_rows([beta]) for beta in betas), strict=True)
    assert round_count <= max(separate_counts) + 1
    assert path.objectives.tolist() == [row.objectives[0].tolist() for row in rows]

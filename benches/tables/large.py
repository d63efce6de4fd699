"""Time and memory on large synthetic data, on two threads. The data directory is not used."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp
import synthetic
from harness import ROOT, SOFTMAX, Table, format_seconds, measure_usage, time_fit
from sifs_rs import SparseSVC, SparseSVCCV, _paper, svm_path

THREADS = 2
DASK_BLOCKS = 8


class TextDataset(NamedTuple):
    """The shape of some synthetic text, which is written to disk once."""

    name: str
    n_rows: int
    n_features: int
    draws_per_row: int
    dtype: str = "float64"

    @property
    def directory(self) -> Path:
        return ROOT / "target" / "synthetic" / self.name

    def load_mapped(self) -> tuple[sp.csr_array, np.ndarray]:
        if not (self.directory / "y").exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            shape = self.n_rows, self.n_features, self.draws_per_row
            synthetic.write_text(self.directory, *shape, self.dtype)
        return synthetic.read_text(self.directory, self.n_features, self.dtype)

    def load_resident(self) -> tuple[sp.csr_array, np.ndarray]:
        X, y = self.load_mapped()
        X.data.max()
        X.indices.max()
        return X, y


SMALL = TextDataset("200k", 200_000, 1_000_000, 100)
URL = TextDataset("url", 2_400_000, 3_200_000, 119)
KDDB = TextDataset("kddb", 19_000_000, 30_000_000, 30, "float32")
TALL = TextDataset("2m", 2_000_000, 1_000_000, 100)


def _measure_paper_grid(*datasets: TextDataset) -> Table:
    sizes = "rows", "features", "non-zeros"
    table = Table(["shape", *sizes, "seconds", "peak GB", "extra memory / CSR", "worst gap"])
    for dataset in datasets:
        X, y = dataset.load_resident()
        fit = partial(svm_path, X, y, fit_intercept=False, n_jobs=THREADS, **_paper.GRID)
        usage = measure_usage(fit)
        table.add_row(
            dataset.name,
            *(f"{count / 1e6:.3g} M" for count in (*X.shape, X.nnz)),
            format_seconds(usage.seconds),
            f"{usage.peak_bytes / 1e9:.1f}",
            f"{usage.extra_bytes / (12 * X.nnz):.2f}",
            f"{usage.result.gaps.max():.1e}",
        )
    return table


def measure_shapes(_: Path) -> Table:
    return _measure_paper_grid(SMALL, URL)


def measure_largest_shape(_: Path) -> Table:
    return _measure_paper_grid(KDDB)


def measure_multilabel(_: Path) -> Table:
    table = Table(["labels", "seconds", "peak GB", "weights"])
    for n_labels in 100, 1000:
        X, y = synthetic.make_multilabel_text(100_000, 2**22, n_labels)
        usage = measure_usage(partial(SparseSVC(3e-5, 3e-5, n_jobs=THREADS).fit, X, y))
        peak = f"{usage.peak_bytes / 1e9:.2f}"
        table.add_row(n_labels, format_seconds(usage.seconds), peak, usage.result.sparse_coef_.nnz)
    return table


def measure_embeddings(_: Path) -> Table:
    table = Table(["rows", "threads", "seconds", "extra MB", "extra / matrix", "accuracy, %"])
    coefs: dict[int, np.ndarray] = {}
    for n_rows, n_jobs in (20_000, 1), (20_000, THREADS), (200_000, THREADS):
        X, y = synthetic.make_embeddings(n_rows, 768, 100)
        usage = measure_usage(partial(SparseSVCCV(n_jobs=n_jobs, **SOFTMAX).fit, X, y))
        search = usage.result
        np.testing.assert_array_equal(search.coef_, coefs.setdefault(n_rows, search.coef_))
        memory = f"{usage.extra_bytes / 1e6:.0f}", f"{usage.extra_bytes / X.nbytes:.2f}"
        accuracy = f"{100 * search.best_score_:.1f}"
        table.add_row(f"{n_rows:,}", n_jobs, format_seconds(usage.seconds), *memory, accuracy)
    return table


def read_block(fields: list[Any], array_index: int, rows: slice) -> Any:
    return TextDataset(*fields).load_mapped()[array_index][rows]


def to_dask(dataset: TextDataset) -> list[Any]:
    """Return X and y, whose blocks the workers read from disk."""
    import dask.array as da

    step = dataset.n_rows // DASK_BLOCKS
    spans = [slice(k * step, (k + 1) * step) for k in range(DASK_BLOCKS)]
    X = {("X", k, 0): (partial(read_block, list(dataset), 0), rows) for k, rows in enumerate(spans)}
    y = {("y", k): (partial(read_block, list(dataset), 1), rows) for k, rows in enumerate(spans)}
    chunks = (step,) * DASK_BLOCKS
    return [
        da.Array(X, "X", (chunks, (dataset.n_features,)), dtype=dataset.dtype),
        da.Array(y, "y", (chunks,), dtype=float),
    ]


def measure_dask(_: Path) -> Table:
    from distributed import Client, wait
    from sifs_rs._backend.dask.cluster import Cluster

    traffic = "rounds", "MB a round", "client's extra GB"
    table = Table(["fit", "rows", "seconds", "without Dask", *traffic])
    cluster_options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    single = partial(SparseSVC, 7e-6, 1.6e-5)
    fits = [("`SparseSVC(7e-6, 1.6e-5)`", single, dataset) for dataset in (SMALL, TALL)]
    for title, make_model, dataset in [*fits, ("`SparseSVCCV()`", SparseSVCCV, SMALL)]:
        model = make_model(n_jobs=THREADS)
        local_seconds = time_fit(model, *dataset.load_resident(), runs=1)
        with Client(n_workers=THREADS, threads_per_worker=1, **cluster_options) as client:
            data = client.persist(to_dask(dataset))
            wait(data)
            cluster = Cluster(client)
            with mock.patch.object(Cluster, "connect", return_value=cluster):
                usage = measure_usage(partial(model.fit, *data))
        table.add_row(
            title,
            f"{dataset.n_rows / 1e6:.2g} M",
            format_seconds(usage.seconds),
            format_seconds(local_seconds),
            cluster.rounds,
            f"{cluster.bytes_moved / cluster.rounds / 1e6:.1f}",
            f"{usage.extra_bytes / 1e9:.2f}",
        )
    return table

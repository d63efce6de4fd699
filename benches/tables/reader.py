"""`load_libsvm` on plain text against scikit-learn's reader."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from harness import Ratio, Table, find_data_file, measure_usage, time_best_of
from sifs_rs import load_libsvm
from sifs_rs._files.streams import read_text_chunks
from sklearn.datasets import load_svmlight_file


def compute_relative_peak_memory(file: Path) -> float:
    usage = measure_usage(partial(load_libsvm, file))
    X, _ = usage.result
    return float(usage.extra_bytes / (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes))


def measure_speed(data_directory: Path) -> Table:
    table = Table(["file", "MB", "MB/s", "scikit-learn takes", "peak memory / matrix"])
    for name in "a9a", "dorothea", "leukemia", "news20-binary", "imdb":
        with tempfile.TemporaryDirectory() as directory:
            text_file = Path(directory, "plain.svm")
            megabytes = (
                text_file.write_bytes(
                    b"".join(read_text_chunks(find_data_file(name, data_directory)))
                )
                / 1e6
            )
            seconds, _ = time_best_of(partial(load_libsvm, text_file))
            speedup = Ratio(time_best_of(partial(load_svmlight_file, text_file))[0] / seconds)
            # A fresh process has no freed memory to reuse.
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                memory = executor.submit(compute_relative_peak_memory, text_file).result()
        table.add_row(
            name, f"{megabytes:.1f}", f"{megabytes / seconds:.0f}", speedup, f"{memory:.2f}"
        )
    return table.add_mean_row()

"""Prediction, regression and the command, each against its usual peer."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    SOFTMAX,
    Ratio,
    Table,
    UnavailableError,
    find_data_file,
    format_seconds,
    load_dataset,
    time_best_of,
    time_fit,
)
from sifs_rs import SparseSVC, SparseSVR, SparseSVRCV
from sifs_rs._files.streams import read_text_chunks
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression, Ridge, RidgeCV

REGRESSION_SHAPES = (200_000, 50), (5000, 500), (200, 10_000)
TRUE_FEATURE_COUNT = 20


def measure_prediction(data_directory: Path) -> Table:
    table = Table(["set", "classes", "one row", "`predict`", "`predict_proba`"])
    for name in "banking77", "polarity", "news20-multiclass", "imdb":
        X, y = load_dataset(name, data_directory)
        models = LogisticRegression(max_iter=5), SparseSVC(C=1, n_jobs=1, **SOFTMAX)
        peer, model = (estimator.fit(X, y) for estimator in models)
        speedups = []
        for method, rows in ("predict", X[:1]), ("predict", X), ("predict_proba", X):
            peer_seconds, seconds = (
                time_best_of(partial(getattr(estimator, method), rows), 30)[0]
                for estimator in (peer, model)
            )
            speedups.append(Ratio(peer_seconds / seconds))
        table.add_row(name, len(model.classes_), *speedups)
    return table.add_mean_row()


def measure_regression(_: Path) -> Table:
    table = Table(["rows", "columns", "`Ridge`", "`Lasso`", "`RidgeCV`", "`LassoCV`"])
    rng = np.random.default_rng(0)
    for row_count, column_count in REGRESSION_SHAPES:
        X = rng.standard_normal((row_count, column_count)) + rng.normal(0, 0.5, (row_count, 1))
        coefs = rng.standard_normal(TRUE_FEATURE_COUNT)
        y = X[:, :TRUE_FEATURE_COUNT] @ coefs + rng.normal(0, 2, row_count)
        beta = 0.02 * abs((y - y.mean()) @ X).max() / row_count
        pairs = [
            (Ridge(), SparseSVR(1 / row_count, 0, n_jobs=1)),
            (Lasso(beta), SparseSVR(0, beta, n_jobs=1)),
            (RidgeCV(np.geomspace(1e-4, 1e4, 17)), SparseSVRCV(l1_ratio=0, n_jobs=1)),
            (LassoCV(), SparseSVRCV(l1_ratio=1, n_jobs=1)),
        ]
        speedups = (Ratio(time_fit(peer, X, y) / time_fit(model, X, y)) for peer, model in pairs)
        table.add_row(f"{row_count:,}", f"{column_count:,}", *speedups)
    return table.add_mean_row()


def time_process(*arguments: Any) -> float:
    command = list(map(str, arguments))
    return time_best_of(partial(subprocess.run, command, check=True, capture_output=True), 5, 3)[0]


def measure_command(data_directory: Path) -> Table:
    if not shutil.which("liblinear-train"):
        raise UnavailableError("liblinear-train is not installed")
    titles = "`train`, s", "LIBLINEAR takes", "`predict`, s", "LIBLINEAR takes"
    table = Table(["file", "MB", *titles])
    program = Path(sys.executable).with_name("sifs-rs")
    for name in "rcv1-1000", "a9a", "news20-binary", "imdb":
        with tempfile.TemporaryDirectory() as directory:
            data, model, peer_model, output = (
                Path(directory, file) for file in ("data", "model", "peer_model", "output")
            )
            size = data.write_bytes(
                b"".join(read_text_chunks(find_data_file(name, data_directory)))
            )
            options = "--C", 1, "--loss", "squared_hinge"
            train = time_process(program, "train", data, "-o", model, *options)
            peer_train = time_process("liblinear-train", "-q", data, peer_model)
            predict = time_process(program, "predict", model, data, "-o", output)
            peer_predict = time_process("liblinear-predict", data, peer_model, output)
        table.add_row(
            name,
            f"{size / 1e6:.1f}",
            format_seconds(train),
            Ratio(peer_train / train),
            format_seconds(predict),
            Ratio(peer_predict / predict),
        )
    return table

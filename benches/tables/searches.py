"""Searches against untuned fits and against other searches, with their scores on held-out rows."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from harness import (
    BINARY,
    DENSE_CLASSES,
    FIGURES_DIRECTORY,
    ROOT,
    SOFTMAX,
    SPARSE_CLASSES,
    Ratio,
    Table,
    UnavailableError,
    format_seconds,
    iterate_splits,
    load_dataset,
    time_fit,
    wrap_multilabel,
)
from sifs_rs import SparseSVC, SparseSVCCV, plot
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score, log_loss
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

MAX_FEATURES = 20


class Evaluation(NamedTuple):
    seconds: float
    percent: float
    """The accuracy or, for multilabel data, micro-F1."""

    @property
    def score(self) -> str:
        return f"{self.percent:.2f}"


def evaluate_model(model: Any, X: Any, y: np.ndarray, runs: int = 3) -> Evaluation:
    """Return the median time and the mean test score over the splits."""
    times = []
    scores = []
    for split in iterate_splits(X, y):
        times.append(time_fit(model, split.X, split.y, 1 if times else runs))
        scores.append(f1_score(split.y_test, model.predict(split.X_test), average="micro"))
    return Evaluation(float(np.median(times)), 100 * float(np.mean(scores)))


def measure_binary(data_directory: Path) -> Table:
    time_titles = "seconds", "a search takes", "a logistic one"
    table = Table(
        ["set", *time_titles, "accuracy, %", "with exact folds", "logistic", "`LinearSVC`"]
    )
    for name in BINARY:
        X, y = load_dataset(name, data_directory)
        search = SparseSVCCV()
        result = evaluate_model(search, X, y)
        logistic = evaluate_model(SparseSVCCV(loss="logistic"), X, y)
        peer = evaluate_model(LinearSVC(random_state=0), X, y)
        exact = evaluate_model(SparseSVCCV(cv_tol=1e-6, n_jobs=-1), X, y, runs=1)
        costs = [Ratio(evaluation.seconds / peer.seconds) for evaluation in (result, logistic)]
        scores = [evaluation.score for evaluation in (result, exact, logistic, peer)]
        table.add_row(name, format_seconds(result.seconds), *costs, *scores)
        if name == "rcv1-1000":
            plot(search).savefig(FIGURES_DIRECTORY / "scores.png", dpi=70)
    return table.add_mean_row()


def measure_multiclass(data_directory: Path) -> Table:
    table = Table(["set", "seconds", "a search takes", "micro-F1, %", "`LinearSVC`"])
    for name in SPARSE_CLASSES:
        X, y = load_dataset(name, data_directory)
        result = evaluate_model(SparseSVCCV(), X, y)
        peer = evaluate_model(wrap_multilabel(LinearSVC(random_state=0), y), X, y)
        cost = Ratio(result.seconds / peer.seconds)
        table.add_row(name, format_seconds(result.seconds), cost, result.score, peer.score)
    return table


def measure_dense(data_directory: Path) -> Table:
    table = Table(["set", "seconds", "a search takes", "accuracy, %", "the better peer"])
    for name in ["polarity", *DENSE_CLASSES]:
        X, y = load_dataset(name, data_directory)
        result = evaluate_model(SparseSVCCV(), X, y)
        peers = [
            evaluate_model(peer, X, y) for peer in (LinearSVC(random_state=0), LogisticRegression())
        ]
        cost = Ratio(result.seconds / min(peer.seconds for peer in peers))
        better = max(peers, key=lambda peer: peer.percent)
        table.add_row(name, format_seconds(result.seconds), cost, result.score, better.score)
    return table.add_mean_row()


def measure_softmax(data_directory: Path) -> Table:
    table = Table(["set", "seconds", "the peer takes", "log loss", "the peer's"])
    for name in ["polarity", *DENSE_CLASSES]:
        X, X_test, y, y_test = next(iterate_splits(*load_dataset(name, data_directory)))
        search = SparseSVCCV(scoring="neg_log_loss", **SOFTMAX)
        peer = LogisticRegressionCV(scoring="neg_log_loss")
        seconds = time_fit(search, X, y)
        speedup = Ratio(time_fit(peer, X, y) / seconds)
        losses = [
            f"{log_loss(y_test, model.predict_proba(X_test)):.3f}" for model in (search, peer)
        ]
        table.add_row(name, format_seconds(seconds), speedup, *losses)
    return table.add_mean_row()


def measure_glmnet(data_directory: Path) -> Table:
    probe_command = ["Rscript", "-e", "library(glmnet)"]
    if not shutil.which("Rscript") or subprocess.run(probe_command, capture_output=True).returncode:
        raise UnavailableError("it needs Rscript on the PATH, with glmnet")
    table = Table(["set", "seconds", "glmnet takes", "log loss", "glmnet's"])
    for name in "news20-binary", "webkb", "rcv1-1000", "a9a", "leukemia", "dorothea", "arcene":
        X, X_test, y, y_test = next(iterate_splits(*load_dataset(name, data_directory)))
        search = SparseSVCCV(loss="logistic", scoring="neg_log_loss")
        seconds = time_fit(search, X, y)
        with tempfile.TemporaryDirectory() as directory:
            for suffix, rows, labels in ("", X, y), ("_test", X_test, y_test):
                scipy.io.mmwrite(Path(directory, f"X{suffix}.mtx"), rows)
                np.savetxt(Path(directory, f"y{suffix}"), labels > 0, "%d")
            command = ["Rscript", ROOT / "benches/peers/cv_glmnet.R", directory]
            peer_seconds, peer_loss = map(float, subprocess.check_output(command).split())
        losses = f"{log_loss(y_test, search.predict_proba(X_test)):.3f}", f"{peer_loss:.3f}"
        table.add_row(name, format_seconds(seconds), Ratio(peer_seconds / seconds), *losses)
    return table.add_mean_row()


def measure_feature_limit(data_directory: Path) -> Table:
    table = Table(["set", "seconds", "RFE takes", "accuracy, %", "RFE's"])
    search = SparseSVCCV(share_features=True, relax=True, max_features=MAX_FEATURES, **SOFTMAX)
    elimination = RFE(LogisticRegression(), n_features_to_select=MAX_FEATURES, step=0.02)
    for name in "mnist-5k", "pbmc", "sarcomas", "khan":
        X, y = load_dataset(name, data_directory)
        result = evaluate_model(search, scale(X), y)
        peer = evaluate_model(elimination, scale(X), y)
        speedup = Ratio(peer.seconds / result.seconds)
        table.add_row(name, format_seconds(result.seconds), speedup, result.score, peer.score)
    return table.add_mean_row()


def measure_long_tail(data_directory: Path) -> Table:
    table = Table(["the k-th class keeps", "`SparseSVC()`", "`SparseSVCCV()`", "`LinearSVC()`"])
    X, X_test, y, y_test = next(iterate_splits(*load_dataset("news20-multiclass", data_directory)))
    for power, title in (1, "1/k"), (2, "1/k²"):
        by_class = (np.flatnonzero(y == label) for label in np.unique(y))
        kept = [rows[: max(2, len(rows) // k**power)] for k, rows in enumerate(by_class, 1)]
        rows = np.sort(np.concatenate(kept))
        models = (
            estimator_type().fit(X[rows], y[rows])
            for estimator_type in (SparseSVC, SparseSVCCV, LinearSVC)
        )
        scores = (f1_score(y_test, model.predict(X_test), average="macro") for model in models)
        table.add_row(title, *(f"{100 * score:.1f}" for score in scores))
    return table

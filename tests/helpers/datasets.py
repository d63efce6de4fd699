"""Seeded synthetic data sets."""

from functools import cache

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import make_classification
from sklearn.preprocessing import normalize

from helpers.hinge_oracle import make_hinge_case

SMOOTH_CASE_LOSSES = [
    "smoothed_hinge",
    "squared_hinge",
    "logistic",
    "smoothed_epsilon_insensitive",
    "squared_epsilon_insensitive",
    "squared_error",
]


def make_sparse_text(seed, n, p, per_row):
    """Return unit-scale rows with power-law feature frequencies, and noisy labels of ±1."""
    rng = np.random.default_rng(seed)
    columns = (p * rng.random(n * per_row) ** 3).astype(np.int32)
    rows = np.repeat(np.arange(n, dtype=np.int32), per_row)
    X = sp.csr_array((rng.random(n * per_row) / per_row**0.5, (rows, columns)), shape=(n, p))
    scores = X @ rng.standard_normal(p)
    noisy = scores - np.median(scores) + 0.3 * scores.std() * rng.standard_normal(n)
    return X, np.where(noisy > 0, 1.0, -1.0)


def make_multiclass(seed, n=80, p=12, n_classes=4, density=1.0, noise=0.7):
    """Return X, and class indices that depend on its first four columns."""
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + 0.5) * (rng.random((n, p)) < density)
    scores = (X[:, :4] - 0.5 * density) @ rng.standard_normal((4, n_classes))
    y = (scores + noise * rng.standard_normal(scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return X, y


def make_topic_text(seed, n=900, p=2500, n_classes=6, per_row=25):
    """Return unit-norm rows of words, of which a quarter depend on the class, and the classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    words = (p * rng.random((n, per_row)) ** 2).astype(np.int32)
    class_words = words // n_classes * n_classes + y[:, None]
    words = np.where(rng.random(words.shape) < 0.25, class_words, words) % p
    rows = np.repeat(np.arange(n, dtype=np.int32), per_row)
    X = sp.csr_array((rng.random(words.size), (rows, words.ravel().astype(np.int32))), (n, p))
    return normalize(X), y


def degrade_matrix(X, rng):
    """Randomly round, rescale and shift X, and duplicate or zero some rows and columns."""
    n, p = X.shape
    if rng.random() < 0.3:
        X = np.round(X) if rng.random() < 0.5 else 1.0 * (X > 0)
    if rng.random() < 0.3:
        X = X * 10 ** rng.uniform(-1.5, 1.5, p)
    if rng.random() < 0.15:
        X = X + 10 * rng.standard_normal(p) * (rng.random(p) < 0.5)
    for vectors, size in ((X, n), (X.T, p)):
        for _ in range(rng.integers(3)):
            vectors[rng.integers(size)] = vectors[rng.integers(size)] * (rng.random() < 0.6)
    return X * 10 ** rng.uniform(-6, 6) if rng.random() < 0.5 else X


def make_offset_data(loss, n=80, p=12):
    """Return X, targets that suit `loss`, and the offset that is part of their score."""
    rng = np.random.default_rng(0)
    X, offset = rng.standard_normal((n, p)) + 0.5, rng.normal(1, 1.5, n)
    score = X[:, :6] @ [1, 1, 1, 1, -1, -1] + offset + rng.standard_normal(n) - 2
    return X, score if loss in SMOOTH_CASE_LOSSES[3:] else 1 * (score > 0), offset


def make_sorted_data(n=600, p=8):
    """Return X and real targets, sorted by target."""
    rng = np.random.default_rng(5)
    X = rng.standard_normal((n, p))
    z = X[:, 0] - X[:, 1] + 0.3 * rng.standard_normal(n)
    return X[np.argsort(z)], np.sort(z)


def make_separable_classes(row_count=120, column_count=6, class_count=3, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % class_count
    X = rng.normal(size=(row_count, column_count))
    X *= rng.random(X.shape) < density
    X[np.arange(row_count), y] += 3
    return X, y


@cache
def make_lane_data(data_name):
    """Return binary data that is large enough for folds to be solved in SIMD lanes."""
    if data_name == "text":
        return make_sparse_text(0, 3000, 3000, 40)
    if data_name == "wide sparse":
        X, y = make_sparse_text(0, 400, 60_000, 300)
        return sp.hstack([X, 0.05 * (y[:, None] + X[:, :3].toarray() > 0)], format="csr"), y
    case = make_hinge_case(0, *{"tall": (5000, 30), "wide": (100, 1500)}[data_name], density=1)
    return case.X + 3 + 0.5 * case.y[:, None] * (np.arange(case.X.shape[1]) < 5), case.y


def make_text_for_labels(labels, n_features, rng):
    """Return unit-norm rows of common words, plus words specific to each row's labels."""
    n, n_labels = labels.shape
    label_words = rng.integers(0, n_features, (n_labels, 12))
    rows, label_indices = (part.repeat(4) for part in labels.nonzero())
    rows = np.append(rows, np.arange(n).repeat(25))
    common = rng.zipf(1.2, 25 * n) % n_features
    columns = np.append(label_words[label_indices, rng.integers(0, 12, len(label_indices))], common)
    cells = rows.astype(np.int32), columns.astype(np.int32)
    return normalize(sp.csr_array((np.ones(len(rows)), cells), (n, n_features)).sqrt())


@cache
def make_multilabel_text(n=3000, n_labels=11):
    """Return X and Y. The last three labels are on one row, no row and every row."""
    rng = np.random.default_rng(0)
    Y = 1 * (rng.random((n, n_labels)) < 0.3 / np.arange(1, n_labels + 1))
    Y[:, -3:] = 0
    Y[7, -3] = 1
    X = make_text_for_labels(Y * (rng.random(Y.shape) < 0.9), 1500, rng)
    Y[:, -1] = 1
    return X, Y


def make_label_matrix(X):
    return 1 * np.column_stack([X[:, 0] > 0.5, X[:, 0] + X[:, 1] > 2, X[:, 2] < 0])


def make_class_data(class_count):
    return make_classification(300, 12, n_informative=6, n_classes=class_count, random_state=0)

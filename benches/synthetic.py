"""Seeded synthetic data for the large benchmarks.

In the text, feature frequencies follow a power law. A row's values are all 1/sqrt(its length) times
a random factor. The true model is sparse, and a fraction of the labels is flipped.
It is written to disk, so that it can be memory-mapped.
"""

from pathlib import Path

import numpy as np
import scipy.sparse as sp

ROWS_PER_BATCH = 20_000
# The frequency of the feature of rank r falls like 1/(r + RANK_OFFSET).
RANK_OFFSET = 30
TRUE_FEATURES = 2000
FLIPPED_FRACTION = 0.05
ARRAY_NAMES = ("data", "indices", "indptr", "y")
# The standard deviation of the embeddings' class centres, relative to that of the noise.
CENTER_STD = 0.13


def _draw_ranks(rng: np.random.Generator, shape: tuple[int, ...], n_features: int) -> np.ndarray:
    ranks = RANK_OFFSET * np.expm1(rng.random(shape) * np.log1p(n_features / RANK_OFFSET))
    return np.minimum(ranks.astype(np.int32), n_features - 1)


def write_text(directory: Path, n_rows: int, n_features: int, per_row: int, dtype: str) -> None:
    """Write the arrays of a CSR matrix and its labels. Fewer rows are a prefix of more."""
    rng = np.random.default_rng(0)
    column_of_rank = rng.permutation(n_features).astype(np.int32)
    true_coefs = np.zeros(n_features)
    support = column_of_rank[
        _draw_ranks(rng, (TRUE_FEATURES,), min(n_features, 50 * TRUE_FEATURES))
    ]
    true_coefs[support] = rng.standard_normal(TRUE_FEATURES)
    lengths, scores = [np.zeros(1, np.int64)], []
    with open(directory / "data", "wb") as data, open(directory / "indices", "wb") as indices:
        for start in range(0, n_rows, ROWS_PER_BATCH):
            shape = (min(ROWS_PER_BATCH, n_rows - start), per_row)
            columns = np.sort(column_of_rank[_draw_ranks(rng, shape, n_features)], axis=1)
            is_new = np.diff(columns, axis=1, prepend=-1) > 0
            values = is_new * rng.uniform(0.5, 1.5, shape) / per_row**0.5
            columns[is_new].tofile(indices)
            values[is_new].astype(dtype).tofile(data)
            lengths.append(is_new.sum(axis=1))
            scores.append((values * true_coefs[columns]).sum(axis=1))
    np.cumsum(np.concatenate(lengths)).astype(np.int32).tofile(directory / "indptr")
    score = np.concatenate(scores)
    is_positive = (score > np.median(score)) ^ (rng.random(n_rows) < FLIPPED_FRACTION)
    np.where(is_positive, 1.0, -1.0).tofile(directory / "y")


def read_text(directory: Path, n_features: int, dtype: str) -> tuple[sp.csr_array, np.ndarray]:
    """Return the matrix over memory-mapped arrays, and its labels."""
    types = (dtype, np.int32, np.int32, np.float64)
    *arrays, y = (
        np.memmap(directory / name, array_dtype, "r")
        for name, array_dtype in zip(ARRAY_NAMES, types, strict=True)
    )
    return sp.csr_array(tuple(arrays), shape=(len(y), n_features)), np.array(y)


def make_embeddings(n_rows: int, n_features: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 rows of about unit length, scattered about a centre for each class."""
    rng = np.random.default_rng(0)
    centers = CENTER_STD * rng.standard_normal((n_classes, n_features), np.float32)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    X += centers[y]
    X /= np.sqrt(n_features)
    return X, y


def make_multilabel_text(
    n_rows: int, n_features: int, n_labels: int
) -> tuple[sp.csr_array, sp.csr_array]:
    """Return hashed words and their labels. A row has 3 labels, 4 words of each, and 40 more."""
    rng = np.random.default_rng(0)
    frequencies = np.arange(1, n_labels + 1) ** -0.8
    labels = rng.choice(n_labels, (n_rows, 3), p=frequencies / frequencies.sum())
    vocabularies = rng.integers(0, n_features, (n_labels, 20))
    label_words = vocabularies[labels.repeat(4, axis=1), rng.integers(0, 20, (n_rows, 12))]
    common = rng.zipf(1.15, (n_rows, 40)) % 2**31 * 2654435761 % n_features
    words = np.hstack([label_words, common])

    def make_indicator(columns: np.ndarray, n_columns: int, value: float) -> sp.csr_array:
        rows = np.arange(n_rows, dtype=np.int32).repeat(columns.shape[1])
        cells = rows, columns.ravel().astype(np.int32)
        return sp.csr_array((np.full(columns.size, value), cells), (n_rows, n_columns))

    return make_indicator(words, n_features, words.shape[1] ** -0.5), make_indicator(
        labels, n_labels, True
    )

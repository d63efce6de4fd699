"""Seeded data with realistic column distributions. Each profile returns X and a linear score."""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize


def _combine_first_columns(rng, Z, count=5):
    return Z[:, :count] @ (rng.uniform(0.5, 1.5, count) * rng.choice([-1, 1], count))


def make_gaussian(rng, n):
    X = rng.standard_normal((n, rng.choice([20, 250])))
    return X, _combine_first_columns(rng, X)


def make_wide(rng, n):
    """Return five informative columns among more columns than rows."""
    X = rng.standard_normal((n, 900))
    return X, _combine_first_columns(rng, X)


def make_mixed_scales(rng, n):
    X, score = make_gaussian(rng, n)
    column_count = X.shape[1]
    return (X + rng.normal(0, 10, column_count)) * 10 ** rng.uniform(-2.5, 2.5, column_count), score


def make_high_variance_noise(rng, n):
    """Return high-variance noise columns, which enter a path before the informative ones."""
    X = rng.standard_normal((n, 60))
    return X * np.repeat([1, 1e3], 30), _combine_first_columns(rng, X)


def make_latent_factors(rng, n):
    """Return highly correlated columns, with the signal in low-variance latent factors."""
    column_count = 240
    dominant, weak = rng.standard_normal((n, 3)), rng.standard_normal((n, 6))
    X = dominant @ rng.standard_normal((3, column_count)) + 1e-3 * weak @ rng.standard_normal(
        (6, column_count)
    )
    return X + 1e-5 * rng.standard_normal(X.shape), _combine_first_columns(rng, weak)


def make_polynomial(rng, n):
    low, high = rng.choice([(0, 1), (1, 3), (0, 100)])
    x = rng.uniform(low, high, n)
    polynomial = np.polynomial.Chebyshev.basis(rng.integers(3, 6), domain=(low, high))
    return x[:, None] ** np.arange(1, 7), polynomial(x)


def make_flags_and_timestamps(rng, n):
    flags = 1.0 * (rng.random((n, 300)) < 0.05)
    created = 1.7e9 + rng.uniform(0, 3e7, n)
    times = np.column_stack([created, created + rng.exponential(1e6, n)])[:, : rng.integers(1, 3)]
    trend = rng.choice([0, 1e-7]) * created
    return sp.csr_array(np.hstack([flags, times])), _combine_first_columns(rng, flags, 40) + trend


def _make_word_counts(rng, n):
    frequencies = 1 / np.arange(2, 702)
    lengths = rng.lognormal(4, 0.8, (n, 1))
    return sp.csr_array(1.0 * rng.poisson(lengths * frequencies / frequencies.sum()))


def make_raw_counts(rng, n):
    X = _make_word_counts(rng, n)
    return X, _combine_first_columns(rng, X[:, 10:60].toarray(), 50)


def make_text(rng, n):
    X = sp.csr_array(normalize(_make_word_counts(rng, n).log1p()))
    return X, _combine_first_columns(rng, X[:, 10:60].toarray(), 50)


def make_text_with_length(rng, n):
    X, score = make_text(rng, n)
    return sp.hstack([X, np.ceil(rng.lognormal(5, 0.8, (n, 1)))], "csr"), score


def make_near_duplicates(rng, n):
    X = rng.standard_normal((n, 120)) * (rng.random((n, 120)) < 0.3)
    duplicates = X * (1 + 10.0 ** rng.integers(-6, -1) * rng.standard_normal(X.shape))
    return np.hstack([X, duplicates]), _combine_first_columns(rng, X, 10)


def make_one_hot(rng, n):
    """Return one-hot columns, which are collinear with the intercept."""
    codes = rng.zipf(1.5, (n, 8)).clip(max=30) - 1 + 30 * np.arange(8)
    X = sp.csr_array((np.ones(codes.size), codes.ravel(), 8 * np.arange(n + 1)), (n, 240))
    return X, X @ rng.standard_normal(240)


DATA_PROFILES = [
    *(
        make_gaussian,
        make_wide,
        make_mixed_scales,
        make_high_variance_noise,
        make_latent_factors,
        make_polynomial,
        make_flags_and_timestamps,
    ),
    *(make_raw_counts, make_text, make_text_with_length, make_near_duplicates, make_one_hot),
]


def sample_profile(profile, seed, n, noise):
    """Return X, and its standardized score plus Gaussian noise of standard deviation `noise`."""
    rng = np.random.default_rng(seed)
    X, score = profile(rng, n)
    return X, (score - score.mean()) / score.std() + noise * rng.standard_normal(n)

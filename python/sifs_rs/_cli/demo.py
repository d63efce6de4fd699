"""`sifs-rs demo`: example searches and paths, on data that needs no download."""

import time
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC

from .. import _paper as paper
from .._estimators.svc import SparseSVCCV
from .._svm_path import svm_path


def run(arguments: Namespace) -> None:
    _compare_with_linear_svc("Bags of words (synthetic)", *_make_synthetic_text())
    cancer = load_breast_cancer(return_X_y=True)
    digits = load_digits(return_X_y=True)
    _compare_with_linear_svc(
        "Wisconsin breast cancer (real), standardized", *cancer, standardize=True
    )
    _compare_with_linear_svc("Handwritten digits (real, 10 classes)", *digits)
    for screening in ("auto", "sifs"):
        _fit_paper_grid(screening)


def _make_synthetic_text(n: int = 40_000, p: int = 50_000, length: int = 150) -> tuple[Any, Any]:
    """Return TF-IDF of Zipf-distributed words, and noisy labels from heavy-tailed weights."""
    rng = np.random.default_rng(0)
    words = (p ** rng.random(n * length)).astype(np.int32) - 1
    starts = np.arange(0, len(words) + 1, length, dtype=np.int32)
    counts = sp.csr_matrix((np.ones(len(words)), words, starts), shape=(n, p))
    counts.sum_duplicates()
    X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    scores = X @ rng.standard_normal(p) ** 3
    return X, scores + 0.3 * scores.std() * rng.standard_normal(n) > np.median(scores)


def _time_fit(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def _compare_with_linear_svc(title: str, X: Any, y: Any, **options: Any) -> None:
    """Fit the search and one `LinearSVC` on 75% of the rows, and test both on the rest."""
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    search = SparseSVCCV(n_jobs=1, **options)
    baseline = LinearSVC(random_state=0)
    seconds = _time_fit(search, X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        baseline_seconds = _time_fit(baseline, X, y)
    print(
        f"{title}: {X.shape[0]} samples x {X.shape[1]} features\n"
        f"  tuned      {search.alphas_.size} grid points x 5 folds, and the refit, in "
        f"{seconds:.3f} s on one thread\n"
        f"  that is    {seconds / baseline_seconds:.1f} untuned LinearSVC fits "
        f"of {baseline_seconds:.3f} s\n"
        f"  held out   {search.score(X_test, y_test):.1%} accuracy, against its "
        f"{baseline.score(X_test, y_test):.1%}, with {search.get_support().sum()} features\n"
        f"  gap        {search.dual_gap_:.1e} (tol {search.tol:g})\n"
    )


def _fit_paper_grid(screening: str) -> None:
    X, y = paper.make_paper_data(*paper.SHAPES["syn1"])
    start = time.perf_counter()
    path = svm_path(X, y, **paper.GRID, fit_intercept=False, screening=screening)
    seconds = time.perf_counter() - start
    features = path.n_screened_features.mean() / path.n_features
    samples = (path.n_screened_zero + path.n_screened_one).mean() / path.n_samples
    print(
        f"syn1 (synthetic, from the SIFS paper), the paper's grid, screening={screening!r}\n"
        f"  fitted     {path.gaps.size} models on {path.n_samples} samples x {path.n_features} "
        f"features in {seconds:.3f} s\n"
        f"  screened   {features:.1%} of features and {samples:.1%} of samples, on average\n"
        f"  worst gap  {path.gaps.max():.1e} (tol {path.options['tol']:g})\n"
    )

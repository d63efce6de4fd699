"""Time a peer's logistic path, in the peers' environment: `PEER DIRECTORY LIMIT`."""

import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


def fit_adelie(X: Any, y: np.ndarray, betas: np.ndarray, tol: float) -> Any:
    import adelie as ad

    matrix = ad.matrix.sparse(X) if sp.issparse(X) else X
    options = {"intercept": False, "early_exit": False, "progress_bar": False, "n_threads": 1}
    glm = ad.glm.binomial(1.0 * y)
    return ad.grpnet(matrix, glm, lmda_path=betas, tol=tol**2, irls_tol=tol**2, **options).betas


def fit_skglm(X: Any, y: np.ndarray, betas: np.ndarray, tol: float) -> Any:
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(tol=tol * betas[0], fit_intercept=False, warm_start=True)
    fits = (model.set_params(alpha=beta).fit(X, y) for beta in betas)
    return sp.vstack([sp.csr_matrix(fit.coef_) for fit in fits])


def main() -> None:
    peer, directory, time_limit = (
        {"adelie": fit_adelie, "skglm": fit_skglm}[sys.argv[1]],
        *sys.argv[2:],
    )
    X, reference = sp.load_npz(Path(directory, "X.npz")), np.load(Path(directory, "reference.npz"))
    X = X.toarray(order="F") if X.nnz > 0.3 * np.prod(X.shape) else X
    y, betas = reference["y"], reference["betas"]
    warnings.simplefilter("ignore")
    # The first call compiles.
    peer(X, y, betas[:2], 1e-2)
    for tol in np.geomspace(1e-2, 1e-6, 9):
        start = time.perf_counter()
        W = peer(X, y, betas, tol).toarray()
        seconds = time.perf_counter() - start
        losses = np.logaddexp(0, (1 - 2 * y)[:, None] * (X @ W.T)).mean(axis=0)
        objectives = losses + betas[: len(W)] * abs(W).sum(axis=1)
        is_accurate = len(W) == len(betas) and np.all(
            objectives <= reference["objectives"].ravel() + 1e-6
        )
        if is_accurate or seconds > float(time_limit):
            break
    print("=" if is_accurate else ">", seconds)


if __name__ == "__main__":
    main()

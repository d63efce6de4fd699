"""The synthetic data and the grid of the SIFS paper."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ._specs import Floats

SHAPES = {"syn1": (10_000, 1_000), "syn2": (10_000, 10_000), "syn3": (1_000, 10_000)}
GRID: dict[str, Any] = {
    "beta_ratios": 0.05 ** ((np.arange(10) + 0.5) / 10),
    "alpha_ratios": 0.01 ** (np.arange(100) / 100),
    "gamma": 0.05,
    "tol": 1e-9,
}


def make_paper_data(n_samples: int, n_features: int, seed: int = 0) -> tuple[sp.csr_array, Floats]:
    """Return X and labels of ±1. The first 2% of the features are N(±1.5, 0.75) by class.

    Every other entry is N(0, 1) with probability 0.02, and otherwise 0.
    """
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.resize([1.0, -1.0], n_samples))
    n_signal = max(1, n_features // 50)
    signal = rng.normal(1.5 * labels[:, None], 0.75**0.5, (n_samples, n_signal))
    shape = (n_samples, n_features - n_signal)
    n_cells = shape[0] * shape[1]
    cells = rng.choice(n_cells, rng.binomial(n_cells, 0.02), replace=False)
    rows, columns = np.array(np.divmod(cells, shape[1]), np.int32)
    noise = sp.coo_array((rng.standard_normal(len(cells)), (rows, columns)), shape=shape)
    return sp.csr_array(sp.hstack([sp.csr_array(signal), noise.tocsr()], format="csr")), labels

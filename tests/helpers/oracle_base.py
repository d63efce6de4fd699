"""The terms that the multi-output oracles share."""

import numpy as np


class OracleBase:
    """Subclasses define the problem's fields, `compute_primal` and `compute_dual`."""

    @property
    def normalized_weights(self):
        """The sample weights, normalized to sum to 1, of shape (n, 1)."""
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        return (weights / weights.sum())[:, None]

    @property
    def is_penalized(self):
        return 1.0 * ~np.isin(range(self.X.shape[1]), self.unpenalized)[:, None]

    @property
    def l1_factors(self):
        """The L1 penalty factors, 0 for unpenalized columns, of shape (p, 1)."""
        factors = self.penalty_factor
        return (1 if factors is None else factors[:, None]) * self.is_penalized

    def compute_objectives(self, path):
        """Return P and D, stacked, for each model of a path fitted with `keep_dual=True`."""
        values = np.zeros((2, *path.alphas.shape))
        for i, j in np.ndindex(path.alphas.shape):
            model, duals = path.model(i, j), np.atleast_2d(path.duals[i, j]).T
            point = model.alpha, model.beta
            values[0, i, j] = self.compute_primal(model.coef.toarray().T, model.intercept, *point)
            values[1, i, j] = self.compute_dual(duals, *point)
        return values

//! The column variances, scaled by the L2 penalty factors, and their summary statistics:
//!
//! ```text
//! variance_j = Σ_i s_i·(x_ij − center_j)² / l2_j
//! ```
//!
//! Invariant: each variance is an upper bound despite rounding error.

use super::quantile::compute_quantile;

use super::Dataset;
use crate::loss::{Loss, SampleLoss};

/// The condition number above which the dual is ill conditioned. Coordinate descent needs about as
/// many epochs.
const MAX_DUAL_CONDITION_NUMBER: f64 = 1e4;

impl Dataset<'_> {
    pub(crate) fn get_variance(&self, feature: usize) -> f64 {
        self.get_centered_norm(feature).powi(2) / self.penalty.l2[feature]
    }

    /// The median variance, with each column weighted by its non-zeros.
    pub(crate) fn get_median_variance(&self) -> f64 {
        *self.median_variance.get_or_compute(|| {
            let non_constant = (0..self.n_features()).filter(|&j| self.get_variance(j) > 0.0);
            let (variances, counts): (Vec<f64>, Vec<f64>) =
                non_constant.map(|j| (self.get_variance(j), self.get_nonzero_count(j))).unzip();
            if counts.is_empty() { 1.0 } else { compute_quantile(&variances, &counts, 0.5) }
        })
    }

    /// Whether, on `n_columns` columns of median variance, `alpha` is so small that the dual
    /// objective has almost no curvature in most directions. Dual methods then converge slowly and
    /// amplify errors.
    pub(crate) fn has_ill_conditioned_dual(
        &self,
        loss: Loss,
        n_columns: usize,
        alpha: f64,
    ) -> bool {
        let n_rows = self.rows.len();
        let loss_curvature = loss.smoothing_width() * n_rows as f64 * alpha;
        n_columns < n_rows
            && self.get_median_variance() * n_columns as f64
                > MAX_DUAL_CONDITION_NUMBER * loss_curvature
    }

    /// The minimum positive variance of a penalized column, or 1 if there is none.
    pub(crate) fn compute_min_variance(&self) -> f64 {
        let penalized = (0..self.n_features())
            .filter(|&j| self.penalty.unpenalized.binary_search(&(j as u32)).is_err());
        let variances =
            penalized.map(|j| self.get_variance(j)).filter(|variance| variance.is_normal());
        variances.reduce(f64::min).unwrap_or(1.0)
    }
}

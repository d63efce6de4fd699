//! Box constraints `lower_j ≤ w_j ≤ upper_j`, where `lower_j ≤ 0 ≤ upper_j`.

use crate::linalg::vector::{SUM_ERROR, update};

/// One pair of bounds for each feature, shared by all scores. A bound may be infinite.
#[derive(Clone)]
pub struct Bounds {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
}

impl Bounds {
    /// Applies `function(value, [lower, upper])` to every entry of the score-major `values`.
    pub(super) fn map_values(
        &self,
        values: &[f64],
        function: impl Fn(f64, [f64; 2]) -> f64 + Copy,
    ) -> Vec<f64> {
        let mut result = values.to_vec();
        for chunk in result.chunks_mut(self.lower.len().max(1)) {
            update(chunk, [&self.lower, &self.upper], function);
        }
        result
    }

    /// `correlations`, with 0 for each one that points towards a finite bound.
    pub(super) fn mask_bounded_directions(&self, correlations: &[f64]) -> Vec<f64> {
        self.map_values(correlations, |v, [lower, upper]| {
            let bound = if v > 0.0 { upper } else { lower };
            if bound.is_finite() { 0.0 } else { v }
        })
    }

    /// Clips `trial`, the end of a step from `coefs`, to the bounds.
    pub(super) fn project_step(&self, coefs: &[f64], trial: &mut [f64]) {
        let n_features = self.lower.len().max(1);
        for (trial, coefs) in trial.chunks_mut(n_features).zip(coefs.chunks(n_features)) {
            update(trial, [coefs, &self.lower, &self.upper], |trial, [w, lower, upper]| {
                // A step that should end on a bound may miss it by its rounding error.
                let rounding_error = SUM_ERROR * (w.abs() + trial.abs());
                let clipped = if trial < lower + rounding_error { lower } else { trial };
                if clipped > upper - rounding_error { upper } else { clipped }
            });
        }
    }
}

//! The correlation of every feature with the duals, updated incrementally as the duals change:
//!
//! ```text
//! v = Σ_i s_i u_i x_i
//! ```
//!
//! Invariant: `values[j]` is within `rounding_error·sqrt(Σ_i s_i x_ij²)` of that sum for `duals`.

use super::Dataset;
use crate::linalg::vector::{SUM_ERROR, bound_rounding_error, find_indices, gather, sum};

#[derive(Clone, Debug)]
pub struct Correlations {
    pub duals: Vec<f64>,
    pub values: Vec<f64>,
    pub rounding_error: f64,
}

impl Correlations {
    /// The correlations of duals that are all 0.
    pub fn zero(dataset: &Dataset) -> Self {
        let duals = vec![0.0; dataset.rows.len()];
        let values = vec![0.0; dataset.n_features()];
        Self { duals, values, rounding_error: 0.0 }
    }

    /// Wraps `values` that were just computed for `duals`. The error bound also covers values that
    /// the caller set to 0 because they were below the rounding error.
    pub fn from_values(dataset: &Dataset, duals: Vec<f64>, values: Vec<f64>) -> Self {
        Self {
            rounding_error: 3.0
                * (bound_rounding_error(duals.len()) + SUM_ERROR)
                * compute_weighted_norm(dataset, &duals),
            duals,
            values,
        }
    }

    /// Sets all `duals`. Adds the rows whose dual changed, or recomputes the sums if fewer rows
    /// have a non-zero dual.
    pub fn update(&mut self, dataset: &Dataset, duals: &[f64]) {
        let mut changed = find_indices([duals, &self.duals], |[new, old]| new != old);
        if changed.is_empty() {
            return;
        }
        if sum([duals], |[u]| if u != 0.0 { 1.0 } else { 0.0 }) <= changed.len() as f64 {
            self.duals.fill(0.0);
            self.values.fill(0.0);
            self.rounding_error = 0.0;
            changed = find_indices([duals], |[u]| u != 0.0);
        }
        self.set_duals(dataset, &changed, &gather(duals, &changed));
    }

    /// Sets the `duals` of `samples`, which must be distinct.
    pub fn set_duals(&mut self, dataset: &Dataset, samples: &[u32], duals: &[f64]) {
        if samples.is_empty() {
            return;
        }
        let old_norm = compute_weighted_norm(dataset, &self.duals);
        let mut new_squares = 0.0;
        let factor = |(&i, &new): (&u32, &f64)| {
            let s = dataset.weights[i as usize];
            let old = &mut self.duals[i as usize];
            new_squares += s * new * new;
            s * (new - std::mem::replace(old, new))
        };
        let factors: Vec<f64> = samples.iter().zip(duals).map(factor).collect();
        dataset.matrix.add_rows(&gather(&dataset.rows, samples), &factors, &mut self.values);
        self.rounding_error += bound_rounding_error(samples.len())
            * (old_norm + (old_norm * old_norm + new_squares).sqrt());
    }
}

/// `sqrt(Σ s·u²)`.
fn compute_weighted_norm(dataset: &Dataset, duals: &[f64]) -> f64 {
    sum([&dataset.weights, duals], |[s, u]| s * u * u).sqrt()
}

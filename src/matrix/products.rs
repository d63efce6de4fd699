//! Parallel products of a [`Matrix`] with several models, one [`Panel`] of rows at a time:
//!
//! ```text
//! Z = X·W          V = Xᵀ·(s∘U)
//! ```
//!
//! Invariant: partial results are combined in order, so the result does not depend on the number of
//! threads.

use super::feature_table::{Arithmetic, FeatureTable};
use super::panel::Panel;
use super::storage::Matrix;
use crate::linalg::parallel;
use crate::linalg::vector::{add_scaled, gather};
use crate::settings::CACHE_BYTES;

/// The bounds on the number of rows in a panel. Within them, a panel is sized to fit the cache.
const MIN_PANEL_ROWS: usize = 48;
const MAX_PANEL_ROWS: usize = 512;

impl Matrix<'_> {
    /// The number of rows in a [`Panel`] for `model_count` models.
    pub(crate) fn choose_panel_size(&self, model_count: usize) -> usize {
        let bytes_per_row = 4 * self.estimate_entry_count(1) + 32 * model_count;
        (CACHE_BYTES / 2 / bytes_per_row.max(1)).clamp(MIN_PANEL_ROWS, MAX_PANEL_ROWS)
    }

    /// For each of `models`, the scores of `rows`.
    pub(crate) fn compute_scores_batch(
        &self,
        rows: &[u32],
        models: &[&[f64]],
        arithmetic: Arithmetic,
    ) -> Vec<Vec<f64>> {
        if let [model] = models {
            return vec![self.compute_scores(rows, model)];
        }
        let table = FeatureTable::new(self, models, arithmetic);
        let panel_size = self.choose_panel_size(models.len());
        let compute_partition = |partition: std::ops::Range<usize>| {
            let mut by_model = vec![Vec::new(); models.len()];
            for rows in rows[partition].chunks(panel_size) {
                let mut scores = vec![0.0; rows.len() * models.len()];
                Panel::new(self, rows, &table).compute_scores(&table, &mut scores);
                let parts = by_model.iter_mut().zip(scores.chunks(rows.len()));
                parts.for_each(|(total, part)| total.extend_from_slice(part));
            }
            by_model
        };
        let combine = |total: &mut Vec<Vec<f64>>, part: Vec<Vec<f64>>| {
            total.iter_mut().zip(part).for_each(|(total, part)| total.extend(part));
        };
        parallel::reduce(rows.len(), self.record_pass(rows.len()), 0, &compute_partition, combine)
    }

    /// `Σ_k weights[k]·duals[k]·x_{rows[k]}`, for each of several `duals`.
    pub(crate) fn compute_correlations_batch(
        &self,
        rows: &[u32],
        weights: &[f64],
        duals: &[Vec<f64>],
    ) -> Vec<Vec<f64>> {
        let nonzero: Vec<u32> = (0..rows.len() as u32)
            .filter(|&k| duals.iter().any(|u| u[k as usize] != 0.0))
            .collect();
        let layout = FeatureTable::new(self, &vec![&[][..]; duals.len()], Arithmetic::Exact);
        let compute_partition = |partition: std::ops::Range<usize>| {
            let mut sums = layout.zeros_like();
            for samples in nonzero[partition].chunks(self.choose_panel_size(duals.len())) {
                let mut factors = Vec::with_capacity(samples.len() * duals.len());
                for duals in duals {
                    factors
                        .extend(samples.iter().map(|&k| weights[k as usize] * duals[k as usize]));
                }
                Panel::new(self, &gather(rows, samples), &sums).add_rows(&factors, &mut sums);
            }
            let mut by_model = vec![vec![0.0; self.n_columns]; duals.len()];
            sums.add_to(&mut Vec::from_iter(by_model.iter_mut().map(Vec::as_mut_slice)));
            by_model
        };
        let combine = |total: &mut Vec<Vec<f64>>, part: Vec<Vec<f64>>| {
            total.iter_mut().zip(part).for_each(|(total, part)| add_scaled(total, 1.0, &part));
        };
        parallel::reduce(
            nonzero.len(),
            self.record_pass(nonzero.len()),
            duals.len() * self.n_columns,
            &compute_partition,
            combine,
        )
    }
}

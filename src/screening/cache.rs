//! The sums that the SIFS rules need, cached between the models of a path. A trigger, which is one
//! application of a rule, leaves nearly the same unscreened samples `U` and features `A` as it did
//! for the previous model. So only the rows and columns that entered or left those sets are read.
//!
//! ```text
//! for each feature:   T_j = Σ_U s_i x_ij y_i/γ + Σ_screened s_i x_ij u_i,      Σ_U s_i x_ij²
//! for each row:       Σ_A x_ij²/l2_j
//! ```
//!
//! Invariant: each sum differs from a full recomputation by at most its rounding error bound,
//! relative to the magnitude of its terms.

use super::sorted_set::set_difference;
use crate::linalg::vector::{bound_rounding_error, find_indices, gather};
use crate::loss::SampleLoss;
use crate::problem::{Correlations, Dataset, Problem};

/// The sums are recomputed after this many passes of incremental updates, to remove accumulated
/// rounding error.
const RECOMPUTE_INTERVAL_PASSES: usize = 200;
/// The sentinel dual of a sample that is not screened.
pub const UNSCREENED: f64 = f64::INFINITY;
/// The number of triggers whose sums each rule caches for the next model. Later ones differ little.
const CACHED_TRIGGERS: usize = 3;
/// The trigger whose cache entry all later triggers share.
pub const LAST_CACHED_TRIGGER: usize = CACHED_TRIGGERS - 1;

/// The sums of each rule's first few triggers.
pub struct ScreeningCache {
    /// Whether the matrix is also read by columns, which only a long path amortises.
    pub reads_columns: bool,
    feature_sums: Vec<FeatureSums>,
    row_sums: Vec<RowSums>,
}

impl ScreeningCache {
    pub fn new(dataset: &Dataset, is_long_path: bool) -> Self {
        let reads_columns = is_long_path && !dataset.is_joint();
        Self { reads_columns, feature_sums: Vec::new(), row_sums: Vec::new() }
    }

    /// The sums for the feature rule. `screened_duals` has each screened sample's dual, and
    /// otherwise [`UNSCREENED`]. `correlations` must have the same duals on the screened samples.
    pub fn update_feature_sums(
        &mut self,
        trigger: usize,
        problem: &Problem,
        screened_duals: &[f64],
        correlations: &Correlations,
    ) -> &FeatureSums {
        let max_index = if self.reads_columns { LAST_CACHED_TRIGGER } else { 0 };
        let cache_index = trigger.min(max_index).min(self.feature_sums.len());
        if cache_index >= self.feature_sums.len() {
            self.feature_sums.push(FeatureSums::from_correlations(correlations));
        }
        let sums = &mut self.feature_sums[cache_index];
        let mut changed =
            find_indices([screened_duals, &sums.screened_duals], |[new, old]| new != old);
        let is_recompute_due = sums.rows_added > RECOMPUTE_INTERVAL_PASSES * screened_duals.len();
        if is_recompute_due || 8 * changed.len() > screened_duals.len() {
            let unscreened =
                find_indices([screened_duals], |[screened_dual]| screened_dual == UNSCREENED);
            if is_recompute_due || unscreened.len() < changed.len() {
                *sums = FeatureSums::from_correlations(correlations);
                changed = unscreened;
            }
        }
        sums.update_samples(problem, &changed, screened_duals);
        sums
    }

    /// The sums for the sample rule, over the unscreened `features`.
    pub fn update_row_sums(
        &mut self,
        trigger: usize,
        dataset: &Dataset,
        features: &[u32],
    ) -> &RowSums {
        let cache_index = trigger.min(LAST_CACHED_TRIGGER);
        while cache_index >= self.row_sums.len() {
            self.row_sums.push(RowSums::new(dataset));
        }
        self.row_sums[cache_index].update_features(dataset, features);
        &self.row_sums[cache_index]
    }
}

pub struct FeatureSums {
    /// The dual of each screened sample, or [`UNSCREENED`].
    screened_duals: Vec<f64>,
    /// `T_j`, and the squared norm over the unscreened samples.
    pub totals: Vec<[f64; 2]>,
    /// The rounding error of the initial `T_j`, relative to the column's norm.
    pub initial_error: f64,
    rows_added: usize,
}

impl FeatureSums {
    /// The sums with every sample screened at its dual in `correlations`.
    fn from_correlations(correlations: &Correlations) -> Self {
        let totals = correlations.values.iter().map(|&v| [v, 0.0]).collect();
        Self {
            screened_duals: correlations.duals.clone(),
            totals,
            initial_error: correlations.rounding_error,
            rows_added: 0,
        }
    }

    pub fn get_rounding_error(&self) -> f64 {
        2.0 * bound_rounding_error(self.rows_added + self.screened_duals.len())
    }

    /// Updates the `changed` samples to `screened_duals`, reading their rows.
    fn update_samples(
        &mut self,
        Problem { dataset, samples, .. }: &Problem,
        changed: &[u32],
        screened_duals: &[f64],
    ) {
        let inverse_gamma = samples.loss.gamma().recip();
        let compute_change = |&i: &u32| {
            let i = i as usize;
            let s = samples.weights[i];
            let terms = |screened_dual: f64| match screened_dual {
                UNSCREENED => [samples.targets[i] * inverse_gamma, 1.0],
                dual => [dual, 0.0],
            };
            let old = terms(std::mem::replace(&mut self.screened_duals[i], screened_duals[i]));
            let new = terms(screened_duals[i]);
            [s * (new[0] - old[0]), s * (new[1] - old[1])]
        };
        let changes: &Vec<[f64; 2]> = &changed.iter().map(compute_change).collect();
        let rows = gather(&dataset.rows, changed);
        let terms = |[a, b]: [f64; 2], x| [a * x, b * x * x];
        dataset.matrix.accumulate_column_sums(&rows, &mut self.totals, move |k| changes[k], terms);
        self.rows_added += rows.len();
    }
}

pub struct RowSums {
    features: Vec<u32>,
    /// For each row of the matrix: its sum, and the total magnitude of all terms added or
    /// subtracted.
    totals: Vec<[f64; 2]>,
    columns_added: usize,
}

impl RowSums {
    fn new(dataset: &Dataset) -> Self {
        let totals = vec![[0.0; 2]; dataset.matrix.shape().0];
        Self { features: Vec::new(), totals, columns_added: 0 }
    }

    /// An upper bound on a row's squared norm.
    #[inline]
    pub fn bound_squared_norm(&self, row: u32) -> f64 {
        let [total, magnitude] = self.totals[row as usize];
        total + bound_rounding_error(self.columns_added) * magnitude
    }

    fn update_features(&mut self, dataset: &Dataset, features: &[u32]) {
        let mut columns = set_difference(features, &self.features);
        let mut n_entering = columns.len();
        columns.extend(set_difference(&self.features, features));
        let matrix = &dataset.matrix;
        if matrix.count_column_entries(&columns) > matrix.count_column_entries(features) {
            // Recomputing reads fewer entries than updating.
            *self = Self::new(dataset);
            columns = features.to_vec();
            n_entering = features.len();
        }
        let columns = &columns[..];
        let l2 = &dataset.penalty.l2;
        let factor =
            move |k: usize| if k < n_entering { 1.0 } else { -1.0 } / l2[columns[k] as usize];
        let terms = |factor: f64, x: f64| [factor * x * x, factor.abs() * x * x];
        matrix.accumulate_row_sums(columns, &mut self.totals, factor, terms);
        features.clone_into(&mut self.features);
        self.columns_added += columns.len();
    }
}

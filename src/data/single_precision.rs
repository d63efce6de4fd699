//! The sums of a pass over dense rows, entirely in single precision, for a loss that has a
//! [`RowMajorKernel`]. Scores become duals in place, between the two matrix products.
//!
//! Invariant: a row that has no weight in any query is not read.

use std::ops::Range;

use super::labels::Labels;
use super::panel_sums::PreparedQuery;
use super::query::{Duals, Sums};
use crate::linalg::vector::{add_scaled, find_indices, gather, list_indices};
use crate::loss::{RowMajorBatch, RowMajorKernel};
use crate::matrix::{FeatureTable, Matrix, Panel};
use crate::monitor::Monitor;

/// One pass, for queries that request only the loss and the correlations of the optimal duals.
pub struct SinglePrecisionPass<'a> {
    matrix: &'a Matrix<'a>,
    queries: &'a [PreparedQuery<'a>],
    kernel: RowMajorKernel,
    table: FeatureTable,
    /// The class of each row.
    classes: Vec<u32>,
    /// For each query, the weight of each row.
    weights: Vec<Vec<f64>>,
    /// The rows that have a weight in any query.
    pub rows: Vec<u32>,
}

impl<'a> SinglePrecisionPass<'a> {
    /// Returns `None` if the rows or the queries need the general pass.
    pub fn new(
        blocks: &'a [Matrix<'a>],
        labels: &dyn Labels,
        queries: &'a [PreparedQuery<'a>],
        models: &[&[f64]],
    ) -> Option<Self> {
        let [matrix] = blocks else { return None };
        let kernel = queries.first()?.loss.get_row_major_kernel()?;
        let is_supported = |prepared: &PreparedQuery| {
            let query = prepared.query;
            matches!(query.duals, Duals::Optimal)
                && query.needs_correlations
                && query.hessian_request.is_none()
                && query.projection_request.is_none()
        };
        if !matrix.is_dense() || labels.get_offsets().is_some() || !queries.iter().all(is_supported)
        {
            return None;
        }
        let row_count = matrix.shape().0;
        let mut total_weights = vec![0.0; row_count];
        let read_weights = |prepared: &PreparedQuery| {
            let mut weights = vec![0.0; row_count];
            labels.write_weights(prepared.query.subproblem.subset, 0, &mut weights);
            add_scaled(&mut total_weights, 1.0, &weights);
            weights
        };
        let weights = queries.iter().map(read_weights).collect();
        let mut classes = vec![0; row_count];
        let mut targets = vec![0.0; row_count];
        for class in list_indices(queries[0].query.subproblem.n_scores) {
            labels.write_targets(class as usize, 0, &mut targets);
            for row in find_indices([&targets], |[y]| y > 0.0) {
                classes[row as usize] = class;
            }
        }
        let table = FeatureTable::new_single_precision(matrix, models);
        let rows = find_indices([&total_weights], |[s]| s > 0.0);
        Some(Self { matrix, queries, kernel, table, classes, weights, rows })
    }

    /// The sums over `range` of [`Self::rows`]. They are incomplete if `monitor` is cancelled.
    pub fn sum_rows(&self, range: Range<usize>, monitor: Option<&Monitor>) -> Vec<Sums> {
        let width = self.matrix.shape().1;
        let mut all_sums: Vec<Sums> =
            self.queries.iter().map(|query| query.build_zero_sums(width)).collect();
        let stride = all_sums.iter().map(|sums| sums.dual_sums.len()).sum();
        let mut correlations = self.table.zeros_like();
        // A score takes an eighth of its memory in the general pass.
        for rows in self.rows[range].chunks(self.matrix.choose_panel_size(stride / 8)) {
            if monitor.is_some_and(|monitor| monitor.check_cancelled().is_err()) {
                break;
            }
            let classes = gather(&self.classes, rows);
            let replace_scores = |mut scores: &mut [f32]| {
                for ((prepared, weights), sums) in
                    self.queries.iter().zip(&self.weights).zip(&mut all_sums)
                {
                    let intercepts = &prepared.query.intercepts;
                    let weights = &gather(weights, rows);
                    let part = (self.kernel)(RowMajorBatch {
                        scores,
                        stride,
                        intercepts,
                        classes: &classes,
                        weights,
                    });
                    sums.loss += part.loss;
                    sums.dual_abs_sum += part.dual_abs_sum;
                    add_scaled(&mut sums.dual_sums, 1.0, &part.dual_sums);
                    add_scaled(&mut sums.curvatures, 1.0, &part.curvatures);
                    scores = &mut scores[intercepts.len()..];
                }
            };
            Panel::new(self.matrix, rows, &self.table).add_mapped_scores(
                &self.table,
                replace_scores,
                &mut correlations,
            );
        }
        let by_model = all_sums.iter_mut().flat_map(|sums| sums.correlations.chunks_mut(width));
        correlations.add_to(&mut Vec::from_iter(by_model));
        all_sums
    }
}

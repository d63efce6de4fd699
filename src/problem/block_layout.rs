//! Which columns of a compact copy are stored densely.
//!
//! Invariant: a column that must be centered is dense, since only those are read as `x − center`.

use super::Dataset;
use crate::settings::{DENSE_COLUMN_DENSITY, DENSE_SPEEDUP, LOOP_OVERHEAD};

/// A column is ill conditioned without centering if its squared mean is above this fraction of its
/// squared norm.
const MAX_SQUARED_MEAN_FRACTION: f64 = 0.9;

impl Dataset<'_> {
    /// The features in the order of a block's columns, and the centers of the dense ones.
    pub(crate) fn order_block_columns(&self, features: &[u32]) -> (Vec<u32>, Vec<f64>) {
        self.order_joint_block_columns(features).unwrap_or_else(|| {
            let (features, n_dense) = self.partition_dense_columns(features);
            let centers =
                features[..n_dense].iter().map(|&j| self.get_center(j as usize)).collect();
            (features, centers)
        })
    }

    /// The features with the dense ones first, and the number of dense ones.
    fn partition_dense_columns(&self, features: &[u32]) -> (Vec<u32>, usize) {
        let density = |j: u32| self.get_nonzero_count(j as usize) / self.rows.len() as f64;
        let needs_centering = |&j: &u32| {
            self.get_center(j as usize).powi(2)
                > MAX_SQUARED_MEAN_FRACTION * self.get_squared_norm(j as usize)
        };
        let (mut dense, sparse): (Vec<u32>, Vec<u32>) =
            features.iter().partition(|&&j| density(j) >= DENSE_COLUMN_DENSITY);
        // A few columns of either kind do not amortize a second loop over each row.
        let sparse_per_row: f64 = sparse.iter().map(|&j| density(j)).sum();
        let break_even_columns = (2 * LOOP_OVERHEAD + dense.len() / DENSE_SPEEDUP) as f64;
        if sparse.len() as f64 <= break_even_columns + sparse_per_row * DENSE_SPEEDUP as f64 {
            return (features.to_vec(), features.len());
        }
        if 3 * dense.len() < 2 * LOOP_OVERHEAD && !dense.iter().any(needs_centering) {
            return (features.to_vec(), 0);
        }
        let n_dense = dense.len();
        dense.extend(sparse);
        (dense, n_dense)
    }
}

//! Removes the penalty from the columns listed in `unpenalized`.
//!
//! Invariant: the unpenalized columns are linearly independent of each other and of any intercept,
//! so their optimal coefficients are unique.

use super::{Covariates, Dataset, Intercepts};
use crate::error::{Result, ensure};
use crate::linalg::vector::gather;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::monitor::CancellationToken;

/// Each unpenalized column needs a dense vector, and a row and a column of a Hessian that is
/// computed many times.
const MAX_UNPENALIZED: usize = 200;

impl Dataset<'_> {
    pub(super) fn set_unpenalized_columns(
        &mut self,
        columns: &[u32],
        cancellation: &CancellationToken,
    ) -> Result<()> {
        let mut columns = columns.to_vec();
        columns.sort_unstable();
        columns.dedup();
        let Some(&max_column) = columns.last() else { return Ok(()) };
        let n_unpenalized = columns.len();
        let n_features = self.n_features();
        ensure!(
            (max_column as usize) < n_features,
            "unpenalized has column {max_column}, but X has {n_features} columns"
        );
        ensure!(
            n_unpenalized <= MAX_UNPENALIZED,
            "unpenalized has {n_unpenalized} columns, and the limit is {MAX_UNPENALIZED}; a \
             penalty_factor of 0 removes the L1 term from any number of columns"
        );
        let _reserved = reserve_memory(
            size_of_vectors(n_unpenalized + 8, self.rows.len()) + size_of_vectors(2, n_features),
        )?;
        let (independent, dependent) = self.split_independent(&columns, cancellation);

        // A dependent column is in the span of the independent ones, so a penalty keeps it at 0.
        for j in dependent.into_iter().map(|j| j as usize) {
            self.penalty.l1[j] = self.penalty.l2[j].sqrt();
        }
        // The `l2` of an unpenalized column only scales its proximal term. It is set so that these
        // columns add as much to a row's squared norm as all the penalized ones do.
        let penalized = (0..n_features).filter(|&j| columns.binary_search(&(j as u32)).is_err());
        let squared_row_norm: f64 = penalized.map(|j| self.get_variance(j)).sum();
        let l2_scale = independent.len() as f64
            / if squared_row_norm > 1e-150 { squared_row_norm } else { 1.0 };
        for j in independent.iter().map(|&j| j as usize) {
            self.penalty.l1[j] = 0.0;
            self.penalty.l2[j] = self.get_centered_norm(j).powi(2) * l2_scale;
        }
        if !independent.is_empty() {
            self.intercepts =
                Intercepts::WithCovariates(self.build_covariates(&independent, cancellation));
            self.penalty.unpenalized = independent;
        }
        Ok(())
    }

    /// The `columns` that are independent of those before them, and the rest.
    fn split_independent(
        &self,
        columns: &[u32],
        cancellation: &CancellationToken,
    ) -> (Vec<u32>, Vec<u32>) {
        let covariates = self.build_covariates(columns, cancellation);
        let (independent, dependent): (Vec<u32>, Vec<u32>) =
            (0..columns.len() as u32).partition(|&k| covariates.is_independent(k as usize));
        (gather(columns, &independent), gather(columns, &dependent))
    }

    pub(super) fn build_covariates(
        &self,
        columns: &[u32],
        cancellation: &CancellationToken,
    ) -> Covariates {
        let column = |&j: &u32| {
            let mut unit_vector = vec![0.0; self.n_features()];
            unit_vector[j as usize] = 1.0;
            self.matrix.compute_scores(&self.rows, &unit_vector)
        };
        let is_shared = self.intercepts.is_shared();
        Covariates::new(columns.iter().map(column), &self.weights, is_shared, cancellation)
    }
}

//! Wide dense data in the span of its rows. With `X` centered, and the eigenvectors
//! `X·diag(1/l2)·Xᵀ = Q·Λ·Qᵀ`, a model
//!
//! ```text
//! w = diag(1/l2)·Xᵀ·Q·Λ^(−1/2)·θ        has the scores  Q·Λ^(1/2)·θ  and the L2 term  (α/2)‖θ‖²
//! ```
//!
//! So a ridge problem on `Q·Λ^(1/2)` has the same duals, a pass costs `n²` and not `n·p`, and the
//! columns are uncorrelated.
//! Invariant: this only provides a warm start. The gap is evaluated on the original matrix.

use faer::Side;

use super::Dataset;
use crate::error::Result;
use crate::linalg::vector::sum;
use crate::matrix::{Matrix, Values};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::settings::MAX_GRAM_SIZE;

/// The minimum number of columns per row at which the eigendecomposition is amortized.
const MIN_COLUMNS_PER_ROW: usize = 4;
/// The maximum number of rows per score at which the eigendecomposition is amortized.
const MAX_ROWS_PER_SCORE: usize = 64;
/// An eigenvalue below this fraction of the largest is rounding error.
const MIN_EIGENVALUE_RATIO: f64 = 1e-12;

#[derive(Clone)]
pub struct RowSpan {
    /// `Q·Λ^(1/2)`, with zeros for the rows of weight 0.
    pub matrix: Matrix<'static>,
    /// The variance of each of its columns.
    pub variances: Vec<f64>,
    /// The columns of `Q·Λ^(−1/2)`.
    pub inverse: Vec<Vec<f64>>,
}

impl RowSpan {
    pub fn is_applicable(dataset: &Dataset, n_scores: usize) -> bool {
        let n_rows = dataset.rows.len();
        let is_wide = MIN_COLUMNS_PER_ROW * n_rows <= dataset.n_features();
        let is_supported = dataset.matrix.is_dense() && dataset.has_only_penalized_columns();
        is_supported && is_wide && n_rows <= MAX_GRAM_SIZE.min(MAX_ROWS_PER_SCORE * n_scores)
    }

    /// `None` if the rows are all the same, or the decomposition fails.
    pub fn new(dataset: &Dataset) -> Result<Option<Self>> {
        let n_samples = dataset.rows.len();
        let n_rows = dataset.matrix.shape().0;
        let _reserved = reserve_memory(
            8 * size_of_vectors(n_samples, n_samples) + size_of_vectors(n_samples, n_rows + 256),
        )?;
        let scales: Vec<f64> = dataset.penalty.l2.iter().map(|l2| l2.sqrt().recip()).collect();
        let centers: Vec<f64> = (0..dataset.n_features()).map(|j| dataset.get_center(j)).collect();
        let kernel = dataset.matrix.compute_kernel_matrix(&dataset.rows, &centers, &scales);
        let Ok(eigen) = kernel.self_adjoint_eigen(Side::Lower) else { return Ok(None) };
        let min_eigenvalue = MIN_EIGENVALUE_RATIO * eigen.S()[n_samples - 1];
        let components: Vec<usize> = (0..n_samples)
            .filter(|&k| eigen.S()[k] > min_eigenvalue && eigen.S()[k].is_normal())
            .collect();
        let scaled_eigenvectors = |power: f64| {
            let column = |&k: &usize| {
                let factor = eigen.S()[k].powf(power);
                eigen.U().col(k).iter().map(|q| q * factor).collect()
            };
            components.iter().map(column).collect::<Vec<Vec<f64>>>()
        };
        let columns = scaled_eigenvectors(0.5);
        let rank = columns.len();
        let mut values = vec![0.0; n_rows * rank];
        for (k, column) in columns.iter().enumerate() {
            for (&row, &z) in dataset.rows.iter().zip(column) {
                values[row as usize * rank + k] = z;
            }
        }
        let matrix =
            Matrix::dense((n_rows, rank), Values::F64(values.into())).ok().filter(|_| rank > 0);
        let variance = |column: &Vec<f64>| sum([column, &dataset.weights], |[z, s]| s * z * z);
        let variances = columns.iter().map(variance).collect();
        Ok(matrix.map(|matrix| Self { matrix, variances, inverse: scaled_eigenvectors(-0.5) }))
    }
}

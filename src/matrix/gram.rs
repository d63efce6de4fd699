//! Gram matrices: sums of outer products `Σ a·aᵀ`, of which only one triangle is computed.
//!
//! A `triangle` is a row-major matrix with `size` columns. Only its entries `(r, c)` with `c ≤ r`
//! are written.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::access::{MatrixAccess, with_typed_matrix};
use super::storage::Matrix;
use super::values::Real;
use crate::linalg::vector::{find_indices, run_vectorized};

/// The number of columns in each partial product of a kernel matrix.
const KERNEL_COLUMNS: usize = 256;

/// `triangle += Σ a·aᵀ` over the concatenated `vectors`, each of length `size`. With `is_sparse` it
/// skips their zeros, which is faster if most entries are 0.
pub fn add_outer_products(triangle: &mut [f64], size: usize, vectors: &[f64], is_sparse: bool) {
    if !is_sparse {
        return add_dense_outer_products(triangle, size, size, vectors, vectors);
    }
    for vector in vectors.chunks(size) {
        let support = find_indices([vector], |[a]| a != 0.0);
        let entries = support.iter().map(|&j| (j as usize, vector[j as usize]));
        add_sparse_outer_product(triangle, size, 1.0, entries);
    }
}

/// Adds `Σ_k scaled_k·vectors_kᵀ` to a `triangle` of `len` rows. Both arguments hold concatenated
/// vectors of length `len`, and each of `scaled` must be a multiple of its counterpart.
#[inline]
pub(super) fn add_dense_outer_products(
    triangle: &mut [f64],
    size: usize,
    len: usize,
    scaled: &[f64],
    vectors: &[f64],
) {
    let count = vectors.len() / len;
    // The row-major lower triangle is the column-major upper one.
    add_triangular_product(
        MatMut::from_column_major_slice_mut(triangle, size, len).subrows_mut(0, len),
        BlockStructure::TriangularUpper,
        MatRef::from_column_major_slice(scaled, len, count),
        MatRef::from_row_major_slice(vectors, count, len),
    );
}

/// `triangle += factor·a·aᵀ`, where `entries` yields the non-zeros of `a` by increasing index.
#[inline(always)]
pub(super) fn add_sparse_outer_product(
    triangle: &mut [f64],
    size: usize,
    factor: f64,
    entries: impl Iterator<Item = (usize, f64)> + Clone,
) {
    for (k, (r, x)) in entries.clone().enumerate() {
        let row = &mut triangle[r * size..][..size];
        let scaled = factor * x;
        entries.clone().take(k + 1).for_each(|(c, other)| row[c] += scaled * other);
    }
}

/// `target += left·right`, on the triangle of `target` that `structure` selects.
fn add_triangular_product(
    target: MatMut<f64>,
    structure: BlockStructure,
    left: MatRef<f64>,
    right: MatRef<f64>,
) {
    let full = BlockStructure::Rectangular;
    matmul(target, structure, Accum::Add, left, full, right, full, 1.0, Par::Seq);
}

impl Matrix<'_> {
    /// The lower triangle of the linear kernel matrix of `rows`, with column `j` transformed to `(x
    /// − centers[j])·scales[j]`. The matrix must be dense.
    pub(crate) fn compute_kernel_matrix(
        &self,
        rows: &[u32],
        centers: &[f64],
        scales: &[f64],
    ) -> Mat<f64> {
        self.record_pass(rows.len());
        let mut kernel = Mat::zeros(rows.len(), rows.len());
        let mut standardized = Vec::new();
        for first_column in (0..self.n_columns).step_by(KERNEL_COLUMNS) {
            let columns = first_column..self.n_columns.min(first_column + KERNEL_COLUMNS);
            standardized.clear();
            with_typed_matrix!(self, x => run_vectorized(#[inline(always)] || for &row in rows {
                let entries = x.get_rows().get_line(row).1[columns.clone()].iter().zip(&centers[first_column..]).zip(&scales[first_column..]);
                standardized.extend(entries.map(|((x, center), scale)| (x.to_f64() - center) * scale));
            }));
            let panel = MatRef::from_row_major_slice(&standardized, rows.len(), columns.len());
            add_triangular_product(
                kernel.as_mut(),
                BlockStructure::TriangularLower,
                panel,
                panel.transpose(),
            );
        }
        kernel
    }
}

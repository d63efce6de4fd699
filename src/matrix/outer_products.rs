//! The weighted sum of the rows' outer products, with the targets and a constant as two more columns.

use super::access::{MatrixAccess, with_typed_matrix};
use super::block::{Block, RowGram};
use super::gram::add_dense_outer_products;
use super::lines::LineAccess;
use super::storage::Matrix;
use super::subset::build_column_map;
use super::values::Real;
use crate::linalg::parallel;
use crate::linalg::simd::RuntimeTarget;
use crate::linalg::vector::{dot, list_indices, sum};
use crate::settings::PREFETCH_DISTANCE;

/// The number of rows in one matrix product.
const PANEL_SIZE: usize = 256;

impl Matrix<'_> {
    fn has_only_dense_columns(&self, centers: &[f64]) -> bool {
        self.is_dense() && centers.len() == self.n_columns
    }

    /// The memory for the copy that [`Self::sum_outer_products`] may make.
    pub(crate) fn estimate_outer_product_bytes(&self, centers: &[f64]) -> usize {
        if self.has_only_dense_columns(centers) { 0 } else { self.estimate_csr_bytes() }
    }

    /// The lower triangle of `Σ_k weights[k]·a_k·a_kᵀ` in row-major order, where `a_k` is `rows[k]`
    /// followed by `targets[k]` and 1. The columns are in a block's order, with its `centers`.
    pub(crate) fn sum_outer_products(
        &self,
        rows: &[u32],
        weights: &[f64],
        targets: &[f64],
        (columns, centers): (&[u32], &[f64]),
    ) -> Vec<f64> {
        let width = self.n_columns;
        let size = width + 2;
        let mut sums = vec![0.0; size * size];
        if self.has_only_dense_columns(centers) {
            self.add_dense_rows(rows, [weights, targets], centers, &mut sums);
        } else if !rows.is_empty() {
            let column_map = build_column_map(columns, width);
            let block = Block::from_matrix(self, rows, &column_map, width, centers.to_vec());
            let mut gram = RowGram::new(&block);
            gram.update_factors(&block, weights.to_vec());
            let products = gram.extract_submatrix(&list_indices(width));
            for (sums, products) in sums.chunks_mut(size).zip(products.chunks(width)) {
                sums[..width].copy_from_slice(products);
            }
            let (target_row, constant_row) = sums[width * size..].split_at_mut(size);
            let factors = Vec::from_iter(weights.iter().zip(targets).map(|(s, y)| s * y));
            block.add_rows(&list_indices(rows.len()), &factors, &mut target_row[..width]);
            target_row[width] = dot(&factors, targets);
            constant_row[..width].copy_from_slice(gram.sum());
            constant_row[width] = dot(weights, targets);
            constant_row[width + 1] = sum([weights], |[s]| s);
        }
        sums
    }

    fn add_dense_rows(
        &self,
        rows: &[u32],
        [weights, targets]: [&[f64]; 2],
        centers: &[f64],
        sums: &mut [f64],
    ) {
        let size = self.n_columns + 2;
        // Understated, since small partitions would spend a fifth of their time on their sums.
        let work = self.record_pass(rows.len()) * size.div_ceil(32);
        with_typed_matrix!(self, x => {
            let x = x.get_rows();
            parallel::accumulate(RuntimeTarget, rows.len().div_ceil(PANEL_SIZE), work, sums, #[inline(always)] |panel, sums| {
                let range = panel * PANEL_SIZE..rows.len().min((panel + 1) * PANEL_SIZE);
                let mut vectors = Vec::with_capacity(range.len() * size);
                let mut scaled = Vec::with_capacity(range.len() * size);
                for k in range {
                    rows.get(k + PREFETCH_DISTANCE).into_iter().for_each(|&row| x.prefetch_if_dense(row));
                    let values = x.get_line(rows[k]).1;
                    vectors.extend(values.iter().zip(centers).map(|(x, center)| x.to_f64() - center));
                    vectors.extend([targets[k], 1.0]);
                    let weight = weights[k];
                    scaled.extend(vectors[scaled.len()..].iter().map(|a| weight * a));
                }
                add_dense_outer_products(sums, size, size, &scaled, &vectors);
            });
        });
    }
}

//! Gram matrices of a block, updated incrementally as rows or columns enter and leave.
//!
//! ```text
//! RowGram:     Σ_i c_i x_i x_iᵀ   over rows      (features × features)
//! ColumnGram:  Σ_j c_j x_j x_jᵀ   over columns   (samples × samples)
//! ```
//!
//! Invariant: the stored triangle is that sum for the stored factors `c`, up to the rounding error
//! of the updates. It is only used for search directions, so that error cannot affect a duality
//! gap.

use super::columns::BlockColumns;
use super::storage::{Block, with_rows};
use crate::linalg::parallel;
use crate::linalg::simd::{Portable, RuntimeTarget, Target};
use crate::linalg::vector::find_indices;
use crate::matrix::gram::{add_dense_outer_products, add_sparse_outer_product};
use crate::trace;

/// The number of vectors in one matrix product.
const PANEL_SIZE: usize = 128;

/// `Σ_k c_k a_k a_kᵀ`, of which entry `(r, c)` with `c ≤ r` is stored at `r·size + c`.
struct Triangle {
    size: usize,
    entries: Vec<f64>,
    factors: Vec<f64>,
}

impl Triangle {
    fn new(size: usize, term_count: usize) -> Self {
        Self { size, entries: vec![0.0; size * size], factors: vec![0.0; term_count] }
    }

    /// Stores `factors`, and returns the indices of the terms to add and the change in each factor.
    /// It resets the sum to 0 if recomputing it takes fewer terms.
    fn replace_factors(&mut self, factors: Vec<f64>) -> (Vec<u32>, Vec<f64>) {
        let mut changed = find_indices([&factors, &self.factors], |[new, old]| new != old);
        let nonzero = find_indices([&factors], |[new]| new != 0.0);
        if nonzero.len() < changed.len() {
            self.entries.fill(0.0);
            self.factors.fill(0.0);
            changed = nonzero;
        }
        let changes =
            changed.iter().map(|&k| factors[k as usize] - self.factors[k as usize]).collect();
        self.factors = factors;
        (changed, changes)
    }

    /// The full symmetric submatrix on the sorted `indices`.
    fn extract_submatrix(&self, indices: &[u32]) -> Vec<f64> {
        let m = indices.len();
        let mut square = vec![0.0; m * m];
        for (r, &row) in indices.iter().enumerate() {
            let source = &self.entries[row as usize * self.size..][..self.size];
            for (c, &column) in indices[..=r].iter().enumerate() {
                square[r * m + c] = source[column as usize];
                square[c * m + r] = source[column as usize];
            }
        }
        square
    }

    /// Adds `Σ_k factors[k]·a_k a_kᵀ` to the leading `len × len` block, where `load(k, a)` writes
    /// `a_k`.
    fn add_dense(
        &mut self,
        len: usize,
        factors: &[f64],
        load: &(dyn Fn(usize, &mut [f64]) + Sync),
    ) {
        let size = self.size;
        let count = factors.len();
        if len == 0 {
            return;
        }
        let work = count * len * len / 16;
        parallel::accumulate(
            RuntimeTarget,
            count.div_ceil(PANEL_SIZE),
            work,
            &mut self.entries[..len * size],
            #[inline(always)]
            |panel, entries| {
                let factors = &factors[panel * PANEL_SIZE..count.min((panel + 1) * PANEL_SIZE)];
                let mut vectors = vec![0.0; factors.len() * len];
                for (k, a) in vectors.chunks_mut(len).enumerate() {
                    load(panel * PANEL_SIZE + k, a);
                }
                let mut scaled = vectors.clone();
                for (a, factor) in scaled.chunks_mut(len).zip(factors) {
                    a.iter_mut().for_each(|x| *x *= factor);
                }
                add_dense_outer_products(entries, size, len, &scaled, &vectors);
            },
        );
    }
}

/// `Σ_i c_i x_i x_iᵀ` and `Σ_i c_i x_i` over the rows of one block.
pub struct RowGram {
    triangle: Triangle,
    sum: Vec<f64>,
}

impl RowGram {
    pub fn new(block: &Block) -> Self {
        let size = block.n_columns();
        Self { triangle: Triangle::new(size, block.n_rows()), sum: vec![0.0; size] }
    }

    /// The mean work of adding one row.
    pub fn estimate_work_per_row(block: &Block) -> f64 {
        let dense = block.centers().len() as f64;
        let sparse = block.get_sparse_entries_per_row();
        2.0 * block.estimate_work(1) as f64 + dense * dense / 16.0 + sparse * (dense / 4.0 + sparse)
    }

    /// Updates the matrix to `factors`, one for each row. Returns the number of rows read.
    pub fn update_factors(&mut self, block: &Block, factors: Vec<f64>) -> usize {
        self.update_sum(block, &factors);
        let (rows, changes) = self.triangle.replace_factors(factors);
        let size = self.triangle.size;
        let n_dense = block.centers().len();
        let has_sparse = block.get_sparse_entries_per_row() > 0.0;
        let work = rows.len()
            * (block.get_sparse_entries_per_row() * block.estimate_work(1) as f64) as usize;
        let rows = &rows[..];
        let changes = &changes[..];
        let count = if has_sparse { rows.len() } else { 0 };
        let triangle = &mut self.triangle;
        block.record_passes(rows.len(), 1);
        with_rows!(block, simd, x => {
            // Dense × dense by a matrix product, then sparse × sparse and sparse × dense by rows.
            let load = |k: usize, a: &mut [f64]| simd.run(#[inline(always)] || x.add_dense::<1>(rows[k] as usize, 1.0, a));
            triangle.add_dense(n_dense, changes, &load);
            parallel::accumulate(simd, count, work, &mut triangle.entries, #[inline(always)] move |k, entries| {
                x.prefetch_ahead(rows.len(), k, |k| rows[k]);
                let row = rows[k] as usize;
                let change = changes[k];
                add_sparse_outer_product(entries, size, change, x.iter_sparse_entries(row));
                for (j, value) in x.iter_sparse_entries(row).take(if n_dense > 0 { size } else { 0 }) {
                    x.add_dense::<1>(row, change * value, &mut entries[j * size..]);
                }
            });
        }, pairs => {
            let x = pairs.get_rows(Portable);
            parallel::accumulate(Portable, count, work, &mut triangle.entries, move |k, entries| {
                add_sparse_outer_product(entries, size, changes[k], x.iter_sparse_entries(rows[k] as usize));
            });
        });
        rows.len()
    }

    /// Updates `sum` to `factors`. The triangle must still have the previous factors.
    fn update_sum(&mut self, block: &Block, factors: &[f64]) {
        let old = &self.triangle.factors;
        let rows = find_indices([factors, old], |[new, old]| new != old);
        let changes: Vec<f64> =
            rows.iter().map(|&i| factors[i as usize] - old[i as usize]).collect();
        block.add_rows(&rows, &changes, &mut self.sum);
    }

    pub fn get_factors(&self) -> &[f64] {
        &self.triangle.factors
    }

    pub fn sum(&self) -> &[f64] {
        &self.sum
    }

    /// The full symmetric submatrix on the sorted `columns`.
    pub fn extract_submatrix(&self, columns: &[u32]) -> Vec<f64> {
        self.triangle.extract_submatrix(columns)
    }
}

/// `Σ_j c_j x_j x_jᵀ` over the columns of one block.
pub struct ColumnGram {
    triangle: Triangle,
}

impl ColumnGram {
    pub fn new(block: &Block) -> Self {
        Self { triangle: Triangle::new(block.n_rows(), block.n_columns()) }
    }

    /// The mean work of adding one column.
    pub fn estimate_work_per_column(block: &Block) -> f64 {
        let n = block.n_rows() as f64;
        let width = block.n_columns().max(1) as f64;
        let dense = block.centers().len() as f64;
        let sparse_len = n * block.get_sparse_entries_per_row() / (width - dense).max(1.0);
        (dense * n * (2.0 + n / 16.0) + (width - dense) * (20.0 + 3.0 * sparse_len * sparse_len))
            / width
    }

    /// Updates the matrix to `factors`, one for each column. Returns the number of columns read.
    pub fn update_factors(&mut self, source: &BlockColumns, factors: Vec<f64>) -> usize {
        let block = source.block;
        let triangle = &mut self.triangle;
        let (columns, changes) = triangle.replace_factors(factors);
        let size = triangle.size;
        let dense_count = columns.partition_point(|&j| (j as usize) < block.centers().len());
        trace::record_reads(dense_count * size);
        with_rows!(block, simd, x => triangle.add_dense(size, &changes[..dense_count], &|k, a| {
            a.iter_mut().enumerate().for_each(|(row, a)| *a = x.get_dense_entry(row, columns[k] as usize));
        }), _ => ());
        if dense_count < columns.len() {
            source.for_each_sparse(&columns[dense_count..], |k, entries| {
                add_sparse_outer_product(
                    &mut triangle.entries,
                    size,
                    changes[dense_count + k],
                    entries.iter().copied(),
                );
            });
        }
        columns.len()
    }

    /// The full symmetric submatrix on the sorted `rows`.
    pub fn extract_submatrix(&self, rows: &[u32]) -> Vec<f64> {
        self.triangle.extract_submatrix(rows)
    }
}

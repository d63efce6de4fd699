//! Matrix-vector products of a [`Matrix`], and other sums along its rows and columns.
//!
//! Invariant: whether a pass iterates over rows or columns depends only on the storage order and
//! the number of rows, so its result does not depend on whether a transpose is cached.

use super::access::{MatrixAccess, with_typed_matrix};
use super::kernels::sum_squares;
use super::lines::{LineAccess, Pattern};
use super::pair_access::with_matrix_access;
use super::storage::{Matrix, Order};
use crate::error::{Result, ensure};
use crate::linalg::parallel;
use crate::linalg::simd::{Portable, RuntimeTarget, with_simd};
use crate::linalg::vector::{find_indices, gather};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::settings::{CACHE_BYTES, LOOP_OVERHEAD, PREFETCH_DISTANCE};
use crate::trace;

/// Up to this work, scores are computed by rows for either storage order, so that CSR and CSC give
/// bitwise identical results.
const MAX_ROW_ORDER_WORK: usize = 1 << 14;

impl Matrix<'_> {
    /// Whether a pass over `count` rows is faster by columns, although that reads every row.
    fn should_iterate_columns(&self, count: usize) -> bool {
        self.order == Order::Columns && self.pairs.is_none() && 2 * count >= self.n_rows
    }

    /// Sorts short rows by length, so that the branch at the end of each is predicted: a
    /// misprediction costs more than such a row. It sorts only within segments that fit the cache.
    pub(crate) fn sort_rows_by_length(&self, rows: &mut [u32]) {
        let short_row_length = 3 * LOOP_OVERHEAD;
        if self.estimate_entry_count(1) < short_row_length
            && self.original.pattern.is_some()
            && let Some(Pattern { offsets, .. }) = &self.get_lines(Order::Rows).pattern
        {
            let length = |&row: &u32| offsets[row as usize + 1] - offsets[row as usize];
            let segments = rows.chunks_mut(CACHE_BYTES / (12 * short_row_length));
            segments.for_each(|segment| segment.sort_by_key(length));
        }
    }

    /// `x_i·coefs` for each of `rows`.
    pub(crate) fn compute_scores(&self, rows: &[u32], coefs: &[f64]) -> Vec<f64> {
        if coefs.iter().all(|&w| w == 0.0) {
            return vec![0.0; rows.len()];
        }
        if self.has_many_pairs(rows.len()) {
            return self.sum_pairs::<1>(rows, |j| coefs[j]);
        }
        if self.should_iterate_columns(rows.len())
            && self.estimate_work(rows.len()) > MAX_ROW_ORDER_WORK
        {
            let support = find_indices([coefs], |[w]| w != 0.0);
            return gather(&self.combine_columns(&support, &gather(coefs, &support)), rows);
        }
        let work = self.record_pass(rows.len());
        with_simd!(simd => with_matrix_access!(self, x => {
            let x = x.get_rows();
            parallel::map(simd, rows.len(), work, #[inline(always)] move |k| {
                rows.get(k + PREFETCH_DISTANCE).into_iter().for_each(|&row| x.prefetch_if_dense(row));
                x.dot(simd, rows[k], coefs)
            })
        }))
    }

    /// `Σ_k factors[k]·x_{columns[k]}`, for every row of a matrix that is not pairs.
    pub(crate) fn combine_columns(&self, columns: &[u32], factors: &[f64]) -> Vec<f64> {
        let mut totals = vec![[0.0]; self.n_rows];
        self.accumulate_row_sums(
            columns,
            &mut totals,
            move |k| factors[k],
            |factor, x| [factor * x],
        );
        totals.into_flattened()
    }

    /// The number of stored entries in `columns`.
    pub(crate) fn count_column_entries(&self, columns: &[u32]) -> usize {
        self.get_lines(Order::Columns).count_entries_in(columns)
    }

    /// `totals[i] += Σ_k compute_terms(get_factor(k), x_i)` over the stored entries of each column
    /// `columns[k]`.
    #[inline]
    pub(crate) fn accumulate_row_sums<const N: usize, A: Copy>(
        &self,
        columns: &[u32],
        totals: &mut [[f64; N]],
        get_factor: impl Fn(usize) -> A + Copy + Sync,
        compute_terms: impl Fn(A, f64) -> [f64; N] + Copy + Sync,
    ) {
        let work = self.count_column_entries(columns);
        let totals = totals.as_flattened_mut();
        trace::record_reads(work);
        with_typed_matrix!(self, x => {
            let x = x.get_columns();
            parallel::accumulate(RuntimeTarget, columns.len(), work, totals, #[inline(always)] move |k, totals| {
                let factor = get_factor(k);
                x.for_each_entry_mut(columns[k], totals.as_chunks_mut::<N>().0, #[inline(always)] move |total, x| {
                    let terms = compute_terms(factor, x);
                    *total = std::array::from_fn(|n| total[n] + terms[n]);
                });
            })
        });
    }

    /// `[Σ_j a_j·x_ij, Σ_j b_j·x_ij²]` for each of `rows`, given `[a_j, b_j]` for each column.
    pub(crate) fn compute_scores_and_norms(
        &self,
        rows: &[u32],
        per_column: &[[f64; 2]],
    ) -> Vec<[f64; 2]> {
        if self.has_many_pairs(rows.len()) {
            let scores = self.sum_pairs::<1>(rows, |j| per_column[j][0]);
            let norms = self.sum_pairs::<2>(rows, |j| per_column[j][1]);
            return scores.into_iter().zip(norms).map(Into::into).collect();
        }
        let work = self.record_pass(rows.len());
        with_matrix_access!(self, x => {
            let x = x.get_rows();
            parallel::map(Portable, rows.len(), work, #[inline(always)] move |k| {
                // Two alternating accumulators hide the latency of the addition.
                let mut current_sums = [0.0; 2];
                let mut other_sums = [0.0; 2];
                x.for_each_entry(rows[k], per_column, |[a, b], x| {
                    (current_sums, other_sums) = (other_sums, [current_sums[0] + a * x, current_sums[1] + b * (x * x)]);
                });
                [current_sums[0] + other_sums[0], current_sums[1] + other_sums[1]]
            })
        })
    }

    /// `Σ_j x_ij²/l2_j` for each of `rows`, of a matrix that is not pairs.
    pub(crate) fn compute_squared_norms(&self, rows: &[u32], l2: &[f64]) -> Vec<f64> {
        if l2.iter().any(|&l2| l2 != 1.0) {
            let per_column: Vec<[f64; 2]> = l2.iter().map(|l2| [0.0, 1.0 / l2]).collect();
            return self
                .compute_scores_and_norms(rows, &per_column)
                .iter()
                .map(|&[_, squared]| squared)
                .collect();
        }
        let work = self.record_pass(rows.len());
        with_simd!(simd => with_typed_matrix!(self, x => {
            let x = x.get_rows();
            parallel::map(simd, rows.len(), work, #[inline(always)] move |k| sum_squares(simd, x.get_line(rows[k]).1))
        }))
    }

    /// For each column: the total weight of its non-zeros, `Σ s·x`, `Σ s·x²`, and `Σ s·log₂|x|` over the
    /// non-zeros, with the logarithm interpolated between powers of 2.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub(crate) fn sum_column_powers(&self, weights: &[f64]) -> Result<Vec<[f64; 4]>> {
        let (row_count, column_count) = self.shape();
        ensure!(
            weights.len() == row_count,
            "X has {row_count} rows, for {} weights",
            weights.len()
        );
        let _reserved = reserve_memory(
            size_of_vectors(4, column_count)
                + size_of_vectors(2, row_count)
                + self.estimate_pass_bytes(4),
        )?;
        let rows = find_indices([weights], |[s]| s > 0.0);
        let mut totals = vec![[0.0; 4]; column_count];
        let compute_terms = |s: f64, x: f64| {
            let non_zero = s * f64::from(x != 0.0);
            let log = f64::from((x.abs().to_bits() >> 32) as i32) / f64::from(1 << 20) - 1023.0;
            [non_zero, s * x, s * x * x, non_zero * log]
        };
        self.accumulate_column_sums(
            &rows,
            &mut totals,
            |k| weights[rows[k] as usize],
            compute_terms,
        );
        Ok(totals)
    }

    /// `totals[j] += Σ_k compute_terms(get_factor(k), x_j)` over the stored entries of the distinct
    /// `rows[k]`.
    #[inline]
    pub(crate) fn accumulate_column_sums<const N: usize, A: Copy + Sync>(
        &self,
        rows: &[u32],
        totals: &mut [[f64; N]],
        get_factor: impl Fn(usize) -> A + Copy + Sync,
        compute_terms: impl Fn(A, f64) -> [f64; N] + Copy + Sync,
    ) {
        let work = self.record_pass(rows.len());
        let add = move |total: &mut [f64; N], factor: A, x: f64| {
            let terms = compute_terms(factor, x);
            *total = std::array::from_fn(|n| total[n] + terms[n]);
        };
        if self.should_iterate_columns(rows.len()) {
            let mut per_row = vec![None; self.n_rows];
            rows.iter()
                .enumerate()
                .for_each(|(k, &row)| per_row[row as usize] = Some(get_factor(k)));
            return with_typed_matrix!(self, x => for (j, total) in (0..).zip(totals) {
                x.for_each_in_column(j, &per_row, |factor, x| factor.iter().for_each(|&factor| add(total, factor, x)));
            });
        }
        let totals = totals.as_flattened_mut();
        with_matrix_access!(self, x => {
            let x = x.get_rows();
            parallel::accumulate(RuntimeTarget, rows.len(), work, totals, #[inline(always)] move |k, totals| {
                let factor = get_factor(k);
                x.for_each_entry_mut(rows[k], totals.as_chunks_mut::<N>().0, #[inline(always)] move |total, x| add(total, factor, x));
            })
        });
    }

    /// `total += Σ_k factors[k]·x_{rows[k]}`.
    pub(crate) fn add_rows(&self, rows: &[u32], factors: &[f64], total: &mut [f64]) {
        let totals = total.as_chunks_mut().0;
        self.accumulate_column_sums(rows, totals, move |k| factors[k], |factor, x| [factor * x]);
    }

    /// `Σ_k weights[k]·(x_j − means[j])²` over the non-zeros of `rows[k]`, for each column.
    pub(crate) fn sum_squared_deviations(
        &self,
        rows: &[u32],
        weights: &[f64],
        means: &[f64],
    ) -> Vec<f64> {
        self.record_pass(rows.len());
        let mut columns: Vec<[f64; 2]> = means.iter().map(|&mean| [mean, 0.0]).collect();
        with_typed_matrix!(self, x => for (&row, weight) in rows.iter().zip(weights) {
            x.get_rows().for_each_entry_mut(row, &mut columns, |[mean, total], x| {
                *total += if x != 0.0 { weight * (x - *mean) * (x - *mean) } else { 0.0 };
            });
        });
        columns.into_iter().map(|[_, total]| total).collect()
    }
}

//! The products of a panel (a small batch of rows) with several models at once:
//!
//! ```text
//! Z = X·W          V += Xᵀ·U
//! ```
//!
//! `W` and `V` are [`FeatureTable`]s, and `Z` and `U` are in model-major order. Dense rows use
//! faer's matrix product.
//! Invariant: all arithmetic is in double precision, unless the table is in single precision.

use std::borrow::Cow;

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};

use super::access::{MatrixAccess, with_typed_matrix};
use super::feature_table::{FeatureTable, TableValues, prefetch_feature};
use super::lines::LineAccess;
use super::storage::{Matrix, Order};
use super::values::{Real, StoredValue, Values};
use crate::linalg::vector::run_vectorized;
use crate::settings::CACHE_BYTES;

/// In single precision a smaller factor is flushed to 0, since its products would be subnormal and
/// slow.
const MIN_F32_FACTOR: f64 = 1e-25;

/// A batch of rows, prepared for products with tables of one precision.
pub struct Panel<'a> {
    matrix: &'a Matrix<'a>,
    rows: &'a [u32],
    dense: Option<Values<'a>>,
}

impl<'a> Panel<'a> {
    pub fn new(matrix: &'a Matrix<'a>, rows: &'a [u32], table: &FeatureTable) -> Self {
        let dense = matrix.is_dense().then(|| match table.entries {
            TableValues::Single(_) => Values::F32(matrix.gather_dense_rows(rows)),
            TableValues::Double(_) => Values::F64(matrix.gather_dense_rows(rows)),
        });
        Self { matrix, rows, dense }
    }

    /// `scores = X·coefs`, in model-major order.
    pub fn compute_scores(&self, coefs: &FeatureTable, scores: &mut [f64]) {
        let n_rows = self.rows.len();
        match (&self.dense, &coefs.entries) {
            (Some(Values::F32(x)), TableValues::Single(w)) => {
                transpose_scores(&self.multiply_dense(x, w, coefs.stride), n_rows, scores)
            }
            (Some(Values::F64(x)), TableValues::Double(w)) => {
                transpose_scores(&self.multiply_dense(x, w, coefs.stride), n_rows, scores)
            }
            _ => self.for_each_score_run(
                coefs,
                #[inline(always)]
                |k, first_model, run| {
                    let outputs = scores.chunks_exact_mut(n_rows).skip(first_model);
                    outputs.zip(run).for_each(|(output, &score)| output[k] = score);
                },
            ),
        }
    }

    /// Calls `visit(k, first_model, scores)` with the scores of row `k` under consecutive models,
    /// which may end with padding. `coefs` must be in double precision.
    #[inline(always)]
    pub fn for_each_score_run(
        &self,
        coefs: &FeatureTable,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) {
        let stride = coefs.stride;
        match (&self.dense, &coefs.entries) {
            (Some(Values::F64(x)), TableValues::Double(w)) => {
                let scores = self.multiply_dense(x, w, stride);
                scores.chunks_exact(stride).enumerate().for_each(|(k, run)| visit(k, 0, run));
            }
            (None, TableValues::Double(w)) => match stride {
                1 => self.multiply_sparse::<1>(w, stride, visit),
                4 => self.multiply_sparse::<4>(w, stride, visit),
                _ => self.multiply_sparse::<8>(w, stride, visit),
            },
            _ => unreachable!("the panel was built for a table of another precision"),
        }
    }

    /// `sums += Xᵀ·factors`, where `factors` is in model-major order.
    pub fn add_rows(&self, factors: &[f64], sums: &mut FeatureTable) {
        let stride = sums.stride;
        match (&self.dense, &mut sums.entries) {
            (Some(Values::F32(x)), TableValues::Single(v)) => {
                let to_f32 = |&u: &f64| if u.abs() < MIN_F32_FACTOR { 0.0 } else { u as f32 };
                self.add_dense(x, &Vec::from_iter(factors.iter().map(to_f32)), v, stride);
            }
            (Some(Values::F64(x)), TableValues::Double(v)) => self.add_dense(x, factors, v, stride),
            (None, TableValues::Double(v)) => match stride {
                1 => self.add_sparse::<1>(factors, v, stride),
                4 => self.add_sparse::<4>(factors, v, stride),
                _ => self.add_sparse::<8>(factors, v, stride),
            },
            _ => unreachable!("the panel was built for a table of another precision"),
        }
    }

    /// `sums += Xᵀ·map(X·coefs)`, for tables in single precision. `map` changes the scores in place,
    /// in row-major order.
    pub fn add_mapped_scores(
        &self,
        coefs: &FeatureTable,
        map: impl FnOnce(&mut [f32]),
        sums: &mut FeatureTable,
    ) {
        let (Some(Values::F32(x)), TableValues::Single(w), TableValues::Single(v)) =
            (&self.dense, &coefs.entries, &mut sums.entries)
        else {
            unreachable!("the panel was built for a table of another precision")
        };
        let mut scores = self.multiply_dense(x, w, coefs.stride);
        map(&mut scores);
        self.add_dense_row_major(x, &scores, v, coefs.stride);
    }

    /// A dense row-major copy of the `count` columns in `column_map`.
    pub fn gather_columns(&self, column_map: &[u32], count: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.rows.len() * count];
        if count > 0 {
            with_typed_matrix!(self.matrix, x => for (&row, values) in self.rows.iter().zip(values.chunks_mut(count)) {
                x.get_rows().for_each_entry(row, column_map, |&local_index, x| {
                    values.get_mut(local_index as usize).into_iter().for_each(|value| *value = x);
                });
            });
        }
        values
    }

    /// The scores in row-major order.
    fn multiply_dense<T: Real + ComplexField>(&self, x: &[T], w: &[T], stride: usize) -> Vec<T> {
        let n_rows = self.rows.len();
        let width = self.matrix.n_columns;
        let mut scores = vec![T::default(); n_rows * stride];
        matmul(
            MatMut::from_column_major_slice_mut(&mut scores, stride, n_rows),
            Accum::Replace,
            MatRef::from_column_major_slice(w, stride, width),
            MatRef::from_column_major_slice(x, width, n_rows),
            T::from_f64(1.0),
            Par::Seq,
        );
        scores
    }

    fn add_dense<T: Real + ComplexField>(
        &self,
        x: &[T],
        factors: &[T],
        v: &mut [T],
        stride: usize,
    ) {
        let n_rows = self.rows.len();
        let mut row_major_factors = vec![T::default(); n_rows * stride];
        for (model, factors) in factors.chunks(n_rows).enumerate() {
            row_major_factors
                .chunks_exact_mut(stride)
                .zip(factors)
                .for_each(|(row, &u)| row[model] = u);
        }
        self.add_dense_row_major(x, &row_major_factors, v, stride);
    }

    fn add_dense_row_major<T: Real + ComplexField>(
        &self,
        x: &[T],
        factors: &[T],
        v: &mut [T],
        stride: usize,
    ) {
        let n_rows = self.rows.len();
        let width = self.matrix.n_columns;
        matmul(
            MatMut::from_column_major_slice_mut(v, stride, width),
            Accum::Add,
            MatRef::from_column_major_slice(factors, stride, n_rows),
            MatRef::from_row_major_slice(x, n_rows, width),
            T::from_f64(1.0),
            Par::Seq,
        );
    }

    /// Processes `N` models at a time, so that their scores stay in registers.
    fn multiply_sparse<const N: usize>(
        &self,
        w: &[f64],
        stride: usize,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) {
        let group_count = stride / N;
        let w = w.as_chunks::<N>().0;
        with_typed_matrix!(self.matrix, x => run_vectorized(#[inline(always)] || for (k, &row) in self.rows.iter().enumerate() {
            let x = x.get_rows();
            let (columns, values) = x.get_line(row);
            let mut next_columns = self.get_prefetch_columns(k, |next| x.get_line(next).0, w).iter();
            for group in 0..group_count {
                let mut scores = [0.0; N];
                for (position, x) in values.iter().enumerate() {
                    let j = columns.map_or(position, |columns| columns[position] as usize);
                    next_columns.next().into_iter().for_each(|&j| prefetch_feature(w, j, group_count));
                    let coefs = &w[j * group_count + group];
                    (0..N).for_each(|n| scores[n] += coefs[n] * x.to_f64());
                }
                visit(k, group * N, &scores);
            }
        }));
    }

    fn add_sparse<const N: usize>(&self, factors: &[f64], v: &mut [f64], stride: usize) {
        let n_rows = self.rows.len();
        let group_count = stride / N;
        let v = v.as_chunks_mut::<N>().0;
        with_typed_matrix!(self.matrix, x => run_vectorized(#[inline(always)] || for (k, &row) in self.rows.iter().enumerate() {
            let x = x.get_rows();
            let (columns, values) = x.get_line(row);
            let mut next_columns = self.get_prefetch_columns(k, |next| x.get_line(next).0, v).iter();
            for group in 0..group_count {
                let mut row_factors = [0.0; N];
                let models = row_factors.iter_mut().zip(factors.chunks_exact(n_rows).skip(group * N));
                models.for_each(|(row_factors, factors)| *row_factors = factors[k]);
                if row_factors == [0.0; N] {
                    continue;
                }
                for (position, x) in values.iter().enumerate() {
                    let j = columns.map_or(position, |columns| columns[position] as usize);
                    next_columns.next().into_iter().for_each(|&j| prefetch_feature(v, j, group_count));
                    let sums = &mut v[j * group_count + group];
                    *sums = std::array::from_fn(|n| sums[n] + row_factors[n] * x.to_f64());
                }
            }
        }));
    }

    /// The columns of row `k + 1` if `table` is too large for the cache, and otherwise none. The
    /// caller prefetches one for each entry that it reads, since a burst of prefetches would stall.
    #[inline(always)]
    fn get_prefetch_columns<'b, T>(
        &self,
        k: usize,
        get_columns: impl Fn(u32) -> Option<&'b [u32]>,
        table: &[T],
    ) -> &'b [u32] {
        let next = self.rows.get(k + 1).filter(|_| size_of_val(table) > CACHE_BYTES);
        next.and_then(|&next| get_columns(next)).unwrap_or_default()
    }
}

/// Converts the scores of `n_rows` rows from row-major to model-major order.
fn transpose_scores<T: Real>(scores: &[T], n_rows: usize, output: &mut [f64]) {
    for (model, output) in output.chunks_mut(n_rows).enumerate() {
        let rows = output.iter_mut().zip(scores.chunks_exact(scores.len() / n_rows));
        rows.for_each(|(output, scores)| *output = scores[model].to_f64());
    }
}

impl Matrix<'_> {
    /// The `rows` of a dense matrix in row-major order. They are borrowed if they are consecutive
    /// and of type `T`.
    fn gather_dense_rows<T: StoredValue>(&self, rows: &[u32]) -> Cow<'_, [T]> {
        let width = self.n_columns;
        let stored_values = T::get_slice(&self.get_lines(Order::Rows).values);
        if !stored_values.is_empty() && rows.array_windows().all(|&[row, next]| row + 1 == next) {
            return Cow::Borrowed(&stored_values[rows[0] as usize * width..][..rows.len() * width]);
        }
        let mut values = Vec::with_capacity(rows.len() * width);
        with_typed_matrix!(self, x => run_vectorized(#[inline(always)] || for &row in rows {
            match stored_values.get(row as usize * width..(row as usize + 1) * width) {
                Some(stored) => values.extend_from_slice(stored),
                None => values.extend(x.get_rows().get_line(row).1.iter().map(|x| T::from_f64(x.to_f64()))),
            }
        }));
        Cow::Owned(values)
    }
}

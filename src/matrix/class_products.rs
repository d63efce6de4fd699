//! Products of one row with a features × classes table in row-major order, so that one read of the
//! row is shared by all classes.

use super::access::{MatrixAccess, with_typed_matrix};
use super::feature_table::prefetch_feature;
use super::pairs::PairParts;
use super::storage::Matrix;
use super::values::Real;
use crate::linalg::parallel;
use crate::linalg::vector::run_vectorized;
use crate::settings::CACHE_BYTES;

/// The values of four consecutive classes. The last group is padded with zeros.
pub type ClassQuad = [f64; 4];

impl Matrix<'_> {
    /// Whether [`Self::sum_pairs`] is faster for `count` pairs than reading each pair separately.
    pub(super) fn has_many_pairs(&self, count: usize) -> bool {
        self.pairs.as_ref().is_some_and(|pairs| 4 * count >= pairs.shape().0)
    }

    /// `Σ_j per_column(j)·x_j^POWER` for each of `rows`, of a matrix of pairs.
    pub(super) fn sum_pairs<const POWER: i32>(
        &self,
        rows: &[u32],
        per_column: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let Some(pairs) = &self.pairs else { return Vec::new() };
        let quad_count = pairs.n_classes.div_ceil(4);
        // The last feature is the constant of the intercepts, which is 0 if there are none.
        let mut table = vec![[0.0; 4]; quad_count * (self.n_columns + 1)];
        for (j, feature_quads) in table.chunks_mut(quad_count).take(pairs.width).enumerate() {
            (0..pairs.n_classes).for_each(|class| {
                feature_quads.as_flattened_mut()[class] = per_column(class * pairs.width + j)
            });
        }
        let constants = &table[quad_count * self.n_columns..];
        let sign = (-1.0f64).powi(POWER);
        let compute_partition = |partition: std::ops::Range<usize>| {
            let mut results = Vec::with_capacity(partition.len());
            let mut sums = constants.to_vec();
            let mut summed_row = None;
            for &pair in &rows[partition] {
                let PairParts { row, true_class, other_class } = pairs.split_pair(pair);
                if summed_row.replace(row) != Some(row) {
                    sums.copy_from_slice(constants);
                    self.add_class_scores::<POWER>(row, row, &table, &mut sums);
                }
                let sums = sums.as_flattened();
                results.push(sums[true_class as usize] + sign * sums[other_class as usize]);
            }
            results
        };
        parallel::reduce(
            rows.len(),
            self.record_pass(rows.len()),
            0,
            &compute_partition,
            |total, part| total.extend(part),
        )
    }

    /// `scores += x^POWER·table`, for the row `x`. It also prefetches the entries of `table` for
    /// `next_row`.
    pub(crate) fn add_class_scores<const POWER: i32>(
        &self,
        row: u32,
        next_row: u32,
        table: &[ClassQuad],
        scores: &mut [ClassQuad],
    ) {
        let quad_count = scores.len();
        with_typed_matrix!(self, x => run_vectorized(#[inline(always)] || {
            let (columns, values) = x.get_rows().get_line(row);
            if let ([quad], Some(columns)) = (&mut *scores, columns) {
                // Up to four classes stay in registers, in two independent accumulators.
                let mut sums = [*quad, [0.0; 4]];
                for (&j, x) in columns.iter().zip(values) {
                    let term = table[j as usize].map(|w| w * x.to_f64().powi(POWER));
                    sums = [sums[1], std::array::from_fn(|k| sums[0][k] + term[k])];
                }
                return *quad = std::array::from_fn(|k| sums[0][k] + sums[1][k]);
            }
            let is_large = size_of_val(table) > CACHE_BYTES;
            let mut next_columns = x.get_rows().get_line(next_row).0.filter(|_| is_large).unwrap_or_default().iter();
            for (position, x) in values.iter().enumerate() {
                let j = columns.map_or(position, |columns| columns[position] as usize);
                next_columns.next().into_iter().for_each(|&j| prefetch_feature(table, j, quad_count));
                add_product(scores, x.to_f64().powi(POWER), &table[j * quad_count..][..quad_count]);
            }
        }));
    }

    /// `table_j += x_j·gains_j·factors`, for the row `x`.
    pub(crate) fn add_class_row(
        &self,
        row: u32,
        factors: &[ClassQuad],
        gains: &[f64],
        table: &mut [ClassQuad],
    ) {
        let quad_count = factors.len();
        with_typed_matrix!(self, x => run_vectorized(#[inline(always)] || {
            let (columns, values) = x.get_rows().get_line(row);
            for (position, x) in values.iter().enumerate() {
                let j = columns.map_or(position, |columns| columns[position] as usize);
                add_product(&mut table[j * quad_count..][..quad_count], x.to_f64() * gains[j], factors);
            }
        }));
    }
}

#[inline(always)]
fn add_product(target: &mut [ClassQuad], factor: f64, source: &[ClassQuad]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target = std::array::from_fn(|k| target[k] + factor * source[k]);
    }
}

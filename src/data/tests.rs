//! Tests of [`Shard`] against sums that are computed row by row.

use std::ops::Range;

use fastrand::Rng;

use super::{ALL_ROWS, DualProjection, Duals, Labels, Query, Shard, Subproblem, Sums};
use crate::loss::tests::build_all_losses;
use crate::loss::{Loss, SampleLoss};
use crate::matrix::{Arithmetic, Matrix};

pub const N_ROWS: usize = 90;
pub const N_FEATURES: usize = 12;
/// The rows of each shard. One has a single row.
pub const SHARD_ROWS: [Range<usize>; 3] = [0..50, 50..51, 51..N_ROWS];

/// Random rows, with zeros in the matrix and in the weights.
pub struct TestData {
    pub values: Vec<f64>,
    /// ±1, which every loss accepts.
    pub targets: Vec<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
}

impl TestData {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut sample = |count, zero_fraction| -> Vec<f64> {
            (0..count)
                .map(|_| if rng.f64() < zero_fraction { 0.0 } else { rng.f64() - 0.3 })
                .collect()
        };
        let weights = sample(N_ROWS, 0.2);
        let total: f64 = weights.iter().map(|s| s.abs()).sum();
        Self {
            values: sample(N_ROWS * N_FEATURES, 0.5),
            targets: sample(N_ROWS, 0.0).iter().map(|y| y.signum()).collect(),
            weights: weights.iter().map(|s| s.abs() / total).collect(),
            offsets: sample(N_ROWS, 0.0),
        }
    }

    pub fn get_row(&self, row: usize) -> &[f64] {
        &self.values[row * N_FEATURES..][..N_FEATURES]
    }

    /// `rows` as a dense block, followed by a CSR block if there are several.
    pub fn build_blocks(&self, rows: Range<usize>) -> Vec<Matrix<'_>> {
        let middle = rows.start + rows.len().div_ceil(2);
        let dense = &self.values[rows.start * N_FEATURES..middle * N_FEATURES];
        let mut blocks = vec![Matrix::dense((middle - rows.start, N_FEATURES), dense).unwrap()];
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in middle..rows.end {
            for (j, &x) in (0..).zip(self.get_row(row)).filter(|(_, x)| **x != 0.0) {
                indices.push(j);
                values.push(x);
            }
            offsets.push(indices.len());
        }
        if middle < rows.end {
            let shape = (rows.end - middle, N_FEATURES);
            blocks
                .push(Matrix::csr(shape, offsets.leak(), indices.leak(), &*values.leak()).unwrap());
        }
        blocks
    }

    /// The sums of a scalar `query` whose duals are the optimal ones times `scale`, and those duals.
    pub fn compute_expected(
        &self,
        loss: Loss,
        query: &Query,
        weights: &[f64],
        scale: f64,
    ) -> (Sums, Vec<f64>) {
        let mut sums =
            Sums { dual_sums: vec![0.0], correlations: vec![0.0; N_FEATURES], ..Sums::default() };
        let mut duals = vec![0.0; N_ROWS];
        for row in (0..N_ROWS).filter(|&row| weights[row] > 0.0) {
            let (x, y, s) = (self.get_row(row), self.targets[row], weights[row]);
            let product: f64 = x.iter().zip(&query.coefs).map(|(x, w)| x * w).sum();
            let raw_score = product + query.intercepts[0];
            let z = raw_score + self.offsets[row];
            let u = scale * loss.compute_optimal_dual(y, z);
            sums.loss += s * loss.compute_value(y, z);
            sums.gap += s * loss.compute_gap(y, z, u);
            sums.dual_sums[0] += s * u;
            sums.correlations.iter_mut().zip(x).for_each(|(v, x)| *v += s * u * x);
            sums.counts.zero_count += f64::from(u == 0.0);
            let margin = if loss.is_regression() { raw_score.abs() } else { y * raw_score };
            sums.counts.max_margin = sums.counts.max_margin.max(margin);
            duals[row] = if loss.is_regression() { u } else { u.abs() };
        }
        (sums, duals)
    }
}

/// A random scalar model on `subset`, whose duals are the optimal ones times `scale`.
pub fn build_query(seed: u64, subset: usize, scale: f64) -> Query {
    let mut rng = Rng::with_seed(seed);
    let coefs = (0..N_FEATURES).map(|_| 4.0 * rng.f64() - 2.0).collect();
    let query = Query::new(Subproblem::new_scalar(subset, 0), coefs, vec![rng.f64()]);
    Query { duals: Duals::Projected(DualProjection::from_scale(scale)), ..query }
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12);
    assert!(is_close, "{actual:?}, expected {expected:?}");
}

#[track_caller]
pub fn assert_total_is_close(parts: impl Iterator<Item = Sums>, expected: &Sums) {
    let flatten = |sums: &Sums| {
        let scalars = [sums.loss, sums.gap, sums.counts.zero_count, sums.counts.max_margin];
        [&scalars[..], &sums.dual_sums, &sums.correlations].concat()
    };
    let total = parts.reduce(|mut total, part| {
        total.add(&part);
        total
    });
    assert_close(&flatten(&total.unwrap()), &flatten(expected));
}

/// The rows of `data` from `first_row` on.
struct ShardLabels<'a> {
    data: &'a TestData,
    first_row: usize,
}

impl Labels for ShardLabels<'_> {
    fn write_targets(&self, _: usize, first_row: usize, targets: &mut [f64]) {
        targets.copy_from_slice(&self.data.targets[self.first_row + first_row..][..targets.len()]);
    }

    fn write_weights(&self, _: usize, first_row: usize, weights: &mut [f64]) {
        weights.copy_from_slice(&self.data.weights[self.first_row + first_row..][..weights.len()]);
    }

    fn get_offsets(&self) -> Option<&[f64]> {
        Some(&self.data.offsets[self.first_row..])
    }
}

#[test]
fn sums_and_duals_of_shards_match_the_full_matrix() {
    for (seed, loss) in (0..).zip(build_all_losses()).filter(|(_, loss)| loss.is_smooth()) {
        let data = TestData::new(seed);
        let scales = [1.0, 0.5];
        let queries = [0, 1].map(|k| build_query(seed + k as u64, ALL_ROWS, scales[k]));
        let results = SHARD_ROWS.map(|rows| {
            let labels = &ShardLabels { data: &data, first_row: rows.start };
            let blocks = &data.build_blocks(rows);
            let shard = Shard { blocks, labels, loss, has_joint_loss: false, monitor: None };
            let duals = queries.each_ref().map(|query| shard.compute_duals(query).concat());
            (shard.evaluate(&queries, Arithmetic::Exact).unwrap(), duals)
        });
        for (k, query) in queries.iter().enumerate() {
            let (sums, duals) = data.compute_expected(loss, query, &data.weights, scales[k]);
            assert_total_is_close(results.iter().map(|(sums, _)| sums[k].clone()), &sums);
            assert_close(&results.each_ref().map(|(_, duals)| &duals[k][..]).concat(), &duals);
        }
    }
}

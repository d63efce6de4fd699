//! Tests of [`Worker`] against sums that are computed row by row.

use std::ops::Range;

use super::Worker;
use crate::data::tests::{
    N_FEATURES, N_ROWS, SHARD_ROWS, TestData, assert_close, assert_total_is_close, build_query,
};
use crate::linalg::vector::add_scaled;
use crate::loss::Loss;
use crate::matrix::Arithmetic;

/// The weight factor of each label, for all the rows and for one fold.
const WEIGHT_FACTORS: [[f64; 2]; 2] = [[1.0, 1.0], [0.5, 2.0]];

/// Two classes, and one fold in which a row occurs up to twice.
struct TestCluster {
    data: TestData,
    labels: Vec<f64>,
    train_counts: Vec<u8>,
}

impl TestCluster {
    fn new(seed: u64) -> Self {
        let data = TestData::new(seed);
        let labels = data.targets.iter().map(|y| y.max(0.0)).collect();
        Self { data, labels, train_counts: (0..N_ROWS as u8).map(|row| row % 3).collect() }
    }

    fn build_worker(&self, rows: Range<usize>) -> Worker<'_> {
        Worker {
            blocks: self.data.build_blocks(rows.clone()),
            labels: &self.labels[rows.clone()],
            weights: &self.data.weights[rows.clone()],
            offsets: Some(&self.data.offsets[rows.clone()]),
            train_counts: &self.train_counts[rows],
            weight_factors: WEIGHT_FACTORS.map(Vec::from).into(),
            classes: vec![0, 1],
            loss: Loss::logistic(),
            has_joint_loss: false,
        }
    }

    fn compute_weights(&self, subset: usize) -> Vec<f64> {
        let compute_weight = |row: usize| {
            let count = if subset == 0 { 1.0 } else { f64::from(self.train_counts[row]) };
            count * self.data.weights[row] * WEIGHT_FACTORS[subset][self.labels[row] as usize]
        };
        (0..N_ROWS).map(compute_weight).collect()
    }

    fn sum_moments(&self, subset: usize, means: &[f64]) -> Vec<f64> {
        let [mut total, others @ ..] = SHARD_ROWS
            .map(|rows| self.build_worker(rows).compute_moment_sums(subset, means).unwrap());
        others.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
        total
    }
}

#[test]
fn sums_of_workers_match_the_full_matrix() {
    for (seed, subset) in [(0, 0), (1, 1), (2, 1)] {
        let cluster = TestCluster::new(seed);
        let queries = [build_query(seed, subset, 0.75)];
        let weights = cluster.compute_weights(subset);
        let (expected, _) =
            cluster.data.compute_expected(Loss::logistic(), &queries[0], &weights, 0.75);
        let evaluate = |rows| {
            cluster.build_worker(rows).as_shard().evaluate(&queries, Arithmetic::Exact).unwrap()
        };
        assert_total_is_close(SHARD_ROWS.into_iter().flat_map(evaluate), &expected);
    }
}

#[test]
fn moments_of_workers_match_the_full_matrix() {
    for (seed, subset) in [(0, 0), (1, 1), (2, 1)] {
        let cluster = TestCluster::new(seed);
        let means = Vec::from_iter((0..N_FEATURES).map(|j| 0.1 * j as f64));
        let mut sums = vec![0.0; 3 * N_FEATURES + 1];
        let mut deviations = vec![0.0; N_FEATURES];
        for (row, s) in
            cluster.compute_weights(subset).into_iter().enumerate().filter(|(_, s)| *s > 0.0)
        {
            sums[3 * N_FEATURES] += 1.0;
            for (j, x) in cluster.data.get_row(row).iter().enumerate().filter(|(_, x)| **x != 0.0) {
                add_scaled(&mut sums[3 * j..][..3], 1.0, &[1.0, s, s * x]);
                deviations[j] += s * (x - means[j]).powi(2);
            }
        }
        assert_close(&cluster.sum_moments(subset, &[]), &sums);
        assert_close(&cluster.sum_moments(subset, &means), &deviations);
    }
}

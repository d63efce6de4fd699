//! A worker of a cluster: it computes sums over its own rows.
//!
//! Invariant: the weights of a subset sum to 1 over all workers, so every sum here is additive
//! across workers.

use crate::data::{ALL_ROWS, Labels, Shard};
use crate::error::Result;
use crate::linalg::vector::{add_scaled, find_indices, gather};
use crate::loss::{Loss, SampleLoss};
use crate::matrix::predict::Coefficients;
use crate::matrix::{Arithmetic, Matrix};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::metrics::{MetricAccumulator, MetricConfig, MetricStatistics, TargetData, TestTargets};

/// The maximum number of scores of one model in memory at once.
const MAX_BUFFERED_SCORES: usize = 1 << 21;

/// The row blocks of one worker. Each slice has one entry per row, in block order.
pub struct Worker<'a> {
    pub blocks: Vec<Matrix<'a>>,
    /// Regression targets, or label indices.
    pub labels: &'a [f64],
    pub weights: &'a [f64],
    /// The offset of each row's score. It has already been subtracted from regression targets.
    pub offsets: Option<&'a [f64]>,
    /// The multiplicity of each row in the training set of each fold, in fold-major order.
    pub train_counts: &'a [u8],
    /// The weight factors, indexed by subset and then by label.
    pub weight_factors: Vec<Vec<f64>>,
    /// The label index of each class. Two classes give one problem, in which the second is
    /// positive.
    pub classes: Vec<usize>,
    pub loss: Loss,
    pub has_joint_loss: bool,
}

impl Labels for Worker<'_> {
    fn write_targets(&self, class: usize, first_row: usize, targets: &mut [f64]) {
        let labels = &self.labels[first_row..][..targets.len()];
        let positive_label = self.classes.get(if self.classes.len() == 2 { 1 } else { class });
        let Some(&positive_label) = positive_label else { return targets.copy_from_slice(labels) };
        targets
            .iter_mut()
            .zip(labels)
            .for_each(|(y, &label)| *y = if label == positive_label as f64 { 1.0 } else { -1.0 });
    }

    fn write_weights(&self, subset: usize, first_row: usize, weights: &mut [f64]) {
        let is_regression = self.loss.is_regression();
        for (row, weight) in (first_row..).zip(weights) {
            let count = if subset == ALL_ROWS {
                1
            } else {
                self.train_counts[(subset - 1) * self.labels.len() + row]
            };
            let label = if is_regression { 0 } else { self.labels[row] as usize };
            *weight = self.weights[row] * self.weight_factors[subset][label] * f64::from(count);
        }
    }

    fn get_offsets(&self) -> Option<&[f64]> {
        self.offsets.filter(|_| !self.loss.target_domain().is_translation_invariant())
    }
}

impl Worker<'_> {
    pub fn as_shard(&self) -> Shard<'_> {
        Shard {
            blocks: &self.blocks,
            labels: self,
            loss: self.loss,
            has_joint_loss: self.has_joint_loss,
            monitor: None,
        }
    }

    fn n_features(&self) -> usize {
        self.blocks[0].shape().1
    }

    /// Yields each block with the index of its first row.
    fn iter_blocks(&self) -> impl Iterator<Item = (usize, &Matrix<'_>)> {
        self.blocks
            .iter()
            .scan(0, |next, block| Some((std::mem::replace(next, *next + block.shape().0), block)))
    }

    fn compute_weights(&self, subset: usize, first_row: usize, n_rows: usize) -> Vec<f64> {
        let mut weights = vec![0.0; n_rows];
        Labels::write_weights(self, subset, first_row, &mut weights);
        weights
    }

    /// Runs one of the two passes that compute feature moments: the first if `means` is empty, and
    /// otherwise the second.
    pub fn compute_moment_sums(&self, subset: usize, means: &[f64]) -> Result<Vec<f64>> {
        let _reserved = reserve_memory(
            size_of_vectors(13, self.n_features()) + size_of_vectors(3, self.labels.len()),
        )?;
        Ok(if means.is_empty() {
            self.sum_features(subset)
        } else {
            self.sum_squared_deviations(subset, means)
        })
    }

    /// Three sums for each feature: the count of its non-zeros, their weight, and `Σ s·x`. The last
    /// entry is the number of rows with positive weight.
    fn sum_features(&self, subset: usize) -> Vec<f64> {
        let mut totals = vec![0.0; 3 * self.n_features() + 1];
        for (first_row, block) in self.iter_blocks() {
            let (rows, weights) = self.find_weighted_rows(subset, first_row, block);
            let (columns, count) = totals.as_chunks_mut::<3>();
            let terms = |s: f64, x: f64| [f64::from(x != 0.0), s * f64::from(x != 0.0), s * x];
            block.accumulate_column_sums(&rows, columns, |k| weights[k], terms);
            count[0] += rows.len() as f64;
        }
        totals
    }

    /// For each feature, the contribution of its non-zeros to its variance.
    fn sum_squared_deviations(&self, subset: usize, means: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; means.len()];
        for (first_row, block) in self.iter_blocks() {
            let (rows, weights) = self.find_weighted_rows(subset, first_row, block);
            add_scaled(&mut totals, 1.0, &block.sum_squared_deviations(&rows, &weights, means));
        }
        totals
    }

    /// The rows of `block` that have positive weight in `subset`, and their weights.
    fn find_weighted_rows(
        &self,
        subset: usize,
        first_row: usize,
        block: &Matrix,
    ) -> (Vec<u32>, Vec<f64>) {
        let weights = self.compute_weights(subset, first_row, block.shape().0);
        let rows = find_indices([&weights], |[s]| s > 0.0);
        let weights = gather(&weights, &rows);
        (rows, weights)
    }

    /// The metric statistics of each model on the rows where `is_tested` is true. `coefs` and
    /// `intercepts` have one entry for each score of each model.
    pub fn compute_statistics(
        &self,
        is_tested: &[bool],
        coefs: &[Coefficients],
        intercepts: &[f64],
        metric_config: MetricConfig,
    ) -> Result<Vec<MetricStatistics>> {
        let n_scores = self.build_targets(&[]).n_scores();
        let _reserved = reserve_memory(
            size_of_vectors(5, MAX_BUFFERED_SCORES.min(n_scores * self.labels.len()))
                + size_of_vectors(3 * (n_scores + 8), self.n_features()),
        )?;
        let mut by_model = vec![MetricStatistics::default(); coefs.len() / n_scores];
        for (first_row, block) in self.iter_blocks() {
            let n_rows = block.shape().0;
            let loss_weights = self.compute_weights(ALL_ROWS, first_row, n_rows);
            let test_rows: Vec<u32> =
                (0..n_rows as u32).filter(|&row| is_tested[first_row + row as usize]).collect();
            for rows in test_rows.chunks((MAX_BUFFERED_SCORES / n_scores).max(1)) {
                let offsets = self.offsets.map(|all| gather(&all[first_row..], rows));
                let mut targets = self.build_targets(&gather(&self.labels[first_row..], rows));
                if let (TargetData::Values(values), Some(offsets)) = (&mut targets, &offsets) {
                    add_scaled(values, 1.0, offsets);
                }
                let score_weights = if metric_config.uses_class_weights {
                    &loss_weights
                } else {
                    &self.weights[first_row..]
                };
                let test_targets = TestTargets::new(
                    targets,
                    gather(score_weights, rows),
                    gather(&loss_weights, rows),
                );
                for ((statistics, coefs), intercepts) in
                    by_model.iter_mut().zip(coefs.chunks(n_scores)).zip(intercepts.chunks(n_scores))
                {
                    let by_class = self.compute_products(block, rows, coefs);
                    let mut accumulator = MetricAccumulator::new(metric_config, &test_targets);
                    for (class, mut scores) in by_class.into_iter().enumerate() {
                        scores.iter_mut().for_each(|z| *z += intercepts[class]);
                        offsets.iter().for_each(|offsets| add_scaled(&mut scores, 1.0, offsets));
                        accumulator.add_class(&test_targets, class, scores, false);
                    }
                    statistics.merge(accumulator.compute_statistics(
                        &test_targets,
                        &metric_config.get_default_calibration(),
                    ));
                }
            }
        }
        Ok(by_model)
    }

    /// For each of `coefs`, its product with each of a block's `rows`.
    fn compute_products(
        &self,
        block: &Matrix,
        rows: &[u32],
        coefs: &[Coefficients],
    ) -> Vec<Vec<f64>> {
        let dense: Vec<Vec<f64>> =
            coefs.iter().map(|model| model.to_dense(self.n_features())).collect();
        let models: Vec<&[f64]> = dense.iter().map(Vec::as_slice).collect();
        block.compute_scores_batch(rows, &models, Arithmetic::Exact)
    }

    /// Every entry of `labels` must be a class of the model. Rows with other labels have no weight,
    /// so they are never tested.
    fn build_targets(&self, labels: &[f64]) -> TargetData {
        if self.loss.is_regression() {
            return TargetData::Values(labels.to_vec());
        }
        let find_class_index =
            |&label: &f64| self.classes.partition_point(|&class| class < label as usize) as u32;
        let n_classes = self.classes.len();
        TargetData::Classes {
            indices: labels.iter().map(find_class_index).collect(),
            n_classes,
            n_labels: n_classes,
        }
    }
}

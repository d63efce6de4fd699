//! Fits probability calibration and decision thresholds to held-out scores.

use super::predict::compute_model_scores;
use crate::error::Result;
use crate::fit::GridModels;
use crate::linalg::vector::{dot, find_indices, gather, sum};
use crate::linalg::vector::{find_max, find_min};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::metrics::calibration::{ProbabilityMap, fit_sigmoids, fit_softmax};
use crate::metrics::{Metric, TargetData, TestTargets, ThresholdTuner, compute_log_losses};
use crate::monitor::Monitor;
use crate::problem::WeightedSubset;

/// The minimum number of rows for which a class gets its own offset. With fewer, the offset would
/// be mostly noise.
const MIN_ROWS_FOR_OFFSET: usize = 30;
/// A lower bound on the weight that counts as one row, as a fraction of the mean weight.
const MIN_UNIT_WEIGHT_FRACTION: f64 = 0.1;
/// A model's log loss should be lower on its training rows than on held-out rows. The calibration
/// is rejected if the ratio of the two exceeds this.
const MAX_LOG_LOSS_RATIO: f64 = 1.1;
/// At a ratio above 1, it is also rejected if the training loss is this many times a constant model's.
const MAX_CONSTANT_LOSS_RATIO: f64 = 1.005;

/// Decision scores of some rows. `scores[k][i]` is score `k` of `rows[i]`.
pub struct RowScores {
    pub rows: Vec<u32>,
    pub scores: Vec<Vec<f64>>,
}

impl RowScores {
    pub fn count_entries(&self) -> usize {
        self.rows.len() * self.scores.len()
    }
}

pub struct Calibration {
    pub probability_map: ProbabilityMap,
    /// Whether the map was fitted to the training rows, because the scores of the fold models were
    /// on a different scale.
    pub uses_training_rows: bool,
}

pub struct Calibrator<'a> {
    full: &'a WeightedSubset<'a>,
    target_data: &'a TargetData,
    /// The sample weights, rescaled to frequency weights.
    frequency_weights: Vec<f64>,
    /// The weight of each row in the score that thresholds maximize.
    score_weights: &'a [f64],
    has_class_weights: bool,
}

impl<'a> Calibrator<'a> {
    /// `weights` are the sample weights without class weights, whose effect calibration must undo.
    pub fn new(
        full: &'a WeightedSubset<'a>,
        target_data: &'a TargetData,
        weights: &[f64],
        score_weights: &'a [f64],
        has_class_weights: bool,
    ) -> Self {
        // Weights have no unit, so the minimum weight counts as one row. Integer weights are then
        // equivalent to repeated rows.
        let max_weight = find_max(weights.iter().copied());
        let relative_weights: Vec<f64> = weights.iter().map(|s| s / max_weight).collect();
        let positive = gather(&relative_weights, &find_indices([&relative_weights], |[s]| s > 0.0));
        let mean = sum([&positive], |[s]| s) / positive.len() as f64;
        let unit_weight = find_min(positive).max(MIN_UNIT_WEIGHT_FRACTION * mean);
        Self {
            full,
            target_data,
            frequency_weights: relative_weights.iter().map(|s| s / unit_weight).collect(),
            score_weights,
            has_class_weights,
        }
    }

    fn is_softmax(&self) -> bool {
        matches!(self.target_data, TargetData::Classes { n_classes: 3.., .. })
    }

    /// Concatenates the targets and scores of `parts`. In a multiclass problem, rows whose label is
    /// not a class of the model are skipped, since they have no probability to fit.
    fn concatenate(
        &self,
        parts: &[RowScores],
        weights: &[f64],
    ) -> Result<(TestTargets, Vec<Vec<f64>>)> {
        let _reserved =
            reserve_memory(size_of_vectors(4, parts.iter().map(RowScores::count_entries).sum()))?;
        let has_class = |row: u32| match self.target_data {
            TargetData::Classes { indices, n_classes: n_classes @ 3.., .. } => {
                (indices[row as usize] as usize) < *n_classes
            }
            _ => true,
        };
        let mut rows = Vec::new();
        let mut scores = vec![Vec::new(); self.target_data.n_scores()];
        for part in parts {
            let kept_indices: Vec<u32> =
                (0..).zip(&part.rows).filter(|(_, row)| has_class(**row)).map(|(k, _)| k).collect();
            rows.extend(gather(&part.rows, &kept_indices));
            scores
                .iter_mut()
                .zip(&part.scores)
                .for_each(|(all, part_scores)| all.extend(gather(part_scores, &kept_indices)));
        }
        Ok((
            TestTargets::new(
                self.target_data.select_rows(&rows),
                gather(weights, &rows),
                Vec::new(),
            ),
            scores,
        ))
    }

    pub fn fit(&self, parts: &[RowScores], monitor: &Monitor) -> Result<ProbabilityMap> {
        let (test_targets, scores) = self.concatenate(parts, &self.frequency_weights)?;
        let weights = &test_targets.weights;
        let affine_maps = match &test_targets.targets {
            TargetData::Classes { indices, .. } if self.is_softmax() => {
                let mut class_sizes = vec![0; scores.len()];
                indices.iter().for_each(|&class| class_sizes[class as usize] += 1);
                let has_offset =
                    |&row_count: &usize| row_count >= MIN_ROWS_FOR_OFFSET || self.has_class_weights;
                let by_row: Vec<f64> = (0..weights.len())
                    .flat_map(|row| scores.iter().map(move |class_scores| class_scores[row]))
                    .collect();
                fit_softmax(
                    &by_row,
                    indices,
                    weights,
                    &Vec::from_iter(class_sizes.iter().map(has_offset)),
                    monitor,
                )?
            }
            _ => {
                let signs: Vec<f64> = (0..scores.len())
                    .flat_map(|label| test_targets.get_score_targets(label))
                    .collect();
                fit_sigmoids(&scores.concat(), &signs, weights, monitor)?
            }
        };
        Ok(ProbabilityMap { affine_maps, is_softmax: self.is_softmax() })
    }

    /// For each score, the threshold that maximizes `metric` on `held_out`.
    pub fn tune_thresholds(&self, held_out: &[RowScores], metric: Metric) -> Result<Vec<f64>> {
        let (test_targets, scores) = self.concatenate(held_out, self.score_weights)?;
        Ok(ThresholdTuner::new(metric, &[(&test_targets, &scores)]).find_thresholds())
    }

    /// Fits the calibration to `held_out`, or to the training scores of `fitted` if that
    /// calibration does not transfer to them.
    pub fn fit_for_model(
        &self,
        held_out: &[RowScores],
        fitted: &GridModels,
        monitor: &Monitor,
    ) -> Result<Calibration> {
        let probability_map = self.fit(held_out, monitor)?;
        let rows = find_indices([&self.frequency_weights], |[count]| count > 0.0);
        let _reserved = reserve_memory(size_of_vectors(
            2 * self.target_data.n_scores(),
            rows.len() + self.full.dataset.n_features(),
        ))?;
        let scores =
            compute_model_scores(self.full, &rows, fitted.paths.iter().map(|path| &path[0]));
        let training = [RowScores { rows, scores }];
        let compute_log_loss = |parts: &[RowScores], map: &ProbabilityMap| -> Result<f64> {
            let (test_targets, scores) = self.concatenate(parts, &self.frequency_weights)?;
            Ok(dot(&compute_log_losses(&test_targets, &scores, map), &test_targets.weights)
                / sum([&test_targets.weights], |[s]| s))
        };
        let compute_constant_loss = || {
            let rows = training[0].rows.clone();
            let scores = vec![vec![0.0; rows.len()]; self.target_data.n_scores()];
            let constant = [RowScores { rows, scores }];
            compute_log_loss(&constant, &self.fit(&constant, monitor)?)
        };
        let training_loss = compute_log_loss(&training, &probability_map)?;
        let held_out_loss = compute_log_loss(held_out, &probability_map)?;
        if training_loss <= held_out_loss
            || (training_loss <= MAX_LOG_LOSS_RATIO * held_out_loss
                && training_loss <= MAX_CONSTANT_LOSS_RATIO * compute_constant_loss()?)
        {
            return Ok(Calibration { probability_map, uses_training_rows: false });
        }
        Ok(Calibration { probability_map: self.fit(&training, monitor)?, uses_training_rows: true })
    }
}

//! Computes [`MetricStatistics`] from a model's scores on held-out rows.

use super::argmax::ArgmaxAccumulator;
use super::calibration::ProbabilityMap;
use super::config::{LossForm, MetricConfig};
use super::metric::Metric;
use super::probabilities;
use super::statistics::{ClassCounts, MetricStatistics};
use super::targets::{TargetData, TestTargets};
use crate::linalg::vector::{dot, sum};
use crate::loss::{RowBatch, SampleLoss, with_loss};

/// Receives the scores of one class at a time, in any order.
pub struct MetricAccumulator {
    config: MetricConfig,
    argmax: Option<ArgmaxAccumulator>,
    losses: Vec<f64>,
    /// For each score, its values on the rows. They are empty if the argmax is sufficient.
    pub scores: Vec<Vec<f64>>,
}

impl MetricAccumulator {
    pub fn new(config: MetricConfig, test: &TestTargets) -> Self {
        let n_scores = test.targets.n_scores();
        let needs_argmax = n_scores > 1 || matches!(test.targets, TargetData::Multilabel { .. });
        Self {
            config,
            argmax: needs_argmax.then(|| ArgmaxAccumulator::new(test.weights.len(), n_scores)),
            losses: vec![0.0; n_scores],
            scores: vec![Vec::new(); n_scores],
        }
    }

    /// A class that `is_absent` from the training rows is never predicted.
    pub fn add_class(
        &mut self,
        test: &TestTargets,
        class: usize,
        scores: Vec<f64>,
        is_absent: bool,
    ) {
        let targets = test.get_score_targets(class);
        if self.config.form == LossForm::Separate {
            let inputs = [&targets[..], &scores, &test.loss_weights];
            self.losses[class] = with_loss!(self.config.loss, loss => {
                sum(inputs, #[inline(always)] move |[y, z, s]| s * loss.compute_value(y, z))
            });
        }
        self.argmax.iter_mut().for_each(|argmax| {
            argmax.add_class(class, &scores, &targets, &test.weights, is_absent)
        });
        if self.argmax.is_none() || self.config.needs_all_scores() {
            self.scores[class] = scores;
        }
    }

    pub fn compute_statistics(
        &self,
        test: &TestTargets,
        calibration: &ProbabilityMap,
    ) -> MetricStatistics {
        let weights = &test.weights[..];
        let mut statistics = MetricStatistics {
            n_rows: weights.len() as f64,
            weight: sum([weights], |[s]| s),
            loss: self.losses.iter().sum::<f64>() + self.compute_coupled_loss(test),
            loss_weight: sum([&test.loss_weights], |[s]| s),
            by_class: self.count_classes(test),
            ..MetricStatistics::default()
        };
        let scores = &self.scores[0][..];
        match (self.config.metric, &test.targets) {
            (Some(metric), TargetData::Values(values)) => {
                statistics.set_errors(metric == Metric::AbsoluteError, values, scores, weights)
            }
            (Some(Metric::LogLoss), _) => {
                statistics.error = dot(
                    &probabilities::compute_log_losses(test, &self.scores, calibration),
                    weights,
                )
            }
            (Some(Metric::Brier), _) => {
                statistics.error = dot(
                    &probabilities::compute_brier_scores(test, &self.scores, calibration),
                    weights,
                )
            }
            (Some(Metric::RocAuc | Metric::AveragePrecision), _) => {
                statistics.set_ranked_rows(&test.get_score_targets(0), scores, weights)
            }
            _ => {}
        }
        statistics
    }

    fn count_classes(&self, test: &TestTargets) -> Vec<ClassCounts> {
        match (&test.targets, &self.argmax) {
            (TargetData::Classes { indices, n_labels, .. }, argmax) => {
                let mut counts = vec![ClassCounts::default(); *n_labels];
                for (row, (&index, s)) in indices.iter().zip(&test.weights).enumerate() {
                    let predicted = argmax.as_ref().map_or_else(
                        || u32::from(self.scores[0][row] > 0.0),
                        |argmax| argmax.predicted_classes[row],
                    );
                    counts[index as usize].actual_positives += s;
                    counts[predicted as usize].predicted_positives += s;
                    counts[predicted as usize].true_positives += f64::from(predicted == index) * s;
                }
                counts
            }
            (_, Some(argmax)) => {
                let count_label =
                    |(label, &[true_positives, predicted_positives]): (usize, &[f64; 2])| {
                        ClassCounts {
                            true_positives,
                            predicted_positives,
                            actual_positives: test.sum_label_weight(label),
                        }
                    };
                argmax.by_class.iter().enumerate().map(count_label).collect()
            }
            (_, None) => Vec::new(),
        }
    }

    /// The loss if it couples the scores of a row, and otherwise 0.
    fn compute_coupled_loss(&self, test: &TestTargets) -> f64 {
        let MetricConfig { loss, form, .. } = self.config;
        let weights = &test.loss_weights[..];
        let iterate_targets = || (0..self.scores.len()).map(|class| test.get_score_targets(class));
        if let Some(joint) = loss.as_joint_loss().filter(|_| form == LossForm::Joint) {
            let targets: Vec<f64> = iterate_targets().flatten().collect();
            let batch = RowBatch { targets: &targets, scores: &self.scores.concat(), weights };
            return joint.compute_loss_and_duals(batch, &mut vec![0.0; targets.len()]);
        }
        let (LossForm::Pairs, TargetData::Classes { indices, .. }) = (form, &test.targets) else {
            return 0.0;
        };
        let get_true_score =
            |(row, &index): (usize, &u32)| self.scores.get(index as usize).map_or(0.0, |z| z[row]);
        let true_scores: Vec<f64> = indices.iter().enumerate().map(get_true_score).collect();
        let compute_class_loss = |(targets, scores): (Vec<f64>, &Vec<f64>)| {
            sum([&targets, scores, &true_scores, weights], move |[y, z, true_score, s]| {
                if y > 0.0 { 0.0 } else { s * loss.compute_value(1.0, true_score - z) }
            })
        };
        iterate_targets().zip(&self.scores).map(compute_class_loss).sum()
    }
}

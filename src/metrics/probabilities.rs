//! Each row's log loss and Brier score, as scikit-learn defines them. For multilabel data, each
//! label is scored as a binary problem, and the results are averaged.

use super::calibration::ProbabilityMap;
use super::targets::{TargetData, TestTargets};
use crate::linalg::vector::update;

pub fn compute_log_losses(
    test: &TestTargets,
    scores: &[Vec<f64>],
    calibration: &ProbabilityMap,
) -> Vec<f64> {
    let compute_loss = |probability: f64| -probability.max(f64::EPSILON).ln();
    let mut totals = vec![0.0; test.weights.len()];
    if let TargetData::Multilabel { n_labels, .. } = test.targets {
        for (label, scores) in scores.iter().enumerate() {
            let true_probabilities = calibration.compute_label_probabilities(
                label,
                scores,
                &test.get_score_targets(label),
            );
            update(&mut totals, [&true_probabilities], |total, [p]| {
                total + compute_loss(p) / n_labels as f64
            });
        }
        return totals;
    }
    let TargetData::Classes { indices, .. } = &test.targets else { return totals };
    let by_class = calibration.compute_class_probabilities(scores);
    let compute_row_loss = |(row, &index): (usize, &u32)| {
        compute_loss(by_class.get(index as usize).map_or(0.0, |p| p[row]))
    };
    indices.iter().enumerate().map(compute_row_loss).collect()
}

pub fn compute_brier_scores(
    test: &TestTargets,
    scores: &[Vec<f64>],
    calibration: &ProbabilityMap,
) -> Vec<f64> {
    let mut totals = vec![0.0; test.weights.len()];
    if let TargetData::Multilabel { n_labels, .. } = test.targets {
        for (label, scores) in scores.iter().enumerate() {
            let true_probabilities = calibration.compute_label_probabilities(
                label,
                scores,
                &test.get_score_targets(label),
            );
            update(&mut totals, [&true_probabilities], |total, [p]| {
                total + (1.0 - p).powi(2) / n_labels as f64
            });
        }
    }
    if let TargetData::Classes { indices, n_classes, .. } = &test.targets {
        let scale = if *n_classes == 2 { 0.5 } else { 1.0 };
        for (class, probabilities) in (0..).zip(calibration.compute_class_probabilities(scores)) {
            for ((total, p), &index) in totals.iter_mut().zip(probabilities).zip(indices) {
                *total += scale * (p - f64::from(index == class)).powi(2);
            }
        }
    }
    totals
}

//! Calibration against its optimality conditions, and on degenerate scores.

use fastrand::Rng;

use super::{ProbabilityMap, fit_sigmoids, fit_softmax};
use crate::error::Error;
use crate::monitor::Monitor;

fn compute_sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// `[slope, offset]` for one label.
fn fit_label(scores: &[f64], signs: &[f64], weights: &[f64]) -> [f64; 2] {
    let map = fit_sigmoids(scores, signs, weights, &Monitor::default()).unwrap()[0];
    [map.slope, map.offset]
}

#[test]
fn sigmoid_has_zero_gradient_at_any_scale() {
    for (seed, scale) in (0..).zip([1e-8, 1.0, 1e8]) {
        let mut rng = Rng::with_seed(seed);
        let logits: Vec<f64> = (0..300).map(|_| 6.0 * rng.f64() - 4.0).collect();
        let signs: Vec<f64> =
            logits.iter().map(|&logit| (compute_sigmoid(logit) - rng.f64()).signum()).collect();
        let weights: Vec<f64> = logits.iter().map(|_| 0.5 + rng.f64()).collect();
        let scores: Vec<f64> = logits.iter().map(|logit| scale * logit).collect();
        let [slope, offset] = fit_label(&scores, &signs, &weights);

        let mut gradient = [0.0; 2];
        for row in 0..scores.len() {
            let count: f64 =
                signs.iter().zip(&weights).map(|(&y, s)| f64::from(y == signs[row]) * s).sum();
            let target = if signs[row] > 0.0 { count + 1.0 } else { 1.0 } / (count + 2.0);
            let residual = weights[row] * (compute_sigmoid(slope * scores[row] + offset) - target);
            gradient = [gradient[0] + residual * logits[row], gradient[1] + residual];
        }
        assert!(gradient.iter().all(|entry| entry.abs() < 1e-3), "gradient = {gradient:?}");
    }
}

#[test]
fn sigmoid_is_finite_and_increasing_on_degenerate_scores() {
    let fit = |scores: [f64; 2]| fit_label(&scores, &[-1.0, 1.0], &[8.0; 2]);
    // Separated classes get Platt's targets, 0.1 and 0.9.
    let [slope, offset] = fit([-1.0, 1.0]);
    assert!((slope - 9f64.ln()).abs() < 1e-5 && offset.abs() < 1e-9);
    assert_eq!(fit([1.0, -1.0])[0], super::MIN_LOGIT_STD_DEV);
    assert_eq!(fit([3.0, 3.0])[0], 0.0);
}

#[test]
fn multilabel_slopes_shrink_towards_their_mean() {
    let (scores, signs) = ([-1.0, 1.0, -2.0, 2.0], [-1.0, 1.0, -1.0, 1.0]);
    let maps = fit_sigmoids(&scores, &signs, &[8.0; 2], &Monitor::default()).unwrap();
    let (first, second) = (maps[0].slope, maps[1].slope);
    assert!(0.5 * 9f64.ln() < second && second < first && first < 9f64.ln());
}

#[test]
fn softmax_recovers_the_temperature_and_offsets() {
    let mut rng = Rng::with_seed(0);
    let scores: Vec<f64> = (0..3 * 200).map(|_| 2.0 * rng.f64() - 1.0).collect();
    let offsets = [0.0, 0.5, -1.0];
    // Each row is repeated for every class, with a weight proportional to its true probability.
    let (mut repeated_scores, mut classes, mut weights) = (Vec::new(), Vec::new(), Vec::new());
    for row in scores.chunks(3) {
        let odds = [0, 1, 2].map(|class| (2.0 * row[class] + offsets[class]).exp());
        repeated_scores.extend(row.repeat(3));
        classes.extend(0..3);
        weights.extend(odds.map(|value| 1e4 * value / odds.iter().sum::<f64>()));
    }
    let has_offset = [false, true, true];
    let maps = fit_softmax(&repeated_scores, &classes, &weights, &has_offset, &Monitor::default())
        .unwrap();
    assert_eq!(maps[0].offset, 0.0);
    for (map, offset) in maps.iter().zip(offsets) {
        assert!((map.slope - 2.0).abs() < 1e-3 && (map.offset - offset).abs() < 1e-3, "{map:?}");
    }
}

#[test]
fn softmax_slope_is_finite_and_positive_on_degenerate_scores() {
    let scores = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
    let fit_slope = |classes: [u32; 3]| {
        fit_softmax(&scores, &classes, &[2.0; 3], &[true; 3], &Monitor::default()).unwrap()[0].slope
    };
    // With label smoothing of 1/8, the odds of the true class against another are 22.
    assert!((fit_slope([0, 1, 2]) - 22f64.ln()).abs() < 1e-3);
    assert!((1e-3..1e-2).contains(&fit_slope([1, 2, 0])));
}

#[test]
fn cancellation_is_an_error() {
    let monitor = Monitor::default();
    monitor.cancel();
    assert!(matches!(fit_sigmoids(&[1.0], &[1.0], &[1.0], &monitor), Err(Error::Cancelled)));
    let result = fit_softmax(&[1.0, 0.0], &[0], &[1.0], &[true; 2], &monitor);
    assert!(matches!(result, Err(Error::Cancelled)));
}

#[test]
fn class_probabilities_match_plain_formulas() {
    let scores = [vec![0.5, 1000.0], vec![-1.0, 0.0], vec![2.0, -1000.0]];
    let softmax = ProbabilityMap::identity(true).compute_class_probabilities(&scores);
    let one_vs_rest = ProbabilityMap::identity(false).compute_class_probabilities(&scores);
    for (probabilities, transform) in
        [(&softmax, f64::exp as fn(f64) -> f64), (&one_vs_rest, compute_sigmoid)]
    {
        let total: f64 = scores.iter().map(|scores| transform(scores[0])).sum();
        for (probabilities, scores) in probabilities.iter().zip(&scores) {
            assert!((probabilities[0] - transform(scores[0]) / total).abs() < 1e-14);
        }
    }
    assert_eq!(softmax[0][1], 1.0);
}

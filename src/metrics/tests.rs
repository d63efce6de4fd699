//! The metrics and the threshold tuner, against plain loops and values computed from definitions.

use fastrand::Rng;

use super::*;
use crate::loss::Loss;

const BINARY: PredictionKind = PredictionKind::Binary { has_positive_label_one: true };

fn build_test_targets(targets: TargetData, weights: &[f64]) -> TestTargets {
    TestTargets::new(targets, weights.to_vec(), weights.to_vec())
}

fn build_classes(classes: &[u32], n_classes: usize) -> TargetData {
    TargetData::Classes { indices: classes.to_vec(), n_classes, n_labels: n_classes }
}

fn accumulate_statistics(
    metric: Metric,
    test: &TestTargets,
    scores: &[Vec<f64>],
) -> MetricStatistics {
    let config = MetricConfig {
        loss: Loss::logistic(),
        form: LossForm::Separate,
        metric: Some(metric),
        keeps_scores: false,
        uses_class_weights: false,
    };
    let mut accumulator = MetricAccumulator::new(config, test);
    for (class, scores) in scores.iter().enumerate().rev() {
        accumulator.add_class(test, class, scores.clone(), false);
    }
    accumulator.compute_statistics(test, &config.get_default_calibration())
}

fn evaluate_metric(
    name: &str,
    kind: PredictionKind,
    test: &TestTargets,
    scores: &[Vec<f64>],
) -> f64 {
    let metric = Metric::from_name(Some(name), kind).unwrap();
    metric.compute_score(&mut accumulate_statistics(metric, test, scores))
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, name: &str) {
    assert!((actual - expected).abs() < 1e-12, "{name} is {actual}, expected {expected}");
}

/// A weighted binary problem whose scores have ties.
struct BinaryData {
    classes: Vec<u32>,
    scores: Vec<Vec<f64>>,
    test: TestTargets,
}

impl BinaryData {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let classes: Vec<u32> =
            (0..rng.u32(4..40)).map(|row| if row < 2 { row } else { rng.u32(..2) }).collect();
        let scores = classes.iter().map(|class| f64::from(class + rng.u32(..6)) - 3.5).collect();
        let weights: Vec<f64> = classes.iter().map(|_| 0.1 + rng.f64()).collect();
        let test = build_test_targets(build_classes(&classes, 2), &weights);
        Self { classes, scores: vec![scores], test }
    }

    /// The weighted sum of `term(is_positive, score)`.
    fn sum_rows(&self, term: impl Fn(bool, f64) -> f64) -> f64 {
        let rows = self.classes.iter().zip(&self.scores[0]).zip(&self.test.weights);
        rows.map(|((&class, &score), weight)| weight * term(class == 1, score)).sum()
    }

    fn compute_reference_score(&self, name: &str, threshold: f64) -> f64 {
        let count = |label: bool, predicted: bool| {
            self.sum_rows(|y, z| f64::from(y == label && (z > threshold) == predicted))
        };
        let [tp, fp, fn_, tn] =
            [count(true, true), count(false, true), count(true, false), count(false, false)];
        match name {
            "accuracy" => (tp + tn) / (tp + fp + fn_ + tn),
            "balanced_accuracy" => 0.5 * (tp / (tp + fn_) + tn / (tn + fp)),
            "precision" => tp / (tp + fp).max(f64::MIN_POSITIVE),
            "recall" => tp / (tp + fn_),
            "f1" => 2.0 * tp / (2.0 * tp + fp + fn_),
            _ => unreachable!("no reference for {name}"),
        }
    }
}

#[test]
fn binary_metrics_match_plain_loops() {
    for data in (0..100).map(BinaryData::new) {
        let check = |name: &str, expected: f64| {
            assert_close(evaluate_metric(name, BINARY, &data.test, &data.scores), expected, name);
        };
        for name in ["accuracy", "balanced_accuracy", "precision", "recall", "f1"] {
            check(name, data.compute_reference_score(name, 0.0));
        }
        let [negatives, positives] =
            [false, true].map(|label| data.sum_rows(|y, _| f64::from(y == label)));
        let sum_negatives_below = |score: f64| {
            data.sum_rows(|y, z| {
                f64::from(!y) * (f64::from(z < score) + 0.5 * f64::from(z == score))
            })
        };
        let ordered_pairs = data.sum_rows(|y, z| f64::from(y) * sum_negatives_below(z));
        check("roc_auc", ordered_pairs / (positives * negatives));
        let precisions =
            data.sum_rows(|y, z| f64::from(y) * data.compute_reference_score("precision", z - 0.5));
        check("average_precision", precisions / positives);

        let compute_probability = |y: bool, z: f64| 1.0 / (1.0 + if y { -z } else { z }.exp());
        let total = positives + negatives;
        check("neg_log_loss", data.sum_rows(|y, z| compute_probability(y, z).ln()) / total);
        let squared_errors = data.sum_rows(|y, z| (1.0 - compute_probability(y, z)).powi(2));
        check("neg_brier_score", -squared_errors / total);
    }
}

#[test]
fn multiclass_averages_have_known_values() {
    // The predictions are 0, 0, 1, 1, 1, 2, where a tie goes to the first class. Class 3 is absent.
    let test = build_test_targets(build_classes(&[0, 0, 0, 1, 2, 2], 4), &[1.0; 6]);
    let scores = [
        vec![1.0, 1.0, 0.0, 0.0, 0.0, 0.0],
        vec![0.0, 1.0, 1.0, 1.0, 1.0, 0.0],
        vec![0.0, 0.0, 0.0, 0.0, 1.0, 1.0],
        vec![-1.0; 6],
    ];
    for (name, expected) in [
        ("accuracy", 4.0 / 6.0),
        ("f1_micro", 4.0 / 6.0),
        ("balanced_accuracy", (2.0 / 3.0 + 1.0 + 0.5) / 3.0),
        ("precision_macro", (1.0 + 1.0 / 3.0 + 1.0) / 3.0),
        ("f1_weighted", (3.0 * 0.8 + 0.5 + 2.0 * 2.0 / 3.0) / 6.0),
    ] {
        assert_close(
            evaluate_metric(name, PredictionKind::Multiclass, &test, &scores),
            expected,
            name,
        );
    }
}

#[test]
fn multilabel_macro_average_includes_absent_labels() {
    let labels = TargetData::Multilabel { by_row: vec![vec![0, 1], vec![0], vec![]], n_labels: 3 };
    let test = build_test_targets(labels, &[1.0, 2.0, 1.0]);
    let scores = [vec![1.0, -1.0, 1.0], vec![1.0, -1.0, -1.0], vec![-1.0; 3]];
    for (name, expected) in [("f1_micro", 4.0 / 7.0), ("f1_macro", (0.4 + 1.0) / 3.0)] {
        assert_close(
            evaluate_metric(name, PredictionKind::Multilabel, &test, &scores),
            expected,
            name,
        );
    }
}

#[test]
fn regression_metrics_have_known_values() {
    let evaluate = |name: &str, targets: &[f64], scores: &[f64]| {
        let test =
            build_test_targets(TargetData::Values(targets.to_vec()), &vec![0.3; targets.len()]);
        evaluate_metric(name, PredictionKind::Regression, &test, &[scores.to_vec()])
    };
    for (name, expected) in [
        ("neg_mean_absolute_error", -1.0),
        ("neg_mean_squared_error", -5.0 / 3.0),
        ("neg_root_mean_squared_error", -(5.0f64 / 3.0).sqrt()),
        ("r2", 1.0 - 5.0 / 14.0),
    ] {
        assert_close(evaluate(name, &[1.0, 2.0, 6.0], &[1.0, 3.0, 4.0]), expected, name);
    }
    assert_eq!([0.1, 0.2].map(|score| evaluate("r2", &[0.1; 7], &[score; 7])), [1.0, 0.0]);
    assert!(evaluate("r2", &[1.0], &[1.0]).is_nan());
}

#[test]
fn unsupported_scorers_are_left_to_the_caller() {
    for (name, kind) in [
        ("roc_auc", PredictionKind::Multiclass),
        ("f1", PredictionKind::Binary { has_positive_label_one: false }),
        ("f1_binary", BINARY),
        ("accuracy", PredictionKind::Multilabel),
        ("neg_log_loss", PredictionKind::Regression),
    ] {
        assert!(Metric::from_name(Some(name), kind).is_none(), "{name}");
    }
}

#[test]
fn merged_statistics_equal_those_of_all_rows() {
    for BinaryData { classes, scores, test } in (0..30).map(BinaryData::new) {
        let values = TargetData::Values(classes.iter().map(|&class| f64::from(class)).collect());
        let regression = build_test_targets(values, &test.weights);
        for (name, kind, test) in [
            ("f1", BINARY, &test),
            ("roc_auc", BINARY, &test),
            ("neg_log_loss", BINARY, &test),
            ("r2", PredictionKind::Regression, &regression),
        ] {
            let metric = Metric::from_name(Some(name), kind).unwrap();
            let mut merged = MetricStatistics::default();
            for rows in Vec::from_iter(0..classes.len() as u32).chunks(3) {
                let select = |values: &[f64]| crate::linalg::vector::gather(values, rows);
                let subset =
                    build_test_targets(test.targets.select_rows(rows), &select(&test.weights));
                merged.merge(accumulate_statistics(metric, &subset, &[select(&scores[0])]));
            }
            let mut expected = accumulate_statistics(metric, test, &scores);
            assert_close(
                metric.compute_score(&mut merged),
                metric.compute_score(&mut expected),
                name,
            );
            assert_close(merged.compute_mean_loss(), expected.compute_mean_loss(), "the mean loss");
        }
    }
}

#[test]
fn tuned_threshold_matches_exhaustive_search() {
    for data in (0..100).map(BinaryData::new) {
        for name in ["accuracy", "balanced_accuracy", "f1"] {
            let metric = Metric::from_name(Some(name), BINARY).unwrap();
            let threshold =
                ThresholdTuner::new(metric, &[(&data.test, &data.scores)]).find_thresholds()[0];
            let compute_score = |threshold: f64| data.compute_reference_score(name, threshold);
            let maximum = (-4..=4).map(f64::from).map(compute_score).fold(0.0, f64::max);
            assert_close(compute_score(threshold), maximum, name);
            assert!(threshold == 0.0 || maximum > compute_score(0.0));
        }
    }
}

#[test]
fn fold_is_scored_at_the_threshold_of_the_other_folds() {
    // Each fold is separable, but only by a threshold that misclassifies a row of the other.
    let test = build_test_targets(build_classes(&[0, 1], 2), &[1.0; 2]);
    let scores = [[vec![1.0, 2.0]], [vec![3.0, 4.0]]];
    let tuner = ThresholdTuner::new(Metric::Accuracy, &[(&test, &scores[0]), (&test, &scores[1])]);
    let predicted_positives =
        [0, 1].map(|fold| tuner.compute_fold_counts(fold)[1].predicted_positives);
    assert_eq!(predicted_positives, [0.0, 2.0]);
}

#[test]
fn multilabel_threshold_stays_at_zero_without_signal() {
    // Label 0 is ranked perfectly. For label 1, F1 is highest if every row is predicted positive.
    let by_row = (0..10).map(|row| if row == 0 { vec![0, 1] } else { vec![] }).collect();
    let test = build_test_targets(TargetData::Multilabel { by_row, n_labels: 2 }, &[1.0; 10]);
    let scores =
        [-1.0, 0.5].map(|slope| Vec::from_iter((0..10).map(|row| slope * f64::from(row) - 5.0)));
    let metric = Metric::from_name(Some("f1_macro"), PredictionKind::Multilabel).unwrap();
    assert_eq!(ThresholdTuner::new(metric, &[(&test, &scores)]).find_thresholds(), [-5.5, 0.0]);
}

//! The sufficient statistics of every metric, for one model on a set of rows.
//!
//! Invariant: statistics can be merged, so rows may be evaluated in any partition and on any
//! machine.

use crate::linalg::vector::sum;

/// Weighted row counts for one class.
#[derive(Clone, Copy, Default)]
pub struct ClassCounts {
    pub true_positives: f64,
    pub predicted_positives: f64,
    pub actual_positives: f64,
}

/// A row for a ranking metric: its score, label and weight.
#[derive(Clone, Copy)]
pub struct RankedRow {
    pub score: f64,
    /// Negative for a row of the negative class.
    pub signed_weight: f64,
}

#[derive(Clone, Default)]
pub struct MetricStatistics {
    pub n_rows: f64,
    pub weight: f64,
    pub loss: f64,
    pub loss_weight: f64,
    /// The weighted sum of the rows' errors, if the metric is a mean of errors.
    pub error: f64,
    /// The mean of real targets.
    pub mean: f64,
    /// The weighted sum of their squared deviations from the mean.
    pub squared_deviations: f64,
    pub by_class: Vec<ClassCounts>,
    /// Every row, if the metric ranks them.
    pub ranked_rows: Vec<RankedRow>,
}

impl MetricStatistics {
    /// Sets the statistics of real `targets`, with squared errors unless `is_absolute`. `weight` must
    /// be set already.
    pub fn set_errors(
        &mut self,
        is_absolute: bool,
        targets: &[f64],
        scores: &[f64],
        weights: &[f64],
    ) {
        // Summing relative to the first value makes the mean of a constant target exact.
        let first = targets[0];
        let mean = first + sum([targets, weights], move |[y, s]| s * (y - first)) / self.weight;
        self.mean = mean;
        self.squared_deviations = sum([targets, weights], move |[y, s]| s * (y - mean).powi(2));
        self.error = sum([targets, scores, weights], move |[y, z, s]| {
            s * if is_absolute { (y - z).abs() } else { (y - z).powi(2) }
        });
    }

    /// `labels` are ±1.
    pub fn set_ranked_rows(&mut self, labels: &[f64], scores: &[f64], weights: &[f64]) {
        let rows = scores.iter().zip(labels).zip(weights);
        self.ranked_rows =
            rows.map(|((&score, y), s)| RankedRow { score, signed_weight: y * s }).collect();
    }

    pub fn merge(&mut self, other: Self) {
        // Chan, Golub and LeVeque's update, under which a constant target has deviations of
        // exactly 0.
        let fraction = other.weight / (self.weight + other.weight).max(f64::MIN_POSITIVE);
        let difference = other.mean - self.mean;
        self.squared_deviations +=
            other.squared_deviations + difference * difference * self.weight * fraction;
        self.mean += difference * fraction;
        self.n_rows += other.n_rows;
        self.weight += other.weight;
        self.loss += other.loss;
        self.loss_weight += other.loss_weight;
        self.error += other.error;
        self.by_class.resize(self.by_class.len().max(other.by_class.len()), ClassCounts::default());
        for (counts, other) in self.by_class.iter_mut().zip(other.by_class) {
            counts.true_positives += other.true_positives;
            counts.predicted_positives += other.predicted_positives;
            counts.actual_positives += other.actual_positives;
        }
        self.ranked_rows.extend(other.ranked_rows);
    }

    pub fn compute_mean_loss(&self) -> f64 {
        self.loss / self.loss_weight.max(f64::MIN_POSITIVE)
    }
}

pub fn sum_counts(classes: &[ClassCounts]) -> ClassCounts {
    let sum_field = |get_field: fn(&ClassCounts) -> f64| classes.iter().map(get_field).sum();
    ClassCounts {
        true_positives: sum_field(|counts| counts.true_positives),
        predicted_positives: sum_field(|counts| counts.predicted_positives),
        actual_positives: sum_field(|counts| counts.actual_positives),
    }
}

/// The ratio of two counts, or 0 if `denominator` is 0, as with scikit-learn's `zero_division=0`.
pub fn divide_or_zero(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 { numerator / denominator } else { 0.0 }
}

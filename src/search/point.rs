//! The cross-validation result of one grid point.

use crate::penalty::Regularization;

#[derive(Clone)]
pub struct GridPointResult {
    pub regularization: Regularization,
    /// For each fold: the score that is reported, which may be NaN.
    pub scores: Vec<f64>,
    /// For each fold: the score that ranks the points. It differs only for the default R².
    pub ranking_scores: Vec<f64>,
    /// For each fold: the number of features that its model uses.
    pub fold_feature_counts: Vec<f64>,
    /// For each fold: the loss on its test rows.
    pub validation_losses: Vec<f64>,
    /// The training objective and loss, averaged over the folds.
    pub objective: f64,
    pub training_loss: f64,
    /// The number of test rows, if there is only one fold. Standard errors then follow from it.
    pub single_split_rows: Option<f64>,
    pub is_accuracy: bool,
    /// With `max_features`: the feature count of the model on the full data. `exceeds_limit` tells
    /// whether it is above `max_features`.
    pub feature_count: Option<usize>,
    pub exceeds_limit: bool,
    /// Whether the score is known not to depend on the tolerance of the folds.
    pub is_confirmed: bool,
}

impl GridPointResult {
    pub fn mean_score(&self) -> f64 {
        compute_mean(&self.ranking_scores).unwrap_or(f64::NEG_INFINITY)
    }

    pub fn compute_score_sem(&self) -> f64 {
        match (self.single_split_rows, &self.scores[..]) {
            (Some(row_count), &[score]) if self.is_accuracy => {
                ((score * (1.0 - score)).max(0.0) / row_count).sqrt()
            }
            _ => compute_standard_error(&self.ranking_scores),
        }
    }

    pub fn validation_loss(&self) -> f64 {
        compute_mean(&self.validation_losses).unwrap_or(f64::INFINITY)
    }

    pub fn compute_loss_sem(&self) -> f64 {
        match self.single_split_rows {
            // The losses of the rows are about as spread as an exponential distribution.
            Some(row_count) => self.validation_loss() / row_count.sqrt(),
            None => compute_standard_error(&self.validation_losses),
        }
    }

    pub fn mean_feature_count(&self) -> f64 {
        self.fold_feature_counts.iter().sum::<f64>() / self.fold_feature_counts.len() as f64
    }

    /// The mean score, or `−∞` if the model exceeds `max_features`.
    pub fn feasible_score(&self) -> f64 {
        if self.exceeds_limit { f64::NEG_INFINITY } else { self.mean_score() }
    }

    /// The validation loss, or `∞` if the model exceeds `max_features`.
    pub fn feasible_loss(&self) -> f64 {
        if self.exceeds_limit { f64::INFINITY } else { self.validation_loss() }
    }

    pub fn set_feature_count(&mut self, count: usize, max_features: usize) {
        self.feature_count = Some(count);
        self.exceeds_limit = count > max_features;
    }

    /// Adds the result of the same point on further folds.
    pub fn merge(&mut self, other: Self) {
        let fraction = other.scores.len() as f64 / (self.scores.len() + other.scores.len()) as f64;
        self.objective += fraction * (other.objective - self.objective);
        self.training_loss += fraction * (other.training_loss - self.training_loss);
        self.validation_losses.extend(other.validation_losses);
        self.scores.extend(other.scores);
        self.ranking_scores.extend(other.ranking_scores);
        self.fold_feature_counts.extend(other.fold_feature_counts);
    }
}

/// The mean of the values that are not NaN, if there are any.
pub fn compute_mean(values: &[f64]) -> Option<f64> {
    let iter_valid = || values.iter().filter(|value| !value.is_nan());
    iter_valid().next().map(|_| iter_valid().sum::<f64>() / iter_valid().count() as f64)
}

/// The standard error of the mean of the values that are not NaN.
fn compute_standard_error(values: &[f64]) -> f64 {
    let iter_valid = || values.iter().filter(|value| !value.is_nan());
    let count = iter_valid().count() as f64;
    let mean = compute_mean(values).unwrap_or(0.0);
    let squares: f64 = iter_valid().map(|value| (value - mean).powi(2)).sum();
    if count > 1.0 { (squares / (count * (count - 1.0))).sqrt() } else { 0.0 }
}

//! The properties of a [`ProblemSet`] that a search depends on.

use crate::loss::{Loss, SampleLoss};
use crate::metrics::LossForm;
use crate::problem::ProblemSet;

#[derive(Clone, Copy)]
pub struct ProblemMetadata {
    pub loss: Loss,
    pub form: LossForm,
    pub n_problems: usize,
    pub n_scores: usize,
    /// The number of rows plus the number of columns that are stored on this machine.
    pub size: usize,
    /// The minimum variance of a column, relative to the scale of its penalty.
    pub min_variance: f64,
    /// The standard deviation of the targets.
    pub target_std_dev: f64,
}

impl ProblemMetadata {
    /// The curvature of the loss along the column of minimum variance.
    pub fn compute_min_curvature(&self) -> f64 {
        let smoothing_width = match self.loss.as_quadratic_dual() {
            Some(dual) if dual.gamma > 0.0 => dual.gamma,
            _ if self.loss.is_regression() && self.target_std_dev > 0.0 => self.target_std_dev,
            _ => 1.0,
        };
        self.min_variance / smoothing_width
    }
}

/// How the loss of `problems` combines the scores of a row.
pub fn get_loss_form(problems: &ProblemSet) -> LossForm {
    match problems.subsets().first() {
        Some(full) if full.dataset.is_joint() => LossForm::Pairs,
        _ if problems.objective.has_joint_loss => LossForm::Joint,
        _ => LossForm::Separate,
    }
}

//! Selects the loss and the metric that are evaluated on held-out rows.

use super::calibration::ProbabilityMap;
use super::metric::Metric;
use crate::loss::Loss;

/// How the loss is applied to a row's scores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LossForm {
    /// To each score separately.
    Separate,
    /// As its [joint loss](crate::loss::Loss::as_joint_loss).
    Joint,
    /// To the margin of the row's true class over each other class.
    Pairs,
}

#[derive(Clone, Copy)]
pub struct MetricConfig {
    pub loss: Loss,
    pub form: LossForm,
    pub metric: Option<Metric>,
    /// Whether the caller needs all the scores returned.
    pub keeps_scores: bool,
    /// Whether a cluster's workers apply class weights to the metric, as they do to the loss.
    pub uses_class_weights: bool,
}

impl MetricConfig {
    pub fn needs_all_scores(self) -> bool {
        self.keeps_scores
            || self.form != LossForm::Separate
            || self.metric.is_some_and(Metric::needs_probabilities)
    }

    /// The map from scores to probabilities without calibration.
    pub fn get_default_calibration(self) -> ProbabilityMap {
        ProbabilityMap::identity(self.form == LossForm::Joint)
    }
}

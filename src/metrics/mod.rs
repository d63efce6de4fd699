//! The scikit-learn scorers that a search evaluates natively, with threshold tuning and probability
//! calibration. Higher is better.
//!
//! Invariant: each metric is a function of [`MetricStatistics`], so it has the same value on one
//! machine and on a cluster.

mod accumulator;
mod argmax;
pub mod calibration;
mod config;
mod metric;
mod probabilities;
mod ranking;
mod statistics;
mod targets;
#[cfg(test)]
mod tests;
mod thresholds;

pub use accumulator::MetricAccumulator;
pub use argmax::ArgmaxAccumulator;
pub use config::{LossForm, MetricConfig};
pub use metric::{Metric, PredictionKind};
pub use probabilities::compute_log_losses;
pub use statistics::{ClassCounts, MetricStatistics, RankedRow};
pub use targets::{TargetData, TestTargets};
pub use thresholds::{FoldScores, ThresholdTuner};

//! The test rows of the folds, in memory or on the workers of a cluster.

use super::predict::{add_offsets, compute_model_scores};
use super::request::FoldModels;
use crate::error::Result;
use crate::linalg::vector::find_max;
use crate::metrics::{
    FoldScores, Metric, MetricConfig, MetricStatistics, TestTargets, ThresholdTuner,
};
use crate::problem::WeightedSubset;
use crate::solver::Outcome;

/// The test sets of a set of folds.
pub struct TestSets<'a> {
    /// For each fold, the priors of its training rows: the mean target, or the fraction of positive
    /// labels for each score.
    pub priors: Vec<Vec<f64>>,
    pub rows: TestRows<'a>,
}

pub enum TestRows<'a> {
    Local(&'a [LocalTestSet<'a>]),
    Remote { tests: &'a dyn RemoteTestSets, n_features: usize },
}

/// Test sets that are stored on the workers of a cluster.
pub trait RemoteTestSets: Sync {
    /// Returns the statistics merged over all workers, indexed by fold and then by point.
    fn compute_statistics(
        &self,
        folds: Vec<FoldModels>,
        metric_config: MetricConfig,
    ) -> Result<Vec<Vec<MetricStatistics>>>;
}

/// The test set of one fold, in memory.
pub struct LocalTestSet<'a> {
    pub subset: &'a WeightedSubset<'a>,
    pub targets: TestTargets,
    /// For the joint SVM, the classes in the training rows, if some are absent.
    pub present_classes: Option<&'a [usize]>,
}

impl LocalTestSet<'_> {
    /// The decision scores of the test rows under the `outcomes` of one subproblem, indexed by
    /// score and then by row.
    pub fn compute_scores(&self, outcomes: &mut [Outcome]) -> Vec<Vec<f64>> {
        let subset = self.subset;
        let test_rows = subset.test_rows;
        if let [Outcome { summary: Some(summary), .. }] = outcomes {
            return add_offsets(subset, test_rows, std::mem::take(&mut summary.scores));
        }
        let models = outcomes.iter().map(|outcome| &outcome.model);
        let mut scores = compute_model_scores(subset, test_rows, models);
        let Some(present_classes) = self.present_classes else { return scores };
        if let [margins] = &scores[..] {
            scores =
                [-0.5, 0.5].map(|factor| margins.iter().map(|z| factor * z).collect()).to_vec();
        }
        // An absent class gets a score so low that it has no loss and is never predicted.
        let absent_score = -find_max(scores.iter().flatten().map(|z| z.abs())) - 1.0;
        let mut by_class =
            vec![vec![absent_score; test_rows.len()]; self.targets.targets.n_scores()];
        present_classes.iter().zip(scores).for_each(|(&class, scores)| by_class[class] = scores);
        by_class
    }
}

/// Sets each fold's class counts to those at the thresholds that are optimal for the other folds.
pub fn apply_tuned_thresholds<'a>(
    metric: Metric,
    tests: &'a [LocalTestSet],
    scores: impl Iterator<Item = &'a [Vec<f64>]>,
    fold_statistics: impl Iterator<Item = &'a mut MetricStatistics>,
) {
    let parts: Vec<FoldScores> = tests.iter().map(|test| &test.targets).zip(scores).collect();
    let tuner = ThresholdTuner::new(metric, &parts);
    fold_statistics
        .enumerate()
        .for_each(|(fold, statistics)| statistics.by_class = tuner.compute_fold_counts(fold));
}

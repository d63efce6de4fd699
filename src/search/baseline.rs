//! The cross-validation result of the constant model, which ignores X.

use sprs::CsVecI;

use super::request::{Scoring, SearchRequest};
use super::test_sets::{LocalTestSet, TestRows, TestSets, apply_tuned_thresholds};
use crate::error::Result;
use crate::loss::SampleLoss;
use crate::metrics::{LossForm, MetricAccumulator, MetricConfig, MetricStatistics};
use crate::monitor::Monitor;
use crate::solver::Model;

/// The lower bound on the prior probability of a class in the constant model.
const MIN_PRIOR: f64 = 1e-15;

#[derive(Default)]
pub struct Baseline {
    /// One per fold.
    pub scores: Vec<f64>,
    pub test_row_count: usize,
    /// The maximum number of classes in the test set of any fold.
    pub max_class_count: usize,
}

impl Baseline {
    pub fn merge(&mut self, other: Self) {
        self.scores.extend(other.scores);
        self.test_row_count += other.test_row_count;
        self.max_class_count = self.max_class_count.max(other.max_class_count);
    }
}

/// Scores each fold with the constant model that its training priors give.
pub fn compute_baseline(
    tests: &TestSets,
    request: &SearchRequest,
    metric_config: MetricConfig,
    n_scores: usize,
    monitor: &Monitor,
) -> Result<Baseline> {
    let is_regression = metric_config.loss.is_regression();
    let compute_constant = |&prior: &f64| {
        let probability = prior.clamp(MIN_PRIOR, 1.0 - MIN_PRIOR);
        if is_regression { prior } else { (probability / (1.0 - probability)).ln() }
    };
    let constant_scores = || tests.priors.iter().map(|priors| priors.iter().map(compute_constant));
    let metric_config =
        MetricConfig { form: LossForm::Separate, keeps_scores: false, ..metric_config };
    let mut fold_statistics: Vec<MetricStatistics> = match tests.rows {
        TestRows::Local(tests) => {
            let evaluate_fold = |(test, constant_scores): (&LocalTestSet, _)| {
                let mut accumulator = MetricAccumulator::new(metric_config, &test.targets);
                for (class, score) in (0..).zip(constant_scores) {
                    monitor.check_cancelled()?;
                    accumulator.add_class(
                        &test.targets,
                        class,
                        vec![score; test.subset.test_rows.len()],
                        false,
                    );
                }
                Ok(accumulator
                    .compute_statistics(&test.targets, &metric_config.get_default_calibration()))
            };
            tests.iter().zip(constant_scores()).map(evaluate_fold).collect::<Result<_>>()?
        }
        TestRows::Remote { tests, n_features } => {
            let build_model = |score| Model::new(CsVecI::empty(n_features), score, 0.0, 0.0);
            let models = constant_scores()
                .map(|constant_scores| vec![constant_scores.map(build_model).collect()])
                .collect();
            tests.compute_statistics(models, metric_config)?.concat()
        }
    };
    if let (TestRows::Local(tests), Some(metric), true) =
        (&tests.rows, metric_config.metric, request.tunes_thresholds)
    {
        // With a tuned threshold, the constant model may predict every row as positive.
        let build_constant_scores =
            |test: &LocalTestSet| vec![vec![-1.0; test.subset.test_rows.len()]; n_scores];
        let scores: Vec<Vec<Vec<f64>>> = tests.iter().map(build_constant_scores).collect();
        apply_tuned_thresholds(
            metric,
            tests,
            scores.iter().map(Vec::as_slice),
            fold_statistics.iter_mut(),
        );
    }
    let scores = match request.scoring {
        Scoring::Named(metric) => {
            fold_statistics.iter_mut().map(|statistics| metric.compute_score(statistics)).collect()
        }
        Scoring::Custom(scorer) => scorer.score_constant()?,
    };
    let count_classes = |statistics: &MetricStatistics| {
        statistics.by_class.iter().filter(|class| class.actual_positives > 0.0).count()
    };
    Ok(Baseline {
        scores,
        test_row_count: fold_statistics.iter().map(|statistics| statistics.n_rows as usize).sum(),
        max_class_count: fold_statistics.iter().map(count_classes).max().unwrap_or(0),
    })
}

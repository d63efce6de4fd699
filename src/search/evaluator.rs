//! Converts the outcomes of fits on folds into cross-validation results.
//!
//! Invariant: the result does not depend on the order in which the outcomes of problems are added.

use std::sync::{Mutex, PoisonError};

use super::baseline::{Baseline, compute_baseline};
use super::calibrator::{Calibrator, RowScores};
use super::convergence::Convergence;
use super::metadata::ProblemMetadata;
use super::point::GridPointResult;
use super::request::{FoldModels, Scoring, SearchRequest};
use super::test_sets::{LocalTestSet, TestRows, TestSets, apply_tuned_thresholds};
use crate::data::Subproblem;
use crate::duality::Tolerance;
use crate::error::Result;
use crate::metrics::calibration::ProbabilityMap;
use crate::metrics::{Metric, MetricAccumulator, MetricConfig, MetricStatistics};
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::solver::{AccuracyMode, Model, Outcome};

/// A point's result, with its held-out scores if the search needs them.
pub struct PointEvaluation {
    pub result: GridPointResult,
    pub held_out: Vec<RowScores>,
    pub convergence: Convergence,
    /// The first fold's model of each problem, if fits on the full data start from them.
    pub start_models: Vec<Model>,
}

/// Accumulates the outcomes of all problems for one fold at one grid point.
#[derive(Default)]
pub struct FoldAccumulator {
    /// For each problem: its objective, its training loss, and its model if that is needed.
    objectives: Vec<f64>,
    training_losses: Vec<f64>,
    models: Vec<Option<Model>>,
    n_solved: usize,
    /// A bit for each feature that any problem uses.
    support: Vec<u8>,
    /// Dropped once `statistics` is computed, unless the calibrator needs its scores.
    metric_accumulator: Option<MetricAccumulator>,
    statistics: MetricStatistics,
    convergence: Convergence,
}

impl FoldAccumulator {
    fn count_features(&self) -> usize {
        self.support.iter().map(|bits| bits.count_ones() as usize).sum()
    }
}

pub struct FoldEvaluator<'a> {
    tests: TestSets<'a>,
    request: &'a SearchRequest<'a>,
    metadata: ProblemMetadata,
    metric_config: MetricConfig,
    calibrator: Option<&'a Calibrator<'a>>,
    monitor: &'a Monitor,
    /// Whether to fill [`PointEvaluation::start_models`].
    pub keeps_start_models: bool,
}

impl<'a> FoldEvaluator<'a> {
    pub fn new(
        tests: TestSets<'a>,
        request: &'a SearchRequest<'a>,
        metadata: ProblemMetadata,
        calibrator: Option<&'a Calibrator<'a>>,
        monitor: &'a Monitor,
    ) -> Self {
        let metric = if let Scoring::Named(metric) = request.scoring { Some(metric) } else { None };
        let metric_config = MetricConfig {
            loss: metadata.loss,
            form: metadata.form,
            metric,
            keeps_scores: calibrator.is_some(),
            uses_class_weights: request.has_default_scoring,
        };
        Self {
            tests,
            request,
            metadata,
            metric_config,
            calibrator,
            monitor,
            keeps_start_models: false,
        }
    }

    pub fn compute_baseline(&self) -> Result<Baseline> {
        let Self { ref tests, request, metadata, metric_config, monitor, .. } = *self;
        compute_baseline(tests, request, metric_config, metadata.n_scores, monitor)
    }

    pub fn n_folds(&self) -> usize {
        self.tests.priors.len()
    }

    fn keeps_models(&self) -> bool {
        self.metric_config.metric.is_none() || matches!(self.tests.rows, TestRows::Remote { .. })
    }

    pub fn get_accuracy_mode(&self, tolerance: Tolerance) -> AccuracyMode {
        AccuracyMode::Ranking { tolerance, keeps_coefs: self.keeps_models() }
    }

    fn get_feature_count(&self) -> usize {
        match self.tests.rows {
            TestRows::Local(tests) => tests[0].subset.dataset.get_base().n_features(),
            TestRows::Remote { n_features, .. } => n_features,
        }
    }

    pub fn estimate_bytes_per_point(&self) -> usize {
        let ProblemMetadata { n_scores, .. } = self.metadata;
        let test_row_count = match self.tests.rows {
            TestRows::Local(tests) => tests.iter().map(|test| test.subset.test_rows.len()).sum(),
            TestRows::Remote { .. } => 0,
        };
        let bytes_per_row = if self.metric_config.needs_all_scores() { 16 * n_scores } else { 16 };
        let bytes_per_feature = if self.keeps_models() { 12 } else { 1 };
        let start_bytes =
            if self.keeps_start_models { 12 * n_scores * self.get_feature_count() } else { 0 };
        start_bytes
            + bytes_per_row * test_row_count
            + self.n_folds() * (bytes_per_feature * self.get_feature_count() + 400 * n_scores)
    }

    /// Adds the `outcomes` of `subproblem` to `accumulator`.
    pub fn add_outcomes(
        &self,
        accumulator: &Mutex<FoldAccumulator>,
        subproblem: Subproblem,
        mut outcomes: Vec<Outcome>,
    ) -> Result<()> {
        let test = match self.tests.rows {
            TestRows::Local(tests) => Some(&tests[subproblem.subset - 1]),
            TestRows::Remote { .. } => None,
        };
        let scores = test.map(|test| test.compute_scores(&mut outcomes)).unwrap_or_default();
        let n_features = self.get_feature_count();
        let accumulator = &mut *accumulator.lock().unwrap_or_else(PoisonError::into_inner);
        accumulator.support.resize(n_features.div_ceil(8), 0);
        accumulator.objectives.resize(self.metadata.n_problems, 0.0);
        accumulator.training_losses.resize(self.metadata.n_problems, 0.0);
        let keeps_models =
            self.keeps_models() || (self.keeps_start_models && subproblem.subset == 1);
        accumulator.models.resize(if keeps_models { self.metadata.n_problems } else { 0 }, None);
        for (class, Outcome { model, summary }) in subproblem.classes().zip(outcomes) {
            match summary {
                Some(summary) => accumulator
                    .support
                    .iter_mut()
                    .zip(summary.support)
                    .for_each(|(all, bits)| *all |= bits),
                None => (model.weights.indices().iter().map(|&j| j as usize % n_features))
                    .for_each(|j| accumulator.support[j / 8] |= 1 << (j % 8)),
            }
            accumulator.convergence.add_model(&model);
            accumulator.objectives[class] = model.objective;
            accumulator.training_losses[class] = model.loss;
            accumulator.n_solved += 1;
            if let Some(entry) = accumulator.models.get_mut(class) {
                *entry = Some(model);
            }
        }
        let Some(test) = test else { return Ok(()) };
        let metric_accumulator = accumulator
            .metric_accumulator
            .get_or_insert_with(|| MetricAccumulator::new(self.metric_config, &test.targets));
        for (class, scores) in (subproblem.class..).zip(scores) {
            metric_accumulator.add_class(
                &test.targets,
                class,
                scores,
                test.subset.is_absent(class),
            );
        }
        if accumulator.n_solved == self.metadata.n_problems {
            accumulator.statistics = metric_accumulator
                .compute_statistics(&test.targets, &self.metric_config.get_default_calibration());
            accumulator.metric_accumulator.take_if(|_| self.calibrator.is_none());
        }
        Ok(())
    }

    /// Evaluates each of `points` from its accumulators, of which `by_point` has one per fold.
    pub fn evaluate_points(
        &self,
        points: Vec<Regularization>,
        by_point: &mut [&mut [FoldAccumulator]],
    ) -> Result<Vec<PointEvaluation>> {
        let mut held_out = Vec::new();
        let mut calibrations = Vec::new();
        for accumulators in by_point.iter_mut() {
            held_out.push(self.calibrate(accumulators, &mut calibrations)?);
        }
        let clone_fold_models = |fold: usize| -> FoldModels {
            by_point
                .iter()
                .map(|accumulators| accumulators[fold].models.iter().flatten().cloned().collect())
                .collect()
        };
        let clone_models = || (0..self.n_folds()).map(clone_fold_models).collect::<Vec<_>>();
        let custom_scores = match self.request.scoring {
            Scoring::Custom(scorer) => {
                scorer.score(points.clone(), clone_models(), calibrations)?
            }
            Scoring::Named(_) => Vec::new(),
        };
        if let TestRows::Remote { tests, .. } = self.tests.rows {
            for (fold, fold_statistics) in tests
                .compute_statistics(clone_models(), self.metric_config)?
                .into_iter()
                .enumerate()
            {
                by_point.iter_mut().zip(fold_statistics).for_each(|(accumulators, statistics)| {
                    accumulators[fold].statistics = statistics
                });
            }
        }
        let mut evaluations = Vec::new();
        for (k, (folds, held_out)) in by_point.iter_mut().zip(held_out).enumerate() {
            let mut convergence = Convergence::default();
            folds.iter().for_each(|fold| convergence.merge(fold.convergence));
            let scores: Vec<f64> = match self.metric_config.metric {
                Some(metric) => folds
                    .iter_mut()
                    .map(|fold| metric.compute_score(&mut fold.statistics))
                    .collect(),
                None => custom_scores.iter().map(|by_point| by_point[k]).collect(),
            };
            let compute_mean = |get_value: fn(&FoldAccumulator) -> f64| {
                folds.iter().map(get_value).sum::<f64>() / folds.len() as f64
            };
            let ranks_by_loss = self.request.has_default_scoring
                && self.metric_config.metric == Some(Metric::RSquared);
            let negative_loss = |fold: &FoldAccumulator| -fold.statistics.compute_mean_loss();
            let result = GridPointResult {
                regularization: points[k],
                ranking_scores: match ranks_by_loss {
                    true => folds.iter().map(negative_loss).collect(),
                    false => scores.clone(),
                },
                scores,
                fold_feature_counts: folds
                    .iter()
                    .map(|fold| fold.count_features() as f64)
                    .collect(),
                objective: compute_mean(|fold| fold.objectives.iter().sum()),
                training_loss: compute_mean(|fold| fold.training_losses.iter().sum()),
                validation_losses: folds
                    .iter()
                    .map(|fold| fold.statistics.compute_mean_loss())
                    .collect(),
                single_split_rows: (self.request.n_folds == 1).then(|| folds[0].statistics.n_rows),
                is_accuracy: self.metric_config.metric == Some(Metric::Accuracy),
                feature_count: None,
                exceeds_limit: false,
                is_confirmed: false,
            };
            let models = std::mem::take(&mut folds[0].models).into_iter().flatten();
            let start_models = models.filter(|_| self.keeps_start_models).collect();
            evaluations.push(PointEvaluation { result, held_out, convergence, start_models });
        }
        Ok(evaluations)
    }

    /// Returns a point's held-out scores, if the search keeps them. If the metric may depend on
    /// calibrated probabilities, also appends the point's calibration to `calibrations`, and
    /// recomputes the statistics of each fold with it.
    fn calibrate(
        &self,
        accumulators: &mut [FoldAccumulator],
        calibrations: &mut Vec<ProbabilityMap>,
    ) -> Result<Vec<RowScores>> {
        let (Some(calibrator), TestRows::Local(tests)) = (self.calibrator, &self.tests.rows) else {
            return Ok(Vec::new());
        };
        let metric_accumulators: Vec<MetricAccumulator> =
            accumulators.iter_mut().filter_map(|fold| fold.metric_accumulator.take()).collect();
        let copy_scores =
            |(metric_accumulator, test): (&MetricAccumulator, &LocalTestSet)| RowScores {
                rows: test.subset.test_rows.to_vec(),
                scores: metric_accumulator.scores.clone(),
            };
        let held_out: Vec<RowScores> =
            metric_accumulators.iter().zip(*tests).map(copy_scores).collect();
        if let Some(metric) = self.metric_config.metric.filter(|_| self.request.tunes_thresholds) {
            let fold_statistics = accumulators.iter_mut().map(|fold| &mut fold.statistics);
            apply_tuned_thresholds(
                metric,
                tests,
                held_out.iter().map(|fold| &fold.scores[..]),
                fold_statistics,
            );
        }
        if self.request.calibrates
            && self.metric_config.metric.is_none_or(Metric::needs_probabilities)
        {
            let calibration = calibrator.fit(&held_out, self.monitor)?;
            for ((accumulator, metric_accumulator), test) in
                accumulators.iter_mut().zip(metric_accumulators).zip(*tests)
            {
                accumulator.statistics =
                    metric_accumulator.compute_statistics(&test.targets, &calibration);
            }
            calibrations.push(calibration);
        }
        Ok(held_out)
    }
}

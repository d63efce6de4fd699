//! Cross-validating batches of grid points, with warm starts from one batch to the next.
//!
//! Invariant: which points share a warm start depends on the data alone, and never on the threads.

use super::baseline::Baseline;
use super::convergence::Convergence;
use super::data::{FoldSet, MAX_FOLDS, SearchData};
use super::evaluator::{FoldEvaluator, PointEvaluation};
use super::folds::Folds;
use super::metadata::ProblemMetadata;
use super::point::GridPointResult;
use super::refit::{RefitCache, compute_loss_fraction};
use super::request::SearchRequest;
use super::segments::{assign_warm_starts, split_into_segments};
use crate::duality::Tolerance;
use crate::error::{Error, Result};
use crate::fit::{Grid, GridRequest, PathSegment, Unit};
use crate::loss::SampleLoss;
use crate::monitor::Monitor;
use crate::penalty::Regularization;

/// The maximum number of points that are scored in one call, to bound memory.
const MAX_POINTS: usize = 24;
/// Limits on the number of warm starts, and on their total count of scores and coefficients.
const MAX_WARM_STARTS: usize = 6;
const MAX_WARM_START_ENTRIES: usize = 4_000_000;
/// The tolerance of fold models is the minimum of `TOL_FACTOR · tol` and `OBJECTIVE_FRACTION` times
/// their objective.
const TOL_FACTOR: f64 = 1000.0;
const OBJECTIVE_FRACTION: f64 = 0.05;
/// The factor on both in regression, whose scores are sensitive to small errors; and with `relax`,
/// which gives full weight to any feature that an inexact fit has failed to drop.
const STRICT_TOLERANCE_FACTOR: f64 = 0.1;

pub struct Validator<'a> {
    pub data: &'a dyn SearchData,
    pub request: &'a SearchRequest<'a>,
    pub metadata: ProblemMetadata,
    pub monitor: &'a Monitor,
    /// The tolerance of fold models.
    pub tolerance: Tolerance,
    pub refits: RefitCache<'a>,
    pub baseline: Baseline,
    pub convergence: Convergence,
    /// The last point of each warm start.
    warm_starts: Vec<Option<Regularization>>,
}

impl<'a> Validator<'a> {
    pub fn new(
        data: &'a dyn SearchData,
        request: &'a SearchRequest<'a>,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let metadata = data.compute_metadata()?;
        let is_sensitive = metadata.loss.is_regression() || request.options.relax;
        let factor = if is_sensitive { STRICT_TOLERANCE_FACTOR } else { 1.0 };
        let default = Tolerance {
            absolute_gap: factor * TOL_FACTOR * request.options.tol,
            relative_gap: factor * OBJECTIVE_FRACTION,
        };
        let count_within_budget = MAX_WARM_START_ENTRIES / (metadata.size * metadata.n_scores);
        let count =
            count_within_budget.clamp(1 + usize::from(metadata.n_scores == 1), MAX_WARM_STARTS);
        Ok(Self {
            data,
            request,
            metadata,
            monitor,
            tolerance: request.cv_tol.map_or(default, Tolerance::absolute),
            refits: RefitCache::new(data, &request.options, metadata, monitor),
            baseline: Baseline::default(),
            convergence: Convergence::default(),
            warm_starts: vec![None; count],
        })
    }

    /// Makes the relative tolerance of later fold models refer to the validation loss at `best`. In a
    /// regression with little noise the objective is nearly all penalty, and a gap that is small beside
    /// it would still hide the differences between points.
    pub fn tighten_tolerance(&mut self, best: &GridPointResult) {
        if self.request.cv_tol.is_none() && self.metadata.loss.is_regression() {
            let relative_gap = STRICT_TOLERANCE_FACTOR
                * OBJECTIVE_FRACTION
                * compute_loss_fraction(best, self.metadata);
            self.tolerance.relative_gap = self.tolerance.relative_gap.min(relative_gap);
        }
    }

    /// Calls `body` with the folds of `set`, which exist only during the call.
    pub fn with_folds<T>(
        &mut self,
        set: FoldSet,
        body: impl FnOnce(&mut Self, &mut Folds) -> Result<T>,
    ) -> Result<T> {
        let Self { data, request, metadata, monitor, tolerance, .. } = *self;
        self.warm_starts.fill(None);
        let mut body = Some(body);
        let mut result = None;
        data.with_folds(set, monitor, &mut |problems, tests| {
            let evaluator =
                FoldEvaluator::new(tests, request, metadata, data.calibrator(), monitor);
            let mut folds = Folds::new(problems, evaluator, request, tolerance, monitor)?;
            result = body.take().map(|body| body(self, &mut folds)).transpose()?;
            Ok(())
        })?;
        result.ok_or(Error::Cancelled)
    }

    /// Calls `body` on all the requested folds: `folds` if given, and otherwise one set of folds at
    /// a time.
    pub fn map_fold_sets<T>(
        &mut self,
        folds: Option<&mut Folds>,
        body: impl Fn(&mut Self, &mut Folds) -> Result<T>,
    ) -> Result<Vec<T>> {
        if let Some(folds) = folds {
            return Ok(vec![body(self, folds)?]);
        }
        let count = self.request.n_folds;
        let sets = (0..count)
            .step_by(MAX_FOLDS)
            .map(|first| FoldSet::Requested(first..count.min(first + MAX_FOLDS)));
        sets.map(|set| self.with_folds(set, &body)).collect()
    }

    /// Converts `request` to absolute penalties.
    pub fn resolve_grid(&self, request: &GridRequest) -> Result<Grid> {
        let mut grid = self.data.resolve_grid(request, self.monitor)?;
        if request.alpha_unit == Unit::Absolute {
            return Ok(grid);
        }
        // For β ≥ β_max, α_max is 0, so relative values of α resolve to 0. A fold may still have
        // non-zero coefficients there.
        let ratios = || request.alphas.iter().cycle().flatten();
        let scales = grid.alphas.iter().flatten().zip(ratios()).filter(|(alpha, _)| **alpha > 0.0);
        let scale = scales.map(|(alpha, ratio)| alpha / ratio).reduce(f64::min).unwrap_or(1.0);
        let missing =
            grid.alphas.iter_mut().flatten().zip(ratios()).filter(|(alpha, _)| **alpha <= 0.0);
        missing.for_each(|(alpha, ratio)| *alpha = ratio * scale);
        Ok(grid)
    }

    /// The result of each of `points`, which may be in any order.
    pub fn score_points(
        &mut self,
        folds: &mut Folds,
        points: &[Regularization],
    ) -> Result<Vec<GridPointResult>> {
        let mut results = vec![None; points.len()];
        let segments = split_into_segments(points, self.warm_starts.len());
        for segments in segments.chunks(self.warm_starts.len()) {
            let ids = assign_warm_starts(
                &self.warm_starts,
                Vec::from_iter(segments.iter().map(|segment| points[segment[0]])),
            );
            let step = MAX_POINTS / segments.len();
            let max_length = segments.iter().map(Vec::len).max().unwrap_or(0);
            for first in (0..max_length).step_by(step) {
                let mut requests = Vec::new();
                let mut indices = Vec::new();
                for (segment, &id) in
                    segments.iter().zip(&ids).filter(|(segment, _)| segment.len() > first)
                {
                    let part = &segment[first..segment.len().min(first + step)];
                    let points: Vec<Regularization> =
                        part.iter().map(|&index| points[index]).collect();
                    self.warm_starts[id] = points.last().copied();
                    requests.push(PathSegment { warm_start_id: Some(id), points });
                    indices.extend_from_slice(part);
                }
                let evaluations =
                    folds.evaluate_segments(&requests, self.tolerance)?.into_iter().flatten();
                for (index, PointEvaluation { result, convergence, start_models, .. }) in
                    indices.into_iter().zip(evaluations)
                {
                    self.convergence.merge(convergence);
                    self.refits.fold_models.insert(&result, start_models);
                    results[index] = Some(result);
                }
            }
        }
        Ok(results.into_iter().flatten().collect())
    }

    /// Evaluates one point on all the requested folds, with its held-out scores if the search keeps
    /// them.
    pub fn score_point(
        &mut self,
        folds: Option<&mut Folds>,
        regularization: Regularization,
        tolerance: Tolerance,
        is_warm: bool,
    ) -> Result<PointEvaluation> {
        let warm_start_id =
            is_warm.then(|| assign_warm_starts(&self.warm_starts, vec![regularization])[0]);
        warm_start_id.into_iter().for_each(|id| self.warm_starts[id] = Some(regularization));
        let segment = [PathSegment { warm_start_id, points: vec![regularization] }];
        let parts =
            self.map_fold_sets(folds, |_, folds| folds.evaluate_segments(&segment, tolerance))?;
        let parts = parts.into_iter().flatten().flatten();
        let parts = parts.inspect(|part| self.convergence.merge(part.convergence));
        let merged = parts.reduce(|mut all, part| {
            all.result.merge(part.result);
            all.held_out.extend(part.held_out);
            all
        });
        let mut merged = merged.ok_or(Error::Cancelled)?;
        self.refits.fold_models.insert(&merged.result, std::mem::take(&mut merged.start_models));
        Ok(merged)
    }
}

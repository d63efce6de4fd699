//! Fits grid points on a set of folds as one batch, and passes the outcomes to a [`FoldEvaluator`].

use std::sync::{Mutex, PoisonError};

use super::baseline::Baseline;
use super::evaluator::{FoldAccumulator, FoldEvaluator, PointEvaluation};
use super::request::SearchRequest;
use crate::data::Subproblem;
use crate::duality::Tolerance;
use crate::error::Result;
use crate::fit::{Batch, PathSegment, PointIndex, run_batch};
use crate::memory::reserve_memory;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::ProblemSet;

pub struct Folds<'a> {
    batch: Batch<'a>,
    evaluator: FoldEvaluator<'a>,
    /// [`SearchRequest::fold_factor`].
    fold_factor: f64,
}

impl<'a> Folds<'a> {
    /// The subsets of `problems` must be the full data, and then the folds of `evaluator`.
    pub fn new(
        problems: &'a ProblemSet<'a>,
        mut evaluator: FoldEvaluator<'a>,
        request: &'a SearchRequest<'a>,
        tolerance: Tolerance,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        // A scalar solver works on the duals, and reaches a point by continuation.
        evaluator.keeps_start_models = problems.as_scalar().is_err();
        let subsets = Vec::from_iter(1..=evaluator.n_folds());
        let mode = evaluator.get_accuracy_mode(tolerance);
        let batch = Batch::new(problems, subsets, &request.options, mode, None, monitor)?;
        Ok(Self { batch, evaluator, fold_factor: request.fold_factor })
    }

    /// Fits and scores every fold. The result is indexed by segment and then by point.
    pub fn evaluate_segments(
        &mut self,
        segments: &[PathSegment],
        tolerance: Tolerance,
    ) -> Result<Vec<Vec<PointEvaluation>>> {
        let evaluator = &self.evaluator;
        let points: Vec<Regularization> =
            segments.iter().flat_map(|segment| segment.points.clone()).collect();
        let _reserved = reserve_memory(points.len() * evaluator.estimate_bytes_per_point())?;
        let n_folds = evaluator.n_folds();
        let accumulators: Vec<Mutex<FoldAccumulator>> =
            (0..points.len() * n_folds).map(|_| Mutex::default()).collect();
        let sink = |PointIndex { segment, point }, subproblem: Subproblem, outcomes| {
            let offset: usize =
                segments[..segment].iter().map(|segment| segment.points.len()).sum();
            evaluator.add_outcomes(
                &accumulators[(offset + point) * n_folds + subproblem.subset - 1],
                subproblem,
                outcomes,
            )
        };
        let factor = self.fold_factor;
        let scale_point = |regularization: &Regularization| Regularization {
            alpha: factor * regularization.alpha,
            beta: factor * regularization.beta,
        };
        let scale_segment = |segment: &PathSegment| PathSegment {
            points: segment.points.iter().map(scale_point).collect(),
            ..*segment
        };
        run_batch(
            &mut self.batch,
            &Vec::from_iter(segments.iter().map(scale_segment)),
            evaluator.get_accuracy_mode(tolerance),
            &sink,
        )?;

        let into_inner = |accumulator: Mutex<FoldAccumulator>| {
            accumulator.into_inner().unwrap_or_else(PoisonError::into_inner)
        };
        let mut accumulators: Vec<FoldAccumulator> =
            accumulators.into_iter().map(into_inner).collect();
        let mut by_point: Vec<&mut [FoldAccumulator]> = accumulators.chunks_mut(n_folds).collect();
        let mut evaluations = evaluator.evaluate_points(points, &mut by_point)?.into_iter();
        Ok(segments
            .iter()
            .map(|segment| evaluations.by_ref().take(segment.points.len()).collect())
            .collect())
    }

    pub fn compute_baseline(&self) -> Result<Baseline> {
        self.evaluator.compute_baseline()
    }
}

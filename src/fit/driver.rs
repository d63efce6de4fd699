//! The loop that solves one grid point, for every solver:
//!
//! ```text
//! repeat:  the solver improves each pending subproblem on the working set
//!          its gap is measured on all the features, and its best model so far is kept
//!          the working set grows, or else the solver's tolerance falls
//! ```
//!
//! Invariant: the result is the best model that was measured, so further iterations never make it
//! worse. Only the driver decides when a subproblem stops. It aims for the relative tolerance too,
//! but a model that meets the absolute one counts as converged.

use std::time::{Duration, Instant};

use super::working_set::WorkingSet;
use crate::duality::Tolerance;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::settings::{INEXACT_RELATIVE_GAP, MAX_POLISHING_ITERATIONS};
use crate::solver::{GapReport, Outcome, ReducedSolver, Status, StoppingCriteria};

/// A solver that is continued aims for this fraction of the tolerance.
const TARGET_FRACTION: f64 = 0.7;
/// If it has met that and the full gap is still too large, it aims for this fraction of its own gap.
const TIGHTENING_FACTOR: f64 = 0.3;
/// After this many such retries, only rounding separates the full gap from the solver's.
const MAX_RETRIES: usize = 30;
/// The iteration limit for the gap of a fold within the absolute tolerance that is still large beside the
/// objective. It leaves a block solver the time to change methods.
const MAX_RELATIVE_GAP_ITERATIONS: usize = 2000;
/// The most times that the working set shrinks while one point is solved.
const MAX_SHRINKS: usize = 4;

/// What is requested at one point.
#[derive(Clone, Copy)]
pub struct PointRequest<'a> {
    pub at: Regularization,
    /// The number of this point and of those that will follow at its `β`.
    pub point_count: usize,
    pub tolerance: Tolerance,
    /// Whether to continue past the tolerance, while that is cheap.
    pub polishes: bool,
    pub retention: ModelRetention,
    /// Whether the models rank grid points, for which the relative tolerance matters most.
    pub is_ranking: bool,
    pub monitor: &'a Monitor,
}

/// Which models are built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModelRetention {
    /// None: the point only serves as a warm start.
    None,
    /// The last, unless the solver stalls. For a solver whose replacement starts a job of its own.
    Last,
    Best,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Converged,
    IterationLimit,
    Stalled,
}

/// The progress of one subproblem at one point. It outlives a change of solver.
pub struct SubproblemProgress {
    pub iterations: usize,
    pub max_iterations: usize,
    /// `None` while it is pending.
    pub stop_reason: Option<StopReason>,
    /// The latest measurement.
    pub report: GapReport,
    /// A model for each score, unless none was built.
    pub best: Vec<Outcome>,
    /// The gap and the objective of `best`.
    best_report: Option<(f64, f64)>,
    pub solving_time: Duration,
    pub screening_time: Duration,
}

impl SubproblemProgress {
    pub fn new(iterations: usize, max_iterations: usize) -> Self {
        Self {
            iterations: iterations.min(max_iterations),
            max_iterations,
            stop_reason: None,
            report: GapReport::default(),
            best: Vec::new(),
            best_report: None,
            solving_time: Duration::ZERO,
            screening_time: Duration::ZERO,
        }
    }

    pub fn count_remaining_iterations(&self) -> usize {
        self.max_iterations - self.iterations
    }

    /// Whether the latest iterate is clearly worse than the best, and so no start for the next point.
    pub fn has_diverged(&self, tolerance: Tolerance) -> bool {
        let has_left_tolerance = self.report.gap > tolerance.absolute_gap
            && self.best_report.is_some_and(|best| best.0 <= tolerance.absolute_gap);
        has_left_tolerance || !self.report.is_finite()
    }

    /// A gap within the absolute tolerance ranks first. Above it, gaps are loose and objectives decide.
    fn is_latest_best(&self, tolerance: Tolerance) -> bool {
        let GapReport { gap, objective, .. } = self.report;
        self.report.is_finite()
            && self.best_report.is_none_or(|(best_gap, best_objective)| {
                match gap.min(best_gap) <= tolerance.absolute_gap {
                    true => gap <= best_gap,
                    false => objective <= best_objective,
                }
            })
    }

    /// Decides from the latest report whether to stop, and otherwise updates `criteria`.
    fn update_criteria(
        &mut self,
        criteria: &mut StoppingCriteria,
        status: Status,
        request: PointRequest,
    ) {
        let GapReport { gap, objective, reduced_gap, has_violations, .. } = self.report;
        let tol = request.tolerance.compute_max_gap(objective);
        let is_out_of_iterations = self.count_remaining_iterations() == 0;
        if gap <= request.tolerance.absolute_gap {
            // Rounding may forbid a smaller gap, and the absolute tolerance is met, so the effort is bounded.
            let is_inexact = request.is_ranking && gap > INEXACT_RELATIVE_GAP * objective;
            let limit =
                if is_inexact { MAX_RELATIVE_GAP_ITERATIONS } else { MAX_POLISHING_ITERATIONS };
            self.max_iterations = self.max_iterations.min(self.iterations + limit);
        }
        let is_polished = !request.polishes || (criteria.polish && !has_violations);
        let is_stalled = status == Status::Stalled
            || criteria.retry_count > MAX_RETRIES
            || (reduced_gap <= 0.0 && gap > tol);
        if gap <= tol && (is_polished || is_out_of_iterations) {
            self.stop_reason = Some(StopReason::Converged);
        } else if is_out_of_iterations && self.report.is_finite() {
            self.stop_reason = Some(StopReason::IterationLimit);
        } else if is_out_of_iterations || gap.is_nan() || (is_stalled && !has_violations) {
            self.stop_reason = Some(StopReason::Stalled);
        } else if gap <= tol {
            criteria.polish = true;
        } else if reduced_gap > TARGET_FRACTION * tol && !has_violations {
            criteria.tol = criteria.tol.min(TARGET_FRACTION * tol);
        } else if !has_violations {
            criteria.tol = TIGHTENING_FACTOR * reduced_gap;
            criteria.retry_count += 1;
        }
    }
}

pub struct Driver<'a> {
    pub solver: Box<dyn ReducedSolver + 'a>,
    working_set: WorkingSet,
}

impl<'a> Driver<'a> {
    pub fn new(solver: Box<dyn ReducedSolver + 'a>) -> Self {
        Self { solver, working_set: WorkingSet::default() }
    }

    /// Runs the solver until each subproblem has a stop reason.
    pub fn solve_point(
        &mut self,
        request: PointRequest,
        progress: &mut [SubproblemProgress],
    ) -> Result<()> {
        let PointRequest { at, tolerance, monitor, .. } = request;
        let started = Instant::now();
        let mut solving_time = Duration::ZERO;
        self.solver.begin_point(at, request.point_count)?;
        self.working_set.set_beta(at.beta, &mut *self.solver)?;

        let first_criteria = StoppingCriteria {
            objective_fraction: tolerance.relative_gap,
            ..StoppingCriteria::new(tolerance.absolute_gap, 0, monitor)
        };
        let is_pending = |&index: &usize| progress[index].stop_reason.is_none();
        let mut pending: Vec<(usize, StoppingCriteria)> =
            (0..progress.len()).filter(is_pending).map(|index| (index, first_criteria)).collect();
        let mut shrink_count = 0;
        let mut min_iterations = 0;
        while !pending.is_empty() {
            monitor.check_cancelled()?;
            let kkt_violation = self.working_set.take_violation_target();
            for (index, criteria) in &mut pending {
                criteria.max_iterations = progress[*index].count_remaining_iterations();
                criteria.kkt_violation = kkt_violation;
            }
            let solve_started = Instant::now();
            let results = self.solver.improve(&pending)?;
            solving_time += solve_started.elapsed();
            let is_paused = results.iter().any(|&(_, status)| status == Status::Paused);
            for (&(index, criteria), &(iterations, _)) in pending.iter().zip(&results) {
                // A repeated solve counts even if it takes no step, so that the loop ends.
                let min_iterations = if is_paused { 0 } else { min_iterations };
                progress[index].iterations +=
                    iterations.max(min_iterations).min(criteria.max_iterations);
            }
            if !is_paused {
                self.check_pending(request, &mut pending, &results, progress)?;
                min_iterations = 1;
            } else if shrink_count < MAX_SHRINKS {
                shrink_count += usize::from(self.working_set.try_shrink(&mut *self.solver)?);
            }
        }
        let count = progress.len() as u32;
        let screening_time = started.elapsed().saturating_sub(solving_time);
        for progress in progress {
            progress.solving_time += solving_time / count;
            progress.screening_time += screening_time / count;
        }
        Ok(())
    }

    /// Measures the `pending` subproblems, and removes those that stop. The others get new criteria
    /// or a larger working set.
    fn check_pending(
        &mut self,
        request: PointRequest,
        pending: &mut Vec<(usize, StoppingCriteria)>,
        results: &[(usize, Status)],
        progress: &mut [SubproblemProgress],
    ) -> Result<()> {
        let indices: Vec<usize> = pending.iter().map(|&(index, _)| index).collect();
        let is_last =
            indices.iter().any(|&index| progress[index].count_remaining_iterations() == 0);
        let reports = self.solver.measure_gaps(&indices, is_last)?;
        for (((index, criteria), &(_, status)), report) in
            pending.iter_mut().zip(results).zip(reports)
        {
            progress[*index].report = report;
            progress[*index].update_criteria(criteria, status, request);
        }

        let needs_model = |&index: &usize| match request.retention {
            ModelRetention::None => false,
            ModelRetention::Last => {
                progress[index].stop_reason.is_some_and(|reason| reason != StopReason::Stalled)
            }
            ModelRetention::Best => progress[index].is_latest_best(request.tolerance),
        };
        let improved: Vec<usize> = indices.into_iter().filter(needs_model).collect();
        if !improved.is_empty() {
            for (&index, outcomes) in improved.iter().zip(self.solver.build_outcomes(&improved)?) {
                let progress = &mut progress[index];
                progress.best_report = Some((progress.report.gap, progress.report.objective));
                progress.best = outcomes;
            }
        }

        pending.retain(|&(index, _)| progress[index].stop_reason.is_none());
        let reports = || pending.iter().map(|&(index, _)| &progress[index].report);
        if let Some(first) = reports().find(|report| report.has_violations) {
            let is_screened =
                |j: &&u32| reports().all(|report| report.screened.binary_search(j).is_ok());
            let screened: Vec<u32> = first.screened.iter().filter(is_screened).copied().collect();
            self.working_set.grow(&screened, &mut *self.solver)?;
        }
        Ok(())
    }
}

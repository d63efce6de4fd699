//! The models of a few subproblems at one grid point after another. At each point:
//!
//! 1. the solver continues if its state is a good start, and otherwise a new one is selected;
//! 2. the driver runs it through any steps of a continuation in `α`, and then at the point itself;
//! 3. a solver that stalls is replaced by another, which starts from its iterate and also takes the
//!    later points, as weaker penalties are no better conditioned.
//!
//! Invariant: earlier models only serve as starts, so any order of penalties gives right models.

use super::context::FitContext;
use super::driver::{Driver, ModelRetention, PointRequest, StopReason, SubproblemProgress};
use super::job::Job;
use super::select::{SelectionInputs, SolverKind, select_solver};
use crate::duality::Tolerance;
use crate::error::{Result, ensure};
use crate::linalg::vector::gather;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::Problem;
use crate::settings::{
    INEXACT_RELATIVE_GAP, MAX_CONTINUATION_RATIO, MAX_INEXACT_ITERATIONS,
    MAX_WARM_START_RELATIVE_GAP,
};
use crate::solver::block::prefers_cold_newton;
use crate::solver::{AccuracyMode, Model, Options, Outcome, WarmStart};
use crate::trace;

/// With far more rows than features, the first solve uses a subsample that is this many times smaller.
const SUBSAMPLING_FACTOR: usize = 12;
/// The minimum size of that subsample, per feature.
const MIN_ROWS_PER_FEATURE: usize = 50;

/// The result for one subproblem at one point.
pub enum PointResult {
    /// A model for each score.
    Solved(Vec<Outcome>),
    /// The solver has stalled, and its replacement needs a job of its own.
    Fallback { reason: &'static str, iterations: usize },
}

impl PointResult {
    /// For a job whose solver is never replaced by another job.
    pub fn into_outcomes(self) -> Vec<Outcome> {
        match self {
            Self::Solved(outcomes) => outcomes,
            Self::Fallback { reason, .. } => unreachable!("no fallback is possible, but {reason}"),
        }
    }
}

pub struct PathFitter<'a> {
    context: FitContext<'a>,
    /// For each subproblem, the start of the next solver.
    starts: Vec<Option<WarmStart>>,
    /// The iterations that an earlier job has spent on the next point.
    pub spent_iterations: usize,
    current: Option<(SolverKind, Driver<'a>)>,
    /// The objective of the last model, which scales the tolerance of a continuation step.
    last_objective: Option<f64>,
}

impl<'a> PathFitter<'a> {
    /// `starts` has an entry for each subproblem of `job`.
    pub fn new(job: Job<'a>, mode: AccuracyMode, starts: Vec<Option<WarmStart>>) -> Self {
        let scalar_problem = job.scalar_problems.first().copied();
        Self::from_context(
            FitContext {
                job: Some(job),
                scalar_problem,
                options: job.inputs.options.clone(),
                mode,
            },
            starts,
        )
    }

    /// For certified models of a problem that is in no batch.
    pub fn new_scalar(
        problem: &'a Problem<'a>,
        options: Options,
        start: Option<WarmStart>,
    ) -> Self {
        let mode = AccuracyMode::Certified;
        Self::from_context(
            FitContext { job: None, scalar_problem: Some(problem), options, mode },
            vec![start],
        )
    }

    fn from_context(context: FitContext<'a>, starts: Vec<Option<WarmStart>>) -> Self {
        Self { context, starts, spent_iterations: 0, current: None, last_objective: None }
    }

    /// One result for each subproblem. `point_count` counts this point and the later ones at its `β`.
    pub fn fit_point(
        &mut self,
        at: Regularization,
        point_count: Option<usize>,
        monitor: &Monitor,
    ) -> Result<Vec<PointResult>> {
        let (results, entries_read) = trace::count_reads(|| self.solve(at, point_count, monitor));
        let mut results = results?;
        let entries_read = entries_read / results.len();
        for result in &mut results {
            let PointResult::Solved(outcomes) = result else { continue };
            outcomes[0].model.entries_read = entries_read;
            outcomes.iter().for_each(|_| monitor.record_finished_model());
            monitor.log(1, || {
                self.context.format_log_line(
                    self.current.as_ref().map(|current| current.0),
                    at,
                    &outcomes[0],
                )
            });
        }
        Ok(results)
    }

    /// The model of a scalar problem, which is neither counted nor logged.
    pub fn fit_without_logging(&mut self, at: Regularization, monitor: &Monitor) -> Result<Model> {
        Ok(self.solve(at, None, monitor)?.remove(0).into_outcomes().remove(0).model)
    }

    /// The latest iterate of each subproblem.
    pub fn into_warm_starts(mut self) -> Vec<Option<WarmStart>> {
        self.drop_solver(|_| true);
        self.starts
    }

    /// Drops the current solver, and keeps as starts its iterates of the subproblems that `is_useful`.
    fn drop_solver(&mut self, is_useful: impl Fn(usize) -> bool) {
        let Some((_, driver)) = self.current.take() else { return };
        let exported = driver.solver.export_warm_starts().into_iter().enumerate();
        exported
            .filter(|&(index, _)| is_useful(index))
            .for_each(|(index, start)| self.starts[index] = Some(start));
    }

    fn solve(
        &mut self,
        at: Regularization,
        point_count: Option<usize>,
        monitor: &Monitor,
    ) -> Result<Vec<PointResult>> {
        monitor.check_cancelled()?;
        let spent_iterations = std::mem::take(&mut self.spent_iterations);
        let mut progress: Vec<SubproblemProgress> = self
            .starts
            .iter()
            .map(|_| SubproblemProgress::new(spent_iterations, self.context.options.max_iter))
            .collect();
        let Some(at) = self.context.check_penalties(at, monitor)? else {
            return self.build_point_results(at, progress, "lanes cannot solve this point");
        };
        if !self.current.as_ref().is_some_and(|(_, driver)| driver.solver.can_continue_to(at)) {
            self.drop_solver(|_| true);
        }
        let mut stalled = None;
        loop {
            // After an error, the next point starts a new solver.
            let (kind, mut driver) = match self.current.take() {
                Some(current) => current,
                None => {
                    let Some(kind) = self.select_solver_kind(at, point_count, stalled)? else {
                        break;
                    };
                    self.prepare_start(kind, at, monitor)?;
                    match self.context.build_solver(kind, at, &self.starts)? {
                        Ok(solver) => (kind, Driver::new(solver)),
                        Err(reason) => return self.build_point_results(at, progress, reason),
                    }
                }
            };
            let request = self.context.build_request(kind, at, point_count, monitor);
            self.run_continuation(&mut driver, request, &mut progress[0])?;
            driver.solve_point(request, &mut progress)?;
            self.current = Some((kind, driver));
            self.last_objective = Some(progress[0].report.objective);

            let is_stalled =
                |progress: &SubproblemProgress| progress.stop_reason == Some(StopReason::Stalled);
            let needs_replacement = progress.iter().any(is_stalled)
                && (kind.get_fallback_reason().is_some()
                    || self.select_solver_kind(at, point_count, Some(kind))?.is_some());
            if needs_replacement
                || progress.iter().any(|progress| progress.has_diverged(request.tolerance))
            {
                // A dual iterate that is far from the optimum is a worse start than none.
                self.drop_solver(|index| {
                    let report = &progress[index].report;
                    !progress[index].has_diverged(request.tolerance)
                        && (kind.is_primal()
                            || report.gap < MAX_WARM_START_RELATIVE_GAP * report.objective)
                });
            }
            if !needs_replacement {
                break;
            }
            if let Some(reason) = kind.get_fallback_reason() {
                return self.build_point_results(at, progress, reason);
            }
            stalled = Some(kind);
            progress
                .iter_mut()
                .filter(|progress| is_stalled(progress))
                .for_each(|progress| progress.stop_reason = None);
        }
        ensure!(
            progress.iter().all(|progress| !progress.best.is_empty()),
            "{}",
            format_overflow_error(at)
        );
        self.build_point_results(at, progress, "")
    }

    fn select_solver_kind(
        &self,
        at: Regularization,
        point_count: Option<usize>,
        stalled: Option<SolverKind>,
    ) -> Result<Option<SolverKind>> {
        let FitContext { job, scalar_problem, ref options, .. } = self.context;
        select_solver(SelectionInputs {
            job,
            scalar_problem,
            options,
            at,
            point_count,
            start: self.starts[0].as_ref(),
            stalled,
        })
    }

    /// Before a new solver: finds a start for a block that has none, if that is cheap.
    fn prepare_start(
        &mut self,
        kind: SolverKind,
        at: Regularization,
        monitor: &Monitor,
    ) -> Result<()> {
        self.last_objective = None;
        if let (SolverKind::Block, Some(problem), None) =
            (kind, self.context.scalar_problem, &self.starts[0])
        {
            self.starts[0] = fit_subsample(problem, at, &self.context.options, monitor)?;
        }
        Ok(())
    }

    /// A subproblem that has no model gets a fallback for this `reason`.
    fn build_point_results(
        &self,
        at: Regularization,
        progress: Vec<SubproblemProgress>,
        reason: &'static str,
    ) -> Result<Vec<PointResult>> {
        let accepted_gap = self.context.get_accepted_gap();
        let build_result =
            |SubproblemProgress { mut best, iterations, solving_time, screening_time, .. }| {
                let Some(Outcome { model, .. }) = best.first_mut() else {
                    return Ok(PointResult::Fallback { reason, iterations });
                };
                (model.iterations, model.solving_time, model.screening_time) =
                    (iterations, solving_time, screening_time);
                for Outcome { model, .. } in &mut best {
                    model.converged = model.gap <= accepted_gap;
                    ensure!(model.is_finite(), "{}", format_overflow_error(at));
                }
                Ok(PointResult::Solved(best))
            };
        progress.into_iter().map(build_result).collect()
    }

    /// Solves the steps that lead to `request.at` inexactly, with up to half of the iterations.
    fn run_continuation(
        &mut self,
        driver: &mut Driver,
        request: PointRequest,
        total: &mut SubproblemProgress,
    ) -> Result<()> {
        let alphas = driver.solver.list_continuation_alphas(request.at);
        let reserved_iterations = total.count_remaining_iterations() / 2;
        for (index, &alpha) in alphas.iter().enumerate() {
            let step_count = alphas.len() - index;
            let objective =
                self.last_objective.unwrap_or_else(|| self.context.get_reference_objective());
            let step = PointRequest {
                at: Regularization { alpha, ..request.at },
                point_count: request.point_count + step_count,
                tolerance: Tolerance::absolute(
                    request.tolerance.absolute_gap.max(INEXACT_RELATIVE_GAP * objective),
                ),
                polishes: false,
                retention: ModelRetention::None,
                ..request
            };
            let max_iterations =
                (total.count_remaining_iterations() - reserved_iterations) / step_count;
            let mut progress = [SubproblemProgress::new(0, max_iterations)];
            driver.solve_point(step, &mut progress)?;
            let [progress] = progress;
            self.last_objective = Some(progress.report.objective);
            total.iterations += progress.iterations;
            total.solving_time += progress.solving_time;
            total.screening_time += progress.screening_time;
            // The later steps are no better conditioned, and would stall too.
            if progress.stop_reason == Some(StopReason::Stalled) {
                break;
            }
        }
        Ok(())
    }
}

fn format_overflow_error(Regularization { alpha, beta }: Regularization) -> String {
    format!(
        "the model at alpha={alpha:e}, beta={beta:e} overflows: use larger penalties, or rescale X and y"
    )
}

/// With far more rows than features: the model of a random subsample. From that, Newton's method needs
/// only its last few steps on all of them.
fn fit_subsample(
    problem: &Problem,
    at: Regularization,
    options: &Options,
    monitor: &Monitor,
) -> Result<Option<WarmStart>> {
    let dataset = problem.dataset;
    let row_count = problem.samples.len() / SUBSAMPLING_FACTOR;
    let is_tall =
        row_count >= MIN_ROWS_PER_FEATURE * dataset.n_features().max(MIN_ROWS_PER_FEATURE);
    let is_far =
        at.is_strongly_convex() && at.alpha < problem.alpha_max(at.beta) / MAX_CONTINUATION_RATIO;
    let scaled = Regularization { alpha: at.alpha * problem.units.score_scale, ..at };
    if !(is_tall && is_far && prefers_cold_newton(problem, scaled, options)) {
        return Ok(None);
    }
    let _reserved = dataset.reserve_for_problem()?;
    let mut rng = fastrand::Rng::with_seed(options.seed);
    let samples: Vec<u32> = (0..row_count)
        .map(|k| (k * SUBSAMPLING_FACTOR + rng.usize(..SUBSAMPLING_FACTOR)) as u32)
        .collect();
    let subsample =
        dataset.select_rows(gather(&dataset.rows, &samples), &gather(&dataset.weights, &samples));
    let Some(subsample) = problem.restrict_to(&subsample) else { return Ok(None) };
    let inexact = Options {
        tol: INEXACT_RELATIVE_GAP,
        max_iter: options.max_iter.min(MAX_INEXACT_ITERATIONS),
        screening: options.screening,
        seed: options.seed,
        ..Options::default()
    };
    let (features, coefs) = PathFitter::new_scalar(&subsample, inexact, None)
        .fit_without_logging(at, monitor)?
        .weights
        .into_raw_storage();
    Ok(Some(WarmStart { features, coefs, ..WarmStart::default() }))
}

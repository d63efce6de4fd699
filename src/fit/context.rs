//! What stays the same along a path: the subproblems, the options and the accuracy. From these follow
//! the checks, the solver, the tolerance and the log line of each point.

use super::aggregated_scales::resolve_zero_alpha;
use super::checks::{check_point, check_solvable};
use super::driver::{ModelRetention, PointRequest};
use super::job::Job;
use super::select::{SolverKind, is_polished, select_batch_solver};
use crate::duality::Tolerance;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::Problem;
use crate::settings::AMORTIZATION_MODELS;
use crate::solver::block::{BlockSolver, SifsSolver};
use crate::solver::full::FullSolver;
use crate::solver::gram::GramSolver;
use crate::solver::kernel_ridge::KernelRidgeSolver;
use crate::solver::lanes::{LaneJob, LaneSolver};
use crate::solver::owlqn::OwlQnSolver;
use crate::solver::{AccuracyMode, Options, Outcome, ReducedSolver, Solver, WarmStart};

const NEEDS_JOB: &str = "a context with no scalar problem has a job";

pub struct FitContext<'a> {
    /// `None` for a scalar problem that is in no batch.
    pub job: Option<Job<'a>>,
    /// That of the first subproblem, unless the solvers work from sums over the rows.
    pub scalar_problem: Option<&'a Problem<'a>>,
    pub options: Options,
    pub mode: AccuracyMode,
}

impl<'a> FitContext<'a> {
    /// The gap at which a model counts as converged, even if the driver aimed lower.
    pub fn get_accepted_gap(&self) -> f64 {
        let tol = match self.mode {
            AccuracyMode::Certified => self.options.tol,
            AccuracyMode::Ranking { tolerance, .. } => tolerance.absolute_gap,
        };
        tol * self.get_reference_objective()
    }

    fn get_batch_solver(&self) -> Option<SolverKind> {
        self.job.and_then(|job| select_batch_solver(job.inputs, job.scalar_reason).ok())
    }

    /// The penalties to solve at, or `None` if each subproblem must check them for itself.
    pub fn check_penalties(
        &self,
        at: Regularization,
        monitor: &Monitor,
    ) -> Result<Option<Regularization>> {
        match (self.job, self.scalar_problem) {
            (_, Some(problem)) if self.get_batch_solver().is_some() => Ok(check_solvable(
                &problem.dataset.penalty,
                at,
                problem.units.score_scale,
                &self.options,
            )
            .ok()
            .map(|()| at)),
            (_, Some(problem)) => {
                check_point(problem, at.alpha, at.beta, &self.options).map(|()| Some(at))
            }
            (job, None) => {
                resolve_zero_alpha(job.expect(NEEDS_JOB).inputs.problems, at, monitor).map(Some)
            }
        }
    }

    /// The inner error says why the solver cannot take this point after all.
    pub fn build_solver(
        &self,
        kind: SolverKind,
        at: Regularization,
        starts: &[Option<WarmStart>],
    ) -> Result<std::result::Result<Box<dyn ReducedSolver + 'a>, &'static str>> {
        let get_job = || self.job.expect(NEEDS_JOB);
        let get_problem = || self.scalar_problem.expect("a scalar solver has a scalar problem");
        let options = self.options.clone();
        let start = starts[0].as_ref();
        Ok(Ok(match kind {
            SolverKind::Full(method) => {
                Box::new(FullSolver::new(get_problem(), method, at, start.cloned(), options))
            }
            SolverKind::Block => Box::new(BlockSolver::new(get_problem(), at, start, options)?),
            SolverKind::Sifs => Box::new(SifsSolver::new(get_problem(), at, start, options)?),
            SolverKind::Gram => {
                let Job { inputs, subproblems, .. } = get_job();
                let subset = inputs.problems.subsets()[subproblems[0].subset];
                let certified = self.mode.is_certified().then(|| (get_problem(), options));
                Box::new(GramSolver::new(subset, at, start, certified))
            }
            SolverKind::KernelRidge => {
                let Job { inputs, subproblems, .. } = get_job();
                let subsets = inputs.problems.subsets();
                Box::new(KernelRidgeSolver::new(subsets, subproblems, at, self.mode, options))
            }
            SolverKind::Lanes => {
                let Job { inputs, subproblems, scalar_problems, .. } = get_job();
                let job = LaneJob {
                    inputs: inputs.lanes.as_ref().expect("they were selected"),
                    subsets: inputs.problems.subsets(),
                    subproblems,
                    problems: scalar_problems,
                    options: inputs.options,
                    mode: self.mode,
                };
                return Ok(LaneSolver::new(job, at, starts)?
                    .map(|solver| Box::new(solver) as Box<dyn ReducedSolver>));
            }
            SolverKind::OwlQn | SolverKind::Newton => {
                let Job { inputs, subproblems, .. } = get_job();
                let shared = (inputs.problems, &inputs.row_space);
                let solver = OwlQnSolver::new(shared, subproblems, starts, self.mode, &options)?;
                Box::new(if kind == SolverKind::Newton {
                    solver.with_newton_steps()
                } else {
                    solver
                })
            }
        }))
    }

    /// The objective to which `tol` is relative.
    pub fn get_reference_objective(&self) -> f64 {
        match self.scalar_problem {
            Some(problem) => problem.get_reference_objective(),
            None => self.job.expect(NEEDS_JOB).inputs.problems.statistics().reference_objective,
        }
    }

    pub fn build_request<'m>(
        &self,
        kind: SolverKind,
        at: Regularization,
        point_count: Option<usize>,
        monitor: &'m Monitor,
    ) -> PointRequest<'m> {
        let options = &self.options;
        let is_small = match self.scalar_problem {
            Some(problem) => {
                matches!(kind, SolverKind::Block | SolverKind::Sifs) && problem.is_small()
            }
            None => {
                let problems = self.job.expect(NEEDS_JOB).inputs.problems;
                problems.statistics().is_small
                    && (self.mode.is_certified()
                        || problems.has_cheap_newton_steps(problems.n_features()))
            }
        };
        let reference = self.get_reference_objective();
        let tolerance = match self.mode {
            AccuracyMode::Certified => options.compute_tolerance(reference),
            // On a small problem, solving to the final model's tolerance costs nothing more.
            AccuracyMode::Ranking { tolerance, .. } => {
                let tol = if is_small {
                    options.tol.min(tolerance.absolute_gap)
                } else {
                    tolerance.absolute_gap
                };
                Tolerance { absolute_gap: tol * reference, ..tolerance }
            }
        };
        let has_exact_steps = options.solver == Solver::Auto
            && self
                .scalar_problem
                .map_or(self.mode.is_certified(), |problem| is_polished(problem, self.mode));
        PointRequest {
            at,
            point_count: point_count.unwrap_or(AMORTIZATION_MODELS),
            tolerance,
            polishes: options.polish && is_small && has_exact_steps,
            retention: if kind.get_fallback_reason().is_some() || kind.is_direct() {
                ModelRetention::Last
            } else {
                ModelRetention::Best
            },
            is_ranking: !self.mode.is_certified(),
            monitor,
        }
    }

    pub fn format_log_line(
        &self,
        kind: Option<SolverKind>,
        at: Regularization,
        Outcome { model, summary }: &Outcome,
    ) -> String {
        let solver = match self
            .job
            .map(|job| (job.inputs.problems, select_batch_solver(job.inputs, job.scalar_reason)))
        {
            _ if kind == Some(SolverKind::Gram) => "gram".to_string(),
            _ if kind == Some(SolverKind::KernelRidge) => "kernel".to_string(),
            None => "scalar".to_string(),
            Some((_, Err(reason))) => format!("scalar ({reason})"),
            Some((_, Ok(SolverKind::Lanes))) => "lanes".to_string(),
            Some((problems, Ok(_))) => {
                format!("owlqn (required by {})", problems.as_scalar().err().unwrap_or_default())
            }
        };
        let passes = match self.scalar_problem {
            Some(problem) => problem.dataset.entries_to_passes(model.entries_read),
            None => {
                let statistics = self.job.expect(NEEDS_JOB).inputs.problems.statistics();
                model.entries_read as f64
                    / (statistics.pass_cost.n_rows
                        * statistics.moments.densities.iter().sum::<f64>())
                    .max(1.0)
            }
        };
        let count_bits =
            |support: &[u8]| support.iter().map(|bits| bits.count_ones() as usize).sum();
        let nonzero_count =
            summary.as_ref().map_or(model.weights.nnz(), |summary| count_bits(&summary.support));
        format!(
            "model: beta={:.3e} alpha={:.3e} nonzero={nonzero_count} iterations={} passes={passes:.1} gap={:.2e} solver={solver}",
            at.beta, at.alpha, model.iterations, model.gap,
        )
    }
}

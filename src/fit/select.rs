//! The choice of a solver.
//!
//! Invariant: it depends on the data alone, and only affects speed.

use super::job::{BatchInputs, DirectSolver, Job};
use crate::data::ALL_ROWS;
use crate::error::{Result, ensure};
use crate::loss::SampleLoss;
use crate::loss::in_lanes::LaneLoss;
use crate::memory::size_of_vectors;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{Problem, ProblemSet, Targets, WeightedSubset};
use crate::settings::{AMORTIZATION_MODELS, MAX_GRAM_SIZE, MAX_IN_PLACE_EPOCHS};
use crate::solver::full::FullMethod;
use crate::solver::lanes::LaneInputs;
use crate::solver::owlqn::RowSpaceCache;
use crate::solver::{AccuracyMode, Options, Screening, Solver, WarmStart, estimate_gram_epochs};

/// The minimum ratio of rows to columns at which least squares is solved from covariances.
const MIN_ROWS_PER_COLUMN: usize = 8;
/// A search may spend this many times as much on second moments as a single fit.
const MAX_SHARING_FACTOR: usize = 2;
/// The memory limit for the covariances or kernel matrices of all the folds.
const MAX_COVARIANCE_BYTES: usize = 1 << 28;
/// Below this, single precision cannot be trusted to measure a gap.
const MIN_LANE_RANKING_GAP: f64 = 1e-5;

#[derive(Clone, Copy, PartialEq)]
pub enum SolverKind {
    Gram,
    KernelRidge,
    Lanes,
    OwlQn,
    /// [`Self::OwlQn`] with Newton steps only.
    Newton,
    Full(FullMethod),
    Block,
    Sifs,
}

impl SolverKind {
    /// If its replacement needs other inputs, so that the batch must make a new job: what the log
    /// gives as the reason.
    pub fn get_fallback_reason(self) -> Option<&'static str> {
        (self == Self::Lanes).then_some("lanes converged too slowly")
    }

    /// Whether it solves least squares from second moments, which rounding can make too inexact.
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Gram | Self::KernelRidge)
    }

    /// Whether its iterate is a useful start even if it is far from the optimum.
    pub fn is_primal(self) -> bool {
        matches!(self, Self::Gram | Self::OwlQn | Self::Newton | Self::Block | Self::Sifs)
    }
}

/// What the choice depends on.
#[derive(Clone, Copy)]
pub struct SelectionInputs<'a> {
    /// `None` for a scalar problem that is in no batch.
    pub job: Option<Job<'a>>,
    pub scalar_problem: Option<&'a Problem<'a>>,
    pub options: &'a Options,
    pub at: Regularization,
    /// The number of this point and of those that will follow at its `β`, if that is known.
    pub point_count: Option<usize>,
    pub start: Option<&'a WarmStart>,
    /// The solver that has just stalled at this point.
    pub stalled: Option<SolverKind>,
}

/// The fastest solver that takes the problem, or `None` if the one that stalled has no replacement.
pub fn select_solver(inputs: SelectionInputs) -> Result<Option<SolverKind>> {
    use SolverKind::{Block, Full, Gram, KernelRidge, Newton, OwlQn, Sifs};
    let SelectionInputs { job, options, at, point_count, start, stalled, .. } = inputs;
    match stalled {
        None => match job.and_then(|job| job.inputs.direct_solver) {
            Some(DirectSolver::Gram) => return Ok(Some(Gram)),
            Some(DirectSolver::KernelRidge) if at.beta == 0.0 => return Ok(Some(KernelRidge)),
            _ => {}
        },
        Some(Gram | KernelRidge | Full(FullMethod::InPlaceCd | FullMethod::JointCd)) => {}
        Some(OwlQn) => return Ok(Some(Newton)),
        Some(Block | Sifs) => return Ok(Some(Full(FullMethod::Null))),
        Some(_) => return Ok(None),
    }
    if let Some(Ok(kind)) = job.map(|job| select_batch_solver(job.inputs, job.scalar_reason)) {
        return Ok(Some(kind));
    }
    let Some(problem) = inputs.scalar_problem else { return Ok(None) };
    if let Some(score) = problem.constant_score {
        return Ok(Some(Full(FullMethod::Constant(score))));
    }
    // On a long path a block is faster, as it extrapolates its starts and keeps its Gram matrices.
    let is_short = point_count.is_some_and(|count| count < AMORTIZATION_MODELS);
    let can_skip_block = is_short
        && stalled.is_none()
        && options.screening == Screening::Auto
        && at.is_strongly_convex()
        && !problem.is_small();
    if can_skip_block {
        // The caller's coefficients are of no use to a dual method.
        let is_joint =
            problem.dataset.is_joint() && start.is_none_or(|start| !start.duals.is_empty());
        let has_cheap_gram = || {
            options.solver == Solver::Auto
                && estimate_gram_epochs(problem) < 0.5 * MAX_IN_PLACE_EPOCHS as f64
        };
        let is_single_fit = point_count == Some(1)
            && start.is_none()
            && problem.dataset.has_only_penalized_columns();
        if (is_joint || (is_single_fit && !has_cheap_gram())) && needs_most_columns(problem, at)? {
            return Ok(Some(Full(if is_joint {
                FullMethod::JointCd
            } else {
                FullMethod::InPlaceCd
            })));
        }
    }
    problem.load_null_statistics()?;
    Ok(Some(match options.screening {
        _ if problem.alpha_max(at.beta) == 0.0 => Full(FullMethod::OptimalNull),
        Screening::Auto | Screening::None => Block,
        Screening::Sifs(_) | Screening::Only(_) => Sifs,
    }))
}

/// The part of [`select_solver`] that holds for every point, and so decides how a batch groups its
/// subproblems. The error says why each is solved by itself, as a scalar problem.
pub fn select_batch_solver(
    inputs: &BatchInputs,
    scalar_reason: Option<&'static str>,
) -> std::result::Result<SolverKind, &'static str> {
    match (scalar_reason, &inputs.lanes) {
        _ if inputs.problems.as_scalar().is_err() => Ok(SolverKind::OwlQn),
        (Some(reason), _) | (None, &Err(reason)) => Err(reason),
        (None, Ok(_)) => Ok(SolverKind::Lanes),
    }
}

/// The inputs of the fastest solver for a whole batch. A `scalar_reason` says why each subproblem
/// should be solved by itself.
pub fn prepare_batch<'a>(
    problems: &'a ProblemSet<'a>,
    options: &'a Options,
    mode: AccuracyMode,
    scalar_reason: Option<&'static str>,
    monitor: &Monitor,
) -> Result<BatchInputs<'a>> {
    check_batch_options(problems, options)?;
    let subsets = problems.subsets();
    let direct_solver = match mode.is_certified() {
        true => None,
        false => prepare_direct_solver(problems, options, monitor)?,
    };
    let lanes = if direct_solver == Some(DirectSolver::Gram) {
        Err("covariances lack the precision for this point")
    } else if let Some(reason) = scalar_reason.or(problems.as_scalar().err()) {
        Err(reason)
    } else {
        let first_problem = subsets[ALL_ROWS].load_problem(0)?;
        match find_unsupported_lane_reason(&first_problem, options, mode) {
            Some(reason) => Err(reason),
            None => LaneInputs::new(&first_problem, subsets, options, mode)?,
        }
    };
    Ok(BatchInputs { problems, options, direct_solver, lanes, row_space: RowSpaceCache::default() })
}

/// Rejects options that the solver of a non-scalar problem lacks, and loads its statistics.
fn check_batch_options(problems: &ProblemSet, options: &Options) -> Result<()> {
    options.validate()?;
    let Err(option) = problems.as_scalar() else { return Ok(()) };
    if !problems.subsets().is_empty() {
        ensure!(
            matches!(options.screening, Screening::Auto | Screening::None),
            "the paper's screening rules are not supported with {option}; use screening='auto'"
        );
        ensure!(
            options.solver == Solver::Auto,
            "solver='dual_cd' is not supported with {option}; use solver='auto'"
        );
    }
    problems.load_statistics().map(drop)
}

/// The direct solver of least squares that is to be tried first, if any is fast. It does not suit a
/// certified path, since each of its certificates reads all the columns.
pub fn prepare_direct_solver(
    problems: &ProblemSet,
    options: &Options,
    monitor: &Monitor,
) -> Result<Option<DirectSolver>> {
    let Some(&full) = problems.subsets().first() else { return Ok(None) };
    let Targets::Single(targets @ [_, ..]) = full.task.targets else { return Ok(None) };
    if !full.task.objective.loss.is_quadratic()
        || (options.screening, options.solver) != (Screening::Auto, Solver::Auto)
    {
        return Ok(None);
    }
    let subsets = problems.subsets();
    let dataset = full.dataset;
    let (row_count, column_count) = dataset.matrix.shape();
    // Folds share the work of reading the matrix.
    let is_cheap = estimate_gram_epochs(&*full.load_problem(0)?)
        <= (MAX_IN_PLACE_EPOCHS * subsets.len().min(MAX_SHARING_FACTOR)) as f64;
    let is_tall = MIN_ROWS_PER_COLUMN * column_count <= dataset.rows.len()
        && WeightedSubset::estimate_covariance_bytes(subsets) <= MAX_COVARIANCE_BYTES;
    if is_tall && (is_cheap || full.covariances.get().is_some()) {
        WeightedSubset::load_covariances(subsets, targets, monitor)?;
        return Ok(Some(DirectSolver::Gram));
    }
    let is_wide = row_count <= column_count.min(MAX_GRAM_SIZE)
        && size_of_vectors(subsets.len() * row_count, row_count) <= MAX_COVARIANCE_BYTES
        && problems.as_scalar().is_ok()
        && dataset.matrix.is_dense()
        && dataset.has_only_penalized_columns();
    Ok((is_cheap && is_wide).then_some(DirectSolver::KernelRidge))
}

/// Why lanes cannot solve problems like this one, or would be slow.
fn find_unsupported_lane_reason(
    problem: &Problem,
    options: &Options,
    mode: AccuracyMode,
) -> Option<&'static str> {
    let is_tolerance_tiny = matches!(mode, AccuracyMode::Ranking { tolerance, .. } if tolerance.absolute_gap < MIN_LANE_RANKING_GAP);
    find_first_reason([
        (is_tolerance_tiny, "cv_tol is too small for lanes"),
        (problem.dataset.is_joint(), "lanes do not support the joint SVM"),
        (options.screening != Screening::Auto, "lanes require screening='auto'"),
        (LaneLoss::new(problem.samples.loss).is_none(), "lanes do not support this loss"),
        (is_polished(problem, mode), "a small problem is polished by Newton steps"),
    ])
}

/// Whether a model is solved past its tolerance. Folds are only if a few Newton steps make them
/// exact, which is so if the loss is piecewise quadratic.
pub fn is_polished(problem: &Problem, mode: AccuracyMode) -> bool {
    problem.is_small()
        && (mode.is_certified() || problem.samples.loss.as_quadratic_dual().is_some())
}

fn find_first_reason<const N: usize>(reasons: [(bool, &'static str); N]) -> Option<&'static str> {
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
}

/// Why lanes should not be prepared for certified models at these `points`.
pub fn find_lane_exclusion_reason(
    problems: &ProblemSet,
    points: &[Regularization],
    options: &Options,
) -> Option<&'static str> {
    let full = problems.subsets().first()?;
    find_first_reason([
        (!full.has_classes(), "one problem cannot fill lanes"),
        (points.len() > 1, "a path is faster by warm starts than in lanes"),
        (!points[0].is_strongly_convex(), "lanes cannot certify alpha=0"),
        (!full.dataset.has_only_penalized_columns(), "lanes cannot certify unpenalized columns"),
        (options.keep_dual, "lanes keep no duals"),
    ])
}

/// Whether the features that violate their KKT conditions at the null model hold most of the entries.
fn needs_most_columns(problem: &Problem, at: Regularization) -> Result<bool> {
    if at.beta == 0.0 {
        return Ok(true);
    }
    problem.load_null_statistics()?;
    let dataset = problem.dataset;
    let columns =
        problem.get_null_correlations().values.iter().zip(&dataset.penalty.l1).enumerate();
    let violators = columns.filter(|&(_, (&v, &l1))| at.exceeds_threshold(v, l1));
    let entry_count: f64 = violators.map(|(j, _)| dataset.get_nonzero_count(j)).sum();
    Ok(entry_count > 0.5 * dataset.matrix.estimate_entry_count(problem.samples.len()) as f64)
}

//! Folds, classes and labels are subproblems of one batch over one matrix. A caller requests segments
//! of a path. The batch groups the subproblems into jobs, runs those in parallel, and makes new jobs
//! for the subproblems whose solver must be replaced.
//!
//! Invariant: the grouping depends on the data alone, and a job depends only on the jobs of earlier
//! calls. So no result depends on the threads.

use std::collections::HashMap;
use std::time::Instant;

use super::job::{BatchInputs, Job};
use super::lockstep::run_in_lockstep;
use super::nearest_start::find_nearer_start;
use super::path::{PathFitter, PointResult};
use super::select::{SolverKind, prepare_batch, select_batch_solver};
use crate::data::{ALL_ROWS, Subproblem};
use crate::error::Result;
use crate::linalg::lanes::LANE_COUNT;
use crate::linalg::maybe_owned::MaybeOwned;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{Problem, ProblemSet};
use crate::schedule::{MemoryEstimate, schedule};
use crate::settings::MAX_CONTINUATION_RATIO;
use crate::solver::block::{bound_peak_bytes, estimate_peak_bytes};
use crate::solver::owlqn::OwlQnSolver;
use crate::solver::{AccuracyMode, Options, Outcome, WarmStart};
use crate::trace;

/// The memory for all the stored warm starts. The classes beyond it start cold.
const WARM_START_BYTES: usize = 1 << 28;
/// Lanes are no longer tried after this many segments in a row on which they finished no point.
const MAX_LANE_FAILURES: usize = 2;

/// Points that one job takes in turn. It is fastest while `β` stays the same and `α` falls.
#[derive(Clone, PartialEq)]
pub struct PathSegment {
    /// A segment starts from the last models of the previous one that had this id. Segments that are
    /// requested together have different ids.
    pub warm_start_id: Option<usize>,
    pub points: Vec<Regularization>,
}

/// A point of a segment.
#[derive(Clone, Copy)]
pub struct PointIndex {
    pub segment: usize,
    pub point: usize,
}

/// Takes the outcomes of a subproblem as they come, on any thread and in any order.
pub type OutcomeCallback<'a> =
    &'a (dyn Fn(PointIndex, Subproblem, Vec<Outcome>) -> Result<()> + Sync);

/// A subproblem under a `warm_start_id`.
type WarmStartKey = (usize, Subproblem);

pub type WarmStarts = HashMap<WarmStartKey, WarmStart>;

/// A subproblem's first unsolved point, why it left its job there, and the iterations spent on it.
#[derive(Clone, Copy)]
struct ResumeState {
    point: usize,
    reason: &'static str,
    iterations: usize,
}

pub struct Batch<'a> {
    pub(super) inputs: BatchInputs<'a>,
    /// The indices of the weighted subsets that are solved.
    subsets: Vec<usize>,
    pub(super) monitor: &'a Monitor,
    pub(super) warm_starts: WarmStarts,
    warm_start_id_count: usize,
    /// By the first subproblem of each job.
    lane_failure_counts: HashMap<WarmStartKey, usize>,
}

/// Some subproblems, and a segment from one of its points on.
struct PendingJob {
    first: PointIndex,
    subproblems: Vec<Subproblem>,
    starts: Vec<Option<WarmStart>>,
    scalar_reason: Option<&'static str>,
    spent_iterations: usize,
}

#[derive(Default)]
struct JobResult {
    warm_starts: Vec<(WarmStartKey, WarmStart)>,
    /// For a job in lanes, whether it failed at its first point.
    lane_failure: Option<(WarmStartKey, bool)>,
    fallbacks: Vec<PendingJob>,
    entries_read: usize,
}

impl<'a> Batch<'a> {
    /// The subproblems of some `subsets`. A `scalar_reason` says why each should be solved by itself.
    pub fn new(
        problems: &'a ProblemSet<'a>,
        subsets: Vec<usize>,
        options: &'a Options,
        mode: AccuracyMode,
        scalar_reason: Option<&'static str>,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        Ok(Self {
            inputs: prepare_batch(problems, options, mode, scalar_reason, monitor)?,
            subsets,
            monitor,
            warm_starts: HashMap::new(),
            warm_start_id_count: 1,
            lane_failure_counts: HashMap::new(),
        })
    }

    /// Solves every subproblem at every point of the `segments`.
    pub(super) fn solve(
        &mut self,
        segments: &[PathSegment],
        mode: AccuracyMode,
        on_outcome: OutcomeCallback,
    ) -> Result<()> {
        let ids = segments.iter().filter_map(|segment| segment.warm_start_id);
        self.warm_start_id_count = ids.map(|id| id + 1).fold(self.warm_start_id_count, usize::max);
        if self.inputs.problems.as_scalar().is_err() {
            self.copy_nearer_starts(segments);
        }
        let mut jobs = Vec::new();
        for (index, segment) in segments.iter().enumerate() {
            for job in self.group_subproblems(index) {
                jobs.extend(self.add_warm_starts(job, segment));
            }
        }
        while !jobs.is_empty() {
            // The weakest penalties take longest, so they go first and the short jobs fill the gaps.
            let get_min_beta = |job: &PendingJob| {
                segments[job.first.segment].points.last().map_or(0.0, |at| at.beta)
            };
            jobs.sort_by(|a, b| get_min_beta(a).total_cmp(&get_min_beta(b)));
            let started = Instant::now();
            let pending = std::mem::take(&mut jobs);
            let run =
                |job: PendingJob| self.run_job(&segments[job.first.segment], job, mode, on_outcome);
            let results = if self.inputs.problems.subsets().is_empty() {
                let score_count =
                    pending[0].subproblems.iter().map(|subproblem| subproblem.n_scores).sum();
                run_in_lockstep(self.inputs.problems, pending, score_count, run)?
            } else {
                schedule(
                    pending,
                    self.get_matrix_bytes(),
                    |job, estimate| self.estimate_job_bytes(job, get_min_beta(job), mode, estimate),
                    run,
                )?
            };
            self.monitor.log(2, || {
                let work: Vec<usize> = results.iter().map(|result| result.entries_read).collect();
                format!("  jobs: seconds={:.6} entries={work:?}", started.elapsed().as_secs_f64())
            });
            for JobResult { warm_starts, lane_failure, fallbacks, .. } in results {
                self.warm_starts.extend(warm_starts);
                if let Some((key, has_failed)) = lane_failure {
                    let count = self.lane_failure_counts.entry(key).or_default();
                    *count = if has_failed { *count + 1 } else { 0 };
                }
                jobs.extend(fallbacks);
            }
        }
        Ok(())
    }

    /// Calls `body` with fitters for all the subproblems, for a caller who chooses each point from the
    /// last. The batch must have a `scalar_reason`, so that no fitter needs a fallback.
    pub fn with_fitters<T>(&self, body: impl FnOnce(&mut [PathFitter]) -> Result<T>) -> Result<T> {
        let jobs = self.group_subproblems(0);
        let loaded_problems: Vec<_> =
            jobs.iter().map(|job| self.build_scalar_problems(job)).collect::<Result<_>>()?;
        let scalar_problems: Vec<Vec<&Problem>> = loaded_problems
            .iter()
            .map(|loaded_problems| loaded_problems.iter().map(|problem| &**problem).collect())
            .collect();
        let mut fitters = Vec::new();
        for (pending, scalar_problems) in jobs.iter().zip(&scalar_problems) {
            let job = Job {
                inputs: &self.inputs,
                subproblems: &pending.subproblems,
                scalar_problems,
                scalar_reason: pending.scalar_reason,
            };
            fitters.push(PathFitter::new(job, AccuracyMode::Certified, pending.starts.clone()));
        }
        body(&mut fitters)
    }

    /// The memory of those fitters at `beta`.
    pub fn estimate_fitter_bytes(&self, beta: f64, estimate: MemoryEstimate) -> Result<usize> {
        let jobs = self.group_subproblems(0);
        Ok(jobs.len()
            * self.estimate_job_bytes(&jobs[0], beta, AccuracyMode::Certified, estimate)?)
    }

    pub(super) fn get_matrix_bytes(&self) -> usize {
        self.inputs
            .problems
            .subsets()
            .first()
            .map_or(0, |full| full.dataset.matrix.estimate_csr_bytes())
    }

    /// All the subproblems, in the groups that their first solver takes.
    fn group_subproblems(&self, segment: usize) -> Vec<PendingJob> {
        let problems = self.inputs.problems;
        let build_job = |subproblems: &[Subproblem], scalar_reason| PendingJob {
            first: PointIndex { segment, point: 0 },
            subproblems: subproblems.to_vec(),
            starts: vec![None; subproblems.len()],
            scalar_reason,
            spent_iterations: 0,
        };
        let kind = select_batch_solver(&self.inputs, None);
        let Ok(full) = problems.as_scalar() else {
            let all: Vec<Subproblem> =
                self.subsets.iter().flat_map(|&subset| problems.list_subproblems(subset)).collect();
            let group_size = match self.inputs.direct_solver {
                Some(_) => 1,
                None => problems.compute_subproblems_per_pass(all[0].n_scores),
            };
            return all.chunks(group_size).map(|group| build_job(group, None)).collect();
        };
        // Classes of similar size have similar numbers of active rows, and finish together.
        let mut classes = full.sort_classes_by_balance();
        classes.extend((0..full.len()).filter(|&class| full.get_constant_score(class).is_some()));
        let list_folds =
            |class| self.subsets.iter().map(move |&subset| Subproblem::new_scalar(subset, class));
        let mut in_lanes = Vec::new();
        let mut scalar_jobs = Vec::new();
        for subproblem in classes.into_iter().flat_map(list_folds) {
            let is_constant = problems.subsets()[subproblem.subset]
                .get_constant_score(subproblem.class)
                .is_some();
            match kind.err().or(is_constant.then_some("its labels are all the same")) {
                Some(reason) => scalar_jobs.push(build_job(&[subproblem], Some(reason))),
                None => in_lanes.push(subproblem),
            }
        }
        // The folds of one class share their working set and their active rows.
        let is_similar =
            |a: &Subproblem, b: &Subproblem| a.class == b.class || self.subsets.len() == 1;
        let groups = in_lanes.chunk_by(is_similar).flat_map(|group| group.chunks(LANE_COUNT));
        groups.map(|group| build_job(group, None)).chain(scalar_jobs).collect()
    }

    /// Replaces the starts of each segment by those of another id, where they are nearer.
    fn copy_nearer_starts(&mut self, segments: &[PathSegment]) {
        let problems = self.inputs.problems;
        let mut copies = Vec::new();
        for segment in segments {
            let (Some(id), Some(&at)) = (segment.warm_start_id, segment.points.first()) else {
                continue;
            };
            for subproblem in
                self.subsets.iter().flat_map(|&subset| problems.list_subproblems(subset))
            {
                let key = (id, subproblem);
                let nearer =
                    find_nearer_start(&self.warm_starts, self.warm_start_id_count, key, at);
                copies.extend(nearer.map(|start| (key, start.clone())));
            }
        }
        self.warm_starts.extend(copies);
    }

    /// Gives `job` the stored starts of its segment. It is split if lanes have failed too often there.
    fn add_warm_starts(&mut self, mut job: PendingJob, segment: &PathSegment) -> Vec<PendingJob> {
        let Some(id) = segment.warm_start_id else { return vec![job] };
        job.starts = job
            .subproblems
            .iter()
            .map(|&subproblem| self.warm_starts.remove(&(id, subproblem)))
            .collect();
        if self
            .lane_failure_counts
            .get(&(id, job.subproblems[0]))
            .is_none_or(|&count| count < MAX_LANE_FAILURES)
        {
            return vec![job];
        }
        let split = |(subproblem, start)| {
            PendingJob::new_fallback(job.first, subproblem, start, "lanes converged too slowly", 0)
        };
        job.subproblems.into_iter().zip(job.starts).map(split).collect()
    }

    fn estimate_job_bytes(
        &self,
        job: &PendingJob,
        beta: f64,
        mode: AccuracyMode,
        estimate: MemoryEstimate,
    ) -> Result<usize> {
        let BatchInputs { problems, options, lanes, .. } = &self.inputs;
        let first = job.subproblems[0];
        let subset = problems.subsets()[first.subset];
        Ok(match (select_batch_solver(&self.inputs, job.scalar_reason), lanes) {
            (Ok(SolverKind::Lanes), Ok(lanes)) => lanes.estimate_bytes(beta, mode),
            (Ok(_), _) => {
                let copy_bytes = if beta > 0.0 { self.get_matrix_bytes() / 2 } else { 0 };
                copy_bytes
                    + OwlQnSolver::estimate_bytes(problems, job.subproblems.len() * first.n_scores)
            }
            (Err(_), _) if estimate == MemoryEstimate::UpperBound => {
                bound_peak_bytes(subset.dataset)
            }
            (Err(_), _) => {
                let problem = subset.load_problem(first.class)?;
                problem.load_null_statistics()?;
                estimate_peak_bytes(&problem, beta, options)
            }
        })
    }

    /// The scalar problem of each class of `job`, if its solver reads any.
    fn build_scalar_problems(&self, job: &PendingJob) -> Result<Vec<MaybeOwned<'a, Problem<'a>>>> {
        let subsets = self.inputs.problems.subsets();
        let mut classes: Vec<usize> =
            job.subproblems.iter().map(|subproblem| subproblem.class).collect();
        classes.dedup();
        match select_batch_solver(&self.inputs, job.scalar_reason) {
            Ok(SolverKind::Lanes) => subsets[ALL_ROWS].load_problems(&classes),
            Err(_) => subsets[job.subproblems[0].subset].load_problems(&classes),
            Ok(_) => Ok(Vec::new()),
        }
    }

    /// The start of a subproblem at `at`: `stored`, or else the caller's coefficients.
    fn find_start(
        &self,
        subproblem: Subproblem,
        stored: Option<WarmStart>,
        at: Regularization,
        is_scalar: bool,
    ) -> Result<Option<WarmStart>> {
        let compute_ratio = |a: f64, b: f64| if a == b { 1.0 } else { (a / b).max(b / a) };
        // From further away, a scalar problem is solved faster by continuation.
        let is_near = |last: Regularization| {
            compute_ratio(at.alpha, last.alpha).max(compute_ratio(at.beta, last.beta))
                <= MAX_CONTINUATION_RATIO
        };
        match (
            stored.filter(|start| !is_scalar || start.at.is_none_or(is_near)),
            self.inputs.problems.subsets().get(subproblem.subset),
        ) {
            (None, Some(subset)) => {
                WarmStart::from_caller(subset.dataset, subset.initial_coefs, subproblem)
            }
            (start, _) => Ok(start),
        }
    }

    fn run_job(
        &self,
        segment: &PathSegment,
        pending: PendingJob,
        mode: AccuracyMode,
        on_outcome: OutcomeCallback,
    ) -> Result<JobResult> {
        self.monitor.check_cancelled()?;
        let read_before = trace::get_thread_read_count();
        let loaded_problems = self.build_scalar_problems(&pending)?;
        let PendingJob { first, subproblems, starts, scalar_reason, spent_iterations } = pending;
        let get_problem = |index: usize| {
            loaded_problems.get(index).or(loaded_problems.first()).map(|problem| &**problem)
        };
        let scalar_problems: Vec<&Problem> =
            (0..subproblems.len()).filter_map(get_problem).collect();
        let kind = select_batch_solver(&self.inputs, scalar_reason);
        assert!(
            kind != Ok(SolverKind::Lanes)
                || !matches!(mode, AccuracyMode::Certified)
                || subproblems.iter().all(|subproblem| subproblem.subset == ALL_ROWS),
            "lanes certify their models against all the rows, so a fold cannot be certified in lanes"
        );
        let find_start = |(&subproblem, stored)| {
            self.find_start(subproblem, stored, segment.points[first.point], kind.is_err())
        };
        let starts = subproblems.iter().zip(starts).map(find_start).collect::<Result<_>>()?;
        let job = Job {
            inputs: &self.inputs,
            subproblems: &subproblems,
            scalar_problems: &scalar_problems,
            scalar_reason,
        };
        let mut fitter = PathFitter::new(job, mode, starts);
        fitter.spent_iterations = spent_iterations;

        let reason = "lanes stalled on other subproblems";
        let mut states =
            vec![ResumeState { point: first.point, reason, iterations: 0 }; subproblems.len()];
        for (point, &at) in segment.points.iter().enumerate().skip(first.point) {
            let point_count =
                segment.points[point..].iter().take_while(|next| next.beta == at.beta).count();
            let results = fitter.fit_point(at, Some(point_count), self.monitor)?;
            for ((&subproblem, state), result) in subproblems.iter().zip(&mut states).zip(results) {
                match result {
                    PointResult::Solved(outcomes) => {
                        on_outcome(PointIndex { point, ..first }, subproblem, outcomes)?;
                        state.point += 1;
                    }
                    PointResult::Fallback { reason, iterations } => {
                        *state = ResumeState { point, reason, iterations }
                    }
                }
            }
            if states.iter().any(|state| state.point == point) {
                break;
            }
        }

        let mut result = JobResult::default();
        let min_next_point = states.iter().map(|state| state.point).min().unwrap_or(first.point);
        if let (Some(id), Ok(SolverKind::Lanes)) = (segment.warm_start_id, kind) {
            result.lane_failure = Some(((id, subproblems[0]), min_next_point == first.point));
        }
        let id = segment.warm_start_id.filter(|_| self.has_memory_for_start(subproblems[0]));
        if id.is_some() || min_next_point < segment.points.len() {
            for ((&subproblem, ResumeState { point, reason, iterations }), start) in
                subproblems.iter().zip(states).zip(fitter.into_warm_starts())
            {
                if point < segment.points.len() {
                    result.fallbacks.push(PendingJob::new_fallback(
                        PointIndex { point, ..first },
                        subproblem,
                        start,
                        reason,
                        iterations,
                    ));
                } else if let (Some(id), Some(start)) = (id, start) {
                    result.warm_starts.push(((id, subproblem), start));
                }
            }
        }
        Ok(JobResult {
            entries_read: trace::get_thread_read_count().wrapping_sub(read_before),
            ..result
        })
    }

    fn has_memory_for_start(&self, subproblem: Subproblem) -> bool {
        let Some(full) = self.inputs.problems.subsets().first() else { return true };
        let (row_count, column_count) = full.dataset.matrix.shape();
        let bytes_per_class =
            8 * (row_count + column_count) * self.subsets.len() * self.warm_start_id_count;
        subproblem.class < (WARM_START_BYTES / bytes_per_class).max(1)
    }
}

impl PendingJob {
    fn new_fallback(
        first: PointIndex,
        subproblem: Subproblem,
        start: Option<WarmStart>,
        reason: &'static str,
        spent_iterations: usize,
    ) -> Self {
        Self {
            first,
            subproblems: vec![subproblem],
            starts: vec![start],
            scalar_reason: Some(reason),
            spent_iterations,
        }
    }
}

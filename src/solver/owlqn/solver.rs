//! OWL-QN as a [`ReducedSolver`].

use super::certificate::Measurement;
use super::newton::NewtonPolicy;
use super::ridge::{RidgeSolver, RowSpaceCache};
use super::state::{DescentTarget, OwlQnState};
use crate::data::{ALL_ROWS, Data, Subproblem};
use crate::error::Result;
use crate::linalg::vector::{find_indices, gather};
use crate::matrix::Arithmetic;
use crate::memory::{Reservation, reserve_memory};
use crate::penalty::Regularization;
use crate::problem::ProblemSet;
use crate::settings::MAX_WORKING_SET_WORK_RATIO;
use crate::solver::criteria::StoppingCriteria;
use crate::solver::interface::{Candidates, GapReport, ReducedSolver, Status};
use crate::solver::model::{Model, Outcome};
use crate::solver::options::{AccuracyMode, Options, Screening};
use crate::solver::warm_start::WarmStart;

/// A descent aims for this fraction of the tolerance, since the true gap is a little above its estimate.
const TARGET_FRACTION: f64 = 0.7;
/// The fraction in single precision, where a failed certificate costs as much as several passes.
const SINGLE_PRECISION_TARGET_FRACTION: f64 = 0.5;
/// The fraction for a fold model of a small problem that has few features. Near `β_max` its whole
/// gain over the null model can be within the tolerance.
const CHEAP_TARGET_FRACTION: f64 = 1e-3;
/// The fraction when polishing.
const POLISHED_TARGET_FRACTION: f64 = 1e-8;
/// A new working set discards the L-BFGS history, so it must save this fraction of a pass.
const MIN_SAVING: f64 = 0.5;
/// On a cluster, a feature that the working set lacks costs several rounds, so the threshold for
/// entering it is lowered by this further factor.
const CLUSTER_THRESHOLD_FRACTION: f64 = 0.8;
/// How often the driver may look for a much smaller working set.
const PASSES_BETWEEN_PAUSES: usize = 8;
/// The memory for each coefficient: mostly the L-BFGS history.
const BYTES_PER_COEF: usize = 250;

pub struct OwlQnSolver<'a> {
    state: OwlQnState<'a>,
    ridge: RidgeSolver<'a>,
    allows_step_estimate: bool,
    /// One step says too little about which coefficients will end at 0.
    needs_exact_support: bool,
    is_certified: bool,
    keeps_duals: bool,
    uses_working_set: bool,
    /// The tolerance of the first call of `improve` at this point.
    first_tol: Option<f64>,
    /// The latest of each subproblem.
    measurements: Vec<Measurement>,
    _reserved: Reservation,
}

impl<'a> OwlQnSolver<'a> {
    pub fn new(
        (problems, row_space): (&'a ProblemSet<'a>, &'a RowSpaceCache),
        subproblems: &[Subproblem],
        starts: &[Option<WarmStart>],
        mode: AccuracyMode,
        options: &Options,
    ) -> Result<Self> {
        problems.load_statistics()?;
        let score_count = subproblems.iter().map(|subproblem| subproblem.n_scores).sum();
        let _reserved = reserve_memory(Self::estimate_bytes(problems, score_count))?;
        // Coupled classes and clusters have the most expensive passes. A gap that the caller has set is met exactly.
        let is_inexact = matches!(mode, AccuracyMode::Ranking { tolerance, .. } if tolerance.relative_gap.is_finite());
        let allows_step_estimate = is_inexact
            && (subproblems[0].n_scores > 1 || problems.has_latency())
            && !problems.has_cheap_newton_steps(problems.n_features());
        let state = OwlQnState {
            // On a cluster every pass has a latency, and this saves the certificate one.
            sums_projection_system: mode.is_certified() && problems.has_latency(),
            ..OwlQnState::new(problems, subproblems, starts, Regularization::lasso(0.0))
        };
        Ok(Self {
            state,
            ridge: RidgeSolver::new(row_space, subproblems.len()),
            allows_step_estimate,
            needs_exact_support: options.relax,
            is_certified: mode.is_certified(),
            keeps_duals: options.keep_dual,
            uses_working_set: options.screening != Screening::None,
            first_tol: None,
            measurements: vec![Measurement::default(); subproblems.len()],
            _reserved,
        })
    }

    /// Takes Newton steps in double precision, whatever they cost.
    pub fn with_newton_steps(mut self) -> Self {
        self.state.newton_policy = NewtonPolicy::Always;
        self.with_double_precision()
    }

    pub fn with_double_precision(mut self) -> Self {
        self.state.use_double_precision();
        self
    }

    /// The memory for subproblems that have `score_count` scores in all.
    pub fn estimate_bytes(problems: &ProblemSet, score_count: usize) -> usize {
        BYTES_PER_COEF * score_count * problems.n_features()
    }

    /// Takes a pass over all the features, for the dual norms of each latest model.
    fn measure_dual_norms(&mut self) -> Result<()> {
        let state = &mut self.state;
        let queries =
            (0..state.latest_models.len()).map(|index| state.build_query(index, &state.full_space));
        let sums = state.problems.evaluate(queries.collect(), state.arithmetic)?;
        for (index, mut sums) in sums.into_iter().enumerate() {
            state.store_sums(index, &sums);
            let correlations = state.full_space.take_correlations(&mut sums);
            let penalty = state.problems.build_penalty(state.subproblems[index].subset);
            state.latest_models[index].dual_norms = penalty.compute_dual_norms(&correlations);
        }
        Ok(())
    }

    /// A model for each score of subproblem `index`. Each has the full gap, and an equal part of the
    /// objective and of the counts.
    fn build_models(&self, index: usize) -> Result<Vec<Outcome>> {
        let state = &self.state;
        let problems = state.problems;
        let start = &state.latest_models[index];
        let subproblem = state.subproblems[index];
        let score_count = subproblem.n_scores;
        let Measurement { report, loss, counts, projection } = &self.measurements[index];
        let mut duals = match projection.clone().filter(|_| self.keeps_duals) {
            Some(projection) => problems.compute_duals(state.build_projected_query(
                index,
                &state.full_space,
                projection,
            ))?,
            None => Vec::new(),
        }
        .into_iter();
        // A softmax ignores a shift of all the intercepts, so they are reported with a mean of 0.
        let is_centered = problems.get_row_loss(subproblem).is_shift_invariant()
            && problems.statistics().has_intercept;
        let mean = if is_centered {
            start.intercepts.iter().sum::<f64>() / score_count as f64
        } else {
            0.0
        };
        let build_model = |score: usize| {
            // Integers that add up to the total over the scores.
            let split_count = |total: f64| (total as usize + score) / score_count;
            let weights = start.to_sparse(score, problems.n_features());
            let objective = report.objective / score_count as f64;
            Outcome::from(Model {
                loss: loss / score_count as f64,
                duals: duals.next(),
                screened_features: problems.n_features() - state.working_space.features.len(),
                screened_zero: split_count(counts.zero_count),
                samples_at_bound: split_count(counts.at_bound_count),
                ..Model::new(weights, start.intercepts[score] - mean, objective, report.gap)
            })
        };
        Ok((0..score_count).map(build_model).collect())
    }
}

impl ReducedSolver for OwlQnSolver<'_> {
    fn can_continue_to(&self, _: Regularization) -> bool {
        true
    }

    fn begin_point(&mut self, at: Regularization, _: usize) -> Result<()> {
        if at.beta > 0.0 && self.state.latest_models.iter().any(|start| start.dual_norms.is_empty())
        {
            self.measure_dual_norms()?;
        }
        let state = &mut self.state;
        state.at = at;
        state.uses_step_estimate =
            self.allows_step_estimate && (at.beta == 0.0 || !self.needs_exact_support);
        state.descents.iter_mut().for_each(|descent| descent.begin_point(at, &state.working_space));
        self.first_tol = None;
        Ok(())
    }

    fn list_candidates(&self) -> Option<Candidates> {
        let OwlQnState { problems, at, .. } = self.state;
        if at.beta == 0.0 || !self.uses_working_set {
            return None;
        }
        // Feature 0 is always required, so that the working set is never empty.
        let required = [&[0][..], &problems.get_penalty_scales(ALL_ROWS).unpenalized].concat();
        let fraction = if problems.has_latency() { CLUSTER_THRESHOLD_FRACTION } else { 1.0 };
        let at = Regularization { beta: fraction * at.beta, ..at };
        let mut result = Candidates { required, ..Candidates::default() };
        for (start, subproblem) in self.state.latest_models.iter().zip(&self.state.subproblems) {
            let by_feature =
                [&problems.get_penalty_scales(subproblem.subset).l1[..], &start.dual_norms];
            result.required.extend(&start.features);
            result.near_threshold.extend(find_indices(by_feature, move |[l1, dual_norm]| {
                at.is_near_threshold(dual_norm, l1)
            }));
        }
        Some(result)
    }

    fn estimate_pass_cost(&self, features: Option<&[u32]>) -> f64 {
        let problems = self.state.problems;
        let score_count = self.state.subproblems.iter().map(|subproblem| subproblem.n_scores).sum();
        let densities = &problems.statistics().moments.densities;
        match features {
            Some(features) => {
                problems.estimate_pass_work(&gather(densities, features), score_count)
            }
            None => problems.estimate_pass_work(densities, score_count),
        }
    }

    fn estimate_min_saving(&self) -> f64 {
        MIN_SAVING
    }

    fn load_working_set(&mut self, features: Option<Vec<u32>>) -> Result<Option<Vec<u32>>> {
        let latency = self.state.problems.statistics().pass_cost.latency;
        let saves_work = |features: &Vec<u32>| {
            self.estimate_pass_cost(Some(features)) - latency
                < MAX_WORKING_SET_WORK_RATIO * (self.estimate_pass_cost(None) - latency)
        };
        let features = features.filter(saves_work);
        self.state.load_features(features.as_deref())?;
        Ok(features)
    }

    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        let state = &mut self.state;
        let first_criteria = pending[0].1;
        if self.first_tol.is_none()
            && state.at.beta == 0.0
            && state.newton_policy != NewtonPolicy::Always
        {
            self.ridge.improve(state, first_criteria)?;
        }
        let first_tol = *self.first_tol.get_or_insert(first_criteria.tol);
        // An estimate that has been too low more than once is limited by single precision.
        if pending.iter().any(|(_, criteria)| criteria.retry_count > 1) {
            state.use_double_precision();
        }
        let is_single_precision = self.is_certified && state.arithmetic == Arithmetic::Fast;
        let build_target = |&(subproblem, criteria): &(usize, StoppingCriteria)| {
            let feature_count = state.latest_models[subproblem].features.len();
            let is_cheap = self.allows_step_estimate
                && state.at.beta > 0.0
                && state.problems.has_cheap_newton_steps(feature_count);
            let fraction = match criteria.polish {
                true => POLISHED_TARGET_FRACTION,
                false if is_cheap => CHEAP_TARGET_FRACTION,
                false if is_single_precision => SINGLE_PRECISION_TARGET_FRACTION,
                false => TARGET_FRACTION,
            };
            DescentTarget {
                subproblem,
                estimated_gap: criteria.tol.min(fraction * first_tol),
                max_iterations: criteria.max_iterations,
            }
        };
        let targets: Vec<DescentTarget> = pending.iter().map(build_target).collect();
        let max_passes = if state.at.beta > 0.0 { PASSES_BETWEEN_PAUSES } else { usize::MAX };
        let (iterations, is_paused) =
            state.run_descents(&targets, max_passes, first_criteria.monitor)?;
        let get_status = |target: &DescentTarget| match state.descents[target.subproblem]
            .is_stalled(Arithmetic::Exact)
        {
            _ if is_paused => Status::Paused,
            true => Status::Stalled,
            false => Status::Stopped,
        };
        Ok(iterations.into_iter().zip(targets.iter().map(get_status)).collect())
    }

    fn measure_gaps(&mut self, pending: &[usize], _: bool) -> Result<Vec<GapReport>> {
        let measurements = match self.is_certified {
            true => self.state.certify(pending)?,
            false => self.state.estimate_gaps(pending)?,
        };
        pending
            .iter()
            .zip(measurements)
            .for_each(|(&index, measurement)| self.measurements[index] = measurement);
        Ok(pending.iter().map(|&index| self.measurements[index].report.clone()).collect())
    }

    fn build_outcomes(&self, subproblems: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        subproblems.iter().map(|&index| self.build_models(index)).collect()
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        let add_duals = |(index, start): (usize, &WarmStart)| WarmStart {
            duals: self.ridge.get_duals(index).to_vec(),
            ..start.clone()
        };
        self.state.latest_models.iter().enumerate().map(add_duals).collect()
    }
}

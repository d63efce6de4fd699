//! The default solver for one scalar problem. Its block has all the samples and the features of the
//! driver's working set, and a lazy KKT check covers the other features.
//!
//! Invariant: the gap that it reports includes the exact term of every feature outside the block.

use super::continuation::{PathStart, list_continuation_alphas};
use super::history::{ModelHistory, PathModel};
use super::memory_estimate::estimate_peak_bytes;
use crate::duality::{CertifiedModel, Iterate, ReducedProblem};
use crate::error::Result;
use crate::linalg::vector::{dot, list_indices};
use crate::matrix::ABSENT;
use crate::memory::{Reservation, reserve_memory};
use crate::penalty::Regularization;
use crate::problem::Problem;
use crate::screening::kkt::{self, Candidate, KktCheck};
use crate::settings::{AMORTIZATION_MODELS, LOOP_OVERHEAD, MIN_WARM_START_BETA_RATIO};
use crate::solver::criteria::StoppingCriteria;
use crate::solver::interface::{Candidates, GapReport, ReducedSolver, Status, ViolationRanking};
use crate::solver::model::{Model, Outcome, ScalarIterate};
use crate::solver::options::{Options, Screening};
use crate::solver::proximal_point::ProximalPoint;
use crate::solver::warm_start::WarmStart;

/// A correlation is noisy, so a feature is near its threshold within this many standard errors.
const STANDARD_ERRORS: f64 = 0.8;
/// Features that add less than this fraction to a pass cost less to include than to check.
const NEGLIGIBLE_COST: f64 = 0.15;
/// A smaller block must save at least this fraction of a pass.
const MIN_SAVING: f64 = 0.3;
/// The passes that a new block costs: its copy, its norms and its Gram matrix.
const COPY_PASSES: f64 = 8.0;

pub struct BlockSolver<'a> {
    problem: &'a Problem<'a>,
    options: Options,
    /// This and `alpha_max` are in the solver's units. Before the first point, `α` is that of the start.
    at: Regularization,
    alpha_max: f64,
    /// The number of points that remain at this `β`.
    point_count: usize,
    /// The features that can have a coefficient at this `β`.
    candidates: Vec<Candidate>,
    /// Whether the path starts at `α = 0`, with no continuation to find the support first.
    ranks_candidates: bool,
    kkt: KktCheck,
    /// The term of the gap that the latest KKT check found.
    outside_gap: f64,
    /// `None` until a working set is loaded.
    iterate: Option<Iterate<'a>>,
    next_start: NextStart,
    /// Replaces the iterate as the result, if its duals are infeasible outside the block.
    certificate: Option<CertifiedModel>,
    inner_solver: ProximalPoint,
    history: ModelHistory,
    /// The work of the first solve at the last point.
    last_work: f64,
    /// Along a path in `β` at `α = 0`: the model at the previous `β`, and that `β`.
    previous_model: Option<(PathModel, f64)>,
    /// Along such a path, the next start is `last + factor·(last − point)`.
    extrapolation: Option<(PathModel, f64)>,
    _reserved: Reservation,
}

/// Where the next call of `improve` starts.
enum NextStart {
    ModelHistory,
    /// The model that was in the previous block.
    Point(PathModel),
    Iterate,
}

impl<'a> BlockSolver<'a> {
    /// For a path whose first point is `first`.
    pub fn new(
        problem: &'a Problem<'a>,
        first: Regularization,
        start: Option<&WarmStart>,
        options: Options,
    ) -> Result<Self> {
        let _reserved = reserve_memory(estimate_peak_bytes(problem, first.beta, &options))?;
        let origin = PathStart::new(problem, first, start, &options);
        Ok(Self {
            problem,
            at: Regularization { alpha: origin.get_alpha(), ..first },
            alpha_max: origin.at_alpha_max.alpha,
            point_count: 1,
            candidates: kkt::find_candidates(problem, first.beta),
            ranks_candidates: origin.starts_at_zero_alpha,
            kkt: KktCheck { candidates: Vec::new(), reference: origin.get_correlations().clone() },
            outside_gap: 0.0,
            iterate: None,
            next_start: NextStart::ModelHistory,
            certificate: None,
            inner_solver: origin.build_solver(&options),
            history: origin.build_history(),
            last_work: 0.0,
            previous_model: None,
            extrapolation: None,
            options,
            _reserved,
        })
    }

    fn get_iterate(&self) -> &Iterate<'a> {
        self.iterate.as_ref().expect("a working set must be loaded first")
    }

    fn is_unscreened(&self) -> bool {
        self.options.screening == Screening::None
    }

    fn build_point(&self) -> PathModel {
        match &self.certificate {
            Some(certificate) => PathModel::from(certificate),
            None => PathModel::new(self.get_iterate(), self.get_iterate().duals.clone()),
        }
    }

    fn get_feature_cost(&self, feature: u32) -> f64 {
        self.problem.dataset.get_nonzero_count(feature as usize) + LOOP_OVERHEAD as f64
    }

    /// Lets the KKT check cover the candidates that are not in the block.
    fn update_kkt_check(&mut self) {
        let local_indices = &self.get_iterate().reduced.local_indices;
        let is_outside =
            |candidate: &&Candidate| local_indices[candidate.feature as usize] == ABSENT;
        self.kkt.candidates = self.candidates.iter().filter(is_outside).copied().collect();
    }

    /// At `α = 0`: moves from the model `last` to a slightly smaller `beta`.
    fn lower_beta(&mut self, last: &PathModel, beta: f64) -> Result<()> {
        self._reserved = reserve_memory(estimate_peak_bytes(self.problem, beta, &self.options))?;
        let last_beta = self.at.beta;
        // The coefficients are extrapolated linearly in `ln β`, by one step at most.
        let compute_factor =
            |before: f64| ((beta / last_beta).ln() / (last_beta / before).ln()).min(1.0);
        let previous = self.previous_model.replace((last.clone(), last_beta));
        self.extrapolation = previous.map(|(point, before)| (point, compute_factor(before)));
        self.candidates = kkt::find_candidates(self.problem, beta);
        self.ranks_candidates = true;
        self.update_kkt_check();
        self.inner_solver.raise_proximal_weight();
        Ok(())
    }
}

impl ReducedSolver for BlockSolver<'_> {
    fn can_continue_to(&self, Regularization { alpha, beta }: Regularization) -> bool {
        let is_lasso_step = alpha == 0.0
            && self.at.alpha == 0.0
            && (MIN_WARM_START_BETA_RATIO * self.at.beta..self.at.beta).contains(&beta)
            && ProximalPoint::needs_no_continuation(self.problem)
            && !self.is_unscreened();
        is_lasso_step
            || (beta == self.at.beta && alpha * self.problem.units.score_scale <= self.at.alpha)
    }

    fn list_continuation_alphas(&self, at: Regularization) -> Vec<f64> {
        list_continuation_alphas(self.problem, self.alpha_max, self.at.alpha, at)
    }

    fn begin_point(&mut self, at: Regularization, point_count: usize) -> Result<()> {
        // Finished models have taken memory since the last reservation, so check the limit again.
        drop(reserve_memory(0)?);
        if self.iterate.is_some() {
            let last = self.build_point();
            if at.beta != self.at.beta {
                self.lower_beta(&last, at.beta)?;
            }
            self.history.push(last);
        }
        self.at = Regularization { alpha: at.alpha * self.problem.units.score_scale, ..at };
        self.point_count = point_count;
        self.next_start = NextStart::ModelHistory;
        self.certificate = None;
        if let Some(iterate) = &mut self.iterate {
            iterate.store_scores();
            iterate.set_alpha(self.at.alpha);
            iterate.set_beta(self.at.beta);
        }
        Ok(())
    }

    fn list_candidates(&self) -> Option<Candidates> {
        if self.at.beta == 0.0 || self.is_unscreened() {
            return None;
        }
        let Problem { dataset, samples, .. } = self.problem;
        let mut is_required = vec![false; dataset.n_features()];
        let support = match &self.iterate {
            Some(iterate) => PathModel::new(iterate, Vec::new()).features,
            None => {
                self.history.get_latest().map(|point| point.features.clone()).unwrap_or_default()
            }
        };
        support
            .iter()
            .chain(&dataset.penalty.unpenalized)
            .for_each(|&j| is_required[j as usize] = true);

        let duals =
            self.iterate.as_ref().map_or(&self.kkt.reference.duals, |iterate| &iterate.duals);
        let standard_error =
            (samples.weighted_dot(duals, duals) * dot(&samples.weights, &samples.weights)).sqrt();
        let noise = STANDARD_ERRORS * standard_error;
        let near_fraction = Regularization::lasso(1.0).with_lowered_threshold().beta;
        let get_dual_norm = |j: usize| match &self.iterate {
            Some(iterate) if iterate.reduced.local_indices[j] != ABSENT => {
                iterate.correlations[iterate.reduced.local_indices[j] as usize].abs()
            }
            _ => self.kkt.reference.values[j].abs(),
        };
        let mut result = Candidates::default();
        let mut violations = Vec::new();
        let mut max_ratio: f64 = 1.0;
        for &Candidate { feature, threshold, centered_norm } in &self.candidates {
            let dual_norm = get_dual_norm(feature as usize);
            if self.ranks_candidates && threshold > 0.0 {
                max_ratio = max_ratio.max(dual_norm / threshold);
            }
            if is_required[feature as usize] {
                result.required.push(feature);
            } else if dual_norm + noise * centered_norm >= near_fraction * threshold {
                result.near_threshold.push(feature);
                if self.ranks_candidates {
                    violations.push((dual_norm - threshold) / centered_norm);
                }
            }
        }
        let ranking = ViolationRanking {
            violations,
            max_relative_violation: max_ratio - 1.0,
            sample_count: samples.len(),
        };
        Some(Candidates { ranking: self.ranks_candidates.then_some(ranking), ..result })
    }

    fn estimate_pass_cost(&self, features: Option<&[u32]>) -> f64 {
        match features {
            Some(features) => features.iter().map(|&j| self.get_feature_cost(j)).sum(),
            None => self
                .candidates
                .iter()
                .map(|candidate| self.get_feature_cost(candidate.feature))
                .sum(),
        }
    }

    fn estimate_min_saving(&self) -> f64 {
        let dataset = self.problem.dataset;
        let copy_work = COPY_PASSES * dataset.matrix.estimate_work(dataset.rows.len()) as f64;
        MIN_SAVING
            .max(copy_work / (self.last_work * self.point_count.min(AMORTIZATION_MODELS) as f64))
    }

    fn load_working_set(&mut self, requested: Option<Vec<u32>>) -> Result<Option<Vec<u32>>> {
        let problem = self.problem;
        let has_working_set = requested.is_some();
        let saves_work = |features: &Vec<u32>| {
            (1.0 + NEGLIGIBLE_COST) * self.estimate_pass_cost(Some(features))
                <= self.estimate_pass_cost(None)
        };
        let features = requested.filter(saves_work).unwrap_or_else(|| match self.is_unscreened() {
            true => list_indices(problem.dataset.n_features()),
            false => self.candidates.iter().map(|candidate| candidate.feature).collect(),
        });
        // The old block is freed first, so that the two never exist at once.
        let current =
            self.iterate.take().map(|iterate| PathModel::new(&iterate, iterate.duals.clone()));
        self.inner_solver.clear_block_caches();
        let duals = current.as_ref().map_or(&self.kkt.reference.duals, |point| &point.duals);
        let reduced = ReducedProblem::from_features(problem, &features);
        let is_lazy = !self.is_unscreened();
        self.iterate = Some(Iterate::new(reduced, duals, problem.null_intercept, self.at, is_lazy));
        self.update_kkt_check();
        if let (NextStart::Iterate, Some(point)) = (&self.next_start, current) {
            self.next_start = NextStart::Point(point);
        }
        Ok(has_working_set.then_some(features))
    }

    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        let mut criteria = pending[0].1.convert_to_unit(self.problem.units.objective_scale);
        if self.kkt.candidates.is_empty() {
            criteria.kkt_violation = None;
        }
        let iterate = self.iterate.as_mut().expect("a working set must be loaded first");
        self.certificate = None;
        let iterations = match std::mem::replace(&mut self.next_start, NextStart::Iterate) {
            NextStart::ModelHistory => {
                let mut start = self.history.build_initial_point(iterate, self.alpha_max);
                if let Some((point, factor)) = self.extrapolation.take() {
                    point.extrapolate_through(&mut start, factor, &iterate.reduced);
                }
                let work_before = iterate.work;
                let iterations = self.inner_solver.solve(iterate, Some(start), criteria)?;
                self.last_work = iterate.work - work_before;
                iterations
            }
            NextStart::Point(point) => {
                let start = point.to_initial_point(&iterate.reduced);
                self.inner_solver.solve(iterate, Some(start), criteria)?
            }
            NextStart::Iterate => self.inner_solver.solve(iterate, None, criteria)?,
        };
        Ok(vec![(iterations, self.inner_solver.get_status(iterate))])
    }

    fn measure_gaps(&mut self, _: &[usize], is_last: bool) -> Result<Vec<GapReport>> {
        let problem = self.problem;
        let iterate = self.iterate.as_ref().expect("a working set must be loaded first");
        self.outside_gap = self.kkt.compute_gap(problem, self.at, &iterate.duals);
        let gap = iterate.gap + self.outside_gap;
        if gap.is_infinite() && is_last {
            // At `α = 0`, the duals must be scaled down for the features outside the block.
            let point = PathModel::new(iterate, iterate.duals.clone());
            let coefs = point.to_dense_coefs(problem.dataset.n_features());
            let certificate =
                CertifiedModel::from_projected_duals(problem, self.at, coefs, point.duals);
            return Ok(vec![GapReport::from_certificate(
                problem,
                self.certificate.insert(certificate),
            )]);
        }
        let unit = problem.units.objective_scale;
        Ok(vec![GapReport {
            objective: unit * iterate.compute_objective(),
            gap: unit * gap,
            reduced_gap: unit * iterate.gap,
            has_violations: self.outside_gap > 0.0,
            screened: Vec::new(),
        }])
    }

    fn build_outcomes(&self, _: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        let Self { problem, at, options, .. } = self;
        let iterate = self.get_iterate();
        let mut model = match &self.certificate {
            Some(certificate) => Model::from_certificate(problem, certificate, options),
            None => {
                let PathModel { features, coefs, intercept, .. } =
                    PathModel::new(iterate, Vec::new());
                let result = ScalarIterate {
                    features,
                    coefs,
                    intercept,
                    duals: &iterate.duals,
                    scores: None,
                    objective: iterate.compute_objective(),
                    gap: iterate.gap + self.outside_gap,
                };
                Model::from_iterate(problem, *at, result, options)
            }
        };
        if !self.is_unscreened() {
            let omitted_count = problem.dataset.n_features() - iterate.reduced.features.len();
            model.set_screened_counts(omitted_count, &iterate.duals, &iterate.active.rows);
        }
        Ok(vec![vec![model.into()]])
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        vec![self.build_point().into_warm_start(self.problem, self.at.beta)]
    }
}

//! The paper's method: screen from the previous model, solve the reduced problem, and certify the
//! result on the full problem.
//!
//! Consecutive points leave nearly the same samples and features. So a block is copied with some
//! slack, and is reused while the rules screen everything outside it.
//! Invariant: the reference of each screening is a certified model, whose gap enlarges the balls.
//! Only screened samples and features are left out of a block.

use super::continuation::{PathStart, list_continuation_alphas};
use super::history::{ModelHistory, PathModel};
use super::memory_estimate::estimate_peak_bytes;
use crate::duality::{CertifiedModel, Iterate, ReducedProblem};
use crate::error::Result;
use crate::linalg::vector::{find_indices, gather};
use crate::matrix::{ABSENT, build_column_map};
use crate::memory::{Reservation, reserve_memory};
use crate::penalty::Regularization;
use crate::problem::{Correlations, Problem};
use crate::screening::{Rule, ScreeningCache, SifsScreener, Trigger, set_difference};
use crate::settings::AMORTIZATION_MODELS;
use crate::solver::criteria::StoppingCriteria;
use crate::solver::interface::{GapReport, ReducedSolver, Status};
use crate::solver::model::{Model, Outcome};
use crate::solver::options::{Options, Screening};
use crate::solver::proximal_point::ProximalPoint;
use crate::solver::warm_start::WarmStart;

/// A block also holds the rows and columns within this relative margin of being unscreened, so that
/// it stays valid for several grid points.
const BLOCK_SLACK: f64 = 0.45;

pub struct SifsSolver<'a> {
    problem: &'a Problem<'a>,
    options: Options,
    /// This and `alpha_max` are in the solver's units. Before the first point, `α` is that of the start.
    at: Regularization,
    alpha_max: f64,
    /// The latest model. It is the reference from which the next point is screened.
    certificate: Option<CertifiedModel>,
    /// What the rules have left undecided at the current point.
    screening: Option<ScreeningResult>,
    screening_cache: Option<ScreeningCache>,
    block: Option<ScreenedBlock<'a>>,
    inner_solver: ProximalPoint,
    history: ModelHistory,
    _reserved: Reservation,
}

struct ScreeningResult {
    samples: Vec<u32>,
    features: Vec<u32>,
    triggers: Vec<Trigger>,
    /// The duals of the screened samples, until the first solve takes them.
    correlations: Option<Correlations>,
}

/// A reduced problem, with the duals at which the samples outside it are fixed.
struct ScreenedBlock<'a> {
    iterate: Iterate<'a>,
    /// NaN for the samples inside.
    fixed_duals: Vec<f64>,
    /// The index of each sample in the block, or `ABSENT`.
    local_indices: Vec<u32>,
    /// The number of points for which it has been used.
    age: usize,
}

impl<'a> ScreenedBlock<'a> {
    fn new(
        problem: &'a Problem<'a>,
        samples: Vec<u32>,
        features: &[u32],
        at: &Correlations,
        regularization: Regularization,
        intercept: f64,
    ) -> Self {
        let mut fixed_duals = at.duals.clone();
        let local_indices = build_column_map(&samples, at.duals.len());
        samples.iter().for_each(|&i| fixed_duals[i as usize] = f64::NAN);
        let reduced = ReducedProblem::new(problem, samples, features, at);
        let iterate = Iterate::new(reduced, &at.duals, intercept, regularization, true);
        Self { iterate, fixed_duals, local_indices, age: 0 }
    }

    /// Whether it has the unscreened `samples` and `features`, fixes the other samples at `duals`, and
    /// is not both old and much too large.
    fn is_valid_for(&self, samples: &[u32], features: &[u32], duals: &[f64]) -> bool {
        let reduced = &self.iterate.reduced;
        let is_oversized = 3 * samples.len() < reduced.sample_indices.len()
            || 3 * features.len() < reduced.features.len();
        !(is_oversized && self.age >= AMORTIZATION_MODELS)
            && features.iter().all(|&j| reduced.local_indices[j as usize] != ABSENT)
            && samples.iter().all(|&i| self.local_indices[i as usize] != ABSENT)
            && find_indices([&self.fixed_duals, duals], |[fixed_duals, u]| {
                !fixed_duals.is_nan() & (fixed_duals != u)
            })
            .is_empty()
    }
}

impl<'a> SifsSolver<'a> {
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
            screening: None,
            screening_cache: None,
            block: None,
            inner_solver: origin.build_solver(&options),
            history: origin.build_history(),
            certificate: origin.initial_model,
            options,
            _reserved,
        })
    }

    fn get_certificate(&self) -> &CertifiedModel {
        self.certificate.as_ref().expect(NOT_STARTED)
    }

    /// The model of `iterate` on the full problem. `correlations` has the duals of the fixed samples.
    fn certify(&self, iterate: &Iterate, mut correlations: Correlations) -> CertifiedModel {
        let Problem { dataset, samples, .. } = self.problem;
        let mut duals = correlations.duals.clone();
        iterate
            .reduced
            .sample_indices
            .iter()
            .zip(&iterate.duals)
            .for_each(|(&i, &u)| duals[i as usize] = u);
        if dataset.intercepts.is_shared() {
            samples.project_duals(&mut duals);
        }
        correlations.update(dataset, &duals);
        let point = PathModel::new(iterate, Vec::new());
        let coefs = point.to_dense_coefs(dataset.n_features());
        let scores = if self.screening_cache.as_ref().is_some_and(|cache| cache.reads_columns) {
            gather(&dataset.matrix.combine_columns(&point.features, &point.coefs), &dataset.rows)
        } else {
            dataset.matrix.compute_scores(&dataset.rows, &coefs)
        };
        CertifiedModel::from_scores(
            self.problem,
            self.at,
            (coefs, scores),
            correlations,
            point.intercept,
        )
    }
}

const NOT_STARTED: &str = "begin and improve must be called first";

impl ReducedSolver for SifsSolver<'_> {
    fn can_continue_to(&self, at: Regularization) -> bool {
        at.beta == self.at.beta && at.alpha * self.problem.units.score_scale <= self.at.alpha
    }

    fn list_continuation_alphas(&self, at: Regularization) -> Vec<f64> {
        list_continuation_alphas(self.problem, self.alpha_max, self.at.alpha, at)
    }

    /// Applies the rules, and copies what they leave unless the current block has all of it.
    fn begin_point(&mut self, at: Regularization, point_count: usize) -> Result<()> {
        // Finished models have taken memory since the last reservation, so check the limit again.
        drop(reserve_memory(0)?);
        let problem = self.problem;
        if self.screening.is_some() {
            self.history.push(PathModel::from(self.get_certificate()));
        }
        let mut block = self.block.take().filter(|_| self.at.alpha > 0.0 && at.alpha > 0.0);
        if let Some(block) = &mut block {
            block.iterate.store_scores();
            block.age += 1;
        }
        let at = Regularization { alpha: at.alpha * problem.units.score_scale, ..at };
        self.at = at;
        let reference = self.certificate.take();
        let reference = reference
            .unwrap_or_else(|| CertifiedModel::from_closed_form(problem, at, self.alpha_max));
        let intercept = reference.intercept;
        let cache = self.screening_cache.get_or_insert_with(|| {
            ScreeningCache::new(problem.dataset, point_count >= AMORTIZATION_MODELS)
        });
        let mut screener = SifsScreener::new(problem, reference, at, cache);
        let triggers = match self.options.screening {
            Screening::Sifs(first) => screener.alternate_rules(first),
            Screening::Only(rule) => vec![screener.apply_rule(rule)],
            Screening::Auto | Screening::None => Vec::new(),
        };
        let samples = screener.get_unscreened_samples().into_owned();
        let features = screener.get_unscreened_features().into_owned();
        let block = block.filter(|block| {
            block.is_valid_for(&samples, &features, &screener.correlations().duals)
        });
        let mut block = block.unwrap_or_else(|| {
            self.inner_solver.clear_block_caches();
            let (samples, features) = match point_count > 1 && at.alpha > 0.0 {
                true => screener.find_unscreened_with_margin(BLOCK_SLACK),
                false => (samples.clone(), features.clone()),
            };
            ScreenedBlock::new(problem, samples, &features, screener.correlations(), at, intercept)
        });
        block.iterate.set_alpha(at.alpha);
        self.block = Some(block);
        let correlations = Some(screener.into_correlations());
        self.screening = Some(ScreeningResult { samples, features, triggers, correlations });
        Ok(())
    }

    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        let problem = self.problem;
        let criteria = pending[0].1.convert_to_unit(problem.units.objective_scale);
        let mut block = self.block.take().expect(NOT_STARTED);
        let first_correlations =
            self.screening.as_mut().and_then(|result| result.correlations.take());
        let start = first_correlations
            .is_some()
            .then(|| self.history.build_initial_point(&block.iterate, self.alpha_max));
        let mut iterations = self.inner_solver.solve(&mut block.iterate, start, criteria)?;
        let correlations =
            first_correlations.or(self.certificate.take().map(|last| last.correlations));
        let mut certificate = self.certify(&block.iterate, correlations.expect(NOT_STARTED));

        let features = &self.screening.as_ref().expect(NOT_STARTED).features;
        if !problem.dataset.is_joint() && !set_difference(&certificate.support, features).is_empty()
        {
            // The block holds some screened features as slack, and an inexact solve has given one
            // of them a coefficient. Solve again without them.
            let samples = block.iterate.reduced.sample_indices.clone();
            let CertifiedModel { correlations, intercept, .. } = certificate;
            self.inner_solver.clear_block_caches();
            block =
                ScreenedBlock::new(problem, samples, features, &correlations, self.at, intercept);
            let start = self.history.build_initial_point(&block.iterate, self.alpha_max);
            iterations += self.inner_solver.solve(
                &mut block.iterate,
                Some(start),
                criteria.subtract_iterations(iterations),
            )?;
            certificate = self.certify(&block.iterate, correlations);
        }
        let status = self.inner_solver.get_status(&block.iterate);
        self.block = Some(block);
        self.certificate = Some(certificate);
        Ok(vec![(iterations, status)])
    }

    fn measure_gaps(&mut self, _: &[usize], _: bool) -> Result<Vec<GapReport>> {
        // What was screened adds nothing to the gap at the optimum, but may do so near it.
        let reduced_gap = self.problem.units.objective_scale
            * self.block.as_ref().expect(NOT_STARTED).iterate.gap;
        Ok(vec![GapReport {
            reduced_gap,
            ..GapReport::from_certificate(self.problem, self.get_certificate())
        }])
    }

    fn build_outcomes(&self, _: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        let certificate = self.get_certificate();
        let ScreeningResult { samples, triggers, .. } = self.screening.as_ref().expect(NOT_STARTED);
        let mut model = Model::from_certificate(self.problem, certificate, &self.options);
        let feature_triggers = triggers.iter().filter(|trigger| trigger.rule == Rule::Features);
        let screened_count = feature_triggers.map(|trigger| trigger.found).sum();
        model.set_screened_counts(screened_count, &certificate.correlations.duals, samples);
        model.triggers = triggers.clone();
        Ok(vec![vec![model.into()]])
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        vec![WarmStart::from_certificate(self.problem, self.get_certificate())]
    }
}

//! The primal-dual pair that the inner solvers improve, and its duality gap.
//!
//! A solver sets one side, and the other is derived from the optimality conditions:
//!
//! ```text
//! from the primal:  u = −loss′(y, Xw + b)          from the dual:  w = soft_threshold(v)/α
//! ```
//!
//! Invariant: `correlations` are those of `duals`, and `gap` is either infinite or that of the
//! reduced problem, for feasible duals and the optimal intercept. Every sample outside `active`
//! provably contributes 0 to it. The [`IterateState`] is read-only outside this module.

mod proximal;
mod scores;

use std::cell::OnceCell;

use scores::ScoreBounds;

use super::reduced::ReducedProblem;
use super::sample_terms::{compute_dual_objective, compute_sample_gap, sum_dual_terms};
use crate::linalg::vector::{add_scaled, dot, find_indices, gather, sum};
use crate::loss::SampleLoss;
use crate::penalty::{Penalty, Regularization};
use crate::problem::{InterceptEquation, Samples};
use crate::settings::ACTIVE_MARGIN;

/// The correlations are recomputed after this many passes of incremental updates, to remove
/// accumulated rounding error.
const RECOMPUTE_INTERVAL_PASSES: usize = 200;
/// They are also recomputed once the duals, which are of order 1, have moved this far in total. A
/// transient divergence would otherwise leave its rounding error in them.
const MAX_ADDED_MAGNITUDE: f64 = 1e4;

/// The side of the pair that was set last, and from which the other side is derived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PrimarySide {
    Primal,
    Dual,
    Neither,
}

/// The samples that are not shrunk, stored contiguously so that loops over them vectorize.
pub struct ActiveSet {
    pub rows: Vec<u32>,
    pub samples: Samples,
    pub scores: Vec<f64>,
}

/// Correlations that a solver has updated incrementally with its duals.
pub struct UpdatedCorrelations {
    pub values: Vec<f64>,
    /// The number of rows added to `values`, which bounds their rounding error.
    pub rows_added: usize,
    /// `Σ s·|Δu|` over those rows, to which that error is proportional.
    pub added_magnitude: f64,
}

struct ProximalTerm {
    /// What the term adds to the correlations.
    shift: Vec<f64>,
}

pub struct IterateState<'a> {
    pub reduced: ReducedProblem<'a>,
    pub regularization: Regularization,
    pub coefs: Vec<f64>,
    pub intercept: f64,
    pub duals: Vec<f64>,
    pub correlations: Vec<f64>,
    pub active: ActiveSet,
    pub primary_side: PrimarySide,
    pub gap: f64,
    /// Work spent so far.
    pub work: f64,
    /// The step length that the line search accepted for the last Newton step, at most 1.
    pub step_length: f64,
}

pub struct Iterate<'a> {
    state: IterateState<'a>,
    /// The number of rows added to the correlations since they were last recomputed.
    rows_added: usize,
    /// `Σ s·|Δu|` over those rows.
    added_magnitude: f64,
    proximal: Option<ProximalTerm>,
    score_bounds: ScoreBounds,
    sample_gap: f64,
    /// The samples' terms of the dual objective, as of the last gap evaluation.
    dual_terms: OnceCell<f64>,
}

impl<'a> std::ops::Deref for Iterate<'a> {
    type Target = IterateState<'a>;

    fn deref(&self) -> &IterateState<'a> {
        &self.state
    }
}

impl<'a> Iterate<'a> {
    /// Starts from the full problem's `duals`. If `is_lazy`, shrunk rows are not read.
    pub fn new(
        reduced: ReducedProblem<'a>,
        duals: &[f64],
        intercept: f64,
        regularization: Regularization,
        is_lazy: bool,
    ) -> Self {
        let duals = gather(duals, &reduced.sample_indices);
        let scores = ScoreBounds::new(&reduced, is_lazy);
        let samples = reduced.samples.select(&[]);
        let state = IterateState {
            coefs: vec![0.0; reduced.features.len()],
            correlations: reduced.compute_correlations(&duals),
            active: ActiveSet { rows: Vec::new(), samples, scores: Vec::new() },
            primary_side: PrimarySide::Neither,
            gap: f64::INFINITY,
            work: 0.0,
            step_length: 1.0,
            intercept,
            regularization,
            duals,
            reduced,
        };
        Self {
            state,
            rows_added: 0,
            added_magnitude: 0.0,
            proximal: None,
            score_bounds: scores,
            sample_gap: f64::INFINITY,
            dual_terms: OnceCell::new(),
        }
    }

    pub fn add_work(&mut self, work: f64) {
        self.state.work += work;
    }

    pub fn set_step_length(&mut self, length: f64) {
        self.state.step_length = length;
    }

    pub fn set_alpha(&mut self, alpha: f64) {
        self.invalidate_gap();
        self.state.regularization.alpha = alpha;
    }

    pub fn set_beta(&mut self, beta: f64) {
        self.invalidate_gap();
        self.state.regularization.beta = beta;
    }

    /// The objective, up to a constant if samples are fixed. It is infinite while the gap is.
    pub fn compute_objective(&self) -> f64 {
        let ReducedProblem { samples, penalty, .. } = &self.reduced;
        let dual_terms = self.dual_terms.get_or_init(|| sum_dual_terms(samples, &self.duals));
        dual_terms - dot(&self.coefs, &self.correlations)
            + self.sample_gap
            + penalty.compute_value(self.regularization, &self.coefs)
    }

    /// The negative loss gradient of each active sample.
    pub fn compute_optimal_duals(&self) -> Vec<f64> {
        self.active.samples.compute_optimal_duals(&self.active.scores, self.intercept)
    }

    pub fn gather_active_duals(&self) -> Vec<f64> {
        gather(&self.duals, &self.active.rows)
    }

    /// Sets `coefs` and optimizes the intercept, starting from `intercept_guess`.
    pub fn initialize_from_coefs(&mut self, coefs: Vec<f64>, intercept_guess: f64) {
        self.state.intercept = intercept_guess;
        self.set_coefs(coefs);
    }

    /// Sets `coefs` and derives the duals from them.
    pub fn set_coefs_and_derive_duals(&mut self, coefs: Vec<f64>) {
        self.set_coefs(coefs);
        self.derive_duals();
    }

    /// Sets the duals to the negative loss gradient at the coefficients.
    pub fn derive_duals(&mut self) {
        self.set_active_duals(self.compute_optimal_duals(), PrimarySide::Primal);
    }

    /// Projects the duals onto the intercept's constraint and derives the coefficients from them.
    pub fn derive_coefs(&mut self) {
        self.derive_coefs_except(&[]);
    }

    /// Like [`Self::derive_coefs`], except for the `(column, value)` pairs in `fixed_coefs`.
    fn derive_coefs_except(&mut self, fixed_coefs: &[(u32, f64)]) {
        if self.reduced.has_shared_intercept() {
            self.project_duals();
        }
        self.recompute_correlations_if_due();
        let mut coefs =
            self.reduced.penalty.compute_optimal_coefs(self.regularization, &self.correlations);
        fixed_coefs.iter().for_each(|&(column, coef)| coefs[column as usize] = coef);
        self.set_coefs(coefs);
        let primary_side =
            if fixed_coefs.is_empty() { PrimarySide::Dual } else { PrimarySide::Neither };
        self.update_gap(&self.gather_active_duals(), primary_side);
    }

    /// Like [`Self::set_duals_and_derive_coefs`], but high-variance columns take the values in
    /// `fixed_coefs`, because deriving them would amplify any error in the duals.
    pub fn set_duals_and_derive_coefs_except(
        &mut self,
        duals: &[f64],
        fixed_coefs: &[(u32, f64)],
        intercept: f64,
    ) {
        let rows = std::mem::take(&mut self.state.active.rows);
        self.update_duals(&rows, duals);
        self.state.intercept = intercept;
        self.derive_coefs_except(fixed_coefs);
    }

    /// Sets the `duals` of the active samples and derives the coefficients. A solver that has
    /// updated the `correlations` passes them, which saves reading the rows again.
    pub fn set_duals_and_derive_coefs(
        &mut self,
        duals: &[f64],
        correlations: Option<UpdatedCorrelations>,
        intercept: f64,
    ) {
        let rows = std::mem::take(&mut self.state.active.rows);
        if let Some(correlations) = correlations {
            rows.iter().zip(duals).for_each(|(&i, &u)| self.state.duals[i as usize] = u);
            self.state.correlations = correlations.values;
            self.rows_added += correlations.rows_added;
            self.added_magnitude += correlations.added_magnitude;
        } else {
            self.update_duals(&rows, duals);
        }
        self.state.intercept = intercept;
        self.derive_coefs();
    }

    /// Restores feasible `duals` of all samples from an earlier state of this iterate.
    pub fn restore_duals(&mut self, duals: &[f64]) {
        self.invalidate_gap();
        self.state.duals.copy_from_slice(duals);
        self.recompute_correlations();
    }

    /// Restarts from `coefs` after a step that overflowed.
    pub fn restart_after_overflow(&mut self, coefs: Vec<f64>) {
        let mut duals = self.duals.clone();
        self.active.rows.iter().for_each(|&i| duals[i as usize] = 0.0);
        self.restore_duals(&duals);
        self.initialize_from_coefs(coefs, 0.0);
        self.derive_duals();
    }

    /// Sets `coefs` and updates the gap, with the duals unchanged.
    pub fn set_coefs_keeping_duals(&mut self, coefs: Vec<f64>) {
        self.set_coefs(coefs);
        self.update_gap(&self.gather_active_duals(), PrimarySide::Neither);
    }

    /// Sets the `duals` of the active samples, unless that lowers the dual objective.
    pub fn set_duals_if_better(&mut self, duals: Vec<f64>) {
        let old_duals = self.duals.clone();
        let old_correlations = self.correlations.clone();
        self.set_active_duals(duals, PrimarySide::Neither);
        let ReducedProblem { samples, penalty, .. } = &self.reduced;
        let dual_value = |duals: &[f64], correlations: &[f64]| {
            compute_dual_objective(samples, penalty, self.regularization, duals, correlations)
        };
        if dual_value(&old_duals, &old_correlations) > dual_value(&self.duals, &self.correlations) {
            self.state.duals = old_duals;
            self.state.correlations = old_correlations;
            self.update_active_set_and_gap();
        }
    }

    /// Like [`Self::initialize_from_coefs`] for a linear `combination` of the previous models, but
    /// reads few rows. Returns false and changes nothing if their scores are not stored. Until
    /// other coefficients are set, the gap is inexact and serves only to choose a start.
    pub fn initialize_by_extrapolation(
        &mut self,
        combination: &[f64],
        intercept_guess: f64,
    ) -> bool {
        let Some(coefs) = self.score_bounds.extrapolate(&self.state.reduced, combination) else {
            return false;
        };
        self.state.coefs = coefs;
        self.state.intercept = intercept_guess;
        self.update_active_set();
        true
    }

    /// Stores this converged model's scores for [`Self::initialize_by_extrapolation`], if that
    /// saves more work than it costs.
    pub fn store_scores(&mut self) {
        let saved_work = self.reduced.block.estimate_work(self.active.rows.len());
        self.score_bounds.update_history(saved_work > 4 * self.duals.len());
    }

    fn invalidate_gap(&mut self) {
        self.state.gap = f64::INFINITY;
        self.sample_gap = f64::INFINITY;
    }

    fn set_coefs(&mut self, coefs: Vec<f64>) {
        self.score_bounds.update_bounds(&self.state.reduced, &coefs);
        self.state.coefs = coefs;
        self.update_active_set();
    }

    fn set_active_duals(&mut self, mut duals: Vec<f64>, primary_side: PrimarySide) {
        let is_feasible =
            !self.reduced.has_shared_intercept() || self.active.samples.project_duals(&mut duals);
        let rows = std::mem::take(&mut self.state.active.rows);
        self.update_duals(&rows, &duals);
        self.state.active.rows = rows;
        if !is_feasible {
            self.project_duals();
            self.update_active_set();
            duals = self.gather_active_duals();
        }
        self.recompute_correlations_if_due();
        self.update_gap(&duals, primary_side);
    }

    /// Optimizes the intercept, and finds the samples that cannot be shrunk at it.
    fn update_active_set(&mut self) {
        self.invalidate_gap();
        let IterateState { reduced, duals, active, intercept, work, .. } = &mut self.state;
        let samples = &reduced.samples;
        let has_intercept = reduced.has_shared_intercept();
        let mut margin = ACTIVE_MARGIN * samples.loss.smoothing_width();
        loop {
            let window = [*intercept - margin, *intercept + margin];
            let (rows, rows_read) = self.score_bounds.find_active_rows(reduced, duals, window);
            *work += (reduced.block.estimate_work(rows_read) + 3 * samples.len() + 6 * rows.len())
                as f64;
            let active_samples = if has_intercept {
                samples.select_and_fix_others(&rows, duals)
            } else {
                samples.select(&rows)
            };
            *active = ActiveSet {
                samples: active_samples,
                scores: gather(&self.score_bounds.centers, &rows),
                rows,
            };
            if !has_intercept {
                return;
            }
            // The shrunk samples are fixed only for intercepts within the window. If the active
            // samples' root lies outside it, try again with a wider one.
            let equation = InterceptEquation { samples: &active.samples, scores: &active.scores };
            if active.rows.len() == samples.len() || !margin.is_finite() {
                *intercept = equation.find_optimum(*intercept);
                return;
            }
            let [low, high] = equation.find_root_interval(window, *intercept);
            *intercept = 0.5 * (low + high);
            if window[0] < low && high < window[1] {
                return;
            }
            margin *= 4.0;
        }
    }

    /// Sets the gap. The active samples must be those of the current coefficients.
    fn update_gap(&mut self, active_duals: &[f64], primary_side: PrimarySide) {
        #[cfg(debug_assertions)]
        self.check_correlations();
        let ActiveSet { samples, scores, .. } = &self.state.active;
        // The negative loss gradient has no Fenchel-Young gap, unless the projection for an
        // intercept has changed it.
        let is_loss_gradient =
            primary_side == PrimarySide::Primal && !self.reduced.dataset.intercepts.are_fitted();
        let gap = || compute_sample_gap(samples, scores, self.intercept, active_duals);
        self.sample_gap = if is_loss_gradient { 0.0 } else { gap() };
        self.dual_terms = OnceCell::new();
        let penalty_gap =
            self.reduced.penalty.compute_gap(self.regularization, &self.coefs, &self.correlations);
        self.state.gap = self.sample_gap + penalty_gap;
        self.state.primary_side = primary_side;
        self.add_work((6 * self.coefs.len()) as f64);
    }

    /// Evaluates the gap of the current coefficients and duals.
    fn update_active_set_and_gap(&mut self) {
        self.update_active_set();
        let was_primal = self.primary_side == PrimarySide::Primal;
        self.update_gap(&self.gather_active_duals(), PrimarySide::Neither);
        self.state.primary_side =
            if was_primal { PrimarySide::Primal } else { PrimarySide::Neither };
    }

    #[cfg(debug_assertions)]
    fn check_correlations(&self) {
        let (recomputed, _) = crate::trace::count_reads(|| self.compute_correlations());
        let scale = self.reduced.dataset.get_frobenius_norm()
            + recomputed.iter().fold(0.0, |max, v| v.abs().max(max));
        for (incremental, recomputed) in self.correlations.iter().zip(recomputed) {
            assert!(
                (incremental - recomputed).abs() <= 1e-8 * scale,
                "correlation {incremental} should be {recomputed}"
            );
        }
    }

    /// Restores `Σ s·u = 0`, which a shared intercept requires.
    fn project_duals(&mut self) {
        self.transform_duals(|reduced, duals| _ = reduced.samples.project_duals(duals));
    }

    fn transform_duals(&mut self, transform: impl FnOnce(&ReducedProblem, &mut [f64])) {
        let mut duals = self.duals.clone();
        transform(&self.reduced, &mut duals);
        let rows = find_indices([&duals, &self.duals], |[new, old]| new != old);
        self.update_duals(&rows, &gather(&duals, &rows));
    }

    fn update_duals(&mut self, rows: &[u32], new_duals: &[f64]) {
        let IterateState { reduced, duals, correlations, work, .. } = &mut self.state;
        let mut changed = vec![0; rows.len()];
        let mut factors = vec![0.0; rows.len()];
        let mut count = 0;
        for (&i, &new) in rows.iter().zip(new_duals) {
            let old = std::mem::replace(&mut duals[i as usize], new);
            changed[count] = i;
            factors[count] = reduced.samples.weights[i as usize] * (new - old);
            count += usize::from(new != old);
        }
        reduced.block.add_rows(&changed[..count], &factors[..count], correlations);
        *work += reduced.block.estimate_work(count) as f64;
        self.rows_added += count;
        self.added_magnitude += sum([&factors[..count]], |[factor]| factor.abs());
    }

    /// Recomputes the correlations periodically, to remove accumulated rounding error.
    fn recompute_correlations_if_due(&mut self) {
        if self.rows_added > RECOMPUTE_INTERVAL_PASSES * self.duals.len()
            || self.added_magnitude > MAX_ADDED_MAGNITUDE
        {
            self.recompute_correlations();
        }
    }

    fn recompute_correlations(&mut self) {
        self.state.correlations = self.compute_correlations();
        self.rows_added = 0;
        self.added_magnitude = 0.0;
    }

    fn compute_correlations(&self) -> Vec<f64> {
        let mut correlations = self.reduced.compute_correlations(&self.duals);
        self.proximal.iter().for_each(|term| add_scaled(&mut correlations, 1.0, &term.shift));
        correlations
    }
}

//! Solving one reduced scalar problem: select a method, run it, and repeat until the gap is small.

use super::best::BestIterate;
use super::criteria::StoppingCriteria;
use super::dual_cd::DualCd;
use super::method_selector::{METHODS, Method, MethodSelector};
use super::progress::{MethodRun, format_log_line};
use super::start::InitialPoint;
use super::{dual_newton, prox_newton, smoothing};
use crate::duality::{Iterate, PrimarySide};
use crate::error::Result;
use crate::matrix::{ColumnGram, RowGram};
use crate::settings::{MAX_DENSE_WORK, MAX_GRAM_SIZE};
use crate::trace;

/// A gap below this is rounding error, so polishing stops.
pub(super) const MIN_POLISHING_GAP: f64 = 1e-24;

/// The methods have stalled after this many iterations that improve neither objective nor the gap.
const MAX_UNPRODUCTIVE_ITERATIONS: usize = 2000;

/// The methods for an elastic net with `α > 0`, and the state that they reuse between models.
pub struct MethodRunner {
    pub(super) selector: MethodSelector,
    pub(super) dual_cd: DualCd,
    pub(super) row_gram: Option<RowGram>,
    pub(super) column_gram: Option<ColumnGram>,
    /// Whether the last solve ended because rounding errors prevent further progress.
    pub(super) has_stalled: bool,
}

impl MethodRunner {
    pub fn new(dual_cd_only: bool, seed: u64) -> Self {
        let selector = MethodSelector::new(dual_cd_only.then_some(Method::DualCd));
        Self {
            selector,
            dual_cd: DualCd::new(seed),
            row_gram: None,
            column_gram: None,
            has_stalled: false,
        }
    }

    /// Configures the selector for an initial point that is far from the optimum.
    pub fn configure_cold_start(&mut self, has_linear_part: bool) {
        self.selector.configure_cold_start(has_linear_part);
    }

    /// Selects exact Newton steps, whatever their estimated cost, for as long as they make
    /// progress.
    pub(super) fn prefer_gram_steps(&mut self) {
        self.selector.set_preferred(Method::NewtonGram);
    }

    pub(super) fn clear_gram_caches(&mut self) {
        self.row_gram = None;
        self.column_gram = None;
    }

    /// Moves `iterate` to `start` and solves from there. Returns the iterations taken.
    ///
    /// With `primal_only`, the L2 term is too small for any method that divides by it.
    pub(super) fn solve(
        &mut self,
        iterate: &mut Iterate,
        start: InitialPoint,
        primal_only: bool,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        let has_extrapolated_scores =
            iterate.initialize_by_extrapolation(&start.extrapolation_weights, start.intercept);
        if !has_extrapolated_scores {
            iterate.initialize_from_coefs(start.coefs.clone(), start.intercept);
        }
        self.begin_model(iterate, primal_only);
        let (method, _) = self.selector.select_method();
        let set_duals = |iterate: &mut Iterate| {
            if method.is_dual() {
                let mut duals = iterate.compute_optimal_duals();
                start.duals.extrapolate_free_duals(iterate, &mut duals);
                iterate.set_duals_if_better(duals);
            } else {
                iterate.derive_duals();
            }
        };
        // Conjugate gradients need correct signs, and a certificate needs exact scores.
        let needs_signs = method == Method::NewtonCg;
        if !(has_extrapolated_scores && needs_signs) {
            set_duals(iterate);
        }
        if has_extrapolated_scores
            && (needs_signs || iterate.gap <= criteria.tol || criteria.max_iterations == 0)
        {
            iterate.initialize_from_coefs(start.coefs, iterate.intercept);
            set_duals(iterate);
        }
        self.finish_model(iterate, criteria)
    }

    /// Estimates the cost of each method for the new model in `iterate`.
    pub(super) fn begin_model(&mut self, iterate: &Iterate, primal_only: bool) {
        self.dual_cd.begin_model();
        self.selector.begin_model(iterate, primal_only, |method| match method {
            Method::NewtonGram | Method::AugmentedLagrangian => self.row_gram.is_some(),
            _ => self.column_gram.is_some(),
        });
    }

    /// Solves the model after [`Self::begin_model`], and updates the selector's cost estimates.
    /// Returns the number of iterations.
    pub(super) fn finish_model(
        &mut self,
        iterate: &mut Iterate,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        let mut iterations = self.solve_to_tolerance(iterate, criteria)?;
        self.selector.end_model();
        if criteria.polish {
            iterations += self.polish_iterate(iterate, criteria.subtract_iterations(iterations))?;
        }
        Ok(iterations)
    }

    /// Takes exact Newton steps past `tol` while they make progress, using at most half of
    /// `max_iterations`.
    pub(super) fn polish_iterate(
        &mut self,
        iterate: &mut Iterate,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        let block = &iterate.reduced.block;
        let is_tall = block.n_columns() <= block.n_rows();
        let method = if is_tall { Method::NewtonGram } else { Method::DualNewton };
        let mut step_count = 0;
        let mut progressed = true;
        while progressed
            && iterate.gap > MIN_POLISHING_GAP
            && step_count < criteria.max_iterations / 2
        {
            progressed = self.run_method(method, iterate, &[], criteria)?.progressed;
            step_count += 1;
        }
        // A Newton step that reduces the objective can still increase the gap.
        Ok(step_count
            + self.solve_to_tolerance(iterate, criteria.subtract_iterations(step_count))?)
    }

    /// Runs one method after another until the gap is within `tol`. Returns the iterations.
    pub(super) fn solve_to_tolerance(
        &mut self,
        iterate: &mut Iterate,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        let mut iterations = 0;
        let mut best = BestIterate::new();
        let mut overflow_count = 0;
        let mut last_productive_iteration = 0;
        self.has_stalled = false;
        while iterate.gap > criteria.tol {
            criteria.monitor.check_cancelled()?;
            if best.record_iterate(iterate) {
                last_productive_iteration = iterations;
            }
            self.has_stalled =
                iterations - last_productive_iteration >= MAX_UNPRODUCTIVE_ITERATIONS;
            let is_last = iterations >= criteria.max_iterations || self.has_stalled;
            best.restore_if_gap_within(iterate, if is_last { f64::INFINITY } else { criteria.tol });
            if is_last || iterate.gap <= criteria.tol {
                break;
            }
            let (method, max_work) = self.selector.select_method();
            if method.is_dual() {
                best.resume_dual(iterate);
            } else {
                best.resume_primal(iterate);
            }
            let work_before = iterate.work;
            let criteria =
                StoppingCriteria { max_work, ..criteria.subtract_iterations(iterations) };
            let method_run = self.run_method(method, iterate, best.coefs(), criteria)?;
            // Where one method overflows, another may not.
            let overflowed = iterate.gap.is_nan();
            self.selector.record_run(
                method,
                iterate.work - work_before,
                method_run.progressed && !overflowed,
            );
            iterations += method_run.iterations;
            if overflowed && overflow_count < METHODS.len() {
                overflow_count += 1;
                self.clear_gram_caches();
                iterate.restart_after_overflow(best.coefs().to_vec());
            }
        }
        Ok(iterations)
    }

    /// Runs `method` once. Only dual coordinate descent uses `best_coefs`, the best coefficients so
    /// far.
    pub(super) fn run_method(
        &mut self,
        method: Method,
        iterate: &mut Iterate,
        best_coefs: &[f64],
        criteria: StoppingCriteria,
    ) -> Result<MethodRun> {
        if !method.is_dual() && iterate.primary_side != PrimarySide::Primal {
            iterate.derive_duals();
        }
        let block = &iterate.reduced.block;
        let method_run = match method {
            Method::DualCd => self.dual_cd.improve_iterate(iterate, best_coefs, criteria)?,
            Method::NewtonGram if block.n_columns() > MAX_GRAM_SIZE => {
                MethodRun::from_single_step(prox_newton::gram::take_step(iterate, None, criteria)?)
            }
            Method::NewtonGram => {
                let gram = self.row_gram.get_or_insert_with(|| RowGram::new(block));
                MethodRun::from_single_step(prox_newton::gram::take_step(
                    iterate,
                    Some(gram),
                    criteria,
                )?)
            }
            Method::AugmentedLagrangian => {
                let newton = if block.n_columns() <= MAX_GRAM_SIZE {
                    Method::NewtonGram
                } else {
                    Method::NewtonCg
                };
                let mut take_step = |iterate: &mut Iterate, criteria: StoppingCriteria| {
                    Ok(self.run_method(newton, iterate, &[], criteria)?.progressed)
                };
                smoothing::improve_by_newton_steps(iterate, &mut take_step, criteria)?
            }
            Method::NewtonCg => MethodRun::from_single_step(
                prox_newton::conjugate_gradient::take_step(iterate, criteria)?,
            ),
            Method::NewtonCd => MethodRun::from_single_step(
                prox_newton::coordinate_descent::take_step(iterate, criteria)?,
            ),
            Method::DualNewton => {
                let gram = self.column_gram.get_or_insert_with(|| ColumnGram::new(block));
                MethodRun::from_single_step(dual_newton::take_step(
                    iterate,
                    gram,
                    criteria.max_work.min(MAX_DENSE_WORK),
                ))
            }
        };
        criteria.monitor.log(2, || {
            let counts = (iterate.coefs.len(), iterate.active.rows.len(), method_run.iterations);
            let passes = iterate.reduced.dataset.entries_to_passes(trace::get_read_count());
            format_log_line(method.name(), counts, passes, iterate.gap)
        });
        Ok(method_run)
    }
}

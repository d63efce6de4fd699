//! The proximal point method (Rockafellar, 1976), for coefficients that have no L2 penalty:
//!
//! ```text
//! w ← argmin  P(w) + (weight/2)·‖w − w_last‖²
//! ```
//!
//! Each step is an elastic net with `α > 0`, so the inner solvers never see `α = 0` or an
//! unpenalized column. There are three cases:
//!
//! | problem | the term is on | one step is |
//! |---|---|---|
//! | `α > 0`, unpenalized columns | those columns, with weight `α` | a solve to the tolerance |
//! | `α = 0` | all columns | an inexact solve |
//! | `α = 0`, not joint, a loss with no linear part | all columns | one Newton step, which the term damps |
//!
//! Invariant: steps may be arbitrarily inexact, because only the gap of the original problem is
//! reported.

use super::criteria::StoppingCriteria;
use super::interface::Status;
use super::methods::{MIN_POLISHING_GAP, MethodRunner};
use super::start::InitialPoint;
use crate::duality::Iterate;
use crate::error::Result;
use crate::loss::SampleLoss;
use crate::problem::Problem;
use crate::settings::{FINAL_CONTINUATION_ALPHA_RATIO, PASSES_PER_ACCELERATION};

/// A step is slow if it leaves more than this fraction of the gap.
const SLOW_STEP_GAP_RATIO: f64 = 0.3;
/// The factor by which the proximal weight decreases after a slow step.
const WEIGHT_DECAY: f64 = 0.3;
/// The factor by which it decreases after a damped Newton step of length at least 0.5.
const DAMPING_DECAY: f64 = 0.1;
/// A step is solved to this fraction of its initial gap.
const FORCING_TERM: f64 = 0.03;
/// The minimum weight, as a fraction of [`estimate_curvature`]. Below it, rounding errors in the
/// correlations would dominate the coefficients.
const MIN_RELATIVE_WEIGHT: f64 = 1e-12;
/// A tolerance that every gap meets, unless it is infinite.
const ANY_FINITE_GAP: f64 = f64::MAX;

/// A slow step in this range reduces the proximal term on unpenalized columns. That is rarely
/// needed and slows the dual solvers, so the range starts late. It ends before rounding errors
/// would dominate.
const UNPENALIZED_DECAY_STEPS: std::ops::Range<usize> = 12..28;

/// The entry point to the inner solvers, for a sequence of models. It adds proximal steps where
/// they are needed.
pub struct ProximalPoint {
    pub(super) runner: MethodRunner,
    /// The proximal weight at `α = 0`. Its initial value is the last positive `α`.
    weight: f64,
    /// Whether a step at `α = 0` is a single damped Newton step.
    takes_newton_steps: bool,
}

impl ProximalPoint {
    pub fn new(problem: &Problem, alpha_max: f64, runner: MethodRunner) -> Self {
        Self {
            runner,
            weight: FINAL_CONTINUATION_ALPHA_RATIO * alpha_max,
            takes_newton_steps: Self::needs_no_continuation(problem),
        }
    }

    /// Whether primal Newton steps can solve `α = 0` without continuation. They need curvature
    /// wherever a sample has a positive loss.
    pub fn needs_no_continuation(problem: &Problem) -> bool {
        !problem.samples.loss.has_linear_part() && !problem.dataset.is_joint()
    }

    /// Reverts two reductions of the weight, which makes the next steps shorter and better
    /// conditioned.
    pub fn raise_proximal_weight(&mut self) {
        self.weight /= WEIGHT_DECAY * WEIGHT_DECAY;
    }

    /// The status of the last solve. The proximal steps have their own remedies for a stall, so only a
    /// solve that takes none reports one.
    pub fn get_status(&self, iterate: &Iterate) -> Status {
        let is_plain = iterate.reduced.samples.loss.is_smooth() && !iterate.needs_proximal_term();
        if is_plain && self.runner.has_stalled { Status::Stalled } else { Status::Stopped }
    }

    /// Must be called when the next iterate belongs to a different reduced problem.
    pub fn clear_block_caches(&mut self) {
        self.runner.clear_gram_caches();
    }

    /// [`Self::solve`] for a smooth loss. If `loss_changed` since the last call, the inner solvers
    /// treat it as a new model even without a `start`.
    pub(super) fn solve_smooth(
        &mut self,
        iterate: &mut Iterate,
        start: Option<InitialPoint>,
        criteria: StoppingCriteria,
        loss_changed: bool,
    ) -> Result<usize> {
        if iterate.regularization.is_strongly_convex() {
            self.weight = iterate.regularization.alpha;
        } else if start.is_some() {
            iterate.equilibrate_columns();
            self.weight = self.weight.min(estimate_curvature(iterate));
        }
        if iterate.needs_proximal_term() {
            return self.take_steps(iterate, start, criteria);
        }
        match start {
            Some(start) => self.runner.solve(iterate, start, false, criteria),
            None if loss_changed => {
                self.runner.begin_model(iterate, false);
                self.runner.finish_model(iterate, criteria)
            }
            None if criteria.polish => self.runner.polish_iterate(iterate, criteria),
            None => self.runner.solve_to_tolerance(iterate, criteria),
        }
    }

    /// Whether a step is one primal Newton step, which the proximal term serves only to damp.
    fn is_damping(&self, iterate: &Iterate) -> bool {
        self.takes_newton_steps && !iterate.regularization.is_strongly_convex()
    }

    /// The outer loop. Returns the inner solvers' iterations.
    fn take_steps(
        &mut self,
        iterate: &mut Iterate,
        mut start: Option<InitialPoint>,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        let mut iterations = 0;
        let mut previous_gap = f64::INFINITY;
        for step in 1.. {
            criteria.monitor.check_cancelled()?;
            let remaining = criteria.subtract_iterations(iterations);
            iterations += match start.take() {
                Some(start) => self.take_first_step(iterate, start, remaining)?,
                None => self.take_next_step(iterate, step, remaining)?.max(1),
            };

            let is_last = iterations >= criteria.max_iterations;
            let is_done = |gap: f64| {
                let is_improving =
                    criteria.polish && gap > MIN_POLISHING_GAP && gap < 0.5 * previous_gap;
                is_last || gap.is_nan() || (gap <= criteria.tol && !is_improving)
            };
            // The true gap reads rows, so it is measured only if its lower bound is small enough.
            let mut gap = iterate.estimate_gap_lower_bound();
            if gap <= criteria.tol || is_last {
                gap = iterate.certify_if(is_done);
                if is_done(gap) {
                    break;
                }
            }

            let was_slow = gap > SLOW_STEP_GAP_RATIO * previous_gap;
            self.adapt_weight(iterate, step, was_slow);
            if was_slow
                && iterate.regularization.is_strongly_convex()
                && UNPENALIZED_DECAY_STEPS.contains(&step)
            {
                iterate.scale_unpenalized_term(WEIGHT_DECAY);
            }
            if step > 1
                && criteria
                    .kkt_violation
                    .is_some_and(|max_violation| iterate.compute_kkt_violation() < max_violation)
            {
                break;
            }
            previous_gap = gap;
        }
        Ok(iterations.min(criteria.max_iterations))
    }

    /// Sets the weight for the next step. A smaller one gives longer but worse conditioned steps.
    fn adapt_weight(&mut self, iterate: &Iterate, step: usize, was_slow: bool) {
        let is_damping = self.is_damping(iterate);
        if is_damping && iterate.step_length < 0.5 {
            // Levenberg–Marquardt: a step that the line search shortened was underdamped.
            self.weight /= WEIGHT_DECAY;
        } else if (is_damping && step > 1) || was_slow {
            let factor = if is_damping { DAMPING_DECAY } else { WEIGHT_DECAY };
            let min_weight = MIN_RELATIVE_WEIGHT * estimate_curvature(iterate);
            self.weight = (factor * self.weight).max(min_weight);
        }
    }

    /// A step centered on `start`.
    fn take_first_step(
        &mut self,
        iterate: &mut Iterate,
        mut start: InitialPoint,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        // Unpenalized coefficients that are all 0 were never fitted, and would be a poor center.
        if iterate.reduced.penalty.unpenalized.iter().all(|&j| start.coefs[j as usize] == 0.0) {
            start.coefs = iterate.fit_unpenalized_coefs(start.coefs);
        }
        // At α = 0 many steps will follow, so this one only moves the iterate to the start.
        let tol = if iterate.regularization.is_strongly_convex() {
            0.7 * criteria.tol
        } else {
            ANY_FINITE_GAP
        };
        let center = start.coefs.clone();
        let primal_only = self.is_damping(iterate);
        iterate.with_proximal_term(&center, self.weight, |iterate| {
            self.runner.solve(iterate, start, primal_only, StoppingCriteria { tol, ..criteria })
        })
    }

    /// A step centered on the current coefficients. `step` counts from 1.
    fn take_next_step(
        &mut self,
        iterate: &mut Iterate,
        step: usize,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        let mut center = iterate.coefs.clone();
        if step >= PASSES_PER_ACCELERATION {
            // Convergence is slow, so an exact fit of the unpenalized coefficients repays its pass.
            center = iterate.fit_unpenalized_coefs(center);
        }
        // At a small α > 0, an inexact solve can leave inaccurate intercepts in the next center.
        let max_tol =
            if iterate.regularization.is_strongly_convex() { criteria.tol } else { f64::INFINITY };
        let is_damping = self.is_damping(iterate);
        let iterations = if is_damping { 1 } else { criteria.max_iterations };
        iterate.with_proximal_term(&center, self.weight, |iterate| {
            iterate.update_proximal_gap();
            self.runner.begin_model(iterate, is_damping);
            let tol = max_tol.min((FORCING_TERM * iterate.gap).max(MIN_POLISHING_GAP));
            self.runner.finish_model(
                iterate,
                StoppingCriteria { tol, max_iterations: iterations, ..criteria },
            )
        })
    }
}

/// The scale of the loss's second derivative in one coefficient. If the loss has a linear part, `γ`
/// cancels: the curvature is `1/γ`, but only on a fraction of the samples that is of the order of
/// `γ`.
fn estimate_curvature(iterate: &Iterate) -> f64 {
    let loss = iterate.reduced.samples.loss;
    iterate.reduced.dataset.get_median_variance()
        * if loss.has_linear_part() { 1.0 } else { 0.5 / loss.gamma() }
}

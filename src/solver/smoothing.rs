//! The proximal point method on the duals (Rockafellar, 1976), which is the augmented Lagrangian method
//! on the coefficients (Li, Sun and Toh, 2018):
//!
//! ```text
//! u ← argmax  D(u) − (σ/2)·Σ s_i (u_i − u_last_i)²
//! ```
//!
//! Each step is the same loss with smoothing width `γ + σ` and targets `y + σ·u_last`. It hides `γ = 0`
//! from the inner methods. For a smooth loss, it gives Newton's method enough samples with curvature,
//! from a cold start or at a small `γ`.
//! Invariant: every step ends by measuring the gap of the true loss.

use super::criteria::StoppingCriteria;
use super::progress::MethodRun;
use crate::duality::Iterate;
use crate::error::Result;
use crate::loss::SampleLoss;

/// The factor by which the width decreases.
const WIDTH_DECAY: f64 = 0.3;
/// The minimum width. Below it, rounding errors in the scores would dominate the duals.
const MIN_WIDTH: f64 = 1e-7;
/// A step is solved to this fraction of the gap before it.
pub const FORCING_TERM: f64 = 0.03;
/// Targets are of order 1, so at zero coefficients this width gives every sample curvature.
const COLD_START_WIDTH: f64 = 1.5;

/// Solves the smoothed problem of one step.
pub trait SmoothedSolver {
    /// Returns its iterations. `width` is `σ`.
    fn solve_step(
        &mut self,
        iterate: &mut Iterate,
        width: f64,
        criteria: StoppingCriteria,
    ) -> Result<usize>;

    /// Whether the next step should have a smaller width, given the true `gap` after this one.
    fn should_narrow(&mut self, _gap: f64) -> bool {
        true
    }
}

/// Takes steps from `width` and `center`, until `criteria` are met or the width is below `γ`. Returns
/// the iterations.
pub fn take_smoothed_steps(
    iterate: &mut Iterate,
    solver: &mut impl SmoothedSolver,
    mut width: f64,
    mut center: Vec<f64>,
    criteria: StoppingCriteria,
) -> Result<usize> {
    let loss = iterate.reduced.samples.loss;
    let mut iterations = 0;
    loop {
        let remaining = criteria.subtract_iterations(iterations);
        let solve_step = |iterate: &mut Iterate| solver.solve_step(iterate, width, remaining);
        iterations += iterate.with_smoothed_loss(width, &center, solve_step)?.max(1);
        if iterate.gap <= criteria.tol
            || iterate.gap.is_nan()
            || iterations >= criteria.max_iterations
        {
            return Ok(iterations.min(criteria.max_iterations));
        }
        if solver.should_narrow(iterate.gap) {
            width = (WIDTH_DECAY * width).max(MIN_WIDTH);
        }
        if loss.is_smooth() && width <= loss.gamma().max(MIN_WIDTH) {
            return Ok(iterations);
        }
        center.clone_from(&iterate.duals);
    }
}

/// Takes one Newton step, and returns whether it made progress.
type NewtonStepFunction<'a> = &'a mut dyn FnMut(&mut Iterate, StoppingCriteria) -> Result<bool>;

/// For a smooth loss. Newton steps solve each smoothed problem at any scale of the columns.
pub fn improve_by_newton_steps(
    iterate: &mut Iterate,
    mut take_newton_step: NewtonStepFunction,
    criteria: StoppingCriteria,
) -> Result<MethodRun> {
    let gamma = iterate.reduced.samples.loss.gamma();
    let initial_objective = iterate.compute_objective();
    let (width, center) = match iterate.coefs.iter().all(|&w| w == 0.0) {
        true => (COLD_START_WIDTH, vec![0.0; iterate.duals.len()]),
        false => {
            (iterate.gap.sqrt().max(gamma / WIDTH_DECAY.powi(2)).min(1.0), iterate.duals.clone())
        }
    };
    let criteria = StoppingCriteria { max_work: f64::INFINITY, ..criteria };
    let iterations = take_smoothed_steps(iterate, &mut take_newton_step, width, center, criteria)?;
    let progressed = iterate.compute_objective() < initial_objective;
    Ok(MethodRun { iterations: iterations.max(1), progressed })
}

impl SmoothedSolver for NewtonStepFunction<'_> {
    fn solve_step(
        &mut self,
        iterate: &mut Iterate,
        width: f64,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        iterate.derive_duals();
        let initial_gap = iterate.gap;
        for step_count in 1..=criteria.max_iterations {
            let objective = iterate.compute_objective();
            let has_progressed = self(iterate, criteria)?;
            let decrease = objective - iterate.compute_objective();
            let step_tolerance = FORCING_TERM * width * objective.abs();
            let is_solved = iterate.gap <= (FORCING_TERM * initial_gap).min(step_tolerance);
            if !has_progressed || is_solved || decrease < 0.1 * step_tolerance {
                return Ok(step_count);
            }
        }
        Ok(criteria.max_iterations)
    }
}

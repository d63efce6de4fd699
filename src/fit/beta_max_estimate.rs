//! An estimate of the `β` at which a coefficient first becomes non-zero. It scales the default
//! grid.
//!
//! With an intercept, a loss that is not smooth has many null duals, and `β_max` of any one of them
//! is only an upper bound. For imbalanced classes it can be a hundred times too large.
//! Invariant: the result only sets a scale, so it may be inexact.

use super::path::PathFitter;
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::loss::SampleLoss;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{Intercepts, Problem, RobustScale};
use crate::settings::{
    FINAL_CONTINUATION_ALPHA_RATIO, INEXACT_RELATIVE_GAP, MAX_INEXACT_ITERATIONS,
};
use crate::solver::Options;

/// The ratio between successive values of `β`. A default grid starts at the same fraction of its
/// scale.
const BETA_DECAY: f64 = 0.6;
const MAX_STEPS: usize = 16;

/// The robust scale of `β`, reduced until the model at `BETA_DECAY` times it has a lower objective
/// than the null model.
pub fn estimate_beta_max(
    problem: &Problem,
    robust_scale: &RobustScale,
    monitor: &Monitor,
) -> Result<f64> {
    let samples = &problem.samples;
    let upper_bound = robust_scale.compute_beta_max();
    let has_equality_constraints = !matches!(problem.dataset.intercepts, Intercepts::None);
    if samples.loss.is_smooth() || !has_equality_constraints || upper_bound == 0.0 {
        return Ok(upper_bound);
    }
    let null_objective = CertifiedModel::from_null_model(problem, upper_bound).objective;
    if null_objective <= 0.0 {
        return Ok(upper_bound);
    }
    let units = problem.units;
    let alpha = FINAL_CONTINUATION_ALPHA_RATIO * robust_scale.compute_alpha_max(0.0);
    let tol = 0.3 * INEXACT_RELATIVE_GAP * null_objective / units.tolerance_scale;
    let options = Options { tol, max_iter: MAX_INEXACT_ITERATIONS, ..Options::default() };
    let mut fitter = PathFitter::new_scalar(problem, options, None);
    let mut estimate = upper_bound;
    for _ in 0..MAX_STEPS {
        let model = fitter
            .fit_without_logging(Regularization { alpha, beta: BETA_DECAY * estimate }, monitor)?;
        if model.objective < (1.0 - INEXACT_RELATIVE_GAP) * null_objective * units.objective_scale {
            return Ok(estimate);
        }
        estimate *= BETA_DECAY;
    }
    Ok(upper_bound)
}

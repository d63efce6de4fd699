//! Safe balls that contain the optimum at `α`, from a reference `(w0, u0)` at `α0` with gap `G0`:
//!
//! ```text
//! a = (α + α0)/(2α)      d = (α − α0)/(2α)      k = max(1, α0/α)
//! primal:  center a·w0            radius |d|·‖w0‖       + k·sqrt(2·G0/α0)
//! dual:    center a·u0 + d·y/γ    radius |d|·‖u0 − y/γ‖ + k·sqrt(2·G0/γ)
//! ```
//!
//! These are Lemmas 2 and 3 of SIFS, and at `α = α0` the Gap Safe balls of Ndiaye, Fercoq, Gramfort
//! and Salmon (JMLR 2017). That dual ball needs a quadratic dual with no kink, and both need
//! `α > 0`. Otherwise the dual ball is the Gap Safe one: `u0` with radius `sqrt(2·G/γ)`, for the
//! reference's gap `G` at `α` itself.
//! Invariant: both balls contain the optimum, for any accuracy of the reference and despite
//! rounding.

use crate::duality::{CertifiedModel, compute_sample_gap};
use crate::error::{Result, ensure};
use crate::linalg::vector::{SUM_ERROR, bound_rounding_error, find_indices, gather, sum};
use crate::loss::SampleLoss;
use crate::penalty::{Penalty, Regularization};
use crate::problem::Problem;

/// Returns an error for a problem on which the SIFS balls are not valid.
pub fn check_sifs_support(problem: &Problem) -> Result<()> {
    ensure!(
        problem.samples.loss.is_smooth(),
        "the SIFS screening rules need a smooth loss, and loss='hinge' and \
         loss='epsilon_insensitive' are not smooth; use screening='auto' or the smoothed loss"
    );
    ensure!(
        !problem.dataset.intercepts.has_covariates(),
        "the SIFS screening rules are not supported with unpenalized; use screening='auto'"
    );
    Ok(())
}

/// The radius of a ball, which shrinks as coordinates are fixed.
pub struct Radius {
    squared: f64,
    /// A bound on the rounding error of subtractions from `squared`.
    rounding_error: f64,
}

impl Radius {
    fn new(radius: f64, dimension: usize) -> Self {
        Self {
            squared: radius * radius,
            rounding_error: bound_rounding_error(dimension) * radius * radius,
        }
    }

    pub fn get(&self) -> f64 {
        (self.squared.max(0.0) + self.rounding_error).sqrt()
    }

    /// Intersects the ball with planes that fix some coordinates, at `squared_distance` from its
    /// center.
    pub fn intersect_planes(&mut self, squared_distance: f64) {
        self.squared -= squared_distance;
    }
}

/// The ball around the coefficients, whose center is `center_scale·w0`.
pub struct PrimalBall {
    pub center_scale: f64,
    /// The norm of that center.
    pub center_norm: f64,
    pub radius: Radius,
}

/// The ball around the duals, whose center is `u0 + target_weight·(y/γ − u0)`.
pub struct DualBall {
    /// `d`, or 0 for the Gap Safe ball.
    pub target_weight: f64,
    /// A bound on the norm of any mixture of `u0`, `y/γ` and duals at their bounds.
    pub norm_bound: f64,
    pub radius: Radius,
}

/// The factor `a` in the module's formulas.
fn compute_center_scale(alpha0: f64, alpha: f64) -> f64 {
    (alpha + alpha0) / (2.0 * alpha)
}

fn compute_coefs_norm(
    problem: &Problem,
    CertifiedModel { coefs, support, .. }: &CertifiedModel,
) -> f64 {
    let w = gather(coefs, support);
    let l2 = gather(&problem.dataset.penalty.l2, support);
    sum([&w, &l2], |[w, l2]| l2 * w * w).sqrt()
}

/// Returns `None` at `α = 0` or with unpenalized columns, where the objective is not strongly
/// convex.
pub fn compute_primal_ball(
    problem: &Problem,
    reference: &CertifiedModel,
    alpha: f64,
) -> Option<PrimalBall> {
    if alpha == 0.0 || !problem.dataset.penalty.unpenalized.is_empty() {
        return None;
    }
    let alpha0 = reference.regularization.alpha;
    let norm = compute_coefs_norm(problem, reference);
    let radius = compute_radius_scale(alpha0, alpha) * norm
        + compute_gap_radius(problem, reference, alpha) / alpha0.sqrt();
    let center_scale = compute_center_scale(alpha0, alpha);
    Some(PrimalBall {
        center_scale,
        center_norm: center_scale * norm,
        radius: Radius::new(radius, reference.coefs.len()),
    })
}

/// At `α = 0` the reference's duals must be feasible there.
pub fn compute_dual_ball(problem: &Problem, reference: &CertifiedModel, alpha: f64) -> DualBall {
    let samples = &problem.samples;
    let duals = &reference.correlations.duals;
    let alpha0 = reference.regularization.alpha;
    let gamma = samples.loss.gamma();
    if alpha == 0.0 || samples.loss.as_quadratic_dual().is_none_or(|pieces| pieces.has_kink()) {
        let regularization = Regularization { alpha, ..reference.regularization };
        let values = &reference.correlations.values;
        let gap = compute_sample_gap(samples, &reference.scores, reference.intercept, duals)
            + problem.dataset.penalty.compute_gap(regularization, &reference.coefs, values);
        let radius = bound_sqrt_twice_gap(problem, reference, gap, alpha) / gamma.sqrt();
        return DualBall {
            target_weight: 0.0,
            norm_bound: 0.0,
            radius: Radius::new(radius, duals.len()),
        };
    }
    let sample_vectors = [&duals[..], &samples.targets, &samples.weights];
    let inverse_gamma = gamma.recip();
    let norm = sum(sample_vectors, move |[u, y, s]| s * (u - y * inverse_gamma).powi(2)).sqrt();
    let target_norm = samples.weighted_dot(&samples.targets, &samples.targets).sqrt() / gamma;
    let radius = compute_radius_scale(alpha0, alpha) * norm
        + compute_center_scale(alpha0, alpha) * SUM_ERROR * target_norm
        + compute_gap_radius(problem, reference, alpha) / gamma.sqrt();
    DualBall {
        target_weight: (alpha - alpha0) / (2.0 * alpha),
        norm_bound: 2.0 * target_norm + norm + 1.0,
        radius: Radius::new(radius, duals.len()),
    }
}

/// `|d|`, plus the rounding error of a center.
fn compute_radius_scale(alpha0: f64, alpha: f64) -> f64 {
    (alpha - alpha0).abs() / (2.0 * alpha) + compute_center_scale(alpha0, alpha) * SUM_ERROR
}

/// `k·sqrt(2·G0)`.
fn compute_gap_radius(problem: &Problem, reference: &CertifiedModel, alpha: f64) -> f64 {
    let alpha0 = reference.regularization.alpha;
    (alpha0 / alpha).max(1.0) * bound_sqrt_twice_gap(problem, reference, reference.gap, alpha0)
}

/// An upper bound on `sqrt(2·gap)` at `alpha` that includes the rounding error of the scores and
/// correlations.
fn bound_sqrt_twice_gap(
    problem: &Problem,
    reference: &CertifiedModel,
    gap: f64,
    alpha: f64,
) -> f64 {
    let matrix_norm = problem.dataset.get_frobenius_norm();
    let loss = problem.samples.loss;
    let coefs_norm = compute_coefs_norm(problem, reference);
    let score_error = bound_rounding_error(reference.support.len())
        * (matrix_norm * coefs_norm + reference.intercept.abs() + 1.0);
    let correlation_error = (reference.correlations.rounding_error + SUM_ERROR) * matrix_norm;
    // Where the gap has a kink and no curvature, an error enters it to first order.
    let feature_error = if alpha > 0.0 {
        correlation_error / alpha.sqrt()
    } else {
        (4.0 * correlation_error * coefs_norm).sqrt()
    };
    let kink_error = if loss.as_quadratic_dual().is_some_and(|pieces| pieces.has_kink()) {
        (4.0 * score_error).sqrt()
    } else {
        0.0
    };
    (2.0 * gap).sqrt() * (1.0 + SUM_ERROR)
        + score_error / loss.gamma().sqrt()
        + kink_error
        + feature_error
}

/// The features whose coefficients are 0 at the optimum, by the Gap Safe rule for any penalty.
/// `scaled_gap` is the duality gap divided by the strong concavity of the dual.
pub fn screen_features_by_gap(
    penalty: &dyn Penalty,
    regularization: Regularization,
    correlations: &[f64],
    variances: &[f64],
    scaled_gap: f64,
) -> Vec<u32> {
    let radius = (2.0 * scaled_gap).sqrt();
    let dual_norms = penalty.compute_dual_norms(correlations);
    let by_feature = [&dual_norms[..], variances, &penalty.get_scales().l1];
    find_indices(by_feature, move |[dual_norm, variance, l1]| {
        (dual_norm + radius * variance.sqrt()) * (1.0 + SUM_ERROR)
            < regularization.get_threshold(l1)
    })
}

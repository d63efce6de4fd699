//! The logistic loss, for labels `y = ±1` and the margin `m = yz`:
//!
//! ```text
//! ln(1 + e^(−m)),      dual_value = entropy(θ),      gap = KL(θ ‖ σ(−m)),      γ = 4
//! ```
//!
//! Invariant: the signed dual is `u = yθ` with `θ` in `[0, 1]`. The optimal dual never attains a
//! bound, so no sample can be fixed.

use super::function::{LossCapabilities, LossFunction, LossProperties};
use super::in_lanes::LaneKernel;
use super::registry::LossEntry;
use super::softmax::MAX_LOGIT;
use super::{Loss, LossKind, TargetDomain};
use crate::linalg::elementary::{exp, ln_1p};
use crate::linalg::vector::clip;
use crate::linalg::{lanes::Lanes, simd::Simd};

pub const ENTRIES: &[LossEntry] =
    &[LossEntry::new("logistic", |_| Ok(Loss::logistic())).with_aliases(&["log_loss"])];

/// A Newton step that changes its row's score by less than this is treated as exact.
const MAX_NEWTON_SCORE_CHANGE: f64 = 0.3;
/// A bound on the error of a logit in single precision.
const LOGIT_ERROR: f32 = 1e-4;

#[derive(Clone, Copy, Debug)]
pub struct Logistic;

impl Loss {
    /// The loss of logistic regression.
    pub fn logistic() -> Self {
        Self(LossKind::Logistic(Logistic))
    }
}

/// `e^(−|margin|)`: the odds of the less likely label.
#[inline(always)]
fn compute_odds(margin: f64) -> f64 {
    exp(-clip(margin.abs(), 0.0, MAX_LOGIT))
}

impl LossFunction for Logistic {
    #[inline(always)]
    fn get_properties(self) -> LossProperties {
        LossProperties {
            target_domain: TargetDomain::Labels,
            is_smooth: true,
            gamma: 4.0,
            saturation_distance: MAX_LOGIT,
            zero_loss_margin: 0.5 * MAX_LOGIT,
        }
    }

    #[inline(always)]
    fn compute_value(self, y: f64, z: f64) -> f64 {
        ln_1p(compute_odds(z)) + clip(-y * z, 0.0, f64::INFINITY)
    }

    #[inline(always)]
    fn compute_dual_value(self, _: f64, u: f64) -> f64 {
        let theta = u.abs();
        -theta * ln_1p(theta - 1.0) - (1.0 - theta) * ln_1p(-theta)
    }

    #[inline(always)]
    fn compute_gap(self, y: f64, z: f64, u: f64) -> f64 {
        // `theta` refers to the less likely label, whose probability has full relative precision.
        let odds = compute_odds(z);
        let theta = if y * z >= 0.0 { y * u } else { 1.0 - y * u };
        let difference = theta - odds / (1.0 + odds);
        let unlikely_error = difference * (1.0 + odds) / odds;
        let likely_error = -difference * (1.0 + odds);
        // The part of the loss that was removed by clipping the margin at `MAX_LOGIT`.
        let clipped_loss = theta * clip(z.abs() - MAX_LOGIT, 0.0, f64::INFINITY);
        (theta * ln_1p(unlikely_error) + (1.0 - theta) * ln_1p(likely_error)).abs() + clipped_loss
    }

    #[inline(always)]
    fn get_dual_bounds(self, y: f64) -> [f64; 2] {
        [if y > 0.0 { 0.0 } else { -1.0 }, if y > 0.0 { 1.0 } else { 0.0 }]
    }

    #[inline(always)]
    fn compute_optimal_dual(self, y: f64, z: f64) -> f64 {
        y / (1.0 + exp(clip(y * z, -MAX_LOGIT, MAX_LOGIT)))
    }

    #[inline(always)]
    fn compute_curvature(self, _: f64, u: f64) -> f64 {
        u.abs() * (1.0 - u.abs())
    }

    #[inline(always)]
    fn compute_dual_slope(self, y: f64, z: f64, u: f64) -> f64 {
        let theta = clip(y * u, 1e-300, 1.0 - f64::EPSILON);
        y * ((1.0 - theta) / theta).ln() - z
    }
}

impl LossCapabilities for Logistic {
    /// The longer of two steps that never overshoot. The Newton step uses the maximum curvature
    /// between `u` and the optimal dual, and changes the score by about 1 at most. The secant step
    /// has no such limit, but cannot move a dual that is 0.
    #[inline(always)]
    fn take_dual_step(self, y: f64, z: f64, u: f64, step: f64) -> f64 {
        let optimal = self.compute_optimal_dual(y, z);
        let max_curvature_dual = clip(0.5 * y, u.min(optimal), u.max(optimal));
        let damping = (1.0 - 4.0 * step) * self.compute_curvature(y, max_curvature_dual);
        let mut fraction = step / (step + damping);
        let distance = (optimal - u).abs();
        let full_score_change = (step.recip() - 4.0) * distance;
        if fraction * full_score_change > MAX_NEWTON_SCORE_CHANGE {
            let slope = self.compute_dual_slope(y, z, u).abs();
            let slope_bound = slope.max(distance / self.compute_curvature(y, u));
            fraction = fraction.max(slope / (full_score_change + slope_bound));
        }
        let [lower, upper] = self.get_dual_bounds(y);
        clip(u + (optimal - u) * fraction, lower, upper)
    }

    #[inline(always)]
    fn compute_dual_slack(self, _: f64, u: f64) -> f64 {
        clip(u.abs(), 0.0, 1.0 - u.abs())
    }
}

/// `σ(−margin)`: the optimal `θ` at this margin.
#[inline(always)]
fn compute_optimal_theta<S: Simd>(margin: Lanes<S>) -> Lanes<S> {
    margin.splat_like(1.0)
        / (margin.clip(margin.splat_like(-30.0), margin.splat_like(30.0)).exp() + 1.0)
}

/// `[θ, logit(θ) + yz]`, with `θ` clipped away from 0 and 1. The second entry is minus the slope of
/// the dual objective.
#[inline(always)]
fn compute_logit_residual<S: Simd>([y, z, u]: [Lanes<S>; 3]) -> [Lanes<S>; 2] {
    let theta = (y * u).clip(y.splat_like(1e-13), y.splat_like(1.0 - f32::EPSILON));
    [theta, (theta / (y.splat_like(1.0) - theta)).ln() + y * z]
}

impl LaneKernel for Logistic {
    #[inline(always)]
    fn take_lane_step<S: Simd>(self, [y, z, u, q]: [Lanes<S>; 4]) -> Lanes<S> {
        let one = y.splat_like(1.0);
        let theta = y * u;
        let optimal = compute_optimal_theta(y * z);
        let max_curvature_theta = y.splat_like(0.5).clip(theta.min(optimal), theta.max(optimal));
        let newton = one / one.add_product(q, max_curvature_theta * (one - max_curvature_theta));

        let [clipped, residual] = compute_logit_residual([y, z, u]);
        let slope = residual.abs() - LOGIT_ERROR;
        let distance = (optimal - theta).abs() + f32::EPSILON * f32::EPSILON;
        let secant =
            slope / slope.max(distance / (clipped * (one - clipped))).add_product(q, distance);
        y * theta.add_product(optimal - theta, newton.max(secant))
    }

    #[inline(always)]
    fn compute_lane_value<S: Simd>(self, [y, z]: [Lanes<S>; 2]) -> Lanes<S> {
        let margin = y * z;
        (margin.abs() - margin) * 0.5 - compute_optimal_theta(margin.abs() * -1.0).ln()
    }

    /// Half of the symmetric KL divergence. It equals the gap near the optimum, and has no
    /// catastrophic cancellation.
    #[inline(always)]
    fn compute_lane_gap<S: Simd>(self, [y, z, u]: [Lanes<S>; 3]) -> Lanes<S> {
        let [theta, residual] = compute_logit_residual([y, z, u]);
        ((theta - compute_optimal_theta(y * z)) * residual).abs() * 0.5
    }
}

//! The formulas and capabilities of every loss whose dual objective is a [`QuadraticDual`] on an
//! interval.
//!
//! Invariant: the optimal dual is at a bound, or at 0 if `ε > 0`, or else linear in the score.

use super::function::{LossCapabilities, LossFunction, LossProperties};
use super::quadratic_dual::QuadraticDual;
use super::target_domain::TargetDomain;
use crate::linalg::vector::clip;

pub trait PiecewiseQuadratic: Copy + Send + Sync {
    const TARGET_DOMAIN: TargetDomain;

    /// The bounds of the dual. For labels they apply to `y = 1`, and are mirrored for `y = −1`.
    fn get_dual_interval(self) -> [f64; 2];

    fn get_quadratic_dual(self) -> QuadraticDual;

    /// The loss, computed from its primal definition.
    fn compute_primal_value(self, y: f64, z: f64) -> f64;

    /// The same loss with another `γ`, if `γ` is a parameter.
    fn with_gamma(self, _gamma: f64) -> Option<Self> {
        None
    }

    /// The same loss with `γ` and `ε` divided by `scale`. Only regression losses have units.
    fn with_scaled_parameters(self, _scale: f64) -> Self {
        self
    }
}

/// `0` for `t < 0`, `t²/(2γ)` up to `γ`, and `t − γ/2` beyond.
#[inline(always)]
pub fn compute_smoothed_ramp(t: f64, gamma: f64) -> f64 {
    let clipped = clip(t, 0.0, gamma);
    if gamma > 0.0 { clipped * (t - 0.5 * clipped) / gamma } else { t.max(0.0) }
}

impl<L: PiecewiseQuadratic> LossFunction for L {
    #[inline(always)]
    fn get_properties(self) -> LossProperties {
        let QuadraticDual { gamma, epsilon } = self.get_quadratic_dual();
        LossProperties {
            target_domain: L::TARGET_DOMAIN,
            is_smooth: gamma > 0.0,
            gamma,
            saturation_distance: gamma + epsilon,
            zero_loss_margin: 1.0,
        }
    }

    #[inline(always)]
    fn compute_value(self, y: f64, z: f64) -> f64 {
        self.compute_primal_value(y, z)
    }

    #[inline(always)]
    fn compute_dual_value(self, y: f64, u: f64) -> f64 {
        let QuadraticDual { gamma, epsilon } = self.get_quadratic_dual();
        u * (y - 0.5 * gamma * u) - epsilon * u.abs()
    }

    #[inline(always)]
    fn compute_gap(self, y: f64, z: f64, u: f64) -> f64 {
        let QuadraticDual { gamma, epsilon } = self.get_quadratic_dual();
        let optimal = self.compute_optimal_dual(y, z);
        let quadratic_gap =
            |residual: f64| ((optimal - u) * (residual - 0.5 * gamma * (optimal + u))).abs();
        if !self.get_quadratic_dual().has_kink() {
            return quadratic_gap(y - z);
        }
        let clipped_residual = clip(y - z, -epsilon, epsilon);
        quadratic_gap(y - z - clipped_residual) + (epsilon * u.abs() - clipped_residual * u)
    }

    #[inline(always)]
    fn get_dual_bounds(self, y: f64) -> [f64; 2] {
        let [lower, upper] = self.get_dual_interval();
        if !matches!(L::TARGET_DOMAIN, TargetDomain::Labels) {
            return [lower, upper];
        }
        [if y > 0.0 { lower } else { -upper }, if y > 0.0 { upper } else { -lower }]
    }

    #[inline(always)]
    fn compute_optimal_dual(self, y: f64, z: f64) -> f64 {
        let dual = self.get_quadratic_dual();
        let [lower, upper] = self.get_dual_bounds(y);
        clip(dual.apply_threshold(y - z, 1.0) * dual.inverse_gamma(), lower, upper)
    }

    #[inline(always)]
    fn compute_curvature(self, y: f64, u: f64) -> f64 {
        // A branch here keeps some callers' loops from being vectorized.
        let is_free = self.compute_dual_slack(y, u) > 0.0;
        std::hint::select_unpredictable(is_free, self.get_quadratic_dual().inverse_gamma(), 0.0)
    }

    #[inline(always)]
    fn compute_dual_slope(self, y: f64, z: f64, u: f64) -> f64 {
        self.get_quadratic_dual().compute_smooth_slope(y, z, u)
    }
}

impl<L: PiecewiseQuadratic> LossCapabilities for L {
    #[inline(always)]
    fn take_dual_step(self, y: f64, z: f64, u: f64, step: f64) -> f64 {
        let dual = self.get_quadratic_dual();
        let unconstrained = u + step * dual.compute_smooth_slope(y, z, u);
        let [lower, upper] = self.get_dual_bounds(y);
        clip(dual.apply_threshold(unconstrained, step), lower, upper)
    }

    #[inline(always)]
    fn compute_dual_slack(self, y: f64, u: f64) -> f64 {
        let dual = self.get_quadratic_dual();
        let [lower, upper] = self.get_dual_bounds(y);
        // For an unbounded dual, as in least squares, use the typical magnitude `1/γ`.
        // Without LTO, a comparison of arrays here keeps the callers' loops from being vectorized.
        let [min_dual, max_dual] = self.get_dual_interval();
        let is_unbounded = (min_dual == f64::NEG_INFINITY) & (max_dual == f64::INFINITY);
        let slack = if is_unbounded { dual.gamma.recip() } else { clip(u - lower, 0.0, upper - u) };
        if dual.has_kink() { clip(u.abs(), 0.0, slack) } else { slack }
    }

    #[inline(always)]
    fn can_fix_dual(self, y: f64, u: f64, [min_score, max_score]: [f64; 2]) -> bool {
        let [lower, upper] = self.get_dual_bounds(y);
        let QuadraticDual { gamma, epsilon } = self.get_quadratic_dual();
        let min_residual = y - max_score;
        let max_residual = y - min_score;
        let stays_at_bound = |dead_zone: f64| {
            ((u == upper) & (min_residual >= gamma * upper + dead_zone))
                | ((u == lower) & (max_residual <= gamma * lower - dead_zone))
        };
        if self.get_quadratic_dual().has_kink() {
            stays_at_bound(epsilon)
                | ((u == 0.0) & (min_residual >= -epsilon) & (max_residual <= epsilon))
        } else {
            stays_at_bound(-0.0)
        }
    }

    #[inline(always)]
    fn as_quadratic_dual(self) -> Option<QuadraticDual> {
        Some(self.get_quadratic_dual())
    }

    fn with_smoothing(self, width: f64) -> Option<Self> {
        self.with_gamma(self.get_quadratic_dual().gamma + width)
    }

    fn with_target_scale(self, scale: f64) -> Self {
        self.with_scaled_parameters(scale)
    }
}

//! The traits that a loss implements: its formulas, and its optional capabilities.

use super::quadratic_dual::QuadraticDual;
use super::target_domain::TargetDomain;
use crate::linalg::root::find_decreasing_root;
use crate::linalg::vector::clip;

/// The constants of a loss.
#[derive(Clone, Copy)]
pub struct LossProperties {
    pub target_domain: TargetDomain,
    /// Whether the loss is differentiable in the score.
    pub is_smooth: bool,
    /// The dual objective is `γ`-strongly concave, so the loss's curvature is at most `1/γ`. It is
    /// 0 if the curvature is unbounded.
    pub gamma: f64,
    /// A value of `|y − z|` beyond which the optimal dual has the sign of `y − z`, and a magnitude
    /// of at least 1 if its bounds allow.
    pub saturation_distance: f64,
    /// A margin `yz` at which the loss of a label is 0, to within rounding.
    pub zero_loss_margin: f64,
}

/// The formulas that define a loss. Mark them `#[inline(always)]`, so that loops vectorize.
pub trait LossFunction: Copy + Send + Sync {
    fn get_properties(self) -> LossProperties;

    fn compute_value(self, y: f64, z: f64) -> f64;

    /// The sample's term of the dual objective: minus the Fenchel conjugate at `−u`.
    fn compute_dual_value(self, y: f64, u: f64) -> f64;

    /// The sample's term of the duality gap, in a form without catastrophic cancellation.
    fn compute_gap(self, y: f64, z: f64, u: f64) -> f64;

    /// The minimum and the maximum feasible dual.
    fn get_dual_bounds(self, y: f64) -> [f64; 2];

    /// The dual that attains the maximum at score `z`: `−∂loss/∂z`. It is non-increasing in `z`.
    fn compute_optimal_dual(self, y: f64, z: f64) -> f64;

    /// The second derivative of the loss at a score whose optimal dual is `u`.
    fn compute_curvature(self, y: f64, u: f64) -> f64;

    /// The derivative in `u` of the smooth part of `dual_value(y, u) − u·z`.
    fn compute_dual_slope(self, y: f64, z: f64, u: f64) -> f64;
}

/// Optional features and fast paths. The defaults are valid for any smooth loss.
pub trait LossCapabilities: LossFunction {
    /// Moves `u` towards the `u′` that maximizes `dual_value(u′) − u′z − q(u′ − u)²/2`, for
    /// `step = 1/(γ + q)`. The step never overshoots, and is exact for a [`QuadraticDual`].
    ///
    /// The default solves `u′ = optimal_dual(z + q(u′ − u))` by root finding.
    fn take_dual_step(self, y: f64, z: f64, u: f64, step: f64) -> f64 {
        let q = step.recip() - self.get_properties().gamma;
        let compute_residual = |trial: f64| {
            let optimal = self.compute_optimal_dual(y, z + q * (trial - u));
            (optimal - trial, -1.0 - q * self.compute_curvature(y, optimal))
        };
        let optimal = self.compute_optimal_dual(y, z);
        find_decreasing_root(&compute_residual, [u.min(optimal), u.max(optimal)], u, 0.0)
    }

    /// The distance from `u` to the nearest bound or kink of the dual objective. It is always
    /// finite: the default limits it to 1.
    #[inline(always)]
    fn compute_dual_slack(self, y: f64, u: f64) -> f64 {
        let [lower, upper] = self.get_dual_bounds(y);
        clip(u - lower, 0.0, upper - u).min(1.0)
    }

    /// Whether `u` is the optimal dual for every score in the interval `scores`. Shrinking and
    /// sample screening need it.
    #[inline(always)]
    fn can_fix_dual(self, _y: f64, _u: f64, _scores: [f64; 2]) -> bool {
        false
    }

    /// The dual objective as a quadratic plus an L1 term, if it has that form.
    fn as_quadratic_dual(self) -> Option<QuadraticDual> {
        None
    }

    /// The same loss with `width` added to its `γ`. A non-smooth loss must implement it.
    fn with_smoothing(self, _width: f64) -> Option<Self> {
        None
    }

    /// The same loss for targets and scores that are divided by `scale`. A loss on
    /// [`TargetDomain::Real`] must implement it.
    fn with_target_scale(self, _scale: f64) -> Self {
        self
    }
}

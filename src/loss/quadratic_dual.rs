//! The dual objective of a piecewise quadratic loss, without its bounds:
//!
//! ```text
//! dual_value(y, u) = u·y − ε|u| − γu²/2
//! ```

use crate::error::{Result, ensure};
use crate::linalg::vector::{clip, soft_threshold};

#[derive(Clone, Copy, Debug)]
pub struct QuadraticDual {
    pub gamma: f64,
    pub epsilon: f64,
}

impl QuadraticDual {
    pub fn new(gamma: f64, epsilon: f64) -> Result<Self> {
        ensure!(
            epsilon.is_finite() && epsilon >= 0.0,
            "epsilon must be finite and non-negative, got {epsilon}"
        );
        Ok(Self { gamma, epsilon })
    }

    /// The parameters for targets and scores that are divided by `scale`.
    pub(super) fn with_target_scale(self, scale: f64) -> Self {
        Self { gamma: self.gamma / scale, epsilon: self.epsilon / scale }
    }

    /// `1/γ`, limited to a finite value so that its product with 0 is 0 at `γ = 0`.
    #[inline(always)]
    pub(super) fn inverse_gamma(self) -> f64 {
        clip(self.gamma.recip(), 0.0, 1e150)
    }

    /// Whether the objective is non-differentiable at `u = 0`. The branch on this is hoisted out of
    /// loops.
    #[inline(always)]
    pub fn has_kink(self) -> bool {
        self.epsilon > 0.0
    }

    /// The derivative in `u` of `dual_value(y, u) − u·z`, without the `ε|u|` term.
    #[inline(always)]
    pub(super) fn compute_smooth_slope(self, y: f64, z: f64, u: f64) -> f64 {
        y - z - self.gamma * u
    }

    /// The derivative including the `ε|u|` term.
    #[inline(always)]
    pub fn compute_slope(self, y: f64, z: f64, u: f64) -> f64 {
        self.compute_smooth_slope(y, z, u) - self.epsilon.copysign(u)
    }

    /// `value`, soft-thresholded by `scale·ε`.
    #[inline(always)]
    pub(super) fn apply_threshold(self, value: f64, scale: f64) -> f64 {
        if self.has_kink() { soft_threshold(value, scale * self.epsilon) } else { value }
    }
}

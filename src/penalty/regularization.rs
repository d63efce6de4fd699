//! The elastic net on one coefficient `w`, whose feature has the scales `l1` and `l2` and the
//! correlation `v` with the duals:
//!
//! ```text
//! (α/2)·l2·w² + β·l1·|w|,      optimal w = soft_threshold(v, β·l1) / (α·l2)
//! ```
//!
//! Invariant: nothing here branches on the data, so a loop over features vectorizes.

use crate::linalg::vector::{clip, soft_threshold};

/// A feature whose correlation exceeds this fraction of its threshold is likely to become nonzero.
const NEAR_THRESHOLD_FRACTION: f64 = 0.88;

/// The multipliers of the L2 term (`alpha`) and of the L1 term (`beta`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Regularization {
    pub alpha: f64,
    pub beta: f64,
}

impl Regularization {
    /// Pure L1. Also used where only the threshold matters.
    pub fn lasso(beta: f64) -> Self {
        Self { alpha: 0.0, beta }
    }

    /// Whether there is an L2 term, which makes the coefficients a function of the duals.
    pub fn is_strongly_convex(self) -> bool {
        self.alpha > 0.0
    }

    /// The magnitude of correlation up to which a coefficient is 0.
    #[inline(always)]
    pub fn get_threshold(self, l1: f64) -> f64 {
        self.beta * l1
    }

    /// The same with a slightly lower `β`, to detect features that are about to become nonzero.
    #[inline(always)]
    pub fn with_lowered_threshold(self) -> Self {
        Self { beta: NEAR_THRESHOLD_FRACTION * self.beta, ..self }
    }

    #[inline(always)]
    pub fn exceeds_threshold(self, v: f64, l1: f64) -> bool {
        v.abs() > self.get_threshold(l1)
    }

    /// Whether a coefficient is nonzero, or likely to become nonzero.
    #[inline(always)]
    pub fn is_near_threshold(self, v: f64, l1: f64) -> bool {
        v.abs() >= self.with_lowered_threshold().get_threshold(l1)
    }

    /// The part of a correlation that exceeds the threshold.
    #[inline(always)]
    pub fn apply_threshold(self, v: f64, l1: f64) -> f64 {
        soft_threshold(v, self.get_threshold(l1))
    }

    #[inline(always)]
    pub fn compute_optimal_coef(self, v: f64, l1: f64, l2: f64) -> f64 {
        self.apply_threshold(v, l1) / (self.alpha * l2)
    }

    #[inline(always)]
    pub fn compute_value(self, w: f64, l1: f64, l2: f64) -> f64 {
        0.5 * self.alpha * l2 * w * w + self.get_threshold(l1) * w.abs()
    }

    /// A feature's term of the duality gap, as a sum of two non-negative terms.
    #[inline(always)]
    pub fn compute_gap(self, w: f64, v: f64, l1: f64, l2: f64) -> f64 {
        let ridge = self.alpha * l2;
        let threshold = self.get_threshold(l1);
        let clipped = clip(v, -threshold, threshold);
        let residual = ridge * w - (v - clipped);
        residual * residual / (2.0 * ridge) + (threshold * w.abs() - w * clipped)
    }

    /// A feature's term of the gap at `α = 0`, for a correlation within its threshold.
    #[inline(always)]
    pub fn compute_lasso_gap(self, w: f64, v: f64, l1: f64) -> f64 {
        self.get_threshold(l1) * w.abs() - w * v
    }

    /// Minus the minimum-norm subgradient of the objective.
    #[inline(always)]
    pub fn compute_steepest_descent(self, w: f64, v: f64, l1: f64, l2: f64) -> f64 {
        if w != 0.0 {
            v - self.alpha * l2 * w - self.get_threshold(l1).copysign(w)
        } else {
            self.apply_threshold(v, l1)
        }
    }

    /// `trial`, or 0 if it has a kink at 0 and the opposite sign to `orthant`.
    #[inline(always)]
    pub fn project_onto_orthant(self, trial: f64, orthant: f64, l1: f64) -> f64 {
        if self.get_threshold(l1) > 0.0 && trial * orthant < 0.0 { 0.0 } else { trial }
    }

    /// The change in the objective from `w` to `trial`, with its smooth part linearized.
    #[inline(always)]
    pub fn compute_linearized_change(self, trial: f64, w: f64, v: f64, l1: f64, l2: f64) -> f64 {
        (self.alpha * l2 * w - v) * (trial - w) + self.get_threshold(l1) * (trial.abs() - w.abs())
    }
}

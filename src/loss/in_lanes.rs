//! A loss for eight problems at once, in single-precision SIMD lanes.
//!
//! Invariant: single precision only guides the solver. No certificate is computed from it.

use super::{CustomKernel, Loss, SampleLoss, with_kernel};
use crate::linalg::lanes::Lanes;
use crate::linalg::simd::Simd;

/// Replaces a `γ` of 0. It changes the loss by at most half of this.
const MIN_GAMMA: f64 = 1e-9;
/// Replaces an infinite dual bound, so that bounds can be subtracted.
const MAX_BOUND: f64 = 1e30;

/// The SIMD formulas of a loss that is not piecewise quadratic. Values and gaps are unweighted.
pub trait LaneKernel: Copy {
    /// The dual after a coordinate step, for `[y, z, u, q]`, where `q` is the curvature that the
    /// row itself contributes.
    fn take_lane_step<S: Simd>(self, row: [Lanes<S>; 4]) -> Lanes<S>;

    /// The loss at `[y, z]`.
    fn compute_lane_value<S: Simd>(self, row: [Lanes<S>; 2]) -> Lanes<S>;

    /// The row's term of the gap at `[y, z, u]`.
    fn compute_lane_gap<S: Simd>(self, row: [Lanes<S>; 3]) -> Lanes<S>;
}

#[derive(Clone, Copy)]
pub enum LaneLoss {
    Quadratic(LaneQuadraticDual),
    Custom(CustomKernel),
}

/// The kernel that all piecewise quadratic losses use.
#[derive(Clone, Copy)]
pub struct LaneQuadraticDual {
    pub gamma: f32,
    pub epsilon: f32,
    /// The bounds of the dual for `y ≤ 0`.
    bounds: [f32; 2],
    /// Added to `bounds` for `y > 0`.
    positive_shifts: [f32; 2],
}

impl LaneLoss {
    /// `None` if the loss has no SIMD kernel.
    pub fn new(loss: Loss) -> Option<Self> {
        if let Some(kernel) = CustomKernel::new(loss) {
            return Some(Self::Custom(kernel));
        }
        let [negative, positive] = [-1.0, 1.0]
            .map(|y| loss.get_dual_bounds(y).map(|bound| bound.clamp(-MAX_BOUND, MAX_BOUND)));
        Some(Self::Quadratic(LaneQuadraticDual {
            gamma: if loss.is_smooth() { loss.gamma() } else { MIN_GAMMA } as f32,
            epsilon: loss.as_quadratic_dual()?.epsilon as f32,
            bounds: negative.map(|bound| bound as f32),
            positive_shifts: [0, 1].map(|k| (positive[k] - negative[k]) as f32),
        }))
    }

    pub fn as_quadratic_dual(self) -> Option<LaneQuadraticDual> {
        if let Self::Quadratic(dual) = self { Some(dual) } else { None }
    }

    /// See [`LaneKernel::take_lane_step`].
    #[inline(always)]
    pub fn take_dual_step<S: Simd>(self, row: [Lanes<S>; 4]) -> Lanes<S> {
        match self {
            Self::Quadratic(dual) => dual.take_lane_step(row),
            Self::Custom(kernel) => with_kernel!(kernel, loss => loss.take_lane_step(row)),
        }
    }

    /// See [`LaneKernel::compute_lane_value`].
    #[inline(always)]
    pub fn compute_value<S: Simd>(self, row: [Lanes<S>; 2]) -> Lanes<S> {
        match self {
            Self::Quadratic(dual) => dual.compute_lane_value(row),
            Self::Custom(kernel) => with_kernel!(kernel, loss => loss.compute_lane_value(row)),
        }
    }

    /// See [`LaneKernel::compute_lane_gap`].
    #[inline(always)]
    pub fn compute_gap<S: Simd>(self, row: [Lanes<S>; 3]) -> Lanes<S> {
        match self {
            Self::Quadratic(dual) => dual.compute_lane_gap(row),
            Self::Custom(kernel) => with_kernel!(kernel, loss => loss.compute_lane_gap(row)),
        }
    }

    /// Whether, in every lane whose weight `s` is not 0, `u` stays optimal while the score changes
    /// by up to `margin`.
    #[inline(always)]
    pub fn can_fix_dual<S: Simd>(self, [y, z, u, s, margin]: [Lanes<S>; 5]) -> bool {
        let Self::Quadratic(dual) = self else { return s.get_nonzero_mask() == 0 };
        let above = dual.compute_optimal_dual(y, z + margin);
        let below = dual.compute_optimal_dual(y, z - margin);
        (((above - u).abs() + (below - u).abs()) * s).get_nonzero_mask() == 0
    }
}

impl LaneQuadraticDual {
    #[inline(always)]
    pub fn get_dual_bounds<S: Simd>(self, y: Lanes<S>) -> [Lanes<S>; 2] {
        let [lower, upper] = self.bounds;
        let [lower_shift, upper_shift] = self.positive_shifts;
        let zero = y.splat_like(0.0);
        [
            y.splat_like(lower_shift).mask_greater(y, zero) + lower,
            y.splat_like(upper_shift).mask_greater(y, zero) + upper,
        ]
    }

    #[inline(always)]
    fn clip_dual<S: Simd>(self, y: Lanes<S>, u: Lanes<S>) -> Lanes<S> {
        let [lower, upper] = self.get_dual_bounds(y);
        u.clip(lower, upper)
    }

    #[inline(always)]
    fn compute_optimal_dual<S: Simd>(self, y: Lanes<S>, z: Lanes<S>) -> Lanes<S> {
        self.clip_dual(y, (y - z).soft_threshold(z.splat_like(self.epsilon)) * self.gamma.recip())
    }
}

impl LaneKernel for LaneQuadraticDual {
    #[inline(always)]
    fn take_lane_step<S: Simd>(self, [y, z, u, q]: [Lanes<S>; 4]) -> Lanes<S> {
        let step = y.splat_like(1.0) / (q + self.gamma);
        let unconstrained = u + step * (y - u * self.gamma - z);
        self.clip_dual(y, unconstrained.soft_threshold(step * self.epsilon))
    }

    #[inline(always)]
    fn compute_lane_value<S: Simd>(self, [y, z]: [Lanes<S>; 2]) -> Lanes<S> {
        let optimal = self.compute_optimal_dual(y, z);
        optimal * (y - z - optimal * (0.5 * self.gamma)) - optimal.abs() * self.epsilon
    }

    #[inline(always)]
    fn compute_lane_gap<S: Simd>(self, [y, z, u]: [Lanes<S>; 3]) -> Lanes<S> {
        let optimal = self.compute_optimal_dual(y, z);
        let quadratic_gap = (optimal - u) * (y - z - (optimal + u) * (0.5 * self.gamma));
        (quadratic_gap - (optimal.abs() - u.abs()) * self.epsilon).abs()
    }
}

//! The squared ε-insensitive loss, for real targets:
//!
//! ```text
//! max(|y − z| − ε, 0)²
//! ```
//!
//! Invariant: the dual is unbounded, and can be fixed only at 0. In the units of y, `γ = 1/2`; half
//! the squared error is the same loss with `γ = 1`.

use super::piecewise_quadratic::PiecewiseQuadratic;
use super::quadratic_dual::QuadraticDual;
use super::registry::LossEntry;
use super::{Loss, LossKind, TargetDomain};
use crate::error::Result;

pub const ENTRIES: &[LossEntry] = &[
    LossEntry::new("squared_epsilon_insensitive", |parameters| {
        Loss::squared_epsilon_insensitive(parameters.epsilon)
    }),
    LossEntry::new("squared_error", |_| Ok(Loss::squared_error())),
];

#[derive(Clone, Copy, Debug)]
pub struct SquaredEpsilonInsensitive(QuadraticDual);

impl Loss {
    /// Half the squared error.
    pub fn squared_error() -> Self {
        let dual = QuadraticDual { gamma: 1.0, epsilon: 0.0 };
        Self(LossKind::SquaredEpsilonInsensitive(SquaredEpsilonInsensitive(dual)))
    }

    /// The square of the error beyond `epsilon`. At `epsilon = 0` it is least squares.
    pub fn squared_epsilon_insensitive(epsilon: f64) -> Result<Self> {
        let dual = QuadraticDual::new(0.5, epsilon)?;
        Ok(Self(LossKind::SquaredEpsilonInsensitive(SquaredEpsilonInsensitive(dual))))
    }
}

impl PiecewiseQuadratic for SquaredEpsilonInsensitive {
    const TARGET_DOMAIN: TargetDomain = TargetDomain::Real;

    #[inline(always)]
    fn get_dual_interval(self) -> [f64; 2] {
        [f64::NEG_INFINITY, f64::INFINITY]
    }

    #[inline(always)]
    fn get_quadratic_dual(self) -> QuadraticDual {
        self.0
    }

    fn compute_primal_value(self, y: f64, z: f64) -> f64 {
        ((y - z).abs() - self.0.epsilon).max(0.0).powi(2) / (2.0 * self.0.gamma)
    }

    fn with_scaled_parameters(self, scale: f64) -> Self {
        Self(self.0.with_target_scale(scale))
    }
}

//! The ε-insensitive loss, for real targets and `t = |y − z| − ε`, smoothed over a width `γ`:
//!
//! ```text
//! 0 for t < 0;   t²/(2γ) for 0 ≤ t ≤ γ;   t − γ/2 for t > γ
//! ```
//!
//! At `γ = 0` it is the exact loss `max(t, 0)`, whose dual is not strongly concave.
//! Invariant: the dual is in `[−1, 1]`, and can be fixed at either bound or, if `ε > 0`, at 0.

use super::piecewise_quadratic::{PiecewiseQuadratic, compute_smoothed_ramp};
use super::quadratic_dual::QuadraticDual;
use super::registry::LossEntry;
use super::{Loss, LossKind, TargetDomain};
use crate::error::{Result, ensure};

pub const ENTRIES: &[LossEntry] = &[
    LossEntry::new("smoothed_epsilon_insensitive", |parameters| {
        Loss::smoothed_epsilon_insensitive(parameters.gamma, parameters.epsilon)
    })
    .with_gamma_parameter(),
    LossEntry::new("epsilon_insensitive", |parameters| {
        Loss::epsilon_insensitive(parameters.epsilon)
    }),
];

#[derive(Clone, Copy, Debug)]
pub struct EpsilonInsensitive(QuadraticDual);

impl Loss {
    /// A regression loss that ignores errors up to `epsilon`, and is smoothed over a width `gamma`.
    /// Both are in the units of the targets. At `epsilon = 0` it is the Huber loss.
    pub fn smoothed_epsilon_insensitive(gamma: f64, epsilon: f64) -> Result<Self> {
        ensure!(gamma.is_normal() && gamma > 0.0, "gamma must be positive and finite, got {gamma}");
        Ok(Self(LossKind::EpsilonInsensitive(EpsilonInsensitive(QuadraticDual::new(
            gamma, epsilon,
        )?))))
    }

    /// The loss of classical support vector regression. At `epsilon = 0` it is the absolute error.
    pub fn epsilon_insensitive(epsilon: f64) -> Result<Self> {
        Ok(Self(LossKind::EpsilonInsensitive(EpsilonInsensitive(QuadraticDual::new(
            0.0, epsilon,
        )?))))
    }
}

impl PiecewiseQuadratic for EpsilonInsensitive {
    const TARGET_DOMAIN: TargetDomain = TargetDomain::Real;

    #[inline(always)]
    fn get_dual_interval(self) -> [f64; 2] {
        [-1.0, 1.0]
    }

    #[inline(always)]
    fn get_quadratic_dual(self) -> QuadraticDual {
        self.0
    }

    fn compute_primal_value(self, y: f64, z: f64) -> f64 {
        compute_smoothed_ramp((y - z).abs() - self.0.epsilon, self.0.gamma)
    }

    fn with_gamma(self, gamma: f64) -> Option<Self> {
        Some(Self(QuadraticDual { gamma, ..self.0 }))
    }

    fn with_scaled_parameters(self, scale: f64) -> Self {
        Self(self.0.with_target_scale(scale))
    }
}

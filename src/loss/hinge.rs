//! The hinge loss, for labels `y = ±1` and `t = 1 − yz`, smoothed over a width `γ`:
//!
//! ```text
//! 0 for t < 0;   t²/(2γ) for 0 ≤ t ≤ γ;   t − γ/2 for t > γ
//! ```
//!
//! At `γ = 0` it is the exact hinge `max(t, 0)`, whose dual is not strongly concave.
//! Invariant: the signed dual is `u = yθ` with `θ` in `[0, 1]`.

use super::piecewise_quadratic::{PiecewiseQuadratic, compute_smoothed_ramp};
use super::quadratic_dual::QuadraticDual;
use super::registry::LossEntry;
use super::{Loss, LossKind, TargetDomain};
use crate::error::{Result, ensure};

pub const ENTRIES: &[LossEntry] = &[
    LossEntry::new("smoothed_hinge", |parameters| Loss::smoothed_hinge(parameters.gamma))
        .with_gamma_parameter(),
    LossEntry::new("hinge", |_| Ok(Loss::hinge())),
];

#[derive(Clone, Copy, Debug)]
pub struct Hinge {
    gamma: f64,
}

impl Loss {
    /// The hinge loss, smoothed over a width `gamma` strictly between 0 and 1.
    pub fn smoothed_hinge(gamma: f64) -> Result<Self> {
        ensure!(
            gamma.is_normal() && 0.0 < gamma && gamma < 1.0,
            "gamma must lie strictly between 0 and 1, got {gamma}"
        );
        Ok(Self(LossKind::Hinge(Hinge { gamma })))
    }

    /// The loss of the classical SVM.
    pub fn hinge() -> Self {
        Self(LossKind::Hinge(Hinge { gamma: 0.0 }))
    }
}

impl PiecewiseQuadratic for Hinge {
    const TARGET_DOMAIN: TargetDomain = TargetDomain::Labels;

    #[inline(always)]
    fn get_dual_interval(self) -> [f64; 2] {
        [0.0, 1.0]
    }

    #[inline(always)]
    fn get_quadratic_dual(self) -> QuadraticDual {
        QuadraticDual { gamma: self.gamma, epsilon: 0.0 }
    }

    fn compute_primal_value(self, y: f64, z: f64) -> f64 {
        compute_smoothed_ramp(1.0 - y * z, self.gamma)
    }

    fn with_gamma(self, gamma: f64) -> Option<Self> {
        Some(Self { gamma })
    }
}

//! The squared hinge loss, for labels `y = ±1`:
//!
//! ```text
//! max(1 − yz, 0)²
//! ```
//!
//! Invariant: the signed dual is `u = yθ` with `θ ≥ 0`, which has no upper bound, and `γ = 1/2`.

use super::piecewise_quadratic::PiecewiseQuadratic;
use super::quadratic_dual::QuadraticDual;
use super::registry::LossEntry;
use super::{Loss, LossKind, TargetDomain};

pub const ENTRIES: &[LossEntry] = &[LossEntry::new("squared_hinge", |_| Ok(Loss::squared_hinge()))];

#[derive(Clone, Copy, Debug)]
pub struct SquaredHinge;

impl Loss {
    /// The loss of LIBLINEAR's default and L1 classifiers.
    pub fn squared_hinge() -> Self {
        Self(LossKind::SquaredHinge(SquaredHinge))
    }
}

impl PiecewiseQuadratic for SquaredHinge {
    const TARGET_DOMAIN: TargetDomain = TargetDomain::Labels;

    #[inline(always)]
    fn get_dual_interval(self) -> [f64; 2] {
        [0.0, f64::INFINITY]
    }

    #[inline(always)]
    fn get_quadratic_dual(self) -> QuadraticDual {
        QuadraticDual { gamma: 0.5, epsilon: 0.0 }
    }

    fn compute_primal_value(self, y: f64, z: f64) -> f64 {
        (1.0 - y * z).max(0.0).powi(2)
    }
}

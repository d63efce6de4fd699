//! Unregistered losses that exercise the defaults of the traits.

use crate::loss::TargetDomain;
use crate::loss::function::{LossCapabilities, LossFunction, LossProperties};
use crate::loss::piecewise_quadratic::PiecewiseQuadratic;
use crate::loss::quadratic_dual::QuadraticDual;

/// `e^z − y·z`, whose dual is `y` minus the predicted mean.
#[derive(Clone, Copy, Debug)]
pub struct Poisson;

impl LossFunction for Poisson {
    fn get_properties(self) -> LossProperties {
        LossProperties {
            target_domain: TargetDomain::NonNegative,
            is_smooth: true,
            gamma: 0.0,
            saturation_distance: f64::INFINITY,
            zero_loss_margin: f64::INFINITY,
        }
    }

    fn compute_value(self, y: f64, z: f64) -> f64 {
        z.exp() - y * z
    }

    fn compute_dual_value(self, y: f64, u: f64) -> f64 {
        let mean = y - u;
        mean - mean * mean.max(f64::MIN_POSITIVE).ln()
    }

    fn compute_gap(self, y: f64, z: f64, u: f64) -> f64 {
        let mean = y - u;
        z.exp() - mean + mean * (mean.max(f64::MIN_POSITIVE).ln() - z)
    }

    fn get_dual_bounds(self, y: f64) -> [f64; 2] {
        [f64::NEG_INFINITY, y]
    }

    fn compute_optimal_dual(self, y: f64, z: f64) -> f64 {
        y - z.exp()
    }

    fn compute_curvature(self, y: f64, u: f64) -> f64 {
        y - u
    }

    fn compute_dual_slope(self, y: f64, z: f64, u: f64) -> f64 {
        (y - u).ln() - z
    }
}

impl LossCapabilities for Poisson {}

/// `max(τ·r, (τ − 1)·r)`, for the residual `r = y − z` and the quantile `τ`.
#[derive(Clone, Copy, Debug)]
pub struct Pinball {
    pub quantile: f64,
}

impl PiecewiseQuadratic for Pinball {
    const TARGET_DOMAIN: TargetDomain = TargetDomain::Real;

    fn get_dual_interval(self) -> [f64; 2] {
        [self.quantile - 1.0, self.quantile]
    }

    fn get_quadratic_dual(self) -> QuadraticDual {
        QuadraticDual { gamma: 0.0, epsilon: 0.0 }
    }

    fn compute_primal_value(self, y: f64, z: f64) -> f64 {
        (self.quantile * (y - z)).max((self.quantile - 1.0) * (y - z))
    }
}

//! The interface through which solvers use a loss. No loss implements it directly.

use super::function::{self, LossProperties};
use super::quadratic_dual::QuadraticDual;
use super::target_domain::TargetDomain;
use super::{Loss, with_loss};
use crate::linalg::vector::clip;

/// The `γ` of the default smoothed hinge.
const DEFAULT_SMOOTHING_WIDTH: f64 = 0.5;

/// Implemented by [`Loss`], which dispatches on each call, and by the concrete types that
/// `with_loss!` binds.
///
/// The required methods forward to [`function::LossFunction`] and [`function::LossCapabilities`],
/// which document them. The provided methods are derived from those.
pub trait SampleLoss: Copy + Send + Sync {
    fn get_properties(self) -> LossProperties;
    fn compute_value(self, y: f64, z: f64) -> f64;
    fn compute_dual_value(self, y: f64, u: f64) -> f64;
    fn compute_gap(self, y: f64, z: f64, u: f64) -> f64;
    fn get_dual_bounds(self, y: f64) -> [f64; 2];
    fn compute_optimal_dual(self, y: f64, z: f64) -> f64;
    fn compute_curvature(self, y: f64, u: f64) -> f64;
    fn compute_dual_slope(self, y: f64, z: f64, u: f64) -> f64;
    fn take_dual_step(self, y: f64, z: f64, u: f64, step: f64) -> f64;
    fn compute_dual_slack(self, y: f64, u: f64) -> f64;
    fn can_fix_dual(self, y: f64, u: f64, scores: [f64; 2]) -> bool;
    fn as_quadratic_dual(self) -> Option<QuadraticDual>;
    fn with_smoothing(self, width: f64) -> Option<Self>;
    fn with_target_scale(self, scale: f64) -> Self;

    #[inline(always)]
    fn target_domain(self) -> TargetDomain {
        self.get_properties().target_domain
    }

    /// See [`LossProperties::gamma`].
    #[inline(always)]
    fn gamma(self) -> f64 {
        self.get_properties().gamma
    }

    /// See [`LossProperties::saturation_distance`].
    fn saturation_distance(self) -> f64 {
        self.get_properties().saturation_distance
    }

    /// See [`LossProperties::zero_loss_margin`].
    fn zero_loss_margin(self) -> f64 {
        self.get_properties().zero_loss_margin
    }

    /// Whether the loss is differentiable. If not, solvers work on a smoothed loss.
    #[inline]
    fn is_smooth(self) -> bool {
        self.get_properties().is_smooth
    }

    /// Whether the targets are numbers rather than class labels. To decide whether they can be
    /// centered and scaled, use [`TargetDomain::is_translation_invariant`].
    #[inline]
    fn is_regression(self) -> bool {
        self.target_domain() != TargetDomain::Labels
    }

    /// Whether every dual is in `[−1, 1]`, which limits the influence of one row.
    #[inline]
    fn has_bounded_dual(self) -> bool {
        self.get_dual_bounds(1.0).iter().all(|bound| bound.abs() <= 1.0)
    }

    /// Whether the loss is `(y − z)²/(2γ)` everywhere.
    fn is_quadratic(self) -> bool {
        self.target_domain().is_translation_invariant()
            && !self.has_bounded_dual()
            && self.as_quadratic_dual().is_some_and(|dual| !dual.has_kink())
    }

    /// Whether samples with a large loss have zero curvature, and so add nothing to a Hessian.
    fn has_linear_part(self) -> bool {
        self.has_bounded_dual() && self.as_quadratic_dual().is_some()
    }

    /// The range of scores over which a dual changes substantially: `γ` for a smooth piecewise
    /// quadratic loss, and [`DEFAULT_SMOOTHING_WIDTH`] otherwise.
    fn smoothing_width(self) -> f64 {
        if self.is_smooth() && self.as_quadratic_dual().is_some() {
            self.gamma()
        } else {
            DEFAULT_SMOOTHING_WIDTH
        }
    }

    /// The maximum of 0 and of `y·(z − center)` or, in regression, `|z − center|`.
    fn compute_max_margin(self, targets: &[f64], scores: &[f64], center: f64) -> f64 {
        let is_regression = self.is_regression();
        let compute_margin = |(y, z): (&f64, &f64)| {
            if is_regression { (z - center).abs() } else { y * (z - center) }
        };
        targets.iter().zip(scores).map(compute_margin).fold(0.0, f64::max)
    }

    /// `α_max` is the maximum margin at `α = 1`, in this unit.
    fn get_margin_unit(self, get_target_std_dev: impl FnOnce() -> f64) -> f64 {
        if self.is_regression() { get_target_std_dev() } else { 1.0 - self.smoothing_width() }
    }

    /// The feasible dual nearest to `u`.
    #[inline(always)]
    fn clip_dual(self, y: f64, u: f64) -> f64 {
        let [lower, upper] = self.get_dual_bounds(y);
        clip(u, lower, upper)
    }

    /// Whether `u` is at neither a bound nor a kink, so that the loss has positive curvature where
    /// `u` is optimal.
    #[inline(always)]
    fn is_free(self, y: f64, u: f64) -> bool {
        self.compute_dual_slack(y, u) > 0.0
    }
}

/// Implements [`SampleLoss`] for every concrete loss and for [`Loss`]. Each listed method is
/// forwarded to the trait that it is listed under.
macro_rules! implement_sample_loss {
    ($($source:ident { $($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)* })*) => {
        impl<L: function::LossCapabilities> SampleLoss for L {
            $($(
                #[inline(always)]
                fn $method(self, $($argument: $type),*) -> $result {
                    function::$source::$method(self, $($argument),*)
                }
            )*)*

            fn with_smoothing(self, width: f64) -> Option<Self> {
                function::LossCapabilities::with_smoothing(self, width)
            }

            fn with_target_scale(self, scale: f64) -> Self {
                function::LossCapabilities::with_target_scale(self, scale)
            }
        }

        impl SampleLoss for Loss {
            $($(
                #[inline(always)]
                fn $method(self, $($argument: $type),*) -> $result {
                    with_loss!(self, loss => loss.$method($($argument),*))
                }
            )*)*

            fn with_smoothing(mut self, width: f64) -> Option<Self> {
                with_loss!(&mut self, loss => *loss = loss.with_smoothing(width)?);
                Some(self)
            }

            fn with_target_scale(mut self, scale: f64) -> Self {
                with_loss!(&mut self, loss => *loss = loss.with_target_scale(scale));
                self
            }
        }
    };
}

implement_sample_loss! {
    LossFunction {
        get_properties() -> LossProperties;
        compute_value(y: f64, z: f64) -> f64;
        compute_dual_value(y: f64, u: f64) -> f64;
        compute_gap(y: f64, z: f64, u: f64) -> f64;
        get_dual_bounds(y: f64) -> [f64; 2];
        compute_optimal_dual(y: f64, z: f64) -> f64;
        compute_curvature(y: f64, u: f64) -> f64;
        compute_dual_slope(y: f64, z: f64, u: f64) -> f64;
    }
    LossCapabilities {
        take_dual_step(y: f64, z: f64, u: f64, step: f64) -> f64;
        compute_dual_slack(y: f64, u: f64) -> f64;
        can_fix_dual(y: f64, u: f64, scores: [f64; 2]) -> bool;
        as_quadratic_dual() -> Option<QuadraticDual>;
    }
}

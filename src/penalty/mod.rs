//! Penalties on the coefficients of `K` scores, which are stored score-major:
//!
//! ```text
//! Σ_j  (α/2)·l2_j·‖w_j‖²  +  β·l1_j·norm(w_j)
//! ```
//!
//! The norm is L1 in [`ElasticNet`] and Euclidean in [`group`]; [`bounded`] adds box constraints to
//! the former. Penalty factors and standardization are both part of the scales `l1` and `l2`, so
//! the matrix is never rescaled.
//!
//! A penalty is one module that implements [`Penalty`], and [`PenaltySpec`] for its options. The
//! operations in `derived.rs` follow from the former.
//!
//! Invariant: at the optimum, a feature is nonzero only if the dual norm of its correlations
//! exceeds its threshold `β·l1_j`. At `α = 0` no dual norm may exceed it, which is a constraint on
//! the duals.

mod bounded;
mod bounds;
mod derived;
mod elastic_net;
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub mod group;
pub mod in_lanes;
mod regularization;
mod spec;
#[cfg(test)]
mod tests;

pub use bounds::Bounds;
pub use elastic_net::ElasticNet;
pub use regularization::Regularization;
pub use spec::{ElasticNetSpec, PenaltySpec};

/// The quadratic model of the loss in a proximal Newton step. Its variables are the coefficients of
/// a subset of the penalty's features, score-major.
pub struct NewtonModel<'a> {
    /// Includes the L2 term, and is positive definite.
    pub hessian: &'a [f64],
    /// The subset, as indices into the penalty's features.
    pub local_indices: &'a [u32],
    pub coefs: Vec<f64>,
    /// The gradient of the loss alone.
    pub gradient: Vec<f64>,
    /// The work after which a solver may stop, at a point that is no worse than `coefs`.
    pub max_work: f64,
}

/// A penalty on the full coefficient vector. A feature whose scales are both 0 is unpenalized.
///
/// Only the primal solvers accept any penalty. The others require [`ElasticNet`].
pub trait Penalty: Send + Sync {
    /// The L1 and L2 scales of each feature.
    fn get_scales(&self) -> &ElasticNet;

    fn compute_value(&self, regularization: Regularization, coefs: &[f64]) -> f64;

    /// The penalty's contribution to the gap, for correlations at which its conjugate is finite.
    fn compute_gap(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> f64;

    /// For each feature, the dual norm of its correlations.
    fn compute_dual_norms(&self, correlations: &[f64]) -> Vec<f64>;

    /// The maximizer of `correlations·w − penalty(w)`, for `α > 0`. It is a scaled proximal
    /// operator of the norm. Unpenalized coefficients are set to 0.
    fn compute_optimal_coefs(
        &self,
        regularization: Regularization,
        correlations: &[f64],
    ) -> Vec<f64>;

    /// Minus the minimum-norm subgradient of the objective, whose loss has the gradient
    /// `−correlations`.
    fn compute_steepest_descent(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> Vec<f64>;

    /// The orthant projection of OWL-QN: stops `trial` at any kink that the step from `coefs`
    /// crosses. A coefficient may leave a kink only in the direction of `descent`.
    fn project_onto_orthant(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        descent: &[f64],
        trial: &mut [f64],
    );

    /// The coefficients that minimize the sum of `model` and the penalty, and the work done.
    fn minimize_newton_model(
        &self,
        regularization: Regularization,
        model: NewtonModel,
    ) -> (Vec<f64>, f64);

    /// Optional: box constraints on the coefficients.
    fn get_bounds(&self) -> Option<&Bounds> {
        None
    }

    /// Optional: the second-order terms of a norm that is not a sum over the coefficients.
    fn as_curved_norm(&self) -> Option<&dyn CurvedNorm> {
        None
    }
}

/// A norm that has nonzero curvature away from 0, which quasi-Newton methods must account for.
pub trait CurvedNorm {
    /// Adds to `change` the difference of the norm's gradients at `end` and `start`, for the
    /// features that are nonzero at both.
    fn add_gradient_difference(
        &self,
        regularization: Regularization,
        start: &[f64],
        end: &[f64],
        change: &mut [f64],
    );

    /// Shrinks `vector` in the directions in which the norm is curved. Applied before and after a
    /// diagonal preconditioner with this `inverse_diagonal`, it adds the norm's curvature to the
    /// preconditioner.
    fn precondition_vector(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        inverse_diagonal: &[f64],
        vector: &mut [f64],
    );
}

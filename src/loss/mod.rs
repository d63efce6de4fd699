//! Loss functions of a sample with target `y`, score `z = x·w + b` and signed dual `u`.
//!
//! ```text
//! loss(y, z) = max over u in dual_bounds(y) of  dual_value(y, u) − u·z
//! gap(y, z, u) = loss(y, z) − dual_value(y, u) + u·z ≥ 0                (Fenchel-Young)
//! ```
//!
//! A loss is one module, registered below. It implements [`function::LossFunction`] and
//! [`function::LossCapabilities`], or only [`piecewise_quadratic::PiecewiseQuadratic`]. Solvers use
//! it through [`SampleLoss`]. A loss that couples the scores of a row implements [`RowLoss`].
//!
//! Invariant: every dual that these functions return lies within its bounds.

mod epsilon_insensitive;
mod function;
mod hinge;
pub(crate) mod in_lanes;
pub(crate) mod logistic;
mod piecewise_quadratic;
mod quadratic_dual;
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub(crate) mod registry;
mod row_loss;
mod sample_loss;
mod separable;
pub(crate) mod softmax;
mod softmax_f32;
mod squared_epsilon_insensitive;
mod squared_hinge;
mod target_domain;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use row_loss::{
    DualStep, RowBatch, RowEvaluation, RowLoss, RowMajorBatch, RowMajorKernel, RowMajorSums,
};
pub(crate) use sample_loss::SampleLoss;
pub(crate) use target_domain::TargetDomain;

/// The loss of one sample.
#[derive(Clone, Copy, Debug)]
pub struct Loss(pub(crate) LossKind);

registry::register_losses! {
    losses: [
        hinge::Hinge,
        squared_hinge::SquaredHinge,
        epsilon_insensitive::EpsilonInsensitive,
        squared_epsilon_insensitive::SquaredEpsilonInsensitive,
        logistic::Logistic,
    ],
    lane_kernels: [logistic::Logistic],
    joint_losses: [Logistic => softmax::Softmax],
}

//! An evaluated iterate of OWL-QN, from which a search direction is computed.

use super::parameter_space::ParameterSpace;
use crate::data::{HessianRequest, Sums};
use crate::penalty::{Penalty, Regularization};

/// A model that a pass has evaluated, as a point of its parameter space.
pub struct PrimalIterate {
    pub point: Vec<f64>,
    /// Minus the gradient of the loss.
    pub correlations: Vec<f64>,
    /// Minus the minimum-norm subgradient of the objective.
    pub steepest_descent: Vec<f64>,
    pub objective: f64,
    /// The other sums of that pass. Its correlations have been moved to `correlations`.
    pub sums: Sums,
    /// The features of the Hessian in `sums`, if one was summed.
    pub newton_request: Option<HessianRequest>,
}

/// The inputs to the computation of a search direction.
#[derive(Clone, Copy)]
pub struct DirectionContext<'a> {
    pub space: &'a ParameterSpace,
    pub penalty: &'a dyn Penalty,
    pub regularization: Regularization,
    pub iterate: &'a PrimalIterate,
    /// The damping term that is added to the curvature of each score.
    pub damping: f64,
}

//! L-BFGS on the coefficients that are non-zero or violate the KKT conditions, as in OWL-QN (Andrew
//! and Gao, ICML 2007):
//!
//! ```text
//! direction = −H·(the minimum-norm subgradient)
//! ```
//!
//! where `H` is the [preconditioner](super::preconditioner), updated with the last few correction
//! pairs.
//! Invariant: `H` is positive definite, so this is a descent direction.

use std::collections::VecDeque;

use super::iterate::{DirectionContext, PrimalIterate};
use super::preconditioner::Preconditioner;
use crate::linalg::vector::{add_scaled, dot, scale, update};
use crate::penalty::{Penalty, Regularization};

/// The length of the history. A longer one would save few passes.
const HISTORY_LENGTH: usize = 6;

struct CorrectionPair {
    step: Vec<f64>,
    /// The change over that step in the gradient of the objective's smooth part.
    gradient_change: Vec<f64>,
    /// `step·gradient_change`.
    curvature: f64,
}

impl CorrectionPair {
    fn is_usable(&self) -> bool {
        self.curvature > 0.0 && self.curvature.is_normal()
    }

    fn add_ridge(&mut self, alpha: f64, l2: &[f64]) {
        for (gradient_change, step) in
            self.gradient_change.chunks_mut(l2.len()).zip(self.step.chunks(l2.len()))
        {
            update(gradient_change, [step, l2], move |gradient_change, [step, l2]| {
                gradient_change + alpha * l2 * step
            });
        }
        self.curvature = dot(&self.step, &self.gradient_change);
    }
}

/// The latest correction pairs, newest first.
#[derive(Default)]
pub struct LbfgsHistory(VecDeque<CorrectionPair>);

impl LbfgsHistory {
    pub fn push_pair(
        &mut self,
        penalty: &dyn Penalty,
        at: Regularization,
        from: &PrimalIterate,
        to: &[f64],
        correlations: &[f64],
    ) {
        let oldest = if self.0.len() == HISTORY_LENGTH { self.0.pop_back() } else { None };
        let mut pair = oldest.unwrap_or_else(|| CorrectionPair {
            step: to.to_vec(),
            gradient_change: to.to_vec(),
            curvature: 0.0,
        });
        update(&mut pair.step, [to, &from.point], |_, [new, old]| new - old);
        update(&mut pair.gradient_change, [correlations, &from.correlations], |_, [new, old]| {
            old - new
        });
        penalty.add_gradient_change(at, &from.point, to, &mut pair.gradient_change);
        pair.add_ridge(at.alpha, &penalty.get_scales().l2);
        if pair.is_usable() {
            self.0.push_front(pair);
        }
    }

    /// Adjusts the history for an increase of `α` by `alpha`, so that it serves the next grid
    /// point.
    pub fn add_ridge(&mut self, alpha: f64, l2: &[f64]) {
        self.0.iter_mut().for_each(|pair| pair.add_ridge(alpha, l2));
        self.0.retain(CorrectionPair::is_usable);
    }

    /// The two-loop recursion.
    pub fn compute_direction(&self, context: DirectionContext) -> Vec<f64> {
        let preconditioner = Preconditioner::new(context);
        let mut direction = context.iterate.steepest_descent.clone();
        let mut weights = Vec::new();
        for CorrectionPair { step, gradient_change, curvature } in &self.0 {
            let weight = dot(step, &direction) / curvature;
            add_scaled(&mut direction, -weight, gradient_change);
            weights.push(weight);
        }
        preconditioner.apply(&mut direction);
        if let Some(latest) = self.0.front() {
            let factor =
                latest.curvature / preconditioner.compute_squared_norm(&latest.gradient_change);
            scale(&mut direction, if factor.is_normal() { factor } else { 1.0 });
        }
        for (CorrectionPair { step, gradient_change, curvature }, weight) in
            self.0.iter().zip(weights).rev()
        {
            let correction = dot(gradient_change, &direction) / curvature;
            add_scaled(&mut direction, weight - correction, step);
        }
        direction
    }
}

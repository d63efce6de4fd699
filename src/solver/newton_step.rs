//! The exact proximal Newton step (Lee, Sun and Saunders, 2014) on a few features:
//!
//! ```text
//! minimize  −correlations·d + dᵀ·Hessian·d/2 + penalty(w + d)
//! ```
//!
//! The callers differ only in the source of the Hessian: a block's Gram matrix, a pass over the
//! rows, or the covariances.
//! Invariant: the Hessian only affects the direction, so no certificate depends on it.

use crate::linalg::vector::{find_indices, keep_top_k};
use crate::penalty::{NewtonModel, Penalty, Regularization};

/// The features that a step may change.
pub struct NewtonFeatures {
    support: Vec<u32>,
    /// Those that have no coefficient, and whose dual norm is near or past their threshold.
    entering: Vec<u32>,
}

impl NewtonFeatures {
    /// `magnitudes` is 0 for a feature that has no coefficient. Signs are ignored.
    pub fn find(at: Regularization, magnitudes: &[f64], dual_norms: &[f64], l1: &[f64]) -> Self {
        let entering = find_indices([magnitudes, dual_norms, l1], move |[w, dual_norm, l1]| {
            (w == 0.0) & at.with_lowered_threshold().exceeds_threshold(dual_norm, l1)
        });
        Self { support: find_indices([magnitudes], |[w]| w != 0.0), entering }
    }

    pub fn count_support(&self) -> usize {
        self.support.len()
    }

    /// Lets only the `max_count` features of highest `priority` enter. Returns the next one, if any.
    pub fn limit_entering(
        &mut self,
        max_count: usize,
        priority: impl Fn(usize) -> f64,
    ) -> Option<u32> {
        keep_top_k(&mut self.entering, max_count, priority)
    }

    pub fn into_sorted(mut self) -> Vec<u32> {
        self.support.extend(self.entering);
        // The stable sort merges sorted runs.
        self.support.sort();
        self.support
    }
}

/// The unknowns are the coefficients of `features` for each score in turn.
pub struct NewtonStep<'a> {
    pub penalty: &'a dyn Penalty,
    pub at: Regularization,
    pub features: &'a [u32],
    pub coefs: Vec<f64>,
    /// Minus the gradient of the loss.
    pub correlations: Vec<f64>,
    /// Of the loss alone, in row-major order.
    pub hessian: Vec<f64>,
}

impl NewtonStep<'_> {
    /// Returns the new coefficients and the work done. `get_damping` gives the term that is added to
    /// the diagonal for each index into `features`.
    pub fn solve(mut self, get_damping: impl Fn(usize) -> f64, max_work: f64) -> (Vec<f64>, f64) {
        let size = self.coefs.len();
        let l2 = &self.penalty.get_scales().l2;
        for (k, (index, &j)) in (0..size).zip(self.features.iter().enumerate().cycle()) {
            let diagonal = &mut self.hessian[k * size + k];
            *diagonal = diagonal.max(0.0) + self.at.alpha * l2[j as usize] + get_damping(index);
            // The unknown moves no score that has curvature, so any step length will do.
            if *diagonal <= 0.0 {
                *diagonal = 1.0;
            }
        }
        let model = NewtonModel {
            hessian: &self.hessian,
            local_indices: self.features,
            coefs: self.coefs,
            gradient: self.correlations.iter().map(|v| -v).collect(),
            max_work,
        };
        self.penalty.minimize_newton_model(self.at, model)
    }
}

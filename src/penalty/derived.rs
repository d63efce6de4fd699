//! Operations that follow from [`Penalty`], and that no penalty implements.

use super::{ElasticNet, Penalty, Regularization};
use crate::linalg::vector::SUM_ERROR;

impl dyn Penalty + '_ {
    /// The smallest `β` at which no dual norm exceeds its threshold, among the features that have
    /// an L1 term.
    pub fn compute_beta_max(&self, correlations: &[f64]) -> f64 {
        let compute_beta = |(dual_norm, &l1): (&f64, &f64)| {
            let beta = if l1 > 0.0 { dual_norm / l1 } else { 0.0 };
            // The division may round down, which would leave one tiny nonzero coefficient.
            if beta > 0.0 && beta * l1 < *dual_norm { beta.next_up() } else { beta }
        };
        let dual_norms = self.compute_dual_norms(correlations);
        dual_norms.iter().zip(&self.get_scales().l1).map(compute_beta).fold(0.0, f64::max)
    }

    /// The largest `c ≤ 1` for which the conjugate is finite at `c·correlations`. Scaling the duals
    /// by it makes them feasible.
    pub fn compute_dual_scaling(
        &self,
        regularization: Regularization,
        correlations: &[f64],
    ) -> f64 {
        if regularization.is_strongly_convex() {
            return 1.0;
        }
        let dual_norms = match self.get_bounds() {
            // Only a direction in which a coefficient is unbounded constrains the duals.
            Some(bounds) => self.compute_dual_norms(&bounds.mask_bounded_directions(correlations)),
            None => self.compute_dual_norms(correlations),
        };
        let compute_ratio = |(dual_norm, &l1): (&f64, &f64)| {
            if l1 > 0.0 { dual_norm / regularization.get_threshold(l1) } else { 0.0 }
        };
        let max_ratio =
            dual_norms.iter().zip(&self.get_scales().l1).map(compute_ratio).fold(0.0, f64::max);
        1.0 / (max_ratio * (1.0 + SUM_ERROR)).max(1.0)
    }

    /// Projects `trial`, the end of a step from `coefs`, onto the box constraints, if any.
    pub fn project_onto_bounds(&self, coefs: &[f64], trial: &mut [f64]) {
        if let Some(bounds) = self.get_bounds() {
            bounds.project_step(coefs, trial);
        }
    }

    /// Whether the penalty is a sum over the coefficients.
    pub fn is_separable(&self) -> bool {
        self.as_curved_norm().is_none()
    }

    /// [`CurvedNorm::add_gradient_difference`](super::CurvedNorm::add_gradient_difference), or a
    /// no-op for a separable penalty.
    pub fn add_gradient_change(
        &self,
        regularization: Regularization,
        start: &[f64],
        end: &[f64],
        change: &mut [f64],
    ) {
        if let Some(norm) = self.as_curved_norm() {
            norm.add_gradient_difference(regularization, start, end, change);
        }
    }

    /// [`CurvedNorm::precondition_vector`](super::CurvedNorm::precondition_vector), or a no-op for
    /// a separable penalty.
    pub fn apply_group_curvature(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        inverse_diagonal: &[f64],
        vector: &mut [f64],
    ) {
        if let Some(norm) = self.as_curved_norm() {
            norm.precondition_vector(regularization, coefs, inverse_diagonal, vector);
        }
    }
}

/// The same operations, for solvers that hold the concrete type.
impl ElasticNet {
    pub fn compute_beta_max(&self, correlations: &[f64]) -> f64 {
        (self as &dyn Penalty).compute_beta_max(correlations)
    }

    pub fn compute_dual_scaling(
        &self,
        regularization: Regularization,
        correlations: &[f64],
    ) -> f64 {
        (self as &dyn Penalty).compute_dual_scaling(regularization, correlations)
    }
}

//! The duality gap, as a sum of terms that are never negative, because `P − D` would cancel:
//!
//! ```text
//! G = Σ_i s_i·gap(y_i, z_i + b, u_i)  +  Σ_j gap(w_j, v_j)
//! (α/2)‖w − w*‖² + (γ/2)‖u − u*‖² ≤ G
//! ```
//!
//! Invariant: the duals are feasible, so `G` bounds how far the objective is above its minimum.

use crate::linalg::vector::scale;
use crate::penalty::{Penalty, Regularization};

/// Sums over the samples, for a model and for duals that meet every constraint. They come from rows
/// in memory, from a cluster or from covariances.
#[derive(Clone, Copy)]
pub struct SampleTerms {
    /// `Σ_i s_i·loss(y_i, z_i)`.
    pub loss: f64,
    /// `Σ_i s_i·gap(y_i, z_i, u_i)`.
    pub gap: f64,
}

#[derive(Clone, Copy)]
pub struct Certificate {
    pub objective: f64,
    pub gap: f64,
}

impl Certificate {
    /// `correlations` are those of the duals behind `samples`, after [`scale_to_feasible`].
    pub fn new(
        penalty: &dyn Penalty,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
        samples: SampleTerms,
    ) -> Self {
        Self {
            objective: samples.loss + penalty.compute_value(regularization, coefs),
            gap: samples.gap + penalty.compute_gap(regularization, coefs, correlations),
        }
    }
}

/// Scales `correlations` into the domain of the penalty's conjugate, which is bounded at `α = 0`.
/// Returns the factor, which the duals must take too.
pub fn scale_to_feasible(
    penalty: &dyn Penalty,
    regularization: Regularization,
    correlations: &mut [f64],
) -> f64 {
    let factor = penalty.compute_dual_scaling(regularization, correlations);
    if factor < 1.0 {
        scale(correlations, factor);
    }
    factor
}

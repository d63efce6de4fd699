//! The samples' terms of the gap and of the dual objective, for a scalar problem in memory.

use crate::linalg::vector::{dot, sum};
use crate::loss::{SampleLoss, with_loss};
use crate::penalty::{ElasticNet, Regularization};
use crate::problem::Samples;

/// The samples' terms of the gap: the weighted sum of the loss's Fenchel-Young gaps.
pub fn compute_sample_gap(samples: &Samples, scores: &[f64], intercept: f64, duals: &[f64]) -> f64 {
    let sample_vectors = [&samples.targets, scores, duals, &samples.weights];
    with_loss!(samples.loss, loss => sum(sample_vectors, #[inline(always)] move |[y, z, u, s]| s * loss.compute_gap(y, z + intercept, u)))
}

/// `Σ_i s_i·loss_i`, recovered from feasible duals and the samples' gap, so that no score is
/// needed.
pub fn recover_mean_loss(
    samples: &Samples,
    duals: &[f64],
    coefs: &[f64],
    correlations: &[f64],
    sample_gap: f64,
) -> f64 {
    sum_dual_terms(samples, duals) - dot(coefs, correlations) + sample_gap
}

/// The dual objective `D(u)`.
pub fn compute_dual_objective(
    samples: &Samples,
    penalty: &ElasticNet,
    regularization: Regularization,
    duals: &[f64],
    correlations: &[f64],
) -> f64 {
    let conjugate = sum([correlations, &penalty.l1, &penalty.l2], move |[v, l1, l2]| {
        regularization.compute_gap(0.0, v, l1, l2)
    });
    sum_dual_terms(samples, duals) - conjugate
}

/// The samples' terms of `D(u)`.
pub fn sum_dual_terms(samples: &Samples, duals: &[f64]) -> f64 {
    let sample_vectors = [&samples.targets, duals, &samples.weights];
    with_loss!(samples.loss, loss => sum(sample_vectors, #[inline(always)] move |[y, u, s]| s * loss.compute_dual_value(y, u)))
}

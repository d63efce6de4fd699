//! The initial point of an inner solver. It need not be feasible or accurate.

use crate::duality::Iterate;
use crate::loss::SampleLoss;

pub struct InitialPoint<'a> {
    pub coefs: Vec<f64>,
    pub intercept: f64,
    /// The weights, newest model first, with which `coefs` were extrapolated before any that
    /// changed sign were set to 0. Empty if the scores cannot be extrapolated with them.
    pub extrapolation_weights: Vec<f64>,
    pub duals: DualExtrapolation<'a>,
}

/// A linear combination of earlier duals, as pairs of a weight and the full problem's duals.
pub struct DualExtrapolation<'a>(pub Vec<(f64, &'a [f64])>);

impl DualExtrapolation<'_> {
    /// Extrapolates the active duals that were free in all earlier models. At a small `α`, that is
    /// far more accurate than deriving them from extrapolated coefficients.
    pub fn extrapolate_free_duals(&self, iterate: &Iterate, duals: &mut [f64]) {
        if self.0.is_empty() {
            return;
        }
        let active = &iterate.active;
        let loss = iterate.reduced.samples.loss;
        for ((dual, &row), &y) in duals.iter_mut().zip(&active.rows).zip(&active.samples.targets) {
            let i = iterate.reduced.sample_indices[row as usize] as usize;
            let (extrapolated, is_free) =
                self.0.iter().fold((0.0, true), |(extrapolated, is_free), (c, duals)| {
                    (extrapolated + c * duals[i], is_free & loss.is_free(y, duals[i]))
                });
            *dual = if is_free { loss.clip_dual(y, extrapolated) } else { *dual };
        }
    }
}

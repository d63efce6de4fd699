//! The KKT check of the features outside a working set, which usually avoids reading them.
//!
//! A feature is excluded for a full path if `|v_j| ≤ β_j` for all duals within their bounds. For
//! the others, write the duals as `u = c·u_reference + δ`, where `u_reference` are the duals at the
//! last read:
//!
//! ```text
//! |v_j(u)| ≤ |c|·|v_j(u_reference)| + centered_norm_j·‖δ‖
//! ```
//!
//! Invariant: [`KktCheck::compute_gap`] is the exact contribution of those features to the gap,
//! since the rows whose dual changed are read whenever this bound fails for any feature.

use crate::linalg::vector::{SUM_ERROR, find_indices, sum};
use crate::penalty::Regularization;
use crate::problem::{Correlations, Problem};

/// Whether every value within `radius` of `correlation` is at most `threshold` in magnitude.
#[inline(always)]
pub fn is_within_threshold(correlation: f64, radius: f64, threshold: f64) -> bool {
    correlation.abs() + radius <= threshold
}

/// A feature whose coefficient can be non-zero at this `β`.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub feature: u32,
    pub threshold: f64,
    pub centered_norm: f64,
}

/// The features whose correlation can exceed its threshold for some duals, in index order.
pub fn find_candidates(problem: &Problem, beta: f64) -> Vec<Candidate> {
    let l1 = &problem.dataset.penalty.l1;
    let lasso = Regularization::lasso(beta);
    let make_candidate = |feature: u32| Candidate {
        feature,
        threshold: lasso.get_threshold(l1[feature as usize]),
        centered_norm: problem.dataset.get_centered_norm(feature as usize),
    };
    find_indices([problem.get_correlation_bounds(), l1], move |[bound, l1]| {
        lasso.exceeds_threshold(bound, l1)
    })
    .into_iter()
    .map(make_candidate)
    .collect()
}

pub struct KktCheck {
    /// The candidates outside the working set.
    pub candidates: Vec<Candidate>,
    /// `u_reference`, and its correlations.
    pub reference: Correlations,
}

impl KktCheck {
    /// The gap terms of the candidates at coefficients of 0, for feasible `duals`. At `α = 0` the
    /// result is 0 or infinite.
    pub fn compute_gap(
        &mut self,
        problem: &Problem,
        regularization: Regularization,
        duals: &[f64],
    ) -> f64 {
        if self.candidates.is_empty() || self.is_proved_inactive(problem, duals) {
            return 0.0;
        }
        self.reference.update(problem.dataset, duals);
        let values = &self.reference.values;
        let penalty = &problem.dataset.penalty;
        let violators =
            self.candidates.iter().filter(|c| values[c.feature as usize].abs() > c.threshold);
        let term =
            |j: usize| regularization.compute_gap(0.0, values[j], penalty.l1[j], penalty.l2[j]);
        violators.fold(0.0, |total, candidate| total + term(candidate.feature as usize))
    }

    fn is_proved_inactive(&self, problem: &Problem, duals: &[f64]) -> bool {
        let samples = &problem.samples;
        let reference_duals = &self.reference.duals;
        let c = samples.weighted_dot(duals, reference_duals)
            / samples.weighted_dot(reference_duals, reference_duals).max(f64::MIN_POSITIVE);
        let distance =
            sum([duals, reference_duals, &samples.weights], move |[u, reference_duals, s]| {
                s * (u - c * reference_duals).powi(2)
            })
            .sqrt();
        let distance = distance * (1.0 + SUM_ERROR) + c.abs() * self.reference.rounding_error;
        self.candidates.iter().all(|candidate| {
            let reference_value = self.reference.values[candidate.feature as usize];
            is_within_threshold(
                c * reference_value,
                candidate.centered_norm * distance,
                candidate.threshold,
            )
        })
    }
}

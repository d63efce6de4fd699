//! Intercepts, and other unpenalized coefficients. With `Z` their columns, they impose equality
//! constraints on the duals, and have optimal values `b` for any scores `z`:
//!
//! ```text
//! Zᵀ·(s∘u) = 0                 b = argmin Σ_i s_i·loss(y_i, z_i + (Z·b)_i)
//! ```
//!
//! [`Intercepts::project_duals`] enforces the constraints, and [`Intercepts::fit`] computes `b`.
//! Invariant: a gap is only computed for duals that satisfy the constraints.

mod covariates;
mod flows;
mod shared;
#[cfg(test)]
mod tests;

pub use covariates::Covariates;
pub use flows::Flows;
pub use shared::InterceptEquation;

use super::Samples;
use crate::loss::SampleLoss;

/// Null duals with a smaller mean square are rounding error: the covariates separate the classes,
/// or fit the targets exactly.
const MIN_DUAL_MEAN_SQUARE: f64 = 1e-22;

#[derive(Clone, Debug)]
pub enum Intercepts {
    None,
    /// One for all samples. It is not stored as a coefficient: solvers keep it at its optimum.
    Shared,
    /// One for each class of the joint problem, stored in the penalty's unpenalized columns.
    ByClass(Flows),
    /// The caller's `unpenalized` columns, together with any shared intercept.
    WithCovariates(Covariates),
}

impl Intercepts {
    pub fn are_fitted(&self) -> bool {
        self.is_shared() || matches!(self, Self::ByClass(_))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared | Self::WithCovariates(Covariates { is_shared: true, .. }))
    }

    pub fn has_covariates(&self) -> bool {
        matches!(self, Self::WithCovariates(_))
    }

    /// Moves `duals` within their bounds until they satisfy the equality constraints.
    pub fn project_duals(&self, samples: &Samples, duals: &mut [f64]) {
        match self {
            Self::None => {}
            Self::Shared => _ = samples.project_duals(duals),
            Self::ByClass(flows) => flows.project_duals(samples, duals),
            Self::WithCovariates(covariates) => covariates.project_duals(samples, duals),
        }
    }

    /// The feasible duals of the null model, given its shared `intercept`.
    pub fn compute_null_duals(&self, samples: &Samples, intercept: f64) -> Vec<f64> {
        let mut scores = vec![0.0; samples.len()];
        let mut duals = match self {
            Self::Shared if !samples.loss.is_smooth() => {
                samples.compute_subgradient_duals(&scores, intercept)
            }
            Self::None | Self::Shared => samples.compute_optimal_duals(&scores, intercept),
            Self::ByClass(flows) => {
                flows.fit_intercepts(samples, &mut scores);
                samples.compute_optimal_duals(&scores, intercept)
            }
            Self::WithCovariates(covariates) => covariates.fit(samples, &mut scores, 0.0).duals,
        };
        if self.has_covariates() && samples.weighted_dot(&duals, &duals) < MIN_DUAL_MEAN_SQUARE {
            duals.fill(0.0);
        }
        self.project_duals(samples, &mut duals);
        duals
    }

    /// Optimizes the intercepts for `scores`. Those that are `columns` of the matrix update `coefs`
    /// and `scores`. Returns the shared intercept, or 0 if there is none.
    pub fn fit(
        &self,
        samples: &Samples,
        scores: &mut [f64],
        (coefs, columns): (&mut [f64], &[u32]),
        initial_intercept: f64,
    ) -> f64 {
        match self {
            Self::None => 0.0,
            Self::Shared => InterceptEquation { samples, scores }.find_optimum(initial_intercept),
            Self::ByClass(flows) => {
                let changes = flows.fit_intercepts(samples, scores);
                columns.iter().zip(changes).for_each(|(&j, change)| coefs[j as usize] += change);
                0.0
            }
            Self::WithCovariates(covariates) => {
                let changes = covariates.fit(samples, scores, initial_intercept).coefs;
                columns.iter().zip(&changes).for_each(|(&j, change)| coefs[j as usize] += change);
                changes[changes.len() - 1]
            }
        }
    }
}

//! The queries of a pass over the rows, and their results. For each model, a pass returns
//!
//! ```text
//! loss = Σ s_i·loss(y_i, z_i)      gap = Σ s_i·gap(y_i, z_i, u_i)      V = Σ s_i x_i u_iᵀ
//! ```

use super::hessian::{Hessian, HessianRequest};
use super::subproblem::Subproblem;
use crate::linalg::vector::{add_scaled, gather};

/// A model, and the sums that are requested for it.
#[derive(Clone)]
pub struct Query {
    pub subproblem: Subproblem,
    /// The coefficients of one score after another.
    pub coefs: Vec<f64>,
    pub intercepts: Vec<f64>,
    pub duals: Duals,
    pub needs_correlations: bool,
    /// Requests the Hessian of the loss on some features.
    pub hessian_request: Option<HessianRequest>,
    /// Requests the matrix of the system that projects the duals.
    pub projection_request: Option<HessianRequest>,
}

impl Query {
    pub fn new(subproblem: Subproblem, coefs: Vec<f64>, intercepts: Vec<f64>) -> Self {
        let duals = Duals::Optimal;
        Self {
            subproblem,
            coefs,
            intercepts,
            duals,
            needs_correlations: true,
            hessian_request: None,
            projection_request: None,
        }
    }

    pub fn without_correlations(self) -> Self {
        Self { needs_correlations: false, ..self }
    }
}

/// Which duals the sums are for.
#[derive(Clone)]
pub enum Duals {
    /// The optimal duals for the scores: minus the derivative of the loss.
    Optimal,
    /// The optimal duals, projected onto the feasible set. Only their sums have a gap and
    /// [`Counts`].
    Projected(DualProjection),
    /// The scores themselves, so that the correlations are a product with the covariance.
    Scores,
}

/// A projection of the duals onto the feasible set: they become `scale·(u − M·d)`. Here `d` is a
/// row's score under a linear model on the unpenalized features, and the scaling matrix `M` keeps a
/// dual within its bounds if `|d| ≤ 1`.
#[derive(Clone)]
pub struct DualProjection {
    /// The features of that linear model.
    pub features: Vec<u32>,
    /// For each score, the linear model's coefficients and then its intercept. Empty if `d = 0`.
    pub shifts: Vec<f64>,
    pub scale: f64,
}

impl DualProjection {
    pub fn from_scale(scale: f64) -> Self {
        Self { features: Vec::new(), shifts: Vec::new(), scale }
    }
}

/// Sums over the rows, each term times the row's weight.
#[derive(Clone, Default)]
pub struct Sums {
    pub loss: f64,
    pub gap: f64,
    /// `Σ s·|u|` over all the scores: the scale of the rounding error in the other sums.
    pub dual_abs_sum: f64,
    /// For each score, `Σ s·u`, which is 0 at the optimal intercept.
    pub dual_sums: Vec<f64>,
    /// For each score, the mean second derivative of the loss.
    pub curvatures: Vec<f64>,
    pub correlations: Vec<f64>,
    pub hessian: Hessian,
    pub projection_system: Hessian,
    pub counts: Counts,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// The number of duals that are 0.
    pub zero_count: f64,
    /// The number of duals that are at any bound.
    pub at_bound_count: f64,
    /// The maximum of `y·z` or, in regression, `|z|`.
    pub max_margin: f64,
}

impl Sums {
    /// The sums that a pass over only `features` would give, without any Hessian.
    pub fn select_features(&self, features: &[u32]) -> Self {
        let by_score = self.correlations.chunks(self.correlations.len() / self.dual_sums.len());
        Self {
            dual_sums: self.dual_sums.clone(),
            curvatures: self.curvatures.clone(),
            correlations: by_score
                .flat_map(|correlations| gather(correlations, features))
                .collect(),
            hessian: Hessian::default(),
            projection_system: Hessian::default(),
            ..*self
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.loss += other.loss;
        self.gap += other.gap;
        self.dual_abs_sum += other.dual_abs_sum;
        add_scaled(&mut self.dual_sums, 1.0, &other.dual_sums);
        add_scaled(&mut self.curvatures, 1.0, &other.curvatures);
        add_scaled(&mut self.correlations, 1.0, &other.correlations);
        self.hessian.add(&other.hessian);
        self.projection_system.add(&other.projection_system);
        self.counts.zero_count += other.counts.zero_count;
        self.counts.at_bound_count += other.counts.at_bound_count;
        self.counts.max_margin = self.counts.max_margin.max(other.counts.max_margin);
    }
}

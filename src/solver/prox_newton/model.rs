//! The quadratic model of the loss that a proximal Newton step minimizes, and the samples and
//! columns that it covers.

use crate::duality::{Iterate, IterateState};
use crate::linalg::quadratic::Variable;
use crate::linalg::vector::{add_scaled, gather, sum};
use crate::loss::SampleLoss;
use crate::matrix::RowGram;
use crate::settings::MAX_ENTERING_FEATURES;
use crate::solver::newton_step::NewtonFeatures;

/// The relative error that a stored curvature may have: per pass that an update costs, and at most.
const CURVATURE_ERROR_PER_COST: f64 = 0.03;
const MAX_CURVATURE_ERROR: f64 = 0.3;

/// The samples at which the loss has positive curvature.
pub struct FreeSamples {
    pub rows: Vec<u32>,
    pub curvatures: Vec<f64>,
    /// The reciprocal of the total curvature if there is a shared intercept, and otherwise 0.
    pub inverse_total_curvature: f64,
}

impl FreeSamples {
    pub fn from_iterate(iterate: &Iterate) -> Self {
        Self::new(iterate, None)
    }

    /// A row keeps its factor in `gram` while that is near its curvature, so that most rows need no
    /// update. The costlier an update is beside a pass, the larger is the error that is accepted.
    pub fn new(iterate: &Iterate, gram: Option<&RowGram>) -> Self {
        let block = &iterate.reduced.block;
        let update_cost = RowGram::estimate_work_per_row(block) / block.estimate_work(1) as f64;
        let max_error = (CURVATURE_ERROR_PER_COST * update_cost).min(MAX_CURVATURE_ERROR);
        let stored_factors = gram.map_or(&[][..], RowGram::get_factors);
        let samples = &iterate.active.samples;
        let duals = iterate.compute_optimal_duals();
        let free = samples.find_free_indices(&duals);
        let curvature = |&k: &u32| {
            let k = k as usize;
            let exact = samples.loss.compute_curvature(samples.targets[k], duals[k]);
            let exact = samples.weights[k] * exact;
            let stored = stored_factors.get(iterate.active.rows[k] as usize);
            stored
                .copied()
                .filter(|stored| (stored - exact).abs() <= max_error * exact)
                .unwrap_or(exact)
        };
        let curvatures: Vec<f64> = free.iter().map(curvature).collect();
        let total = sum([&curvatures], |[c]| c);
        let has_intercept = iterate.reduced.has_shared_intercept() && total > 0.0;
        let inverse_total_curvature = if has_intercept { 1.0 / total } else { 0.0 };
        Self { rows: gather(&iterate.active.rows, &free), curvatures, inverse_total_curvature }
    }

    /// The Hessian of the loss at an optimal intercept, on some `indices` of these samples' `gram`.
    pub fn build_hessian(&self, gram: &RowGram, indices: &[u32]) -> Vec<f64> {
        let mut hessian = gram.extract_submatrix(indices);
        let sums = gather(gram.sum(), indices);
        for (row, sum) in hessian.chunks_mut(indices.len().max(1)).zip(&sums) {
            add_scaled(row, -sum * self.inverse_total_curvature, &sums);
        }
        hessian
    }
}

/// The quadratic model on a subset of the columns, without the loss's term of the Hessian.
pub struct QuadraticModel {
    pub variables: Vec<Variable>,
    /// `α·l2`.
    pub l2_weights: Vec<f64>,
}

impl QuadraticModel {
    pub fn new(iterate: &Iterate, columns: &[u32]) -> Self {
        let IterateState { reduced, regularization, coefs, correlations, .. } = &**iterate;
        let l2_weight = |j: usize| regularization.alpha * reduced.penalty.l2[j];
        let variable = |j: usize| Variable {
            value: coefs[j],
            gradient: l2_weight(j) * coefs[j] - correlations[j],
            l1_weight: regularization.get_threshold(reduced.penalty.l1[j]),
            bounds: [f64::NEG_INFINITY, f64::INFINITY],
        };
        Self {
            variables: columns.iter().map(|&j| variable(j as usize)).collect(),
            l2_weights: columns.iter().map(|&j| l2_weight(j as usize)).collect(),
        }
    }
}

/// The direction from the iterate's coefficients to `new_coefs`, which are those of `columns`.
pub fn compute_direction(iterate: &Iterate, columns: &[u32], new_coefs: &[f64]) -> Vec<f64> {
    let mut direction = vec![0.0; iterate.coefs.len()];
    for (&j, new_coef) in columns.iter().zip(new_coefs) {
        direction[j as usize] = new_coef - iterate.coefs[j as usize];
    }
    direction
}

/// The support and the largest KKT violators, up to `max_columns` in total. Also returns whether
/// any violator was excluded. `n_free` is the number of free samples.
pub fn select_columns(iterate: &Iterate, n_free: usize, max_columns: usize) -> (Vec<u32>, bool) {
    let IterateState { coefs, correlations: v, regularization, .. } = &**iterate;
    let regularization = *regularization;
    let l1 = &iterate.reduced.penalty.l1;
    let mut features = NewtonFeatures::find(regularization, coefs, v, l1);
    let support_size = features.count_support();
    // The Hessian becomes singular as the support size approaches the number of free samples.
    let rank_limit =
        n_free.saturating_sub(support_size).max(support_size).max(MAX_ENTERING_FEATURES / 3) / 2;
    let max_entering = rank_limit
        .min(support_size + MAX_ENTERING_FEATURES)
        .min(max_columns.saturating_sub(support_size));
    let is_growing = features
        .limit_entering(max_entering, |j| v[j].abs() / l1[j])
        .is_some_and(|j| regularization.exceeds_threshold(v[j as usize], l1[j as usize]));
    (features.into_sorted(), is_growing)
}

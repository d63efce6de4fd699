//! The group penalty, under which all the scores use the same features. Feature `j` has a
//! coefficient `w_j` and a correlation `v_j` for each score, and with `τ = β·l1_j`:
//!
//! ```text
//! (α/2)·l2_j·‖w_j‖² + τ·‖w_j‖,        optimal w_j = v_j·max(1 − τ/‖v_j‖, 0) / (α·l2_j)
//! ```
//!
//! Away from 0 the norm is smooth, with the curvature `τ/‖w_j‖` orthogonal to `w_j` and 0 along it.
//! Invariant: a feature with `τ > 0` becomes 0 in all the scores at once.

mod norms;
mod subproblem;

pub use norms::GroupPenalty;

use super::{CurvedNorm, ElasticNet, NewtonModel, Penalty, PenaltySpec, Regularization};
use crate::linalg::quadratic::estimate_cholesky_work;
use crate::linalg::vector::{sum, update};

/// Each feature is a group over the scores.
pub struct SharedFeatures;

impl PenaltySpec for SharedFeatures {
    fn get_option_name(&self) -> Option<&'static str> {
        Some("share_features")
    }

    fn build_penalty(&self, scales: ElasticNet, _: &[u32]) -> Box<dyn Penalty> {
        Box::new(GroupPenalty(scales))
    }

    fn select_features(&self, _: &[u32]) -> Box<dyn PenaltySpec> {
        Box::new(Self)
    }

    fn couples_scores(&self) -> bool {
        true
    }
}

impl Penalty for GroupPenalty {
    fn get_scales(&self) -> &ElasticNet {
        &self.0
    }

    fn compute_value(&self, regularization: Regularization, coefs: &[f64]) -> f64 {
        self.0.compute_value(regularization, &self.compute_norms(coefs))
    }

    /// The elastic net's gap for `‖w_j‖` and `‖v_j‖`, plus `‖w_j‖·‖v_j‖·(1 − cos)` for the angle
    /// between them.
    fn compute_gap(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> f64 {
        let norms = self.compute_norms(coefs);
        let dual_norms = self.compute_norms(correlations);
        // `1 − cos` is half the squared distance between the unit vectors, and has no cancellation.
        let invert = |norm: &f64| if norm.is_normal() { norm.recip() } else { 0.0 };
        let mut difference = coefs.to_vec();
        let inverse_norms: Vec<f64> = norms.iter().map(invert).collect();
        let inverse_dual_norms: Vec<f64> =
            dual_norms.iter().map(|dual_norm| -invert(dual_norm)).collect();
        self.combine_by_feature(&mut difference, &inverse_norms, correlations, &inverse_dual_norms);
        let inputs = [
            &self.compute_inner_products(&difference, &difference)[..],
            &norms,
            &dual_norms,
            &self.0.l2,
        ];
        let angle_gap =
            sum(
                inputs,
                |[squared_distance, norm, dual_norm, l2]| {
                    if l2 > 0.0 { 0.5 * squared_distance * norm * dual_norm } else { 0.0 }
                },
            );
        self.0.compute_gap(regularization, &norms, &dual_norms) + angle_gap
    }

    fn compute_dual_norms(&self, correlations: &[f64]) -> Vec<f64> {
        self.compute_norms(correlations)
    }

    fn compute_optimal_coefs(
        &self,
        regularization: Regularization,
        correlations: &[f64],
    ) -> Vec<f64> {
        let mut factors = self.compute_shrink_factors(regularization, correlations);
        update(&mut factors, [&self.0.l2], move |factor, [l2]| {
            if l2 > 0.0 { factor / (regularization.alpha * l2) } else { 0.0 }
        });
        let mut coefs = correlations.to_vec();
        self.0
            .split_by_score_mut(&mut coefs)
            .for_each(|chunk| update(chunk, [&factors], |v, [f]| f * v));
        coefs
    }

    fn compute_steepest_descent(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> Vec<f64> {
        let mut target_factors = self.compute_shrink_factors(regularization, correlations);
        update(&mut target_factors, [&self.compute_norms(coefs)], |factor, [norm]| {
            if norm > 0.0 { 1.0 } else { factor }
        });
        let mut source_factors = self.compute_curvatures(regularization, coefs);
        update(&mut source_factors, [&self.0.l2], move |curvature, [l2]| {
            -curvature - regularization.alpha * l2
        });
        let mut descent = correlations.to_vec();
        self.combine_by_feature(&mut descent, &target_factors, coefs, &source_factors);
        descent
    }

    fn project_onto_orthant(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        descent: &[f64],
        trial: &mut [f64],
    ) {
        let norms = self.compute_norms(coefs);
        let has_no_threshold = move |l1: f64| regularization.get_threshold(l1) == 0.0;
        let mut target_factors = self.compute_inner_products(trial, coefs);
        update(&mut target_factors, [&self.0.l1], move |product, [l1]| {
            f64::from(has_no_threshold(l1) | (product > 0.0))
        });
        // A zero feature may move only along `descent`, since its norm grows to first order in
        // any other direction.
        let mut source_factors = self.compute_inner_products(trial, descent);
        let inputs = [&self.compute_inner_products(descent, descent)[..], &norms, &self.0.l1];
        update(&mut source_factors, inputs, move |product, [squared_norm, norm, l1]| {
            let becomes_nonzero =
                (norm == 0.0) & !has_no_threshold(l1) & (product > 0.0) & (squared_norm > 0.0);
            if becomes_nonzero { product / squared_norm } else { 0.0 }
        });
        self.combine_by_feature(trial, &target_factors, descent, &source_factors);
    }

    fn minimize_newton_model(
        &self,
        regularization: Regularization,
        model: NewtonModel,
    ) -> (Vec<f64>, f64) {
        let work = estimate_cholesky_work(model.coefs.len() as f64);
        (subproblem::solve_subproblem(self, regularization, model), work)
    }

    fn as_curved_norm(&self) -> Option<&dyn CurvedNorm> {
        Some(self)
    }
}

impl CurvedNorm for GroupPenalty {
    fn add_gradient_difference(
        &self,
        regularization: Regularization,
        start: &[f64],
        end: &[f64],
        change: &mut [f64],
    ) {
        let mut before = self.compute_curvatures(regularization, start);
        let mut after = self.compute_curvatures(regularization, end);
        update(&mut after, [&before], |after, [before]| if before > 0.0 { after } else { 0.0 });
        update(&mut before, [&after], |before, [after]| if after > 0.0 { -before } else { 0.0 });
        let ones = vec![1.0; self.0.n_features()];
        self.combine_by_feature(change, &ones, end, &after);
        self.combine_by_feature(change, &ones, start, &before);
    }

    fn precondition_vector(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        inverse_diagonal: &[f64],
        vector: &mut [f64],
    ) {
        let mut orthogonal_factors = self.compute_curvatures(regularization, coefs);
        update(&mut orthogonal_factors, [inverse_diagonal], |curvature, [inverse]| {
            1.0 / (1.0 + inverse * curvature).sqrt()
        });
        let mut parallel_factors = self.compute_inner_products(vector, coefs);
        update(
            &mut parallel_factors,
            [&self.compute_inner_products(coefs, coefs), &orthogonal_factors],
            |product, [squared_norm, factor]| {
                if squared_norm > 0.0 { (1.0 - factor) * product / squared_norm } else { 0.0 }
            },
        );
        self.combine_by_feature(vector, &orthogonal_factors, coefs, &parallel_factors);
    }
}

//! The elastic net, which is separable over the coefficients:
//!
//! ```text
//! Σ_jk  (α/2)·l2_j·w_jk²  +  β·l1_j·|w_jk|
//! ```
//!
//! Invariant: `l1_j ≥ 0`, and `l2_j > 0` for a penalized feature. An unpenalized one is excluded
//! from the sum; its `l2_j` only scales its proximal term.

use std::borrow::Cow;

use sprs::CsVecI;

use super::{NewtonModel, Penalty, Regularization};
use crate::linalg::quadratic::{Variable, minimize_quadratic};
use crate::linalg::vector::{gather, sum, update};
use crate::matrix::Shrinkage;

#[derive(Clone, Debug)]
pub struct ElasticNet {
    pub l1: Vec<f64>,
    pub l2: Vec<f64>,
    /// The sorted indices of the unpenalized columns.
    pub unpenalized: Vec<u32>,
}

impl ElasticNet {
    pub fn new(l1: Vec<f64>) -> Self {
        Self { l2: vec![1.0; l1.len()], l1, unpenalized: Vec::new() }
    }

    pub fn n_features(&self) -> usize {
        self.l1.len()
    }

    /// Penalizes a feature as if it had been divided by `std_dev`.
    pub fn standardize(&mut self, feature: usize, std_dev: f64) {
        self.l1[feature] *= std_dev;
        self.l2[feature] = std_dev * std_dev;
    }

    pub fn select_features(&self, features: &[u32]) -> Self {
        let is_unpenalized = |&local_index: &u32| {
            self.unpenalized.binary_search(&features[local_index as usize]).is_ok()
        };
        let unpenalized = (0..features.len() as u32).filter(is_unpenalized).collect();
        Self { l1: gather(&self.l1, features), l2: gather(&self.l2, features), unpenalized }
    }

    /// The scales of the sorted `features`, followed by those of an intercept. Unpenalized columns
    /// and the intercept get scales of 0.
    pub fn select_with_intercept(&self, features: &[u32]) -> Self {
        let Self { mut l1, mut l2, unpenalized } = self.select_features(features);
        unpenalized.iter().for_each(|&local_index| l2[local_index as usize] = 0.0);
        l1.push(0.0);
        l2.push(0.0);
        Self { l1, l2, unpenalized: Vec::new() }
    }

    pub fn zero_unpenalized(&self, values: &mut [f64]) {
        self.unpenalized.iter().for_each(|&j| values[j as usize] = 0.0);
    }

    /// The `values` of one score, with 0 for each unpenalized column.
    pub fn mask_unpenalized<'a>(&self, values: &'a [f64]) -> Cow<'a, [f64]> {
        let mut values = Cow::Borrowed(values);
        if !self.unpenalized.is_empty() {
            self.zero_unpenalized(values.to_mut());
        }
        values
    }

    pub fn compute_inverse_l2(&self) -> Vec<f64> {
        self.l2.iter().map(|l2| 1.0 / l2).collect()
    }

    /// Whether every scale is 1.
    pub fn has_unit_scales(&self) -> bool {
        sum([&self.l1, &self.l2], |[l1, l2]| (l1 - 1.0).abs() + (l2 - 1.0).abs()) == 0.0
    }

    /// [`Penalty::compute_value`] of sparse coefficients for one score.
    pub fn compute_sparse_value(
        &self,
        regularization: Regularization,
        coefs: &CsVecI<f64, u32>,
    ) -> f64 {
        let compute_term = |(j, &w): (usize, &f64)| {
            let is_unpenalized = self.unpenalized.binary_search(&(j as u32)).is_ok();
            if is_unpenalized {
                0.0
            } else {
                regularization.compute_value(w, self.l1[j], self.l2[j])
            }
        };
        coefs.iter().map(compute_term).sum()
    }

    /// `Σ_j l2_j·a_j·b_j`: the inner product in which the objective is `α`-strongly convex.
    pub fn compute_inner_product(&self, a: &[f64], b: &[f64]) -> f64 {
        sum([a, b, &self.l2], |[a, b, l2]| l2 * a * b)
    }

    /// The kernel that maps correlations to coefficients, for the first `count` features.
    pub fn build_shrinkage(&self, regularization: Regularization, count: usize) -> Shrinkage {
        if self.has_unit_scales() {
            return Shrinkage::Uniform {
                threshold: regularization.beta,
                gain: 1.0 / regularization.alpha,
            };
        }
        Shrinkage::PerFeature {
            thresholds: self.l1[..count]
                .iter()
                .map(|&l1| regularization.get_threshold(l1))
                .collect(),
            gains: self.l2[..count].iter().map(|l2| 1.0 / (regularization.alpha * l2)).collect(),
        }
    }

    /// [`Penalty::minimize_newton_model`], with each feature's coefficients within its `bounds`.
    pub(super) fn minimize_within_bounds(
        &self,
        regularization: Regularization,
        model: NewtonModel,
        bounds: impl Fn(usize) -> [f64; 2],
    ) -> (Vec<f64>, f64) {
        let features = model.local_indices.iter().cycle().map(|&local_index| local_index as usize);
        let make_variable = |((&value, gradient), j): ((&f64, &f64), usize)| Variable {
            value,
            gradient: regularization.alpha * self.l2[j] * value + gradient,
            l1_weight: regularization.get_threshold(self.l1[j]),
            bounds: bounds(j),
        };
        let mut variables: Vec<Variable> =
            model.coefs.iter().zip(&model.gradient).zip(features).map(make_variable).collect();
        let work = minimize_quadratic(model.hessian, &mut variables, None, model.max_work);
        (variables.iter().map(|variable| variable.value).collect(), work)
    }

    /// Splits `values` into one slice for each score.
    pub(super) fn split_by_score<'a>(&self, values: &'a [f64]) -> std::slice::Chunks<'a, f64> {
        values.chunks(self.n_features().max(1))
    }

    pub(super) fn split_by_score_mut<'a>(
        &self,
        values: &'a mut [f64],
    ) -> std::slice::ChunksMut<'a, f64> {
        values.chunks_mut(self.n_features().max(1))
    }
}

impl Penalty for ElasticNet {
    fn get_scales(&self) -> &Self {
        self
    }

    fn compute_value(&self, regularization: Regularization, coefs: &[f64]) -> f64 {
        let compute_for_score = |coefs: &[f64]| {
            sum([&self.mask_unpenalized(coefs), &self.l1, &self.l2], move |[w, l1, l2]| {
                regularization.compute_value(w, l1, l2)
            })
        };
        self.split_by_score(coefs).map(compute_for_score).sum()
    }

    fn compute_gap(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> f64 {
        let compute_for_score = |(coefs, correlations): (&[f64], &[f64])| {
            let coefs = self.mask_unpenalized(coefs);
            let correlations = self.mask_unpenalized(correlations);
            let inputs = [&coefs[..], &correlations, &self.l1, &self.l2];
            if regularization.is_strongly_convex() {
                sum(
                    inputs,
                    move |[w, v, l1, l2]| {
                        if l2 > 0.0 { regularization.compute_gap(w, v, l1, l2) } else { 0.0 }
                    },
                )
            } else {
                sum(inputs, move |[w, v, l1, l2]| {
                    if l2 > 0.0 { regularization.compute_lasso_gap(w, v, l1).abs() } else { 0.0 }
                })
            }
        };
        self.split_by_score(coefs)
            .zip(self.split_by_score(correlations))
            .map(compute_for_score)
            .sum()
    }

    fn compute_dual_norms(&self, correlations: &[f64]) -> Vec<f64> {
        let mut dual_norms = vec![0.0; self.n_features()];
        for correlations in self.split_by_score(correlations) {
            update(&mut dual_norms, [correlations], |dual_norm, [v]| {
                if v.abs() > dual_norm { v.abs() } else { dual_norm }
            });
        }
        dual_norms
    }

    fn compute_optimal_coefs(
        &self,
        regularization: Regularization,
        correlations: &[f64],
    ) -> Vec<f64> {
        let mut coefs = correlations.to_vec();
        for coefs in self.split_by_score_mut(&mut coefs) {
            update(coefs, [&self.l1, &self.l2], move |v, [l1, l2]| {
                if l2 > 0.0 { regularization.compute_optimal_coef(v, l1, l2) } else { 0.0 }
            });
            self.zero_unpenalized(coefs);
        }
        coefs
    }

    fn compute_steepest_descent(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> Vec<f64> {
        let mut descent = correlations.to_vec();
        for (descent, coefs) in
            self.split_by_score_mut(&mut descent).zip(self.split_by_score(coefs))
        {
            update(descent, [coefs, &self.l1, &self.l2], move |v, [w, l1, l2]| {
                regularization.compute_steepest_descent(w, v, l1, l2)
            });
        }
        descent
    }

    fn project_onto_orthant(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        descent: &[f64],
        trial: &mut [f64],
    ) {
        let starts = self.split_by_score(coefs).zip(self.split_by_score(descent));
        for (trial, (coefs, descent)) in self.split_by_score_mut(trial).zip(starts) {
            update(trial, [coefs, descent, &self.l1], move |trial, [w, descent, l1]| {
                // If its descent component is 0, a zero coefficient must stay 0.
                let orthant_at_zero = if descent != 0.0 { descent } else { -trial };
                regularization.project_onto_orthant(
                    trial,
                    if w != 0.0 { w } else { orthant_at_zero },
                    l1,
                )
            });
        }
    }

    fn minimize_newton_model(
        &self,
        regularization: Regularization,
        model: NewtonModel,
    ) -> (Vec<f64>, f64) {
        self.minimize_within_bounds(regularization, model, |_| [f64::NEG_INFINITY, f64::INFINITY])
    }
}

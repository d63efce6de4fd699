//! The norms and inner products of groups.

use crate::linalg::vector::update;
use crate::penalty::{ElasticNet, Regularization};

pub struct GroupPenalty(pub ElasticNet);

impl GroupPenalty {
    /// For each feature, the inner product of its entries in `a` and `b`.
    pub(super) fn compute_inner_products(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let mut products = vec![0.0; self.0.n_features()];
        for (a, b) in self.0.split_by_score(a).zip(self.0.split_by_score(b)) {
            update(&mut products, [a, b], |total, [a, b]| total + a * b);
        }
        products
    }

    pub(super) fn compute_norms(&self, values: &[f64]) -> Vec<f64> {
        let mut norms = self.compute_inner_products(values, values);
        update(&mut norms, [], |squared_norm, []| squared_norm.sqrt());
        norms
    }

    /// `function(norm, [l1, l2])` for each feature, where `norm` is that of its `values`.
    pub(super) fn map_norms(
        &self,
        values: &[f64],
        function: impl Fn(f64, [f64; 2]) -> f64,
    ) -> Vec<f64> {
        let mut result = self.compute_norms(values);
        update(&mut result, [&self.0.l1, &self.0.l2], function);
        result
    }

    /// `target_j ← target_factors_j·target_j + source_factors_j·source_j`.
    pub(super) fn combine_by_feature(
        &self,
        target: &mut [f64],
        target_factors: &[f64],
        source: &[f64],
        source_factors: &[f64],
    ) {
        for (target, source) in self.0.split_by_score_mut(target).zip(self.0.split_by_score(source))
        {
            update(target, [target_factors, source, source_factors], |x, [a, y, b]| a * x + b * y);
        }
    }

    /// For each feature, the factor by which block soft-thresholding scales its correlations.
    pub(super) fn compute_shrink_factors(
        &self,
        regularization: Regularization,
        correlations: &[f64],
    ) -> Vec<f64> {
        self.map_norms(correlations, move |dual_norm, [l1, _]| {
            if dual_norm > 0.0 {
                regularization.apply_threshold(dual_norm, l1) / dual_norm
            } else {
                0.0
            }
        })
    }

    /// For each feature, the norm's curvature `τ/‖w‖`, or 0 if `w = 0`.
    pub(super) fn compute_curvatures(
        &self,
        regularization: Regularization,
        coefs: &[f64],
    ) -> Vec<f64> {
        self.map_norms(coefs, move |norm, [l1, _]| {
            if norm > 0.0 { regularization.get_threshold(l1) / norm } else { 0.0 }
        })
    }
}

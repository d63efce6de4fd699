//! The elastic net with `lower_j ≤ w_j ≤ upper_j`, where `lower_j ≤ 0 ≤ upper_j`:
//!
//! ```text
//! optimal w = clip( soft_threshold(v, β·l1)/(α·l2), lower, upper )
//! ```
//!
//! The part of a correlation that would move `w` beyond a bound is that bound's Lagrange
//! multiplier. It adds `multiplier·(bound − w)` to the gap; the remainder enters the elastic net's
//! gap.
//! Invariant: coefficients are within their bounds, and one that has reached a bound equals it.

use super::{Bounds, ElasticNet, NewtonModel, Penalty, PenaltySpec, Regularization};
use crate::linalg::vector::{clip, gather, sum, update};

pub struct BoundedElasticNet {
    pub elastic_net: ElasticNet,
    pub bounds: Bounds,
}

impl PenaltySpec for Bounds {
    fn get_option_name(&self) -> Option<&'static str> {
        Some("bounds")
    }

    fn build_penalty(&self, scales: ElasticNet, features: &[u32]) -> Box<dyn Penalty> {
        let (mut lower, mut upper) = (gather(&self.lower, features), gather(&self.upper, features));
        // An intercept is unbounded.
        lower.resize(scales.n_features(), f64::NEG_INFINITY);
        upper.resize(scales.n_features(), f64::INFINITY);
        Box::new(BoundedElasticNet { elastic_net: scales, bounds: Self { lower, upper } })
    }

    fn select_features(&self, features: &[u32]) -> Box<dyn PenaltySpec> {
        Box::new(Self {
            lower: gather(&self.lower, features),
            upper: gather(&self.upper, features),
        })
    }

    fn has_constraints(&self) -> bool {
        true
    }
}

impl Penalty for BoundedElasticNet {
    fn get_scales(&self) -> &ElasticNet {
        &self.elastic_net
    }

    fn compute_value(&self, regularization: Regularization, coefs: &[f64]) -> f64 {
        self.elastic_net.compute_value(regularization, coefs)
    }

    fn compute_gap(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> f64 {
        let Self { elastic_net: net, bounds: Bounds { lower, upper } } = self;
        let mut clipped = correlations.to_vec();
        let mut bounds_gap = 0.0;
        let per_score = net.split_by_score(coefs).zip(net.split_by_score(correlations));
        for (clipped, (coefs, correlations)) in net.split_by_score_mut(&mut clipped).zip(per_score)
        {
            update(clipped, [lower, upper, &net.l1, &net.l2], move |v, [lower, upper, l1, l2]| {
                // The correlation at which the optimal coefficient has this `magnitude`.
                let compute_correlation = |magnitude: f64| {
                    if magnitude.is_finite() {
                        regularization.alpha * l2 * magnitude + regularization.get_threshold(l1)
                    } else {
                        magnitude
                    }
                };
                clip(v, -compute_correlation(-lower), compute_correlation(upper))
            });
            bounds_gap += sum(
                [coefs, correlations, clipped, lower, upper],
                |[w, v, clipped, lower, upper]| {
                    let bound = if v > clipped { upper } else { lower };
                    if v == clipped { 0.0 } else { (v - clipped) * (bound - w) }
                },
            );
        }
        net.compute_gap(regularization, coefs, &clipped) + bounds_gap
    }

    /// A correlation that points towards a bound of 0 is ignored.
    fn compute_dual_norms(&self, correlations: &[f64]) -> Vec<f64> {
        let is_feasible_direction =
            |v: f64, [lower, upper]: [f64; 2]| if v > 0.0 { upper > 0.0 } else { lower < 0.0 };
        self.elastic_net.compute_dual_norms(&self.bounds.map_values(correlations, |v, bounds| {
            if is_feasible_direction(v, bounds) { v } else { 0.0 }
        }))
    }

    fn compute_optimal_coefs(
        &self,
        regularization: Regularization,
        correlations: &[f64],
    ) -> Vec<f64> {
        self.bounds.map_values(
            &self.elastic_net.compute_optimal_coefs(regularization, correlations),
            |w, [lower, upper]| clip(w, lower, upper),
        )
    }

    fn compute_steepest_descent(
        &self,
        regularization: Regularization,
        coefs: &[f64],
        correlations: &[f64],
    ) -> Vec<f64> {
        let Bounds { lower, upper } = &self.bounds;
        let mut descent =
            self.elastic_net.compute_steepest_descent(regularization, coefs, correlations);
        for (descent, coefs) in self
            .elastic_net
            .split_by_score_mut(&mut descent)
            .zip(self.elastic_net.split_by_score(coefs))
        {
            update(descent, [coefs, lower, upper], |d, [w, lower, upper]| {
                if w == if d > 0.0 { upper } else { lower } { 0.0 } else { d }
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
        let Bounds { lower, upper } = &self.bounds;
        self.elastic_net.project_onto_orthant(regularization, coefs, descent, trial);
        let starts =
            self.elastic_net.split_by_score(coefs).zip(self.elastic_net.split_by_score(descent));
        for (trial, (coefs, descent)) in self.elastic_net.split_by_score_mut(trial).zip(starts) {
            update(trial, [coefs, descent, lower, upper], |trial, [w, descent, lower, upper]| {
                let stays_at_bound = (descent == 0.0) & ((w == lower) | (w == upper));
                if stays_at_bound { w } else { trial }
            });
        }
    }

    fn minimize_newton_model(
        &self,
        regularization: Regularization,
        model: NewtonModel,
    ) -> (Vec<f64>, f64) {
        self.elastic_net.minimize_within_bounds(regularization, model, |j| {
            [self.bounds.lower[j], self.bounds.upper[j]]
        })
    }

    fn get_bounds(&self) -> Option<&Bounds> {
        Some(&self.bounds)
    }
}

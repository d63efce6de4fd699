//! Properties that every penalty must satisfy, on seeded random inputs.

use fastrand::Rng;

use super::bounded::BoundedElasticNet;
use super::group::GroupPenalty;
use super::{Bounds, ElasticNet, NewtonModel, Penalty, Regularization};
use crate::linalg::vector::{add_scaled, dot};

const N_FEATURES: usize = 4;

/// A penalty, with what is needed to compute its definition by plain loops.
struct Case {
    penalty: Box<dyn Penalty>,
    /// The `p` of the norm over a feature's coefficients.
    norm_order: f64,
    regularization: Regularization,
    n_scores: usize,
    rng: Rng,
}

fn generate_cases() -> impl Iterator<Item = Case> {
    (0..300).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let mut sample_scales = || (0..N_FEATURES).map(|_| 0.5 + rng.f64()).collect();
        let net = ElasticNet { l1: sample_scales(), l2: sample_scales(), unpenalized: Vec::new() };
        let mut sample_bounds = |sign: f64| {
            (0..N_FEATURES).map(|_| sign * [0.0, 0.3, f64::INFINITY][rng.usize(..3)]).collect()
        };
        let bounds = Bounds { lower: sample_bounds(-1.0), upper: sample_bounds(1.0) };
        let (penalty, norm_order): (Box<dyn Penalty>, _) = match seed % 3 {
            0 => (Box::new(net), 1.0),
            1 => (Box::new(BoundedElasticNet { elastic_net: net, bounds }), 1.0),
            _ => (Box::new(GroupPenalty(net)), 2.0),
        };
        let regularization = Regularization { alpha: 0.1 + rng.f64(), beta: 0.1 + rng.f64() };
        Case { penalty, norm_order, regularization, n_scores: rng.usize(1..4), rng }
    })
}

impl Case {
    fn sample_vector(&mut self, radius: f64) -> Vec<f64> {
        (0..N_FEATURES * self.n_scores).map(|_| radius * (2.0 * self.rng.f64() - 1.0)).collect()
    }

    fn clip_coefs(&self, coefs: Vec<f64>) -> Vec<f64> {
        let Some(bounds) = self.penalty.get_bounds() else { return coefs };
        bounds.map_values(&coefs, |w, [lower, upper]| w.clamp(lower, upper))
    }

    /// Feasible coefficients, of which one feature is 0 in all scores.
    fn sample_coefs(&mut self) -> Vec<f64> {
        let mut coefs = self.sample_vector(1.0);
        coefs[self.rng.usize(..N_FEATURES)..].iter_mut().step_by(N_FEATURES).for_each(|w| *w = 0.0);
        self.clip_coefs(coefs)
    }

    /// Feasible points around `coefs`: along each axis, and in random directions.
    fn sample_neighbors(&mut self, coefs: &[f64], radius: f64) -> Vec<Vec<f64>> {
        let mut steps: Vec<Vec<f64>> = (0..20).map(|_| self.sample_vector(radius)).collect();
        for (axis, length) in (0..coefs.len()).flat_map(|k| [(k, radius), (k, -radius)]) {
            steps.push((0..coefs.len()).map(|k| f64::from(k == axis) * length).collect());
        }
        steps.iter_mut().for_each(|step| add_scaled(step, 1.0, coefs));
        steps.into_iter().map(|point| self.clip_coefs(point)).collect()
    }

    fn compute_reference_value(&self, coefs: &[f64]) -> f64 {
        let Regularization { alpha, beta } = self.regularization;
        let ElasticNet { l1, l2, .. } = self.penalty.get_scales();
        let compute_term = |j: usize| {
            let sum_powers = |p: f64| {
                coefs[j..].iter().step_by(N_FEATURES).map(|w| w.abs().powf(p)).sum::<f64>()
            };
            let norm = sum_powers(self.norm_order).powf(self.norm_order.recip());
            0.5 * alpha * l2[j] * sum_powers(2.0) + beta * l1[j] * norm
        };
        (0..N_FEATURES).map(compute_term).sum()
    }

    /// `penalty(w) − v·w`, whose minimum over `w` is minus the conjugate at `v`.
    fn compute_lagrangian(&self, coefs: &[f64], correlations: &[f64]) -> f64 {
        self.compute_reference_value(coefs) - dot(coefs, correlations)
    }
}

#[test]
fn value_matches_the_definition() {
    for mut case in generate_cases() {
        let coefs = case.sample_coefs();
        let value = case.penalty.compute_value(case.regularization, &coefs);
        assert!((value - case.compute_reference_value(&coefs)).abs() < 1e-12);
    }
}

#[test]
fn optimal_coefs_attain_the_conjugate() {
    for mut case in generate_cases() {
        let correlations = case.sample_vector(2.0);
        let optimal = case.penalty.compute_optimal_coefs(case.regularization, &correlations);
        assert_eq!(optimal, case.clip_coefs(optimal.clone()));
        let minimum = case.compute_lagrangian(&optimal, &correlations);
        for neighbor in [1e-4, 1.0].map(|radius| case.sample_neighbors(&optimal, radius)).concat() {
            assert!(case.compute_lagrangian(&neighbor, &correlations) >= minimum - 1e-12);
        }
        let descent =
            case.penalty.compute_steepest_descent(case.regularization, &optimal, &correlations);
        assert!(dot(&descent, &descent) < 1e-24);
    }
}

#[test]
fn gap_equals_the_fenchel_young_gap() {
    for mut case in generate_cases() {
        let (coefs, correlations) = (case.sample_coefs(), case.sample_vector(2.0));
        let optimal = case.penalty.compute_optimal_coefs(case.regularization, &correlations);
        let expected = case.compute_lagrangian(&coefs, &correlations)
            - case.compute_lagrangian(&optimal, &correlations);
        let gap = case.penalty.compute_gap(case.regularization, &coefs, &correlations);
        assert!((gap - expected).abs() < 1e-11, "gap = {gap}, expected {expected}");
    }
}

#[test]
fn scaled_correlations_give_the_lasso_gap() {
    for mut case in generate_cases() {
        let (coefs, mut correlations) = (case.sample_coefs(), case.sample_vector(3.0));
        case.regularization.alpha = 0.0;
        let scaling = case.penalty.compute_dual_scaling(case.regularization, &correlations);
        assert!(0.0 < scaling && scaling <= 1.0);
        correlations.iter_mut().for_each(|v| *v *= scaling);
        // A tiny L2 term approximates the conjugate, and would diverge for infeasible correlations.
        let nearly_lasso = Regularization { alpha: 1e-20, ..case.regularization };
        let optimal = case.penalty.compute_optimal_coefs(nearly_lasso, &correlations);
        assert!(optimal.iter().all(|w| w.abs() <= 0.3));
        let expected = case.compute_lagrangian(&coefs, &correlations)
            - case.compute_lagrangian(&optimal, &correlations);
        let gap = case.penalty.compute_gap(case.regularization, &coefs, &correlations);
        assert!((gap - expected).abs() < 1e-11, "gap = {gap}, expected {expected}");

        correlations.iter_mut().for_each(|v| *v *= 1.0 + 1e-6);
        let optimal = case.penalty.compute_optimal_coefs(nearly_lasso, &correlations);
        assert!(scaling == 1.0 || optimal.iter().any(|w| w.abs() > 1e6), "scaling is too small");
    }
}

#[test]
fn dual_norms_determine_the_support_and_beta_max() {
    for mut case in generate_cases() {
        let correlations = case.sample_vector(2.0);
        let Case { penalty, regularization, .. } = case;
        let optimal = penalty.compute_optimal_coefs(regularization, &correlations);
        for (j, dual_norm) in penalty.compute_dual_norms(&correlations).into_iter().enumerate() {
            let is_nonzero = optimal[j..].iter().step_by(N_FEATURES).any(|&w| w != 0.0);
            assert_eq!(is_nonzero, dual_norm > regularization.beta * penalty.get_scales().l1[j]);
        }
        let is_zero_at = |beta: f64| {
            let coefs = penalty
                .compute_optimal_coefs(Regularization { beta, ..regularization }, &correlations);
            coefs.iter().all(|&w| w == 0.0)
        };
        let beta_max = penalty.compute_beta_max(&correlations);
        assert!(is_zero_at(beta_max) && (beta_max == 0.0 || !is_zero_at(beta_max * (1.0 - 1e-9))));
    }
}

#[test]
fn steepest_descent_matches_the_directional_derivative() {
    for mut case in generate_cases() {
        let (coefs, correlations) = (case.sample_coefs(), case.sample_vector(2.0));
        let descent =
            case.penalty.compute_steepest_descent(case.regularization, &coefs, &correlations);
        let mut trial = coefs.clone();
        add_scaled(&mut trial, 1e-8, &descent);
        case.penalty.project_onto_orthant(case.regularization, &coefs, &descent, &mut trial);
        case.penalty.project_onto_bounds(&coefs, &mut trial);
        let decrease = case.compute_lagrangian(&coefs, &correlations)
            - case.compute_lagrangian(&trial, &correlations);
        let expected = dot(&descent, &descent);
        assert!((decrease / 1e-8 - expected).abs() < 1e-4 * (1.0 + expected));
    }
}

#[test]
fn newton_model_is_minimized() {
    for mut case in generate_cases() {
        let (start, gradient) = (case.sample_coefs(), case.sample_vector(2.0));
        let size = start.len();
        // The loss's Hessian is `factor·factorᵀ + I`, so the features are correlated.
        let factor = case.sample_vector(1.0);
        let alpha = case.regularization.alpha;
        let get_entry = |index: usize| {
            let (row, column) = (index / size, index % size);
            let diagonal = 1.0 + alpha * case.penalty.get_scales().l2[row % N_FEATURES];
            factor[row] * factor[column] + f64::from(row == column) * diagonal
        };
        let model = NewtonModel {
            hessian: &Vec::from_iter((0..size * size).map(get_entry)),
            local_indices: &Vec::from_iter(0..N_FEATURES as u32),
            coefs: start.clone(),
            gradient: gradient.clone(),
            max_work: f64::INFINITY,
        };
        let (result, _) = case.penalty.minimize_newton_model(case.regularization, model);
        assert_eq!(result, case.clip_coefs(result.clone()));

        let neighbors = [1e-3, 0.1].map(|radius| case.sample_neighbors(&result, radius)).concat();
        let compute_objective = |coefs: &[f64]| {
            let mut step = coefs.to_vec();
            add_scaled(&mut step, -1.0, &start);
            let quadratic_term = 0.5 * (dot(&factor, &step).powi(2) + dot(&step, &step));
            dot(&gradient, &step) + quadratic_term + case.compute_reference_value(coefs)
        };
        let minimum = compute_objective(&result);
        let decrease = compute_objective(&start) - minimum;
        // The group subproblem stops at a relative tolerance of 1e-3.
        let tolerance = 1e-12 + if case.penalty.is_separable() { 0.0 } else { 1e-3 * decrease };
        assert!(decrease >= -1e-12);
        assert!(neighbors.iter().all(|point| compute_objective(point) >= minimum - tolerance));
    }
}

#[test]
fn unpenalized_features_add_no_value_or_gap() {
    let mut net = ElasticNet::new(vec![0.0, 1.0]);
    net.unpenalized = vec![0];
    let regularization = Regularization { alpha: 2.0, beta: 0.5 };
    assert_eq!(net.compute_value(regularization, &[7.0, 1.0]), 1.5);
    assert_eq!(net.compute_optimal_coefs(regularization, &[3.0, 2.5]), [0.0, 1.0]);
    assert_eq!(net.compute_gap(regularization, &[7.0, 1.0], &[3.0, 2.5]), 0.0);
    let group = GroupPenalty(net.select_with_intercept(&[0, 1]));
    assert_eq!(group.compute_value(regularization, &[7.0, 3.0, 9.0, 7.0, 4.0, 9.0]), 27.5);
}

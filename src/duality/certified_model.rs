//! A model of a scalar problem in memory, with its duals and its [`Certificate`].

use super::certificate::{Certificate, SampleTerms, scale_to_feasible};
use super::sample_terms::{compute_sample_gap, recover_mean_loss};
use crate::linalg::vector::{find_indices, gather, scale};
use crate::loss::SampleLoss;
use crate::penalty::{Penalty, Regularization};
use crate::problem::{Correlations, Problem};

/// A model of the full problem, with feasible duals and the duality gap that they certify.
pub struct CertifiedModel {
    pub regularization: Regularization,
    pub coefs: Vec<f64>,
    /// The sorted indices of the non-zero coefficients.
    pub support: Vec<u32>,
    pub intercept: f64,
    /// `x_i·w` for every sample.
    pub scores: Vec<f64>,
    pub correlations: Correlations,
    pub objective: f64,
    pub gap: f64,
}

impl CertifiedModel {
    /// Reads every row and optimizes the intercepts. The duals must satisfy their bounds and the
    /// intercepts' equality constraints. They are rescaled into the domain of the penalty's
    /// conjugate.
    pub fn new(
        problem: &Problem,
        regularization: Regularization,
        coefs: Vec<f64>,
        correlations: Correlations,
        intercept_guess: f64,
    ) -> Self {
        let scores = problem.dataset.matrix.compute_scores(&problem.dataset.rows, &coefs);
        Self::from_scores(problem, regularization, (coefs, scores), correlations, intercept_guess)
    }

    /// Like [`Self::new`], given `x_i·w` for every sample.
    pub fn from_scores(
        problem: &Problem,
        regularization: Regularization,
        (mut coefs, mut scores): (Vec<f64>, Vec<f64>),
        mut correlations: Correlations,
        intercept_guess: f64,
    ) -> Self {
        let dataset = problem.dataset;
        let samples = &problem.samples;
        let dual_scale =
            scale_to_feasible(&dataset.penalty, regularization, &mut correlations.values);
        if dual_scale < 1.0 {
            scale(&mut correlations.duals, dual_scale);
        }
        let columns = (&mut coefs[..], &dataset.penalty.unpenalized[..]);
        let intercept = dataset.intercepts.fit(samples, &mut scores, columns, intercept_guess);
        let Correlations { duals, values, .. } = &correlations;
        let loss_gap = compute_sample_gap(samples, &scores, intercept, duals);
        // Only these features contribute to the gap or to the objective.
        let mut support = find_indices([&coefs, values, &dataset.penalty.l1], move |[w, v, l1]| {
            !((w == 0.0) & (v.abs() <= regularization.get_threshold(l1)))
        });
        let penalty = dataset.penalty.select_features(&support);
        let w = gather(&coefs, &support);
        let v = gather(values, &support);
        let loss = recover_mean_loss(samples, duals, &penalty.mask_unpenalized(&w), &v, loss_gap);
        let Certificate { objective, gap } =
            Certificate::new(&penalty, regularization, &w, &v, SampleTerms { loss, gap: loss_gap });
        support.retain(|&j| coefs[j as usize] != 0.0);
        Self { regularization, coefs, support, intercept, scores, correlations, objective, gap }
    }

    /// Certifies `coefs` with arbitrary `duals`, which are first projected onto the feasible set.
    pub fn from_projected_duals(
        problem: &Problem,
        regularization: Regularization,
        coefs: Vec<f64>,
        duals: Vec<f64>,
    ) -> Self {
        let mut correlations = problem.get_null_correlations().clone();
        correlations.update(problem.dataset, &project_duals(problem, duals));
        Self::new(problem, regularization, coefs, correlations, problem.null_intercept)
    }

    /// Certifies `coefs` with the duals given by the negative loss gradient.
    pub fn from_coefs(problem: &Problem, regularization: Regularization, coefs: Vec<f64>) -> Self {
        let dataset = problem.dataset;
        let scores = dataset.matrix.compute_scores(&dataset.rows, &coefs);
        let duals = derive_duals(problem, coefs.clone(), scores.clone());
        let mut correlations = Correlations::zero(dataset);
        correlations.update(dataset, &project_duals(problem, duals));
        let intercept = problem.null_intercept;
        Self::from_scores(problem, regularization, (coefs, scores), correlations, intercept)
    }

    /// Certifies `duals`, once they are projected onto the feasible set, with their optimal
    /// coefficients. `α` must be positive.
    pub fn from_duals(problem: &Problem, regularization: Regularization, duals: Vec<f64>) -> Self {
        let dataset = problem.dataset;
        let mut correlations = Correlations::zero(dataset);
        correlations.update(dataset, &project_duals(problem, duals));
        let coefs = dataset.penalty.compute_optimal_coefs(regularization, &correlations.values);
        Self::new(problem, regularization, coefs, correlations, problem.null_intercept)
    }

    /// The negative loss gradient of each sample at `coefs` and their optimal intercepts.
    pub fn compute_optimal_duals(problem: &Problem, coefs: Vec<f64>) -> Vec<f64> {
        let scores = problem.dataset.matrix.compute_scores(&problem.dataset.rows, &coefs);
        derive_duals(problem, coefs, scores)
    }

    /// The intercept-only model, which is optimal where `α_max` is 0.
    pub fn from_null_model(problem: &Problem, beta: f64) -> Self {
        Self::from_null_model_at(problem, Regularization { alpha: 1.0, beta })
    }

    /// The intercept-only model, with its gap at any `regularization`.
    pub fn from_null_model_at(problem: &Problem, regularization: Regularization) -> Self {
        let zeros = vec![0.0; problem.dataset.n_features()];
        let null_correlations = problem.get_null_correlations().clone();
        Self::new(problem, regularization, zeros, null_correlations, problem.null_intercept)
    }

    /// The model that predicts a constant `score`, at which every sample must have zero loss.
    pub fn from_constant_score(
        problem: &Problem,
        regularization: Regularization,
        score: f64,
    ) -> Self {
        Self {
            regularization,
            coefs: vec![0.0; problem.dataset.n_features()],
            support: Vec::new(),
            intercept: score,
            scores: vec![0.0; problem.samples.len()],
            correlations: Correlations::zero(problem.dataset),
            objective: 0.0,
            gap: 0.0,
        }
    }

    /// A reference solution for screening that needs no solver. With intercepts it is the null
    /// model. Otherwise its coefficients are the primal minimizer for the null duals at
    /// `max(α, α_max)`, which is the optimum for the smoothed hinge.
    pub fn from_closed_form(
        problem: &Problem,
        regularization: Regularization,
        alpha_max: f64,
    ) -> Self {
        let dataset = problem.dataset;
        let (regularization, coefs) = if dataset.intercepts.are_fitted() {
            (regularization, vec![0.0; dataset.n_features()])
        } else {
            let regularization =
                Regularization { alpha: regularization.alpha.max(alpha_max), ..regularization };
            (
                regularization,
                dataset
                    .penalty
                    .compute_optimal_coefs(regularization, &problem.get_null_correlations().values),
            )
        };
        Self::new(
            problem,
            regularization,
            coefs,
            problem.get_null_correlations().clone(),
            problem.null_intercept,
        )
    }
}

fn project_duals(problem: &Problem, mut duals: Vec<f64>) -> Vec<f64> {
    let samples = &problem.samples;
    duals.iter_mut().zip(&samples.targets).for_each(|(u, &y)| *u = samples.loss.clip_dual(y, *u));
    problem.dataset.intercepts.project_duals(samples, &mut duals);
    duals
}

/// [`CertifiedModel::compute_optimal_duals`], given `x_i·w` for every sample.
fn derive_duals(problem: &Problem, mut coefs: Vec<f64>, mut scores: Vec<f64>) -> Vec<f64> {
    let Problem { dataset, samples, .. } = problem;
    let columns = (&mut coefs[..], &dataset.penalty.unpenalized[..]);
    let intercept = dataset.intercepts.fit(samples, &mut scores, columns, problem.null_intercept);
    samples.compute_optimal_duals(&scores, intercept)
}

//! Warm starts, extrapolated from the last few models along `α`.
//!
//! Coefficients grow like `1/α` while the penalty dominates, and converge like `w* − c·α` once the
//! loss does. So a scheme `(m, e)` interpolates `α^e·w(α)` by a polynomial through `m` models, and
//! the scheme used is the one that would have predicted the latest model best.
//! Invariant: no certificate depends on the accuracy of an initial point.

use std::collections::VecDeque;

use crate::duality::{CertifiedModel, Iterate, ReducedProblem};
use crate::linalg::vector::{add_scaled, find_indices, gather, update};
use crate::matrix::ABSENT;
use crate::penalty::{Penalty, Regularization};
use crate::problem::Problem;
use crate::settings::EXTRAPOLATED_MODELS;
use crate::solver::start::{DualExtrapolation, InitialPoint};
use crate::solver::warm_start::WarmStart;

/// Interpolates `α^exponent·w(α)` through `model_count` models.
#[derive(Clone, Copy)]
struct ExtrapolationScheme {
    model_count: usize,
    exponent: f64,
}

/// Until there are enough models to compare the schemes on, the last usable one is taken.
const SCHEMES: [ExtrapolationScheme; 9] = [
    ExtrapolationScheme { model_count: 1, exponent: 1.0 },
    ExtrapolationScheme { model_count: 1, exponent: 0.0 },
    ExtrapolationScheme { model_count: 1, exponent: 0.5 },
    ExtrapolationScheme { model_count: 2, exponent: 0.0 },
    ExtrapolationScheme { model_count: 2, exponent: 1.0 },
    ExtrapolationScheme { model_count: 2, exponent: 0.5 },
    ExtrapolationScheme { model_count: 3, exponent: 0.0 },
    ExtrapolationScheme { model_count: 3, exponent: 0.5 },
    ExtrapolationScheme { model_count: 3, exponent: 1.0 },
];
/// The maximum factor by which an extrapolation may amplify the models' errors. Only an unevenly
/// spaced grid approaches it.
const MAX_ERROR_AMPLIFICATION: f64 = 20.0;

/// A solved model. `duals` are those of the full problem, and `features` are unsorted.
#[derive(Clone)]
pub struct PathModel {
    pub alpha: f64,
    pub features: Vec<u32>,
    pub coefs: Vec<f64>,
    pub intercept: f64,
    pub duals: Vec<f64>,
}

impl PathModel {
    /// The model of `iterate`, with the full problem's `duals`.
    pub fn new(iterate: &Iterate, duals: Vec<f64>) -> Self {
        let mut coefs = iterate.coefs.clone();
        iterate.reduced.shift_intercepts(&mut coefs, -1.0);
        let local_indices = find_indices([&coefs], |[w]| w != 0.0);
        Self {
            alpha: iterate.regularization.alpha,
            features: gather(&iterate.reduced.features, &local_indices),
            coefs: gather(&coefs, &local_indices),
            intercept: iterate.intercept - iterate.reduced.compute_intercept_shift(&iterate.coefs),
            duals,
        }
    }

    fn gather_coefs(&self, reduced: &ReducedProblem) -> Vec<f64> {
        let mut coefs = vec![0.0; reduced.features.len()];
        for (&j, &w) in self.features.iter().zip(&self.coefs) {
            let local_index = reduced.local_indices[j as usize];
            if local_index != ABSENT {
                coefs[local_index as usize] = w;
            }
        }
        reduced.shift_intercepts(&mut coefs, 1.0);
        coefs
    }

    pub fn into_warm_start(self, problem: &Problem, beta: f64) -> WarmStart {
        let at = Regularization { alpha: self.alpha, beta };
        WarmStart::from_scalar(problem, at, (self.features, self.coefs), self.intercept, self.duals)
    }

    /// The coefficients of all `n_features`.
    pub fn to_dense_coefs(&self, n_features: usize) -> Vec<f64> {
        let mut coefs = vec![0.0; n_features];
        self.features.iter().zip(&self.coefs).for_each(|(&j, &w)| coefs[j as usize] = w);
        coefs
    }

    /// Adds `step_length·(start − self)` to `start`. A coefficient stops at 0 instead of changing
    /// sign.
    pub fn extrapolate_through(
        &self,
        start: &mut InitialPoint,
        step_length: f64,
        reduced: &ReducedProblem,
    ) {
        let previous = self.to_initial_point(reduced);
        update(&mut start.coefs, [&previous.coefs], move |w, [previous]| {
            let extrapolated = w + step_length * (w - previous);
            if extrapolated * w > 0.0 { extrapolated } else { 0.0 }
        });
        start.intercept += step_length * (start.intercept - previous.intercept);
    }

    /// This model as an initial point for `reduced`.
    pub fn to_initial_point(&self, reduced: &ReducedProblem) -> InitialPoint<'_> {
        let coefs = self.gather_coefs(reduced);
        let intercept = self.intercept + reduced.compute_intercept_shift(&coefs);
        InitialPoint {
            coefs,
            intercept,
            extrapolation_weights: Vec::new(),
            duals: DualExtrapolation(vec![(1.0, &self.duals)]),
        }
    }
}

impl From<&CertifiedModel> for PathModel {
    fn from(model: &CertifiedModel) -> Self {
        let features = model.support.clone();
        let coefs = gather(&model.coefs, &features);
        let duals = model.correlations.duals.clone();
        Self {
            alpha: model.regularization.alpha,
            features,
            coefs,
            intercept: model.intercept,
            duals,
        }
    }
}

/// The latest models, newest first.
#[derive(Default)]
pub struct ModelHistory(VecDeque<PathModel>);

impl ModelHistory {
    pub fn get_latest(&self) -> Option<&PathModel> {
        self.0.front()
    }

    pub fn push(&mut self, point: PathModel) {
        self.0.retain(|earlier| earlier.alpha != point.alpha);
        self.0.push_front(point);
        self.0.truncate(EXTRAPOLATED_MODELS + 1);
    }

    /// An initial point for the `α` of `iterate`.
    pub fn build_initial_point(&self, iterate: &Iterate, alpha_max: f64) -> InitialPoint<'_> {
        let reduced = &iterate.reduced;
        let alpha = iterate.regularization.alpha;
        if let Some(latest) =
            self.get_latest().filter(|_| !iterate.regularization.is_strongly_convex())
        {
            return latest.to_initial_point(reduced);
        }
        if self.0.is_empty() || (alpha >= alpha_max && !reduced.dataset.intercepts.are_fitted()) {
            // The optimal coefficients for the current duals: the closed-form solution, if there is
            // one.
            let compute_coefs = || {
                reduced.penalty.compute_optimal_coefs(iterate.regularization, &iterate.correlations)
            };
            let coefs =
                if alpha > 0.0 { compute_coefs() } else { vec![0.0; reduced.features.len()] };
            return InitialPoint {
                coefs,
                intercept: iterate.intercept,
                extrapolation_weights: Vec::new(),
                duals: DualExtrapolation(Vec::new()),
            };
        }
        self.extrapolate(reduced, alpha)
    }

    /// The factors of the latest models, whose coefficients are `earlier`, in the initial point for
    /// `alpha`.
    fn select_factors(
        &self,
        reduced: &ReducedProblem,
        earlier: &[Vec<f64>],
        alpha: f64,
    ) -> Vec<f64> {
        let alphas: Vec<f64> = self.0.iter().map(|point| point.alpha).collect();
        // The squared error of a scheme in predicting the latest model from the earlier ones.
        let compute_error = |ExtrapolationScheme { model_count, exponent }| {
            let Some(nodes) = alphas.get(1..=model_count) else { return f64::INFINITY };
            let mut residual = combine_linearly(
                &compute_interpolation_factors(nodes, exponent, alphas[0]),
                &earlier[1..],
            );
            add_scaled(&mut residual, -1.0, &earlier[0]);
            reduced.penalty.compute_inner_product(&residual, &residual)
        };
        let mut usable = SCHEMES.iter().rev().filter_map(|&scheme| {
            let c = compute_interpolation_factors(
                alphas.get(..scheme.model_count)?,
                scheme.exponent,
                alpha,
            );
            (c.iter().map(|c| c.abs()).sum::<f64>() <= MAX_ERROR_AMPLIFICATION)
                .then_some((scheme, c))
        });
        let best = if self.0.len() < EXTRAPOLATED_MODELS {
            usable.next().map(|(_, c)| c)
        } else {
            usable
                .map(|(scheme, c)| (compute_error(scheme), c))
                .min_by(|(a, _), (b, _)| a.total_cmp(b))
                .map(|(_, c)| c)
        };
        best.unwrap_or(vec![1.0])
    }

    /// An initial point for `alpha`. The history must not be empty.
    fn extrapolate(&self, reduced: &ReducedProblem, alpha: f64) -> InitialPoint<'_> {
        let earlier: Vec<Vec<f64>> =
            self.0.iter().map(|point| point.gather_coefs(reduced)).collect();
        let factors = self.select_factors(reduced, &earlier, alpha);

        let mut coefs = combine_linearly(&factors, &earlier);
        update(&mut coefs, [&earlier[0]], |w, [last]| if w * last > 0.0 { w } else { 0.0 });
        let shift_intercept = |(point, w): (&PathModel, &Vec<f64>)| {
            point.intercept + reduced.compute_intercept_shift(w)
        };
        let intercepts: Vec<f64> = self.0.iter().zip(&earlier).map(shift_intercept).collect();
        // Unpenalized values do not grow like `1/α`, and the factors need not sum to 1. So for
        // those, only the differences from the latest model are combined.
        let extrapolate_differences = |get_value: &dyn Fn(usize) -> f64| {
            get_value(0)
                + factors
                    .iter()
                    .enumerate()
                    .map(|(k, c)| c * (get_value(k) - get_value(0)))
                    .sum::<f64>()
        };
        let intercept = extrapolate_differences(&|k| intercepts[k]);
        for j in reduced.penalty.unpenalized.iter().map(|&j| j as usize) {
            coefs[j] = extrapolate_differences(&|k| earlier[k][j]);
        }
        let sums_to_one = (factors.iter().sum::<f64>() - 1.0).abs() < 1e-9;
        let duals = factors
            .iter()
            .zip(&self.0)
            .filter(|_| sums_to_one)
            .map(|(&c, point)| (c, &point.duals[..]));
        let duals = DualExtrapolation(duals.collect());
        let extrapolation_weights = if sums_to_one || reduced.penalty.unpenalized.is_empty() {
            factors
        } else {
            Vec::new()
        };
        InitialPoint { coefs, intercept, duals, extrapolation_weights }
    }
}

/// The `c` for which `Σ c_k·f(nodes[k])` is `f(at)` whenever `α^exponent·f(α)` is a polynomial.
fn compute_interpolation_factors(nodes: &[f64], exponent: f64, at: f64) -> Vec<f64> {
    let evaluate_lagrange_basis = |node: f64| -> f64 {
        nodes
            .iter()
            .filter(|&&other| other != node)
            .map(|other| (at - other) / (node - other))
            .product()
    };
    nodes.iter().map(|&node| (node / at).powf(exponent) * evaluate_lagrange_basis(node)).collect()
}

fn combine_linearly(factors: &[f64], vectors: &[Vec<f64>]) -> Vec<f64> {
    let mut total = vec![0.0; vectors[0].len()];
    factors.iter().zip(vectors).for_each(|(&c, vector)| add_scaled(&mut total, c, vector));
    total
}

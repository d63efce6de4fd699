//! Unpenalized columns, with any shared intercept as an additional column of ones.
//!
//! With `Q` an orthonormal basis of their span, both their optimal coefficients and the projection
//! of the duals onto their equality constraints are a root `λ` of
//!
//! ```text
//! Qᵀ·(s∘u(Q·λ)) = 0,      u_i = optimal_dual(y_i, z_i + ·)   or   clip(u_i − slack_i·(·))
//! ```
//!
//! Each `u_i` is non-increasing, so this is the gradient of a concave function, and a damped Newton
//! method finds the root. Invariant: every loop is bounded, even if the columns separate the
//! classes and there is no root.

use std::ops::ControlFlow;

use super::InterceptEquation;
use crate::linalg::line_search::{Bracket, find_stationary_length};
use crate::linalg::newton::{NewtonProblem, Termination, run_newton};
use crate::linalg::quadratic::solve_positive_definite;
use crate::linalg::vector::{SUM_ERROR, add_scaled, clip, dot, scale, sum, update};
use crate::loss::SampleLoss;
use crate::monitor::CancellationToken;
use crate::problem::Samples;

/// The maximum number of proximal iterations, and of Newton iterations within each.
const MAX_ITERATIONS: usize = 200;
/// The factor on the smoothing width after each proximal iteration.
const WIDTH_DECAY: f64 = 0.3;
/// The minimum smoothing width for a non-smooth loss. Its duals are then accurate to ten digits.
const MIN_WIDTH: f64 = 1e-5;
/// The initial Levenberg-Marquardt damping, and the factor on it after a full step.
const DAMPING: f64 = 0.3;
/// A line search stops at this fraction of its initial slope.
const LINE_SEARCH_TOLERANCE: f64 = 0.03;
/// Limits how far a step can end beyond the last kink.
const MAX_STEP_LENGTH: f64 = 64.0;
/// A column is collinear if its residual on the earlier ones is at most this fraction of its
/// standard deviation. That is slightly above the rounding error of single precision.
const COLLINEARITY_TOLERANCE: f64 = 1e-6;

/// Maps a sample's index and a shift of its score to `[dual, −∂dual/∂shift]`.
type DualFunction<'a> = &'a dyn Fn(usize, f64) -> [f64; 2];

/// The result of [`Covariates::fit`].
pub struct CovariateFit {
    /// One for each column, followed by the shared intercept.
    pub coefs: Vec<f64>,
    /// The optimal duals at `coefs`.
    pub duals: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Covariates {
    /// Whether there is a shared intercept too.
    pub is_shared: bool,
    /// Checked within a Newton step, which with many columns would otherwise delay Ctrl-C.
    pub cancellation: CancellationToken,
    /// `Q`, orthonormal under the sample weights.
    basis: Vec<Vec<f64>>,
    /// Each basis vector as a linear combination of the columns, followed by the column of ones.
    expansions: Vec<Vec<f64>>,
}

impl Covariates {
    /// Each of `columns` has one value for each of the sample `weights`.
    pub fn new(
        columns: impl ExactSizeIterator<Item = Vec<f64>>,
        weights: &[f64],
        is_shared: bool,
        cancellation: &CancellationToken,
    ) -> Self {
        let n_columns = columns.len();
        let make_unit_vector =
            |k: usize| (0..=n_columns).map(|c| f64::from(c == k)).collect::<Vec<_>>();
        let compute_inner_product =
            |a: &[f64], b: &[f64]| sum([a, b, weights], |[a, b, s]| s * a * b);
        let mut basis = Vec::new();
        let mut expansions = Vec::new();
        if is_shared {
            basis.push(vec![1.0; weights.len()]);
            expansions.push(make_unit_vector(n_columns));
        }
        for (k, mut column) in columns.enumerate().take_while(|_| !cancellation.is_cancelled()) {
            let mut expansion = make_unit_vector(k);
            let squared_norm = compute_inner_product(&column, &column);
            let mean = if is_shared { dot(&column, weights) } else { 0.0 };
            let std_dev = sum([&column, weights], move |[x, s]| s * (x - mean).powi(2)).sqrt();
            // Gram-Schmidt runs twice, to be orthogonal within rounding.
            for (vector, basis_expansion) in
                basis.iter().zip(&expansions).cycle().take(2 * basis.len())
            {
                let component = compute_inner_product(&column, vector);
                add_scaled(&mut column, -component, vector);
                add_scaled(&mut expansion, -component, basis_expansion);
            }
            let residual_norm = compute_inner_product(&column, &column).sqrt();
            if residual_norm > COLLINEARITY_TOLERANCE * std_dev + SUM_ERROR * squared_norm.sqrt() {
                scale(&mut column, 1.0 / residual_norm);
                scale(&mut expansion, 1.0 / residual_norm);
                basis.push(column);
                expansions.push(expansion);
            }
        }
        Self { is_shared, cancellation: cancellation.clone(), basis, expansions }
    }

    /// Whether a column is linearly independent of those before it.
    pub fn is_independent(&self, column: usize) -> bool {
        self.expansions.iter().any(|expansion| expansion[column] != 0.0)
    }

    /// Adds the optimal combination of the columns to `scores`, excluding the shared intercept,
    /// whose search starts at `initial_intercept`.
    pub fn fit(
        &self,
        samples: &Samples,
        scores: &mut [f64],
        initial_intercept: f64,
    ) -> CovariateFit {
        let mut lambda = vec![0.0; self.basis.len()];
        if self.is_shared {
            lambda[0] = InterceptEquation { samples, scores }.find_optimum(initial_intercept);
        }
        let mut duals = vec![0.0; samples.len()];
        let mut width = 1.0;
        // A non-smooth loss takes proximal steps on its duals, as it does in the solvers.
        for _ in 0..MAX_ITERATIONS {
            let smoothed = samples.loss.with_smoothing(width).filter(|_| !samples.loss.is_smooth());
            let (loss, proximal_weight) =
                smoothed.map_or((samples.loss, 0.0), |smoothed| (smoothed, width));
            let compute_dual = |i: usize, shift: f64| {
                let y = samples.targets[i] + proximal_weight * duals[i];
                let dual = loss.compute_optimal_dual(y, scores[i] + shift);
                [dual, loss.compute_curvature(y, dual)]
            };
            let (new_duals, _) = self.find_root(&samples.weights, &compute_dual, &mut lambda);
            let change = sum([&new_duals, &duals, &samples.weights], |[a, b, s]| s * (a - b).abs());
            duals = new_duals;
            if proximal_weight * change <= SUM_ERROR || self.cancellation.is_cancelled() {
                break;
            }
            width = (WIDTH_DECAY * width).max(MIN_WIDTH);
        }
        let mut coefs = vec![0.0; self.expansions.first().map_or(1, Vec::len)];
        lambda
            .iter()
            .zip(&self.expansions)
            .for_each(|(&c, expansion)| add_scaled(&mut coefs, c, expansion));
        let intercept = coefs[coefs.len() - 1];
        update(scores, [&self.combine_basis(&lambda, scores.len())], move |z, [d]| {
            z + (d - intercept)
        });
        CovariateFit { coefs, duals }
    }

    /// Moves `duals` within their bounds until they satisfy the equality constraints.
    pub fn project_duals(&self, samples: &Samples, duals: &mut [f64]) {
        let Samples { loss, targets, weights, .. } = samples;
        // Moving a free dual increases the gap only to second order, so try those alone first.
        for moves_all in [false, true] {
            let compute_dual = |i: usize, shift: f64| {
                let slack =
                    if moves_all { 1.0 } else { loss.compute_dual_slack(targets[i], duals[i]) };
                let unconstrained = duals[i] - slack * shift;
                let dual = loss.clip_dual(targets[i], unconstrained);
                [dual, if dual == unconstrained { slack } else { 0.0 }]
            };
            let (projected, termination) =
                self.find_root(weights, &compute_dual, &mut vec![0.0; self.basis.len()]);
            if termination == Termination::Converged {
                return duals.copy_from_slice(&projected);
            }
        }
        // Zero duals always satisfy both the bounds and the equality constraints.
        duals.fill(0.0);
    }

    /// `Q·factors`.
    fn combine_basis(&self, factors: &[f64], n_samples: usize) -> Vec<f64> {
        let mut total = vec![0.0; n_samples];
        factors.iter().zip(&self.basis).for_each(|(&c, vector)| add_scaled(&mut total, c, vector));
        total
    }

    /// Moves `lambda` towards the root. Returns the last duals that were evaluated, and why the
    /// search stopped.
    fn find_root(
        &self,
        weights: &[f64],
        compute_dual: DualFunction,
        lambda: &mut [f64],
    ) -> (Vec<f64>, Termination) {
        let mut problem = RootProblem {
            covariates: self,
            weights,
            compute_dual,
            shifts: self.combine_basis(lambda, weights.len()),
            lambda,
            duals: Vec::new(),
            damping: DAMPING,
        };
        let termination = run_newton(&mut problem, MAX_ITERATIONS);
        (problem.duals, termination)
    }

    /// `Qᵀ·diag(weights∘curvatures)·Q + ridge·I`, or `None` if the job is cancelled.
    fn compute_hessian(&self, weights: &[f64], curvatures: &[f64], ridge: f64) -> Option<Vec<f64>> {
        let rank = self.basis.len();
        let mut hessian = vec![0.0; rank * rank];
        for (a, b) in (0..rank).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            if self.cancellation.is_cancelled() {
                return None;
            }
            let inputs = [&self.basis[a][..], &self.basis[b], curvatures, weights];
            let diagonal = if a == b { ridge } else { 0.0 };
            hessian[a * rank + b] = sum(inputs, |[p, q, c, s]| s * c * p * q) + diagonal;
            hessian[b * rank + a] = hessian[a * rank + b];
        }
        Some(hessian)
    }
}

/// The equation at the top of this file, with its current iterate `lambda`.
struct RootProblem<'a> {
    covariates: &'a Covariates,
    weights: &'a [f64],
    compute_dual: DualFunction<'a>,
    lambda: &'a mut [f64],
    /// `Q·λ`.
    shifts: Vec<f64>,
    duals: Vec<f64>,
    /// The Hessian's ridge, relative to the residual's norm. Every curvature may be 0.
    damping: f64,
}

struct Direction {
    vector: Vec<f64>,
    initial_slope: f64,
}

impl NewtonProblem for RootProblem<'_> {
    type Direction = Direction;

    fn compute_direction(&mut self) -> ControlFlow<Termination, Direction> {
        let Self { covariates, weights, compute_dual, .. } = *self;
        let curvatures: Vec<f64>;
        (self.duals, curvatures) =
            (0..weights.len()).map(|i| compute_dual(i, self.shifts[i]).into()).unzip();
        let duals = &self.duals;
        let compute_component = |q: &Vec<f64>| sum([q, duals, weights], |[q, u, s]| s * q * u);
        let residual: Vec<f64> = covariates.basis.iter().map(compute_component).collect();
        let residual_norm = dot(&residual, &residual).sqrt();
        let duals_norm = sum([duals, weights], |[u, s]| s * u * u).sqrt();
        if residual_norm <= SUM_ERROR * duals_norm.max(1.0) {
            return ControlFlow::Break(Termination::Converged);
        }
        let ridge = self.damping * residual_norm;
        let Some(hessian) = covariates.compute_hessian(weights, &curvatures, ridge) else {
            return ControlFlow::Break(Termination::Cancelled);
        };
        let vector = solve_positive_definite(&hessian, &residual);
        ControlFlow::Continue(Direction { initial_slope: dot(&vector, &residual), vector })
    }

    fn take_step(&mut self, direction: Direction) -> ControlFlow<Termination> {
        let Direction { vector, initial_slope } = direction;
        let Self { covariates, weights, compute_dual, .. } = *self;
        let shift_changes = covariates.combine_basis(&vector, weights.len());
        let compute_slope = |length: f64| {
            (0..weights.len()).fold((0.0, 0.0), |(slope, derivative), i| {
                let d = shift_changes[i];
                let s = weights[i];
                let [dual, curvature] = compute_dual(i, self.shifts[i] + length * d);
                (slope + s * d * dual, derivative - s * d * d * curvature)
            })
        };
        let bracket = Bracket::Fixed { max_length: MAX_STEP_LENGTH };
        let length =
            find_stationary_length(&compute_slope, initial_slope, LINE_SEARCH_TOLERANCE, bracket);
        let distance = length * dot(&vector, &vector).sqrt();
        if distance <= f64::EPSILON * dot(self.lambda, self.lambda).sqrt() {
            return ControlFlow::Break(Termination::Stalled);
        }
        // Levenberg-Marquardt: less damping after a full step, and more after a much shorter one.
        self.damping = clip(self.damping * DAMPING / length.min(1.0).powi(2), SUM_ERROR, DAMPING);
        add_scaled(self.lambda, length, &vector);
        add_scaled(&mut self.shifts, length, &shift_changes);
        ControlFlow::Continue(())
    }
}

//! Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017): `P(k) = softmax(a·z + b)_k`, with
//!
//! ```text
//! minimize  Σ_i s_i·[ logsumexp(a·z_i + b) − t_i·(a·z_i + b) ]  +  ‖b‖²/(2σ²)
//! ```
//!
//! `t_i` is the row's one-hot label, with label smoothing of `1/(N + 2)`.
//! Invariant: the smoothing keeps `a` finite, even if the scores separate the classes.

use std::ops::ControlFlow;

use super::mapping::AffineMap;
use super::{MAX_LINE_SEARCH_TRIALS, MAX_NEWTON_ITERATIONS, MIN_LOGIT_STD_DEV};
use crate::error::Result;
use crate::linalg::elementary::exp;
use crate::linalg::line_search::backtrack;
use crate::linalg::newton::{NewtonProblem, Termination, run_newton};
use crate::linalg::vector::find_max;
use crate::linalg::vector::{add_scaled, clip, dot, sum, update};
use crate::loss::softmax::MAX_LOGIT;
use crate::monitor::Monitor;

/// `σ`: large enough to undo any class weight. The prior only matters for a class with no rows.
const OFFSET_STD_DEV: f64 = 3.0;
/// The iterations stop when a step's predicted decrease is below this fraction of the objective. It
/// is looser than for a sigmoid, because the approximate Hessian gives only linear convergence.
const RELATIVE_TOLERANCE: f64 = 1e-9;

#[derive(Clone)]
struct Parameters {
    slope: f64,
    offsets: Vec<f64>,
}

/// The objective, minus its gradient, and its Hessian without the entries between two offsets.
struct QuadraticModel {
    objective: f64,
    descent: Parameters,
    curvature: Parameters,
    /// The Hessian's entries between the slope and each offset.
    mixed_curvatures: Vec<f64>,
}

struct ScoredRows<'a> {
    /// Row-major.
    scores: &'a [f64],
    classes: &'a [u32],
    weights: &'a [f64],
    has_offset: &'a [bool],
}

/// One map for each class, all with the same slope. `scores` is row-major.
pub fn fit_softmax(
    scores: &[f64],
    classes: &[u32],
    weights: &[f64],
    has_offset: &[bool],
    monitor: &Monitor,
) -> Result<Vec<AffineMap>> {
    let rows = ScoredRows { scores, classes, weights, has_offset };
    let iterate = Parameters { slope: 0.0, offsets: vec![0.0; has_offset.len()] };
    let model = rows.build_model(&iterate);
    // At equal probabilities, the slope's curvature is the variance of a row's scores.
    let std_dev = (model.curvature.slope / sum([weights], |[s]| s)).sqrt();
    let min_slope = if std_dev.is_normal() { MIN_LOGIT_STD_DEV / std_dev } else { 0.0 };
    let mut problem = SoftmaxProblem { rows, iterate, model, monitor };
    run_newton(&mut problem, MAX_NEWTON_ITERATIONS);
    monitor.check_cancelled()?;
    let slope = problem.iterate.slope.max(min_slope);
    Ok(problem.iterate.offsets.into_iter().map(|offset| AffineMap { slope, offset }).collect())
}

/// The objective, with its current iterate and the quadratic model there.
struct SoftmaxProblem<'a> {
    rows: ScoredRows<'a>,
    iterate: Parameters,
    model: QuadraticModel,
    monitor: &'a Monitor,
}

impl NewtonProblem for SoftmaxProblem<'_> {
    type Direction = Parameters;

    fn compute_direction(&mut self) -> ControlFlow<Termination, Parameters> {
        if self.monitor.check_cancelled().is_err() {
            return ControlFlow::Break(Termination::Cancelled);
        }
        let step = self.model.compute_newton_step(self.rows.has_offset, -self.iterate.slope);
        let descent = &self.model.descent;
        let predicted_decrease = step.slope * descent.slope + dot(&step.offsets, &descent.offsets);
        if predicted_decrease <= RELATIVE_TOLERANCE * self.model.objective {
            return ControlFlow::Break(Termination::Converged);
        }
        ControlFlow::Continue(step)
    }

    fn take_step(&mut self, direction: Parameters) -> ControlFlow<Termination> {
        let accepted = backtrack(MAX_LINE_SEARCH_TRIALS, |length| {
            let mut trial = self.iterate.clone();
            trial.slope += length * direction.slope;
            add_scaled(&mut trial.offsets, length, &direction.offsets);
            let model = self.rows.build_model(&trial);
            (model.objective < self.model.objective).then_some((trial, model))
        });
        let Some(accepted) = accepted else { return ControlFlow::Break(Termination::Stalled) };
        (self.iterate, self.model) = accepted;
        ControlFlow::Continue(())
    }
}

impl ScoredRows<'_> {
    fn build_model(&self, parameters: &Parameters) -> QuadraticModel {
        let n_classes = self.has_offset.len();
        let precision = OFFSET_STD_DEV.powi(-2);
        let mut model = QuadraticModel {
            objective: 0.5 * precision * dot(&parameters.offsets, &parameters.offsets),
            descent: Parameters {
                slope: 0.0,
                offsets: parameters.offsets.iter().map(|b| -precision * b).collect(),
            },
            curvature: Parameters { slope: 0.0, offsets: vec![precision; n_classes] },
            mixed_curvatures: vec![0.0; n_classes],
        };
        let smoothing = 1.0 / (sum([self.weights], |[s]| s) + 2.0);
        let smoothing_per_class = smoothing / n_classes as f64;
        let mut probabilities = vec![0.0; n_classes];
        for (i, scores) in self.scores.chunks(n_classes).enumerate() {
            let true_class = self.classes[i] as usize;
            let weight = self.weights[i];
            let slope = parameters.slope;
            update(&mut probabilities, [scores, &parameters.offsets], move |_, [z, b]| {
                slope * z + b
            });
            let target_logit = (1.0 - smoothing) * probabilities[true_class]
                + smoothing_per_class * sum([&probabilities], |[l]| l);
            model.objective += weight * (apply_softmax(&mut probabilities) - target_logit);

            let mean = dot(&probabilities, scores);
            let target_score = (1.0 - smoothing) * scores[true_class]
                + smoothing_per_class * sum([scores], |[z]| z);
            model.descent.slope += weight * (target_score - mean);
            model.curvature.slope +=
                weight * sum([&probabilities, scores], move |[p, z]| p * (z - mean).powi(2));
            update(&mut model.descent.offsets, [&probabilities], move |d, [p]| {
                d + weight * (smoothing_per_class - p)
            });
            model.descent.offsets[true_class] += weight * (1.0 - smoothing);
            update(&mut model.curvature.offsets, [&probabilities], move |c, [p]| {
                c + weight * p * (1.0 - p)
            });
            update(&mut model.mixed_curvatures, [&probabilities, scores], move |m, [p, z]| {
                m + weight * p * (z - mean)
            });
        }
        model
    }
}

impl QuadraticModel {
    /// The Newton step, in which the slope changes by at least `min_slope_change`.
    fn compute_newton_step(&self, has_offset: &[bool], min_slope_change: f64) -> Parameters {
        // Twice the diagonal bounds the offsets' true Hessian, so the system stays definite.
        let invert = |(curvature, &is_free): (&f64, &bool)| f64::from(is_free) / (2.0 * curvature);
        let inverses: Vec<f64> =
            self.curvature.offsets.iter().zip(has_offset).map(invert).collect();
        let inputs = [&self.mixed_curvatures[..], &self.descent.offsets, &inverses];
        let descent = self.descent.slope - sum(inputs, |[m, d, inverse]| m * d * inverse);
        let curvature = self.curvature.slope - sum(inputs, |[m, _, inverse]| m * m * inverse);
        let slope = if curvature > 0.0 { (descent / curvature).max(min_slope_change) } else { 0.0 };
        let mut offsets = inverses.clone();
        update(&mut offsets, inputs, move |_, [m, d, inverse]| (d - m * slope) * inverse);
        Parameters { slope, offsets }
    }
}

/// Replaces logits by probabilities, and returns their logsumexp.
fn apply_softmax(logits: &mut [f64]) -> f64 {
    let max_logit = find_max(logits.iter().copied());
    update(logits, [], move |logit, []| exp(clip(logit - max_logit, -MAX_LOGIT, 0.0)));
    let total = sum([logits], |[odds]| odds);
    update(logits, [], move |odds, []| odds / total);
    max_logit + total.ln()
}

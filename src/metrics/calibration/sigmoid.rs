//! Platt's sigmoid (1999), fitted as by Lin, Lin and Weng (2007): `P(y = 1) = σ(a·z + b)`, with
//!
//! ```text
//! minimize  Σ_i s_i·[ t_i·loss(1, a·z_i + b) + (1 − t_i)·loss(−1, a·z_i + b) ]
//! t = (N₊ + 1)/(N₊ + 2) for a positive,   1/(N₋ + 2) for a negative
//! ```
//!
//! for the logistic loss. For multilabel data, a normal prior on `a` shrinks the slope of a label
//! with few rows towards the mean slope.
//! Invariant: those targets keep `a` finite, even if the scores separate the classes.

use std::ops::ControlFlow;

use super::mapping::AffineMap;
use super::{MAX_LINE_SEARCH_TRIALS, MAX_NEWTON_ITERATIONS, MIN_LOGIT_STD_DEV};
use crate::error::Result;
use crate::linalg::line_search::backtrack;
use crate::linalg::newton::{NewtonProblem, Termination, run_newton};
use crate::linalg::quadratic::solve_positive_definite;
use crate::linalg::vector::{SUM_ERROR, dot, sum, update};
use crate::loss::SampleLoss;
use crate::loss::logistic::Logistic;
use crate::monitor::Monitor;

/// The prior's standard deviation, as a fraction of the mean slope.
const PRIOR_RELATIVE_STD_DEV: f64 = 0.3;
/// Newton's method stops when a step's predicted decrease is below this fraction of the objective.
const RELATIVE_TOLERANCE: f64 = 1e-12;

/// A normal distribution of a slope. The default, of precision 0, is flat.
#[derive(Clone, Copy, Default)]
struct SlopeDistribution {
    slope: f64,
    precision: f64,
}

/// One sigmoid for each label. `scores` and `signs`, which are ±1, are label-major.
pub fn fit_sigmoids(
    scores: &[f64],
    signs: &[f64],
    weights: &[f64],
    monitor: &Monitor,
) -> Result<Vec<AffineMap>> {
    let iterate_labels = || scores.chunks(weights.len()).zip(signs.chunks(weights.len()));
    let fit_labels = |prior: SlopeDistribution| -> Result<Vec<(AffineMap, SlopeDistribution)>> {
        let fit_label = |(scores, signs)| LabelRows::new(scores, signs, weights).fit(prior);
        iterate_labels().map(|label| monitor.check_cancelled().map(|()| fit_label(label))).collect()
    };
    let mut fitted = fit_labels(SlopeDistribution::default())?;
    let precision: f64 = fitted.iter().map(|(_, estimate)| estimate.precision).sum();
    let slope = fitted.iter().map(|(_, estimate)| estimate.precision * estimate.slope).sum::<f64>()
        / precision;
    if fitted.len() > 1 && slope.is_normal() {
        fitted = fit_labels(SlopeDistribution {
            slope,
            precision: (PRIOR_RELATIVE_STD_DEV * slope).powi(-2),
        })?;
    }
    Ok(fitted.into_iter().map(|(map, _)| map).collect())
}

/// The rows of one label, with their scores standardized.
struct LabelRows<'a> {
    scores: Vec<f64>,
    targets: Vec<f64>,
    weights: &'a [f64],
    mean: f64,
    /// 0 if the scores are all the same.
    std_dev: f64,
}

impl<'a> LabelRows<'a> {
    fn new(scores: &[f64], signs: &[f64], weights: &'a [f64]) -> Self {
        let total_weight = sum([weights], |[s]| s);
        let positive_weight = sum([signs, weights], |[y, s]| if y > 0.0 { s } else { 0.0 });
        let positive_target = (positive_weight + 1.0) / (positive_weight + 2.0);
        let negative_target = 1.0 / (total_weight - positive_weight + 2.0);
        let targets = signs
            .iter()
            .map(|&y| if y > 0.0 { positive_target } else { negative_target })
            .collect();
        let mean = dot(scores, weights) / total_weight;
        let std_dev =
            (sum([scores, weights], move |[z, s]| s * (z - mean).powi(2)) / total_weight).sqrt();
        let std_dev = if std_dev > SUM_ERROR * mean.abs() { std_dev } else { 0.0 };
        let scores = scores.iter().map(|z| (z - mean) / std_dev).collect();
        Self { scores, targets, weights, mean, std_dev }
    }

    /// The maximum a posteriori sigmoid under `prior`, and its slope with the precision that the
    /// rows alone give it.
    fn fit(&self, prior: SlopeDistribution) -> (AffineMap, SlopeDistribution) {
        let mean_target = dot(&self.targets, self.weights) / sum([self.weights], |[s]| s);
        let base_logit = (mean_target / (1.0 - mean_target)).ln();
        if self.std_dev == 0.0 {
            let offset = base_logit - prior.slope * self.mean;
            return (AffineMap { slope: prior.slope, offset }, SlopeDistribution::default());
        }
        let prior = SlopeDistribution {
            slope: prior.slope * self.std_dev,
            precision: prior.precision / self.std_dev.powi(2),
        };
        let (mut map, precision) =
            self.minimize_objective(AffineMap { slope: 0.0, offset: base_logit }, prior);
        if map.slope <= 0.0 {
            map = AffineMap { slope: MIN_LOGIT_STD_DEV, offset: base_logit };
        }
        let slope = map.slope / self.std_dev;
        let estimate = SlopeDistribution { slope, precision: precision * self.std_dev.powi(2) };
        (AffineMap { slope, offset: map.offset - slope * self.mean }, estimate)
    }

    fn compute_objective(
        &self,
        AffineMap { slope, offset }: AffineMap,
        prior: SlopeDistribution,
    ) -> f64 {
        let data_term = sum([&self.scores, &self.targets, self.weights], move |[z, t, s]| {
            s * (Logistic.compute_value(-1.0, slope * z + offset) - t * (slope * z + offset))
        });
        data_term + 0.5 * prior.precision * (slope - prior.slope).powi(2)
    }

    /// The minimizer from `start`, and the precision of its slope.
    fn minimize_objective(&self, start: AffineMap, prior: SlopeDistribution) -> (AffineMap, f64) {
        let mut problem = SigmoidProblem {
            rows: self,
            prior,
            iterate: start,
            objective: self.compute_objective(start, prior),
            probabilities: self.scores.clone(),
            precision: 0.0,
        };
        run_newton(&mut problem, MAX_NEWTON_ITERATIONS);
        (problem.iterate, problem.precision)
    }
}

/// The objective of one label, with its current iterate.
struct SigmoidProblem<'a> {
    rows: &'a LabelRows<'a>,
    prior: SlopeDistribution,
    iterate: AffineMap,
    objective: f64,
    /// A buffer with one entry for each row.
    probabilities: Vec<f64>,
    /// The curvature of the data term in the slope, with the offset eliminated.
    precision: f64,
}

impl NewtonProblem for SigmoidProblem<'_> {
    type Direction = AffineMap;

    fn compute_direction(&mut self) -> ControlFlow<Termination, AffineMap> {
        let Self { rows, prior, iterate: AffineMap { slope, offset }, .. } = *self;
        update(&mut self.probabilities, [&rows.scores], move |_, [z]| {
            Logistic.compute_optimal_dual(1.0, -(slope * z + offset))
        });
        let inputs = [&self.probabilities[..], &rows.scores, &rows.targets, rows.weights];
        let offset_curvature = sum(inputs, |[p, _, _, s]| s * p * (1.0 - p));
        let mixed_curvature = sum(inputs, |[p, z, _, s]| s * p * (1.0 - p) * z);
        let slope_curvature = sum(inputs, |[p, z, _, s]| s * p * (1.0 - p) * z * z);
        self.precision =
            (slope_curvature - mixed_curvature * mixed_curvature / offset_curvature).max(0.0);
        let descent = [
            sum(inputs, |[p, z, t, s]| s * (t - p) * z) - prior.precision * (slope - prior.slope),
            sum(inputs, |[p, _, t, s]| s * (t - p)),
        ];
        let hessian =
            [slope_curvature + prior.precision, mixed_curvature, mixed_curvature, offset_curvature];
        let step = solve_positive_definite(&hessian, &descent);
        if dot(&step, &descent) <= RELATIVE_TOLERANCE * self.objective {
            return ControlFlow::Break(Termination::Converged);
        }
        ControlFlow::Continue(AffineMap { slope: step[0], offset: step[1] })
    }

    fn take_step(&mut self, direction: AffineMap) -> ControlFlow<Termination> {
        let accepted = backtrack(MAX_LINE_SEARCH_TRIALS, |length| {
            let trial = AffineMap {
                slope: self.iterate.slope + length * direction.slope,
                offset: self.iterate.offset + length * direction.offset,
            };
            let objective = self.rows.compute_objective(trial, self.prior);
            (objective < self.objective).then_some((trial, objective))
        });
        let Some(accepted) = accepted else { return ControlFlow::Break(Termination::Stalled) };
        (self.iterate, self.objective) = accepted;
        ControlFlow::Continue(())
    }
}

//! The Armijo line search along a proximal Newton direction.

use crate::duality::Iterate;
use crate::error::Result;
use crate::linalg::line_search::ArmijoTest;
use crate::linalg::vector::{SUM_ERROR, sum, update};
use crate::monitor::Monitor;

/// A full step is extended if the slope at its end is at least this fraction of the initial slope.
const MIN_EXTENSION_SLOPE_RATIO: f64 = 0.3;
/// The extension is `min(EXTENSION_FACTOR·slope_ratio, MAX_EXTENSION)` times the step.
const EXTENSION_FACTOR: f64 = 2.5;
const MAX_EXTENSION: f64 = 1.5;

/// Backtracks along `direction` until the objective falls. With `keep_signs`, a coefficient stops
/// at 0 instead of crossing it. Returns whether that made progress.
pub fn run_line_search(
    iterate: &mut Iterate,
    direction: &[f64],
    keep_signs: bool,
    monitor: &Monitor,
) -> Result<bool> {
    let start = iterate.coefs.clone();
    let objective = iterate.compute_objective();
    let gap = iterate.gap;
    let correlations = iterate.correlations.clone();
    let regularization = iterate.regularization;
    let rounding_error =
        SUM_ERROR * (objective.abs() + sum([&start, &correlations], |[w, v]| (w * v).abs()));
    let mut step_length = 1.0;
    while step_length > SUM_ERROR * SUM_ERROR {
        monitor.check_cancelled()?;
        let penalty = &iterate.reduced.penalty;
        let step = |((&w, &d), &l1): ((&f64, &f64), &f64)| {
            let candidate = w + step_length * d;
            if keep_signs {
                regularization.project_onto_orthant(candidate, w, l1)
            } else {
                candidate
            }
        };
        let trial: Vec<f64> = start.iter().zip(direction).zip(&penalty.l1).map(step).collect();
        let predicted_change = sum(
            [&trial, &start, &correlations, &penalty.l1, &penalty.l2],
            move |[new, w, v, l1, l2]| regularization.compute_linearized_change(new, w, v, l1, l2),
        );
        iterate.set_coefs_and_derive_duals(trial);
        iterate.set_step_length(step_length);
        let step = ArmijoTest {
            predicted_change,
            actual_change: iterate.compute_objective() - objective,
            rounding_error,
        };
        if step.is_accepted() {
            if step_length == 1.0 && step.has_decreased() {
                extend_step(iterate, &start, predicted_change);
            }
            return Ok(step.has_decreased() || iterate.gap < 0.5 * gap);
        }
        step_length *= step.compute_backtracking_factor();
    }
    iterate.set_coefs_and_derive_duals(start);
    Ok(false)
}

/// Extends a full step from `start` if the objective still decreases steeply at its end. Far from
/// the optimum the curvature decreases along a step, so the Newton step is too short.
fn extend_step(iterate: &mut Iterate, start: &[f64], predicted_change: f64) {
    let regularization = iterate.regularization;
    let penalty = &iterate.reduced.penalty;
    let end_slope = sum(
        [&iterate.coefs, start, &iterate.correlations, &penalty.l1, &penalty.l2],
        move |[w, initial, v, l1, l2]| {
            let penalty_gradient =
                regularization.alpha * l2 * w + regularization.get_threshold(l1).copysign(w);
            if w == 0.0 { 0.0 } else { (w - initial) * (penalty_gradient - v) }
        },
    );
    let slope_ratio = end_slope / predicted_change;
    if !(MIN_EXTENSION_SLOPE_RATIO..=1.0).contains(&slope_ratio) {
        return;
    }
    let extension = (EXTENSION_FACTOR * slope_ratio).min(MAX_EXTENSION);
    let end = iterate.coefs.clone();
    let mut extended = end.clone();
    update(&mut extended, [start, &penalty.l1], move |w, [initial, l1]| {
        if w == 0.0 {
            0.0
        } else {
            regularization.project_onto_orthant(w + extension * (w - initial), w, l1)
        }
    });
    let objective = iterate.compute_objective();
    iterate.set_coefs_and_derive_duals(extended);
    let has_decreased = iterate.compute_objective() < objective;
    if !has_decreased {
        iterate.set_coefs_and_derive_duals(end);
    }
}

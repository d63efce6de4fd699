//! Projected Newton on the duals (Bertsekas, 1982), for few samples.
//!
//! The dual objective is quadratic while the support `A` of the coefficients is constant:
//!
//! ```text
//! −∇²D = γ·S + S·K·S/α,      K = Σ_A x_j x_jᵀ/l2_j,      S = diag(s)
//! ```
//!
//! so a step that preserves `A` reaches the optimum, however badly the features are scaled. If the
//! loss is not piecewise quadratic, each sample has its own `γ`: the secant slope towards its
//! optimal dual.
//! Invariant: the duals stay feasible, and the dual objective never falls.

use crate::duality::{Iterate, IterateState, PrimarySide, UpdatedCorrelations};
use crate::linalg::quadratic::{self, Variable};
use crate::linalg::root::find_decreasing_root;
use crate::linalg::vector::{SUM_ERROR, add_scaled, clip, sum, update};
use crate::loss::{Loss, SampleLoss};
use crate::matrix::ColumnGram;

/// The line search stops at this fraction of its initial slope.
const SLOPE_TOLERANCE: f64 = 0.03;
/// If the loss is not piecewise quadratic, a dual keeps at least this fraction of its distance to a
/// bound in each step.
const MIN_BOUND_DISTANCE_FRACTION: f64 = 1e-3;

fn get_epsilon(loss: Loss) -> f64 {
    loss.as_quadratic_dual().map_or(0.0, |pieces| pieces.epsilon)
}

/// Takes one step, and returns whether that made progress.
pub fn take_step(iterate: &mut Iterate, gram: &mut ColumnGram, work_limit: f64) -> bool {
    if iterate.primary_side != PrimarySide::Dual {
        iterate.derive_coefs();
    }
    let start = iterate.gather_active_duals();
    let mut newton_duals = solve_quadratic_model(iterate, gram, &start, work_limit);
    let reduced = &iterate.reduced;
    let active = &iterate.active;
    let coefs = &iterate.coefs;
    let correlations = &iterate.correlations;
    let regularization = iterate.regularization;
    let intercept = iterate.intercept;
    let gap = iterate.gap;
    let samples = &active.samples;
    let loss = active.samples.loss;

    let mut change = newton_duals.clone();
    update(&mut change, [&start], |new, [old]| new - old);
    let mut factors = change.clone();
    update(&mut factors, [&samples.weights], |change, [s]| s * change);
    let mut correlation_change = vec![0.0; coefs.len()];
    reduced.block.add_rows(&active.rows, &factors, &mut correlation_change);

    // The line search replaces ε|u| by its chord, which lies above it, so it underestimates the
    // gain.
    let sample_vectors =
        [&samples.weights, &samples.targets, &active.scores, &start, &newton_duals];
    let epsilon = get_epsilon(loss);
    let sample_slope = |t: f64| {
        sum(sample_vectors.map(|v| &v[..]), move |[s, y, z, u, new]| {
            let slope = loss.compute_dual_slope(y, z + intercept, u + t * (new - u));
            s * ((new - u) * slope - epsilon * (new.abs() - u.abs()))
        })
    };
    let initial_slope = sample_slope(0.0);
    let curvature = (initial_slope - sample_slope(1.0))
        .max(loss.gamma() * samples.weighted_dot(&change, &change));
    let slope_at = |t: f64| {
        let feature_vectors =
            [correlations, &correlation_change, coefs, &reduced.penalty.l1, &reduced.penalty.l2]
                .map(|v| &v[..]);
        let feature_slope = sum(feature_vectors, move |[v, correlation_change, w, l1, l2]| {
            correlation_change
                * (regularization.compute_optimal_coef(v + t * correlation_change, l1, l2) - w)
        });
        let feature_curvature = sum(feature_vectors, move |[v, correlation_change, _, l1, l2]| {
            if regularization.exceeds_threshold(v + t * correlation_change, l1) {
                correlation_change * correlation_change / l2
            } else {
                0.0
            }
        });
        (sample_slope(t) - feature_slope, -curvature - feature_curvature / regularization.alpha)
    };
    let step_length =
        find_decreasing_root(&slope_at, [0.0, 1.0], 1.0, SLOPE_TOLERANCE * initial_slope.abs());

    if step_length < 1.0 {
        let sample_vectors = [&samples.targets[..], &start, &change];
        update(&mut newton_duals, sample_vectors, |_, [y, u, change]| {
            loss.clip_dual(y, u + step_length * change)
        });
    }
    let added_magnitude = step_length * sum([&samples.weights, &change], |[s, d]| s * d.abs());
    let mut correlations = correlations.clone();
    let work = reduced.block.estimate_work(start.len()) + 10 * correlation_change.len();
    add_scaled(&mut correlations, step_length, &correlation_change);
    iterate.add_work(work as f64);
    let updated =
        UpdatedCorrelations { values: correlations, rows_added: start.len(), added_magnitude };
    iterate.set_duals_and_derive_coefs(&newton_duals, Some(updated), intercept);
    step_length * initial_slope > SUM_ERROR * iterate.compute_objective().abs()
        || iterate.gap < 0.5 * gap
}

/// The duals of the active samples that maximize the quadratic model.
fn solve_quadratic_model(
    iterate: &mut Iterate,
    gram: &mut ColumnGram,
    start: &[f64],
    work_limit: f64,
) -> Vec<f64> {
    let IterateState { reduced, active, regularization, coefs, intercept, .. } = &**iterate;
    let samples = &active.samples;
    let loss = active.samples.loss;
    let n_active = active.rows.len();
    let mut factors = coefs.clone();
    update(&mut factors, [&reduced.penalty.l2], |w, [l2]| if w != 0.0 { 1.0 / l2 } else { 0.0 });
    let columns_read = gram.update_factors(&reduced.as_columns(), factors);

    let mut hessian = gram.extract_submatrix(&active.rows);
    let mut variables = Vec::with_capacity(n_active);
    for (k, &value) in start.iter().enumerate() {
        let y = samples.targets[k];
        let s = samples.weights[k];
        let row = &mut hessian[k * n_active..][..n_active];
        let scale = s / regularization.alpha;
        update(row, [&samples.weights], move |entry, [other]| scale * other * entry);
        let z = active.scores[k] + intercept;
        let slope = loss.compute_dual_slope(y, z, value);
        let mut gamma = loss.gamma();
        let mut bounds = loss.get_dual_bounds(y);
        if loss.as_quadratic_dual().is_none() {
            // The dual's curvature diverges at a bound, so a step stays in the interior.
            bounds = bounds.map(|bound| bound + MIN_BOUND_DISTANCE_FRACTION * (value - bound));
            let best_dual = clip(loss.compute_optimal_dual(y, z), bounds[0], bounds[1]);
            let direction = best_dual - value;
            let loss_curvature = loss.compute_curvature(y, value);
            let is_near = direction.abs() < 1e-4 * loss_curvature || direction == 0.0;
            let secant = (slope - loss.compute_dual_slope(y, z, best_dual)) / direction;
            gamma = if is_near { loss_curvature.max(1e-100).recip() } else { secant }.max(gamma);
        }
        row[k] = row[k].max(0.0) + gamma * s;
        variables.push(Variable {
            value,
            gradient: -s * slope,
            l1_weight: s * get_epsilon(loss),
            bounds,
        });
    }
    let equality = reduced.has_shared_intercept().then_some(&samples.weights[..]);
    let work = quadratic::minimize_quadratic(&hessian, &mut variables, equality, work_limit);
    let gram_work = columns_read as f64 * ColumnGram::estimate_work_per_column(&reduced.block);
    iterate.add_work(work + gram_work + (4 * n_active * n_active) as f64);
    variables.iter().map(|variable| variable.value).collect()
}

//! The subproblem of a proximal Newton step under the group penalty:
//!
//! ```text
//! minimize  g·(w − w0) + (w − w0)ᵀH(w − w0)/2 + Σ_j τ_j·‖w_j‖
//! ```
//!
//! Each iteration is a sweep of block coordinate descent, which selects the nonzero features, and a
//! Newton step on those, which converges faster than sweeps when features are correlated.
//! Invariant: an update is accepted only if it decreases the objective.

use std::ops::ControlFlow;

use super::norms::GroupPenalty;
use crate::linalg::line_search::backtrack;
use crate::linalg::newton::{NewtonProblem, Termination, run_newton};
use crate::linalg::quadratic::solve_positive_definite;
use crate::linalg::vector::{add_scaled, dot, gather, scale, sum, update};
use crate::penalty::{NewtonModel, Penalty, Regularization};

const MAX_ITERATIONS: usize = 6;
/// The iterations stop when one contributes at most this fraction of the total decrease.
const RELATIVE_TOLERANCE: f64 = 1e-3;
const MAX_LINE_SEARCH_TRIALS: i32 = 12;
/// The maximum norm of a Newton step, as a multiple of that of the coefficients.
const MAX_RELATIVE_STEP: f64 = 16.0;

/// [`Penalty::minimize_newton_model`] for a `group` penalty.
pub fn solve_subproblem(
    group: &GroupPenalty,
    regularization: Regularization,
    model: NewtonModel,
) -> Vec<f64> {
    let group = &GroupPenalty(group.0.select_features(model.local_indices));
    let scales = group.get_scales();
    let mut gradient = model.gradient;
    for (gradient, coefs) in
        scales.split_by_score_mut(&mut gradient).zip(scales.split_by_score(&model.coefs))
    {
        update(gradient, [coefs, &scales.l2], move |g, [w, l2]| g + regularization.alpha * l2 * w);
    }
    let mut subproblem = GroupSubproblem {
        group,
        lasso: Regularization::lasso(regularization.beta),
        hessian: model.hessian,
        coefs: model.coefs,
        gradient,
        decrease: 0.0,
    };
    run_newton(&mut subproblem, MAX_ITERATIONS);
    subproblem.coefs
}

/// The subproblem and its current iterate. An index into `coefs` is one feature in one score.
struct GroupSubproblem<'a> {
    group: &'a GroupPenalty,
    /// The regularization without its L2 term, which is in the Hessian and the gradient.
    lasso: Regularization,
    hessian: &'a [f64],
    coefs: Vec<f64>,
    gradient: Vec<f64>,
    /// The total decrease of the objective so far.
    decrease: f64,
}

struct Direction {
    /// The coefficients of the features at which the penalty is differentiable.
    indices: Vec<u32>,
    vector: Vec<f64>,
    /// The norm of each feature at the start of the step.
    norms: Vec<f64>,
    /// The value of `decrease` before this iteration's sweep.
    previous_decrease: f64,
}

impl NewtonProblem for GroupSubproblem<'_> {
    type Direction = Direction;

    fn compute_direction(&mut self) -> ControlFlow<Termination, Direction> {
        let previous_decrease = self.decrease;
        self.run_block_coordinate_descent();
        let Self { group, lasso, .. } = *self;
        let norms = group.compute_norms(&self.coefs);
        let is_smooth = |&j: &usize| norms[j] > 0.0 || lasso.get_threshold(group.0.l1[j]) == 0.0;
        let indices: Vec<u32> = (0..group.0.n_features())
            .filter(is_smooth)
            .flat_map(|j| self.get_feature_indices(j))
            .collect();
        let mut vector = self.solve_newton_system(&indices, &norms);
        // Between copies of a column the model is flat, and the step is too long to backtrack from.
        let step_norms = group.compute_norms(&vector);
        let ratio = sum([&step_norms], |[norm]| norm) / sum([&norms], |[norm]| norm);
        if ratio.is_finite() && ratio > MAX_RELATIVE_STEP {
            scale(&mut vector, MAX_RELATIVE_STEP / ratio);
        }
        ControlFlow::Continue(Direction { indices, vector, norms, previous_decrease })
    }

    fn take_step(&mut self, direction: Direction) -> ControlFlow<Termination> {
        let Direction { indices, vector, norms, previous_decrease } = direction;
        let zero_descent = vec![0.0; vector.len()];
        // A failed line search does not stop the iterations, since the sweeps may still progress.
        backtrack(MAX_LINE_SEARCH_TRIALS, |length| {
            let mut trial = self.coefs.clone();
            add_scaled(&mut trial, length, &vector);
            self.group.project_onto_orthant(self.lasso, &self.coefs, &zero_descent, &mut trial);
            let penalty_change = self.compute_penalty_change(&trial, &norms);
            self.try_update(&indices, &gather(&trial, &indices), penalty_change).then_some(())
        });
        if self.decrease - previous_decrease <= RELATIVE_TOLERANCE * self.decrease {
            return ControlFlow::Break(Termination::Converged);
        }
        ControlFlow::Continue(())
    }
}

impl GroupSubproblem<'_> {
    fn get_hessian_row(&self, index: u32) -> &[f64] {
        &self.hessian[index as usize * self.coefs.len()..][..self.coefs.len()]
    }

    fn get_feature_indices(&self, feature: usize) -> Vec<u32> {
        (feature as u32..self.coefs.len() as u32).step_by(self.group.0.n_features()).collect()
    }

    /// Sets `indices` to `values` if that decreases the objective, and returns whether it did.
    /// `penalty_change` is the resulting change in the penalty.
    fn try_update(&mut self, indices: &[u32], values: &[f64], penalty_change: f64) -> bool {
        let mut changes = values.to_vec();
        add_scaled(&mut changes, -1.0, &gather(&self.coefs, indices));
        let mut gradient = self.gradient.clone();
        for (&index, &change) in indices.iter().zip(&changes).filter(|(_, change)| **change != 0.0)
        {
            add_scaled(&mut gradient, change, self.get_hessian_row(index));
        }
        let slope_sum = dot(&gather(&gradient, indices), &changes)
            + dot(&gather(&self.gradient, indices), &changes);
        let decrease = -0.5 * slope_sum - penalty_change;
        if decrease > 0.0 {
            indices.iter().zip(values).for_each(|(&index, &w)| self.coefs[index as usize] = w);
            self.gradient = gradient;
            self.decrease += decrease;
        }
        decrease > 0.0
    }

    /// A proximal gradient step for each feature, or a step to 0 if that minimizes its block.
    fn run_block_coordinate_descent(&mut self) {
        let compute_norm = |values: &[f64]| dot(values, values).sqrt();
        for (feature, &l1) in self.group.0.l1.iter().enumerate() {
            let indices = self.get_feature_indices(feature);
            let block: Vec<Vec<f64>> =
                indices.iter().map(|&k| gather(self.get_hessian_row(k), &indices)).collect();
            let coefs = gather(&self.coefs, &indices);
            let gradient = gather(&self.gradient, &indices);
            let gradient_at_zero: Vec<f64> =
                block.iter().zip(&gradient).map(|(row, g)| g - dot(row, &coefs)).collect();
            let mut values = vec![0.0; coefs.len()];
            if self.lasso.exceeds_threshold(compute_norm(&gradient_at_zero), l1) {
                // Gershgorin's bound on the block's curvature.
                let curvature =
                    block.iter().map(|row| sum([row], |[h]| h.abs())).fold(0.0, f64::max);
                update(&mut values, [&coefs, &gradient], move |_, [w, g]| curvature * w - g);
                let dual_norm = compute_norm(&values).max(f64::MIN_POSITIVE);
                let factor = self.lasso.apply_threshold(dual_norm, l1) / dual_norm / curvature;
                update(&mut values, [], move |x, []| factor * x);
            }
            if values != coefs {
                self.try_update(
                    &indices,
                    &values,
                    self.lasso.get_threshold(l1) * (compute_norm(&values) - compute_norm(&coefs)),
                );
            }
        }
    }

    /// The Newton direction on `indices`, which are ordered by feature, and 0 elsewhere. A norm
    /// adds `(τ/‖w‖)·(I − w·wᵀ/‖w‖²)` to its feature's block of the Hessian.
    fn solve_newton_system(&self, indices: &[u32], norms: &[f64]) -> Vec<f64> {
        let n_features = self.group.0.n_features();
        let n_scores = self.coefs.len() / n_features;
        let curvatures = self.group.compute_curvatures(self.lasso, &self.coefs);
        let coefs = gather(&self.coefs, indices);
        let mut descent = gather(&self.gradient, indices);
        let mut system = Vec::with_capacity(indices.len() * indices.len());
        for (k, &index) in indices.iter().enumerate() {
            let j = index as usize % n_features;
            let mut row = gather(self.get_hessian_row(index), indices);
            if curvatures[j] > 0.0 {
                let first = k - k % n_scores;
                let block = first..first + n_scores;
                let factor = -curvatures[j] * (coefs[k] / norms[j]) / norms[j];
                row[k] += curvatures[j];
                add_scaled(&mut row[block.clone()], factor, &coefs[block]);
            }
            descent[k] = -descent[k] - curvatures[j] * coefs[k];
            system.extend(row);
        }
        let mut direction = vec![0.0; self.coefs.len()];
        let solution = if indices.is_empty() {
            Vec::new()
        } else {
            solve_positive_definite(&system, &descent)
        };
        indices.iter().zip(solution).for_each(|(&index, d)| direction[index as usize] = d);
        direction
    }

    /// The change in the penalty from the current point, which has these `norms`, to `trial`. It
    /// uses `‖a‖ − ‖b‖ = (a − b)·(a + b)/(‖a‖ + ‖b‖)`, which avoids cancellation.
    fn compute_penalty_change(&self, trial: &[f64], norms: &[f64]) -> f64 {
        let Self { group, lasso, .. } = *self;
        let mut change = trial.to_vec();
        let mut total = trial.to_vec();
        add_scaled(&mut change, -1.0, &self.coefs);
        add_scaled(&mut total, 1.0, &self.coefs);
        let inputs = [
            &group.compute_inner_products(&change, &total)[..],
            &group.compute_norms(trial),
            norms,
            &group.0.l1,
        ];
        sum(
            inputs,
            move |[squares, new, old, l1]| {
                if old > 0.0 { lasso.get_threshold(l1) * squares / (new + old) } else { 0.0 }
            },
        )
    }
}

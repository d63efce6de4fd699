//! Initializes the state of the lanes from one warm start for each.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::inputs::LaneJob;
use super::point::LanePoint;
use super::state::{LaneState, Shifts};
use super::working_set::compute_correlations;
use crate::linalg::lanes::Lanes;
use crate::loss::SampleLoss;
use crate::matrix::{ABSENT, Arithmetic};
use crate::penalty::Regularization;
use crate::problem::{InterceptEquation, Problem};
use crate::solver::warm_start::WarmStart;

/// Whether `start` is better than duals of 0 at `at`. A start from other penalties qualifies only
/// at the same `β` and no smaller `α`.
pub fn is_warm_start_useful(start: &WarmStart, problem: &Problem, at: Regularization) -> bool {
    match start.at {
        Some(previous) => {
            previous.beta == at.beta && previous.alpha >= at.alpha && !start.duals.is_empty()
        }
        // On a kink, a score does not determine its dual.
        None => problem.samples.loss.is_smooth(),
    }
}

/// The state with duals of 0 and the intercepts of the null models.
pub fn build_cold_state(job: LaneJob) -> LaneState {
    let layout = &job.inputs.layout;
    let mut intercepts = Lanes::ZERO;
    intercepts
        .0
        .iter_mut()
        .zip(job.problems)
        .for_each(|(b, problem)| *b = problem.null_intercept as f32);
    LaneState::new(
        layout.rows.len(),
        layout.matrix.width(),
        intercepts,
        layout.mean_squared_row_norm,
    )
}

/// The state on all the columns of `point`, from one of `starts` for each lane.
pub fn build_warm_state(job: LaneJob, starts: &[&WarmStart], point: LanePoint) -> LaneState {
    let layout = &job.inputs.layout;
    let units = job.problems[0].units;
    let mut state = build_cold_state(job);
    // The coefficients of the columns that have a proximal term.
    let mut coefs: BTreeMap<usize, Lanes> = BTreeMap::new();
    for (lane, start) in complete_starts(job, starts).iter().enumerate() {
        let rows = &job.subsets[job.subproblems[lane].subset].dataset.rows;
        for (&row, &dual) in rows.iter().zip(&start.duals) {
            state.duals[layout.row_indices[row as usize] as usize].0[lane] = dual as f32;
        }
        let mut intercept = start.intercepts[0] - units.target_offset;
        for (&feature, &coef) in start.features.iter().zip(&start.coefs) {
            let column = layout.column_indices[feature as usize];
            if column == ABSENT {
                continue;
            }
            intercept += coef * layout.centers.get(column as usize).unwrap_or(&0.0);
            if point.proximal.is_some_and(|terms| terms.weights[column as usize] > 0.0) {
                coefs.entry(column as usize).or_insert(Lanes::ZERO).0[lane] =
                    (coef / units.score_scale) as f32;
            }
        }
        state.intercepts.0[lane] = (intercept / units.score_scale) as f32;
    }
    compute_correlations(layout, &state.duals, point.weights, &mut state.correlations);
    let weighted_duals = state.duals.iter().zip(point.weights).map(|(&u, &s)| u * s);
    state.dual_sum = weighted_duals.fold(Lanes::ZERO, |total, term| total + term);

    if let Some(terms) = point.proximal {
        let mut values = vec![Lanes::ZERO; terms.weight_fractions.len()];
        for (column, coef) in coefs {
            // The shift is `weight_fraction·α·l2·w`, where `l2` includes the term. An unused lane
            // has no scales.
            let inverse_l2 = terms.scales.get(column).map_or(Lanes::splat(1.0), |scales| scales[1]);
            values[column] = coef * (terms.weight_fractions[column] / point.inverse_alpha)
                / (inverse_l2 + f32::MIN_POSITIVE);
            state.correlations[column] = state.correlations[column] + values[column];
        }
        state.shifts = Shifts { values, weights: terms.weights.clone() };
    }
    state
}

/// Adds the optimal intercepts and duals to the caller's starts, which must be for subproblems on
/// all the rows.
fn complete_starts<'s>(job: LaneJob, starts: &[&'s WarmStart]) -> Vec<Cow<'s, WarmStart>> {
    if starts.iter().all(|start| !start.duals.is_empty()) {
        return starts.iter().map(|&start| Cow::Borrowed(start)).collect();
    }
    let dataset = job.problems[0].dataset;
    let coefs: Vec<Vec<f64>> = starts
        .iter()
        .zip(job.problems)
        .map(|(start, problem)| start.to_scalar_coefs(problem))
        .collect();
    let models: Vec<&[f64]> = coefs.iter().map(Vec::as_slice).collect();
    let scores = dataset.matrix.compute_scores_batch(&dataset.rows, &models, Arithmetic::Exact);
    let complete_start = |((&start, problem), scores): ((&&WarmStart, &&Problem), Vec<f64>)| {
        let Problem { samples, units, null_intercept, .. } = problem;
        let intercept = match dataset.intercepts.is_shared() {
            true => InterceptEquation { samples, scores: &scores }.find_optimum(*null_intercept),
            false => 0.0,
        };
        let intercepts = vec![intercept * units.score_scale + units.target_offset];
        Cow::Owned(WarmStart {
            intercepts,
            duals: samples.compute_optimal_duals(&scores, intercept),
            ..start.clone()
        })
    };
    starts.iter().zip(job.problems).zip(scores).map(complete_start).collect()
}

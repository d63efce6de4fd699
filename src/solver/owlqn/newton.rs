//! The [Newton step](crate::solver::newton_step) from a Hessian that a pass over the rows has summed,
//! damped by a multiple of the variances. It takes over once the quasi-Newton passes have cost as
//! much as a Hessian would.

use super::iterate::DirectionContext;
use crate::data::HessianRequest;
use crate::linalg::quadratic::{decouple_unknown, estimate_cholesky_work};
use crate::linalg::vector::{add_scaled, gather, sum, update};
use crate::problem::ProblemSet;
use crate::settings::{
    DENSE_COLUMN_DENSITY, DENSE_SPEEDUP, MAX_DENSE_WORK, MAX_ENTERING_FEATURES, MAX_GRAM_SIZE,
};
use crate::solver::newton_step::{NewtonFeatures, NewtonStep};

/// The maximum number of unknowns. Their Hessian takes 8 MB, which a cluster must send.
const MAX_UNKNOWNS: usize = 1024;
/// With many scores, a Hessian's cost is counted up to this many times, as several will be needed.
const MAX_COUPLED_COST_FACTOR: usize = 4;

/// When a descent takes Newton steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewtonPolicy {
    /// Once its quasi-Newton steps have cost as much as a Hessian.
    WhenCheaper,
    Always,
}

/// Requests the Hessian at `trial_point`, unless it is too large or would cost more than the
/// `pass_count` passes taken so far.
pub fn request_hessian(
    problems: &ProblemSet,
    context: DirectionContext,
    trial_point: &[f64],
    pass_count: usize,
    policy: NewtonPolicy,
) -> Option<HessianRequest> {
    let space = context.space;
    let score_count = trial_point.len() / space.get_stride();
    let features = choose_features(context, trial_point, score_count, policy)?;
    let densities = gather(&space.densities, &features);
    let work = estimate_step_work(problems, &densities, score_count);
    // A sparse column is centered afterwards, so that its rows stay sparse.
    let get_center = |(&j, &density): (&u32, &f64)| {
        if density >= DENSE_COLUMN_DENSITY { space.centers[j as usize] } else { 0.0 }
    };
    let centers = features.iter().zip(&densities).map(get_center).collect();
    let is_amortized = policy == NewtonPolicy::Always
        || work <= problems.estimate_pass_work(&space.densities, score_count) * pass_count as f64;
    is_amortized.then_some(HessianRequest { features, centers })
}

/// The support of `trial_point` and the features most likely to enter it, unless the support is too
/// large.
fn choose_features(
    context: DirectionContext,
    trial_point: &[f64],
    score_count: usize,
    policy: NewtonPolicy,
) -> Option<Vec<u32>> {
    let DirectionContext { space, penalty, regularization, iterate, .. } = context;
    let mut magnitudes = vec![0.0; space.features.len()];
    trial_point
        .chunks(space.get_stride())
        .for_each(|coefs| update(&mut magnitudes, [coefs], |total, [w]| total + w.abs()));
    // The intercept and at least one entering feature must fit too.
    let max_unknowns = if policy == NewtonPolicy::Always { MAX_GRAM_SIZE } else { MAX_UNKNOWNS };
    let support_size = sum([&magnitudes], |[magnitude]| f64::from(magnitude > 0.0)) as usize;
    let spare_count = (max_unknowns / score_count).checked_sub(support_size + 2)?;

    let count = magnitudes.len();
    let dual_norms = &penalty.compute_dual_norms(&iterate.correlations)[..count];
    let l1 = &penalty.get_scales().l1[..count];
    let mut features = NewtonFeatures::find(regularization, &magnitudes, dual_norms, l1);
    features.limit_entering((spare_count + 1).min(MAX_ENTERING_FEATURES), |j| {
        regularization.with_lowered_threshold().apply_threshold(dual_norms[j], l1[j])
            / space.variances[j].sqrt()
    });
    Some(features.into_sorted())
}

/// The work to sum and to factorize a Hessian, on features that have these `densities`.
fn estimate_step_work(problems: &ProblemSet, densities: &[f64], score_count: usize) -> f64 {
    let dense_cost = 1.0 / DENSE_SPEEDUP as f64;
    let per_row =
        sum(
            [densities],
            move |[density]| if density >= DENSE_COLUMN_DENSITY { dense_cost } else { density },
        );
    let unknown_count = (score_count * (densities.len() + 1)) as f64;
    let coupling_work = if score_count > 1 && problems.objective.has_joint_loss {
        (unknown_count * dense_cost).powi(2)
    } else {
        0.0
    };
    let summing_work = problems.statistics().pass_cost.n_rows
        * (score_count as f64 * per_row * per_row + coupling_work);
    (summing_work + estimate_cholesky_work(unknown_count) + 20.0 * unknown_count * unknown_count)
        * score_count.min(MAX_COUPLED_COST_FACTOR) as f64
}

/// The Newton direction, if the iterate has its Hessian.
pub fn compute_direction(context: DirectionContext) -> Option<Vec<f64>> {
    let DirectionContext { space, penalty, regularization: at, iterate, damping } = context;
    let request = iterate.newton_request.as_ref()?;
    let block_size = request.count_unknowns();
    let local_indices = [&request.features[..], &[space.features.len() as u32]].concat();
    let mut uncentered = gather(&space.centers, &request.features);
    add_scaled(&mut uncentered, -1.0, &request.centers);

    let mut direction = vec![0.0; iterate.point.len()];
    // The indices of the unknowns in a point, one score after another.
    let mut indices = (0..).flat_map(|k| {
        local_indices.iter().map(move |&local_index| k * space.get_stride() + local_index as usize)
    });
    for mut hessian in iterate.sums.hessian.build_matrices(block_size, !penalty.is_separable()) {
        let size = hessian.len().isqrt();
        center_hessian(&mut hessian, size, &uncentered);
        let indices: Vec<usize> = indices.by_ref().take(size).collect();
        let coefs: Vec<f64> = indices.iter().map(|&index| iterate.point[index]).collect();
        let mut correlations: Vec<f64> =
            indices.iter().map(|&index| iterate.correlations[index]).collect();
        for k in (block_size - 1..size).step_by(block_size).filter(|_| !space.has_intercept) {
            decouple_unknown(&mut hessian, k, 1.0);
            correlations[k] = 0.0;
        }
        let step =
            NewtonStep { penalty, at, features: &local_indices, coefs, correlations, hessian };
        let get_damping = |k: usize| damping * space.variances[local_indices[k] as usize];
        for (index, coef) in indices.into_iter().zip(step.solve(get_damping, MAX_DENSE_WORK).0) {
            direction[index] = coef - iterate.point[index];
        }
    }
    Some(direction)
}

/// Turns a Hessian into that of the features minus their `centers`, using each score's intercept
/// row and column.
fn center_hessian(hessian: &mut [f64], size: usize, centers: &[f64]) {
    let block_size = centers.len() + 1;
    for row in hessian.chunks_mut(block_size) {
        let intercept_part = row[block_size - 1];
        add_scaled(&mut row[..block_size - 1], -intercept_part, centers);
    }
    for rows in hessian.chunks_mut(block_size * size) {
        let (rows, intercept_part) = rows.split_at_mut((block_size - 1) * size);
        rows.chunks_mut(size)
            .zip(centers)
            .for_each(|(row, center)| add_scaled(row, -center, intercept_part));
    }
}

//! Lets a job of a primal solver start from the nearest stored model, whichever segment left it.
//!
//! Invariant: a subproblem starts only from its own models, so no fold sees its validation rows.

use super::batch::WarmStarts;
use crate::data::Subproblem;
use crate::penalty::Regularization;
use crate::solver::WarmStart;

/// A change of `β` also changes the working set, so it counts this many times a change of `α`.
const BETA_DISTANCE_FACTOR: f64 = 2.0;

/// The distance between two points on a logarithmic scale. It is infinite if only one of them has
/// some penalty.
pub fn compute_penalty_distance(a: Regularization, b: Regularization) -> f64 {
    let log_ratio = |a: f64, b: f64| if a == b { 0.0 } else { (a / b).ln().abs() };
    log_ratio(a.alpha, b.alpha) + BETA_DISTANCE_FACTOR * log_ratio(a.beta, b.beta)
}

/// The start of `subproblem` that is nearest to `at`, unless none is nearer than that of `own_id`.
pub fn find_nearer_start(
    warm_starts: &WarmStarts,
    id_count: usize,
    (own_id, subproblem): (usize, Subproblem),
    at: Regularization,
) -> Option<&WarmStart> {
    let compute_distance = |id: usize| {
        let last = warm_starts.get(&(id, subproblem)).and_then(|start| start.at);
        last.map_or(f64::INFINITY, |last| compute_penalty_distance(last, at))
    };
    let nearest =
        (0..id_count).min_by(|&a, &b| compute_distance(a).total_cmp(&compute_distance(b)))?;
    warm_starts
        .get(&(nearest, subproblem))
        .filter(|_| compute_distance(nearest) < compute_distance(own_id))
}

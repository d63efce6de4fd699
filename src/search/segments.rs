//! Groups grid points into path segments, and assigns a warm start to each segment.

use crate::penalty::Regularization;

/// Points with distinct values of `β` are chained into segments of at least this length.
const MIN_CHAIN_LENGTH: usize = 4;

/// Groups the indices of `points` into segments of decreasing penalties: one for each `β` or, if
/// all values of `β` differ, up to `max_chain_count` chains.
pub fn split_into_segments(points: &[Regularization], max_chain_count: usize) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..points.len());
    order.sort_by(|&a, &b| {
        let (a, b) = (points[a], points[b]);
        b.beta.total_cmp(&a.beta).then(b.alpha.total_cmp(&a.alpha))
    });
    let by_beta = Vec::from_iter(
        order.chunk_by(|&a, &b| points[a].beta == points[b].beta).map(<[_]>::to_vec),
    );
    if by_beta.len() < points.len() || points.len() < MIN_CHAIN_LENGTH {
        return by_beta;
    }
    let length = order.len().div_ceil(max_chain_count).max(MIN_CHAIN_LENGTH);
    order.chunks(length).map(<[_]>::to_vec).collect()
}

/// Returns a distinct warm start id for each of `first_points`, given the last point of each warm
/// start. The nearest pairs are matched first.
pub fn assign_warm_starts(
    last_points: &[Option<Regularization>],
    first_points: Vec<Regularization>,
) -> Vec<usize> {
    let mut pairs = Vec::new();
    for (segment, &regularization) in first_points.iter().enumerate() {
        let distances = last_points.iter().map(|&last| compute_distance(last, regularization));
        pairs.extend(distances.enumerate().map(|(id, distance)| (distance, segment, id)));
    }
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut ids = vec![None; first_points.len()];
    for (_, segment, id) in pairs {
        if ids[segment].is_none() && !ids.contains(&Some(id)) {
            ids[segment] = Some(id);
        }
    }
    ids.into_iter().flatten().collect()
}

/// The distance from the `last` point of a warm start to `regularization`. A change of `β` has the
/// largest weight. An unused warm start is nearer than one across `β = 0`, which a later batch may
/// still need.
fn compute_distance(last: Option<Regularization>, regularization: Regularization) -> f64 {
    let log_ratio = |a: f64, b: f64| if a == b { 0.0 } else { (a / b).ln().abs() };
    last.map_or(f64::MAX, |last| {
        10.0 * log_ratio(last.beta, regularization.beta)
            + log_ratio(last.alpha, regularization.alpha).min(10.0)
    })
}

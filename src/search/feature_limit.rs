//! `max_features` as a constraint: a node whose model has too many features is projected onto the
//! feasible part of the lattice, by bisection on the index that controls sparsity.
//!
//! Invariant: this module fits models on the full data only, never on a fold.

use super::lattice::{Lattice, MAX_BETA_INDEX, Node, Region};
use super::validator::Validator;
use crate::error::Result;

/// Bisection may stop at a model that has this fraction of `max_features`.
const SUFFICIENT_FEATURE_FRACTION: f64 = 0.95;
/// Without `relax`, a smaller `β` also shrinks the coefficients less, so the bracket narrows to
/// this width.
const SHRINKAGE_RESOLUTION: f64 = 1.0 / 8.0;
/// The minimum width of the bracket, in lattice steps. Features that enter within it are treated as
/// tied.
const MIN_RESOLUTION: f64 = 1.0 / 256.0;
/// Outliers can put `β_max` this many steps above its robust scale.
const MAX_STEPS_UP: f64 = 40.0;

/// Returns `node` if it is feasible, and otherwise the feasible node nearest to it.
pub fn project_node(
    node: Node,
    max_features: usize,
    lattice: &Lattice,
    validator: &mut Validator,
) -> Result<Node> {
    let is_ratio = matches!(node.region, Region::Ratio(_));
    if matches!(node.region, Region::GivenBetas | Region::Ratio(0.0)) {
        return Ok(node);
    }
    let get_node = |index: f64| match is_ratio {
        true => Node { alpha_index: index, ..node },
        false => Node { beta_index: index, ..node },
    };
    let is_relaxed = validator.request.options.relax;
    let mut count_features = |index: f64| {
        // Of several given values of α, the smallest gives the sparsest model.
        let points = lattice.list_points(get_node(index), validator)?;
        let weakest = points.into_iter().reduce(|a, b| if b.alpha < a.alpha { b } else { a });
        weakest.map_or(Ok(0), |regularization| validator.refits.count_features(regularization))
    };
    let requested = if is_ratio { node.alpha_index } else { node.beta_index };

    // The search goes from sparse to dense, so no fit is much larger than the limit.
    let mut feasible = requested.floor().min(0.0);
    while count_features(feasible)? > max_features {
        if feasible < -MAX_STEPS_UP {
            return Ok(get_node(feasible));
        }
        feasible -= 1.0;
    }
    let mut infeasible = loop {
        let next =
            if feasible < MAX_BETA_INDEX { requested.min(feasible + 1.0) } else { requested };
        if count_features(next)? > max_features {
            break next.min(feasible + 1.0);
        }
        if next == requested {
            return Ok(node);
        }
        feasible = next;
    };
    while infeasible - feasible > MIN_RESOLUTION {
        let is_near_limit =
            count_features(feasible)? as f64 >= SUFFICIENT_FEATURE_FRACTION * max_features as f64;
        if is_near_limit && (is_relaxed || infeasible - feasible <= SHRINKAGE_RESOLUTION) {
            break;
        }
        let middle = 0.5 * (feasible + infeasible);
        if count_features(middle)? > max_features {
            infeasible = middle;
        } else {
            feasible = middle;
        }
    }
    Ok(get_node(feasible))
}

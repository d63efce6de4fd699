//! The Newton step without a Gram matrix (Lin, Weng and Keerthi, JMLR 2008): conjugate gradients on
//!
//! ```text
//! H·d = v − α·l2·w − β·l1·sign
//! ```
//!
//! over the features that are in the support or violate their KKT condition, preconditioned by the
//! diagonal of `H`. The residual `r` is the gradient that remains after the step, so `Σ r²/(2α·l2)`
//! predicts the next gap.
//! Invariant: a feature enters only with the sign of its steepest descent.

use super::line_search::run_line_search;
use super::model::FreeSamples;
use crate::duality::{Iterate, IterateState};
use crate::error::Result;
use crate::linalg::conjugate_gradient::solve_conjugate_gradient;
use crate::linalg::vector::{dot, sum, update};
use crate::penalty::Penalty;
use crate::solver::StoppingCriteria;

/// Conjugate gradients stop once the predicted gap has fallen to this fraction of its initial
/// value.
const FORCING_TERM: f64 = 0.003;
/// They also stop once the predicted gap is this fraction of the tolerance.
const TOLERANCE_FRACTION: f64 = 0.3;
/// The maximum number of Hessian-vector products for one step.
const MAX_PRODUCTS: usize = 200;

/// Takes one step, and returns whether that made progress.
pub fn take_step(iterate: &mut Iterate, criteria: StoppingCriteria) -> Result<bool> {
    let FreeSamples { rows, curvatures, inverse_total_curvature } =
        FreeSamples::from_iterate(iterate);
    let IterateState { reduced, regularization, coefs, correlations, .. } = &**iterate;
    let block = &reduced.block;
    let penalty = &reduced.penalty;
    let n_columns = coefs.len();
    let regularization = *regularization;
    let alpha = regularization.alpha;

    let descent = penalty.compute_steepest_descent(regularization, coefs, correlations);
    let mut sums = vec![0.0; n_columns];
    let mut preconditioner = vec![0.0; n_columns];
    if inverse_total_curvature > 0.0 {
        block.add_rows(&rows, &curvatures, &mut sums);
    }
    block.add_squares(&rows, &curvatures, &mut preconditioner);
    update(&mut preconditioner, [&sums, &penalty.l2], move |squares, [sum, l2]| {
        (squares - sum * sum * inverse_total_curvature).max(0.0) + alpha * l2
    });
    let apply_hessian = |vector: &[f64]| {
        let mean_component = dot(&sums, vector) * inverse_total_curvature;
        let mut product = vector.to_vec();
        update(&mut product, [&penalty.l2, &sums], move |x, [l2, sum]| {
            alpha * l2 * x - mean_component * sum
        });
        block.add_hessian_product(&rows, &curvatures, vector, &mut product);
        product
    };
    // Inverted, with 0 for the features that stay at 0.
    update(&mut preconditioner, [coefs, &descent], |h, [w, descent]| {
        if w != 0.0 || descent != 0.0 { 1.0 / h } else { 0.0 }
    });

    let predict_gap = |residual: &[f64]| {
        sum(
            [residual, &preconditioner, &penalty.l2],
            |[r, m, l2]| if m > 0.0 { r * r / l2 } else { 0.0 },
        ) / (2.0 * alpha)
    };
    // Below this gap, changes in the set of free samples matter more than the residual.
    let target_gap = (TOLERANCE_FRACTION * criteria.tol).max(FORCING_TERM * predict_gap(&descent));
    let should_continue = |n_products: usize, _: &[f64], residual: &[f64]| {
        criteria.monitor.check_cancelled()?;
        Ok(n_products < MAX_PRODUCTS && (n_products == 0 || predict_gap(residual) > target_gap))
    };
    let precondition = |residual: &mut [f64]| update(residual, [&preconditioner], |r, [m]| m * r);
    let (mut direction, n_products) =
        solve_conjugate_gradient(&apply_hessian, descent.clone(), &precondition, should_continue)?;
    // The model assumes a sign for each entering feature, and is valid only in that orthant.
    update(&mut direction, [coefs, &descent, &penalty.l1], move |d, [w, descent, l1]| {
        if w == 0.0 { regularization.project_onto_orthant(d, descent, l1) } else { d }
    });
    iterate.add_work(
        ((n_products + 1) * (2 * block.estimate_work(rows.len()) + 5 * n_columns)) as f64,
    );
    run_line_search(iterate, &direction, true, criteria.monitor)
}

//! Certified models from the duals of lanes. The two passes in double precision,
//!
//! ```text
//! v = Σ_i s_i u_i x_i,      z = X·optimal_coefs(v)
//! ```
//!
//! are shared by the lanes, and [`CertifiedModel`] then computes each gap.
//! Invariant: only the duals are taken from the lanes, and they are projected onto the feasible set
//! first.

use super::layout::Layout;
use super::state::LaneState;
use crate::duality::CertifiedModel;
use crate::linalg::vector::gather;
use crate::loss::SampleLoss;
use crate::matrix::Arithmetic;
use crate::penalty::{Penalty, Regularization};
use crate::problem::{Correlations, Problem};

/// Returns the model of each lane's duals, with its gap. `problems` must share a dataset, and `at`
/// is in the solver's units.
pub fn certify_duals(
    problems: &[&Problem],
    at: Regularization,
    layout: &Layout,
    state: &LaneState,
) -> Vec<CertifiedModel> {
    let dataset = problems[0].dataset;
    let sample_duals = gather(&state.duals, &gather(&layout.row_indices, &dataset.rows));
    let project_lane = |(lane, Problem { samples, .. }): (usize, &&Problem)| {
        let with_targets = sample_duals.iter().zip(&samples.targets);
        let clipped = with_targets.map(|(u, &y)| samples.loss.clip_dual(y, f64::from(u.0[lane])));
        let mut duals: Vec<f64> = clipped.collect();
        dataset.intercepts.project_duals(samples, &mut duals);
        duals
    };
    let duals: Vec<Vec<f64>> = problems.iter().enumerate().map(project_lane).collect();
    let correlations =
        dataset.matrix.compute_correlations_batch(&dataset.rows, &dataset.weights, &duals);
    let coefs: Vec<Vec<f64>> =
        correlations.iter().map(|v| dataset.penalty.compute_optimal_coefs(at, v)).collect();
    let models: Vec<&[f64]> = coefs.iter().map(Vec::as_slice).collect();
    let scores = dataset.matrix.compute_scores_batch(&dataset.rows, &models, Arithmetic::Exact);

    let mut certified = Vec::new();
    let parts = duals.into_iter().zip(correlations).zip(coefs.into_iter().zip(scores));
    for (lane, ((duals, values), model)) in parts.enumerate() {
        let correlations = Correlations::from_values(dataset, duals, values);
        let initial_intercept = f64::from(state.intercepts.0[lane]);
        certified.push(CertifiedModel::from_scores(
            problems[lane],
            at,
            model,
            correlations,
            initial_intercept,
        ));
    }
    certified
}

//! Dual coordinate descent on the caller's matrix, for a single fit that a few epochs finish. A
//! copy, a working set or a continuation would each cost about as much as those epochs.
//!
//! Invariant: the result is certified on the full problem, whether or not it has converged.

use super::{DualCd, DualCdSamples, DualCdStart, DualCdState, EpochBudget, EpochsResult};
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::linalg::vector::{find_indices, gather};
use crate::loss::{SampleLoss, with_loss};
use crate::matrix::RowSource;
use crate::penalty::{Penalty, Regularization};
use crate::problem::{Correlations, Problem};
use crate::settings::{ACTIVE_MARGIN, MAX_IN_PLACE_EPOCHS, PASSES_PER_ACCELERATION};
use crate::solver::criteria::StoppingCriteria;
use crate::solver::progress::format_log_line;
use crate::trace;

/// Starts from `duals`, which must be within their bounds. Also returns the number of epochs.
pub fn solve(
    problem: &Problem,
    regularization: Regularization,
    duals: &[f64],
    mut intercept: f64,
    seed: u64,
    criteria: StoppingCriteria,
) -> Result<(CertifiedModel, usize)> {
    let dataset = problem.dataset;
    let samples = &problem.samples;
    let source = RowSource::InPlace(&dataset.matrix);
    let penalty = &dataset.penalty;
    let squared_norms = dataset.matrix.compute_squared_norms(&dataset.rows, &penalty.l2);
    let mut current = Correlations::zero(dataset);
    current.update(dataset, duals);
    let mut solver = DualCd::new(seed);
    let mut epochs = 0;
    // A loss that is not smooth needs more epochs, on far fewer rows, and their gaps are noisy.
    let epoch_multiplier = if samples.loss.is_smooth() { 1 } else { 10 };
    let max_epochs = epoch_multiplier * MAX_IN_PLACE_EPOCHS;
    let rate_window = epoch_multiplier * PASSES_PER_ACCELERATION;
    let mut active: Vec<u32> = (0..samples.len() as u32).collect();
    loop {
        let start = DualCdStart {
            duals: gather(&current.duals, &active),
            correlations: current.values,
            intercept,
            dual_sum: dataset.intercepts.is_shared().then(|| samples.sum_duals(&current.duals)),
        };
        let mut state = {
            let row_indices = &gather(&dataset.rows, &active);
            let samples = &samples.select(&active);
            let squared_norms = gather(&squared_norms, &active);
            DualCdState::new(
                DualCdSamples { source, penalty, row_indices, samples, squared_norms },
                regularization,
                start,
            )
        };
        let budget = EpochBudget { max_epochs: max_epochs.saturating_sub(epochs), rate_window };
        let EpochsResult { epochs: new_epochs, running_gap } = solver.run_epochs(
            &mut state,
            0.0,
            criteria.subtract_iterations(epochs),
            Some(budget),
        )?;
        state.project_duals();
        epochs += new_epochs;

        let mut duals = current.duals;
        state.samples.iter().for_each(|s| duals[active[s.active_index as usize] as usize] = s.dual);
        let DualCdState {
            correlations, intercept: initial_intercept, samples: coordinates, ..
        } = state;
        drop(coordinates);
        current = Correlations::from_values(dataset, duals.clone(), correlations);
        current.rounding_error *= epochs as f64;
        dataset.intercepts.project_duals(samples, &mut duals);
        current.update(dataset, &duals);
        let coefs = penalty.compute_optimal_coefs(regularization, &current.values);
        let model = CertifiedModel::new(problem, regularization, coefs, current, initial_intercept);
        criteria.monitor.log(2, || {
            let feature_count = model.coefs.len();
            let passes = dataset.entries_to_passes(trace::get_read_count());
            let counts = (feature_count, active.len(), new_epochs);
            format_log_line("dual_cd_in_place", counts, passes, model.gap)
        });
        let is_abandoned =
            solver.true_gap_ratio * running_gap > criteria.tol || epochs >= max_epochs;
        if model.gap <= criteria.tol || is_abandoned || epochs >= criteria.max_iterations {
            return Ok((model, epochs));
        }
        // Continue on the samples that cannot be shrunk, with a more conservative gap estimate.
        let b = model.intercept;
        let margin = ACTIVE_MARGIN * samples.loss.smoothing_width();
        let sample_values = [&samples.targets[..], &model.correlations.duals, &model.scores];
        active = with_loss!(samples.loss, loss => find_indices(sample_values, move |[y, u, z]| {
            !loss.can_fix_dual(y, u, [z + b - margin, z + b + margin])
        }));
        current = model.correlations;
        intercept = b;
        solver.true_gap_ratio *= 2.0;
    }
}

//! Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, ICML 2008).
//!
//! ```text
//! u_i ← clip( u_i + (y_i − z_i − γu_i) / (γ + s_i‖x_i‖²/α) )
//! ```
//!
//! This file selects the rows and columns for the epochs.
//! Invariant: those choices only affect the speed, as every run ends by evaluating the true gap of
//! the reduced problem.

mod damping;
mod epoch;
mod extrapolation;
pub mod in_place;
mod kernel;
mod state;

use kernel::{EpochBudget, ScalarKernel};
use state::{DualCdSamples, DualCdStart, DualCdState};

use super::epochs::{DualHistory, GapHistory, run_epochs};
use super::{MethodRun, StoppingCriteria};
use crate::duality::{Iterate, UpdatedCorrelations};
use crate::error::Result;
use crate::linalg::vector::{clip, find_indices, gather, list_indices, sum};
use crate::matrix::RowSource;
use crate::penalty::ElasticNet;
use crate::problem::Damping;

/// The minimum step length of the intercept update.
const MIN_INTERCEPT_STEP: f64 = 0.03;
/// Beyond this many runs that fail to lower a model's gap, each lowers the target by that factor.
const TOLERATED_FAILURES: i32 = 3;
const MAX_TARGET_REDUCTIONS: i32 = 6;
const FAILURE_TARGET_FACTOR: f64 = 0.1;
/// The maximum number of epochs before the shrunk samples are checked again.
const MAX_EPOCHS: usize = 100;
/// The cost in epochs of copying the support and later updating the other features' correlations.
const SUPPORT_COPY_EPOCHS: f64 = 2.5;

/// The result of a run of epochs.
struct EpochsResult {
    epochs: usize,
    /// The sum of the samples' gap terms in the last epoch, each evaluated just before its step.
    running_gap: f64,
}

/// The solver, with statistics of its earlier runs.
pub struct DualCd {
    rng: fastrand::Rng,
    /// A decaying maximum of the epochs of recent runs.
    expected_epochs: usize,
    /// The true gap after a run, as a multiple of the running gap of its last epoch.
    true_gap_ratio: f64,
    /// The step length of the intercept update after an epoch.
    intercept_step: f64,
    /// The runs on this model that have not lowered its gap.
    failure_count: i32,
}

impl DualCd {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            expected_epochs: 0,
            true_gap_ratio: 0.1,
            intercept_step: 1.0,
            failure_count: 0,
        }
    }

    pub fn begin_model(&mut self) {
        self.failure_count = 0;
    }

    /// Runs epochs until the estimated gap is small enough or a limit is reached. High-variance
    /// columns start from `best_coefs`, the best coefficients so far.
    pub fn improve_iterate(
        &mut self,
        iterate: &mut Iterate,
        best_coefs: &[f64],
        criteria: StoppingCriteria,
    ) -> Result<MethodRun> {
        let gap_before = iterate.gap;
        let reduced = &iterate.reduced;
        let n_rows = reduced.dataset.rows.len();
        let damping = reduced.high_variance.choose_damping(
            reduced.samples.loss,
            n_rows,
            iterate.regularization.alpha,
        );
        let damping = damping.filter(|damping| damping.has_enough_rows(iterate.active.rows.len()));
        let EpochsResult { epochs, running_gap } = match damping {
            Some(damping) => self.run_damped(iterate, &damping, best_coefs, criteria)?,
            None => self.run_undamped(iterate, criteria)?,
        };
        if epochs == MAX_EPOCHS {
            // With few active rows, the duals and the intercept can oscillate indefinitely.
            let step_factor = if iterate.gap < gap_before { 1.1 } else { 0.5 };
            self.intercept_step = clip(step_factor * self.intercept_step, MIN_INTERCEPT_STEP, 1.0);
        }
        self.expected_epochs = epochs.max(2 * self.expected_epochs / 3);
        self.true_gap_ratio =
            (self.true_gap_ratio * clip(iterate.gap / running_gap, 0.003, 1.0)).sqrt();
        // The gap may rise while the duals improve, so only an unchanged gap counts as a stall.
        let has_progressed = (iterate.gap - gap_before).abs() > 1e-5 * gap_before;
        self.failure_count += i32::from(!has_progressed || iterate.gap > gap_before);
        Ok(MethodRun { iterations: epochs, progressed: has_progressed })
    }

    /// One run on the active samples.
    fn run_undamped(
        &mut self,
        iterate: &mut Iterate,
        criteria: StoppingCriteria,
    ) -> Result<EpochsResult> {
        let reduced = &iterate.reduced;
        let rows = &iterate.active.rows;
        let support = self.select_support(iterate).and_then(|columns| {
            Some((
                reduced.block.select_submatrix(rows, &columns)?,
                reduced.penalty.select_features(&columns),
                columns,
            ))
        });
        let mut state = match &support {
            Some((block, penalty, columns)) => {
                let rows = DualCdSamples {
                    source: RowSource::Block(block),
                    penalty,
                    row_indices: &list_indices(rows.len()),
                    samples: &iterate.active.samples,
                    squared_norms: block.compute_squared_norms(&penalty.compute_inverse_l2()),
                };
                let start = build_start(iterate, gather(&iterate.correlations, columns));
                DualCdState::new(rows, iterate.regularization, start)
            }
            None => build_full_state(iterate, &reduced.penalty, &reduced.squared_norms),
        };
        let result = self.run_epochs(&mut state, iterate.gap, criteria, None)?;
        state.project_duals();

        let duals = state.gather_duals();
        let DualCdState { correlations, intercept, work, rows_added, added_magnitude, .. } = state;
        let copy_work =
            if support.is_some() { 4 * reduced.block.estimate_work(rows.len()) } else { 0 };
        iterate.add_work(work + copy_work as f64);
        // A copy of the support leaves the other features' correlations out of date.
        let updated = support.is_none().then_some(UpdatedCorrelations {
            values: correlations,
            rows_added,
            added_magnitude,
        });
        iterate.set_duals_and_derive_coefs(&duals, updated, intercept);
        Ok(result)
    }

    /// One run with a proximal term on each high-variance column, initially centered on `coefs`.
    fn run_damped(
        &mut self,
        iterate: &mut Iterate,
        damping: &Damping,
        coefs: &[f64],
        criteria: StoppingCriteria,
    ) -> Result<EpochsResult> {
        let block = &iterate.reduced.block;
        let (penalty, terms) = damping::build_damped_penalty(
            &iterate.reduced.penalty,
            damping,
            iterate.regularization.alpha,
            coefs,
        );
        let squared_norms = block.compute_squared_norms(&penalty.compute_inverse_l2());
        let mut state = build_full_state(iterate, &penalty, &squared_norms);
        state.set_damping_terms(terms);
        let result = self.run_epochs(&mut state, iterate.gap, criteria, None)?;
        state.project_damped_duals(block);

        let duals = state.gather_duals();
        let fixed_coefs: Vec<_> =
            state.damping_terms.iter().map(|term| (term.column, term.center)).collect();
        let DualCdState { intercept, work, .. } = state;
        iterate.add_work(work + block.estimate_work(block.n_rows()) as f64);
        iterate.set_duals_and_derive_coefs_except(&duals, &fixed_coefs, intercept);
        Ok(result)
    }

    /// The features that are in the support or near their threshold, or `None` if copying them
    /// would cost more than it saves.
    fn select_support(&self, iterate: &Iterate) -> Option<Vec<u32>> {
        let reduced = &iterate.reduced;
        let regularization = iterate.regularization;
        let is_selected = move |v: f64, l1: f64| regularization.is_near_threshold(v, l1);
        let correlations = &iterate.correlations[..];
        let l1 = &reduced.penalty.l1[..];
        let saved_fraction =
            sum([correlations, l1, &reduced.column_costs], move |[v, l1, cost]| {
                if is_selected(v, l1) { 0.0 } else { cost }
            });
        (self.expected_epochs as f64 * saved_fraction > SUPPORT_COPY_EPOCHS)
            .then(|| find_indices([correlations, l1], move |[v, l1]| is_selected(v, l1)))
    }

    /// Runs epochs from a true gap of `gap`.
    fn run_epochs(
        &mut self,
        state: &mut DualCdState,
        gap: f64,
        criteria: StoppingCriteria,
        epoch_budget: Option<EpochBudget>,
    ) -> Result<EpochsResult> {
        // Runs that keep failing have stopped on an estimate that is too low.
        let target_factor = FAILURE_TARGET_FACTOR
            .powi((self.failure_count - TOLERATED_FAILURES).clamp(0, MAX_TARGET_REDUCTIONS));
        let mut kernel = ScalarKernel {
            state,
            // Once the gap has fallen by a factor of 1e6, the active set is stale, and the running
            // gap may be only rounding error.
            target_gap: target_factor * criteria.tol.max(1e-6 * gap.min(1.0)),
            true_gap_ratio: self.true_gap_ratio,
            intercept_step: self.intercept_step,
            max_work: criteria.max_work,
            epoch_budget,
            dual_history: DualHistory::default(),
        };
        let mut gaps = GapHistory::default();
        let max_epochs = criteria.max_iterations.clamp(1, MAX_EPOCHS);
        run_epochs(&mut kernel, &mut gaps, &mut self.rng, max_epochs, criteria.monitor)?;
        Ok(EpochsResult { epochs: gaps.count_epochs(), running_gap: gaps.latest })
    }
}

/// The current point of the active samples of `iterate`, with the `correlations` of the columns in
/// use.
fn build_start(iterate: &Iterate, correlations: Vec<f64>) -> DualCdStart {
    let reduced = &iterate.reduced;
    let dual_sum = || reduced.samples.sum_duals(&iterate.duals);
    DualCdStart {
        duals: iterate.gather_active_duals(),
        correlations,
        intercept: iterate.intercept,
        dual_sum: reduced.has_shared_intercept().then(dual_sum),
    }
}

/// `squared_norms` are those of all the block's rows under `penalty`.
fn build_full_state<'a>(
    iterate: &'a Iterate,
    penalty: &'a ElasticNet,
    squared_norms: &[f64],
) -> DualCdState<'a> {
    let rows = DualCdSamples {
        source: RowSource::Block(&iterate.reduced.block),
        penalty,
        row_indices: &iterate.active.rows,
        samples: &iterate.active.samples,
        squared_norms: gather(squared_norms, &iterate.active.rows),
    };
    DualCdState::new(
        rows,
        iterate.regularization,
        build_start(iterate, iterate.correlations.clone()),
    )
}

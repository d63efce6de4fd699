//! One scalar problem as a [`DualKernel`]. It stops on an estimate, and its caller measures the gap.

use std::ops::ControlFlow;

use super::state::DualCdState;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::solver::epochs::{DualHistory, DualKernel, GapHistory};

/// The intercept lags if this multiple of `ρ·(Σ s·u)²` exceeds the rest of the gap.
const DUAL_SUM_GAP_WEIGHT: f64 = 0.03;
/// Stopping too early costs a pass over all the rows, so the estimated gap is raised by this factor.
const ESTIMATE_SAFETY_FACTOR: f64 = 1.5;

/// A run is abandoned if the rate of its last `rate_window` epochs predicts more than `max_epochs`.
#[derive(Clone, Copy)]
pub struct EpochBudget {
    pub max_epochs: usize,
    pub rate_window: usize,
}

pub struct ScalarKernel<'a, 'b> {
    pub state: &'b mut DualCdState<'a>,
    pub target_gap: f64,
    /// The expected true gap, as a multiple of the running gap.
    pub true_gap_ratio: f64,
    pub intercept_step: f64,
    pub max_work: f64,
    pub epoch_budget: Option<EpochBudget>,
    pub dual_history: DualHistory<Vec<f64>>,
}

impl DualKernel for ScalarKernel<'_, '_> {
    fn run_epoch(&mut self, rng: &mut fastrand::Rng, monitor: &Monitor) -> Result<f64> {
        let state = &mut *self.state;
        let running_gap = state.run_epoch(rng, monitor)?;
        state.intercept += self.intercept_step * state.rho * state.dual_sum;
        state.recenter_damping_terms();
        Ok(running_gap)
    }

    fn check_convergence(&mut self, gaps: &GapHistory) -> ControlFlow<()> {
        // While the intercept is still changing, a small running gap may only mean that the duals
        // are at their bounds.
        let intercept_gap = DUAL_SUM_GAP_WEIGHT * self.state.rho * self.state.dual_sum.powi(2);
        if intercept_gap > gaps.latest.max(self.target_gap) {
            self.state.reset_shrinking();
        } else if ESTIMATE_SAFETY_FACTOR * self.true_gap_ratio * gaps.latest <= self.target_gap {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn is_over_budget(&self, gaps: &GapHistory) -> bool {
        self.state.work >= self.max_work
            || self.epoch_budget.is_some_and(|EpochBudget { max_epochs, rate_window }| {
                let remaining = gaps.estimate_remaining_epochs(self.target_gap, rate_window);
                gaps.count_epochs() as f64 + remaining > max_epochs as f64
            })
    }

    fn accelerate(&mut self, _: &mut fastrand::Rng, _: &Monitor) -> Result<()> {
        self.dual_history.advance(|earlier_duals| {
            if let Some(earlier_duals) = earlier_duals {
                self.state.extrapolate(earlier_duals.clone());
            }
            self.state.gather_duals()
        });
        Ok(())
    }
}

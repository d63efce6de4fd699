//! The joint problem as a [`DualKernel`]. It decides when to evaluate all the pairs.

use std::ops::ControlFlow;

use super::epoch::JointCdState;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::problem::Dataset;
use crate::solver::epochs::{DualKernel, GapHistory};
use crate::solver::progress::format_log_line;
use crate::trace;

/// The work limit, in passes over all the pairs. Newton's method would cost as much.
const MAX_FULL_PASSES: f64 = 400.0;
/// The active set is refreshed once its gap is this fraction of the last gap over all the pairs.
const REFRESH_GAP_RATIO: f64 = 0.01;
/// It is also refreshed after the work of this many passes over all the pairs.
const REFRESH_INTERVAL_PASSES: f64 = 6.0;

pub struct JointKernel<'a, 'b> {
    state: &'b mut JointCdState<'a>,
    dataset: &'b Dataset<'b>,
    monitor: &'b Monitor,
    target_gap: f64,
    /// The estimated gap over all the pairs at the last refresh, and the work until then.
    pub gap: f64,
    work_at_refresh: f64,
}

impl<'a, 'b> JointKernel<'a, 'b> {
    pub fn new(
        state: &'b mut JointCdState<'a>,
        dataset: &'b Dataset<'b>,
        target_gap: f64,
        monitor: &'b Monitor,
    ) -> Self {
        let gap = state.update_active_set();
        Self { work_at_refresh: state.work, state, dataset, monitor, target_gap, gap }
    }

    fn convert_to_passes(&self, work: f64) -> f64 {
        let samples = self.state.samples;
        work / (samples.n_classes * samples.block.estimate_work(samples.classes.len())) as f64
    }
}

impl DualKernel for JointKernel<'_, '_> {
    fn run_epoch(&mut self, rng: &mut fastrand::Rng, monitor: &Monitor) -> Result<f64> {
        self.state.run_epoch(rng, monitor)
    }

    fn check_convergence(&mut self, gaps: &GapHistory) -> ControlFlow<()> {
        let is_stale = gaps.latest <= (REFRESH_GAP_RATIO * self.gap).max(0.5 * self.target_gap)
            || self.convert_to_passes(self.state.work - self.work_at_refresh)
                > REFRESH_INTERVAL_PASSES;
        if is_stale {
            self.gap = self.state.update_active_set();
            self.work_at_refresh = self.state.work;
            self.monitor.log(2, || {
                let coef_count = self.state.samples.n_classes * self.dataset.n_features();
                let counts = (coef_count, self.state.count_active_pairs(), gaps.count_epochs());
                let passes = self.dataset.entries_to_passes(trace::get_read_count());
                format_log_line("joint_cd", counts, passes, self.gap)
            });
        }
        if self.gap <= self.target_gap { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn is_over_budget(&self, _: &GapHistory) -> bool {
        self.convert_to_passes(self.state.work) > MAX_FULL_PASSES
    }
}

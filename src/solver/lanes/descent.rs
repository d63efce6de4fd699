//! The lanes at one grid point as a [`DualKernel`]. Epochs run on the loaded columns, until a pass
//! over all the rows finds every lane's gap within the tolerance.

use std::ops::ControlFlow;

use super::inputs::LaneJob;
use super::measurement::LaneMeasurement;
use super::point::LanePoint;
use super::proximal::Residuals;
use super::state::LaneState;
use crate::duality::Tolerance;
use crate::error::Result;
use crate::linalg::lanes::{LANE_COUNT, Lanes};
use crate::linalg::vector::find_min;
use crate::matrix::LaneRows;
use crate::monitor::Monitor;
use crate::solver::criteria::StoppingCriteria;
use crate::solver::epochs::{DualHistory, DualKernel, GapHistory, run_epochs};
use crate::solver::progress::format_log_line;
use crate::trace;

/// Proximal terms slow the block solver more than lanes, so they multiply the epoch budget by this.
const PROXIMAL_BUDGET_FACTOR: usize = 3;
/// With proximal terms, shrunk rows are rechecked if this many epochs have not halved the gap.
const EPOCHS_BETWEEN_UNSHRINKS: usize = 5;
/// The epochs over which the rate of convergence is measured.
const RATE_WINDOW_EPOCHS: usize = 8;
/// The limit on epochs is at least this. Epochs on few active rows are cheap, so many fit in the
/// work budget.
const MIN_EPOCH_LIMIT: usize = 200;
/// An epoch sums each row's gap before its step, which overstates the gap at the end. So the true
/// gap is measured once that sum is within this multiple of the tolerance.
const MEASUREMENT_TOLERANCE_FACTOR: f64 = 6.0;
/// The smallest gap that single precision can reach, approximately.
pub const MIN_GAP: f64 = 1e-9;

/// The progress at one grid point, which outlives a change of working set.
pub struct LaneDescent {
    pub gaps: GapHistory,
    pub progress: LaneProgress,
    rng: fastrand::Rng,
}

pub struct LaneProgress {
    /// Those of the proximal terms after the latest epoch.
    pub residuals: Residuals,
    /// The true gap is measured once the running gap is within this.
    measurement_threshold: f64,
    /// The work so far, in visits to rows.
    visit_count: usize,
    dual_history: DualHistory<Vec<Lanes>>,
}

struct LaneEpochKernel<'a> {
    job: LaneJob<'a>,
    state: &'a mut LaneState,
    point: LanePoint<'a>,
    columns: Option<&'a [u32]>,
    progress: &'a mut LaneProgress,
    tolerance: Tolerance,
    /// The gap that `tolerance` allows at the latest measured objectives.
    tol: f64,
    epoch_budget: usize,
    /// The measurement that met `tol`.
    measurement: Option<LaneMeasurement>,
}

impl LaneDescent {
    pub fn new(seed: u64) -> Self {
        let progress = LaneProgress {
            residuals: Residuals::NONE,
            measurement_threshold: f64::INFINITY,
            visit_count: 0,
            dual_history: DualHistory::default(),
        };
        Self { gaps: GapHistory::default(), progress, rng: fastrand::Rng::with_seed(seed) }
    }

    /// Runs epochs until `criteria` are met on `columns` of the layout, which are those of `point`.
    /// Returns `None` if that would exceed the work budget or the accuracy of single precision.
    pub fn solve(
        &mut self,
        job: LaneJob,
        state: &mut LaneState,
        (point, columns): (LanePoint, Option<&[u32]>),
        criteria: StoppingCriteria,
    ) -> Result<Option<LaneMeasurement>> {
        let is_fallback_slow = point.proximal.is_some() && !job.inputs.has_cheap_gram;
        let epoch_budget =
            job.inputs.epoch_budget * if is_fallback_slow { PROXIMAL_BUDGET_FACTOR } else { 1 };
        let max_epochs = MIN_EPOCH_LIMIT
            .max(2 * epoch_budget)
            .min(self.gaps.count_epochs().saturating_add(criteria.max_iterations));
        let progress = &mut self.progress;
        progress.measurement_threshold =
            progress.measurement_threshold.min(MEASUREMENT_TOLERANCE_FACTOR * criteria.tol);
        let mut kernel = LaneEpochKernel {
            job,
            state,
            point,
            columns,
            progress,
            tolerance: criteria.get_tolerance(),
            tol: criteria.tol,
            epoch_budget,
            measurement: None,
        };
        run_epochs(&mut kernel, &mut self.gaps, &mut self.rng, max_epochs, criteria.monitor)?;
        Ok(kernel.measurement)
    }
}

impl DualKernel for LaneEpochKernel<'_> {
    fn run_epoch(&mut self, rng: &mut fastrand::Rng, monitor: &Monitor) -> Result<f64> {
        let Self { job, point, columns, .. } = *self;
        if self.progress.visit_count > 0 {
            self.state.recenter(point, columns);
        }
        self.progress.visit_count += self.state.active.len().max(1);
        let row_gaps = self.state.run_epoch(point, rng, &|| monitor.check_cancelled().is_err());
        monitor.check_cancelled()?;
        self.progress.residuals = self.state.compute_residuals(point, columns);
        let running_gap = find_max_gap(row_gaps.0.map(f64::from))
            + find_max_gap(self.progress.residuals.estimate_gaps(Lanes::ZERO));
        monitor.log(2, || {
            let width = point.matrix.width() - LaneRows::PADDING_COLUMNS;
            let passes = job.problems[0].dataset.entries_to_passes(trace::get_read_count());
            format_log_line("lanes", (width, self.state.active.len(), 1), passes, running_gap)
        });
        Ok(running_gap)
    }

    fn check_convergence(&mut self, gaps: &GapHistory) -> ControlFlow<()> {
        let proximal_gaps = self.progress.residuals.estimate_gaps(Lanes::ZERO);
        let proximal_gap = find_max_gap(proximal_gaps);
        let is_promising = proximal_gap <= self.tol
            && gaps.latest - proximal_gap <= self.progress.measurement_threshold;
        // A row that is wrongly shrunk at its bound would make an unpenalized coefficient diverge.
        let may_diverge = self.point.proximal.is_some()
            && gaps.count_epochs() % EPOCHS_BETWEEN_UNSHRINKS == 1
            && gaps
                .get_earlier_minimum(EPOCHS_BETWEEN_UNSHRINKS)
                .is_some_and(|earlier_gap| 2.0 * gaps.latest > earlier_gap);
        if !is_promising && !may_diverge {
            return ControlFlow::Continue(());
        }
        let measurement = self.state.measure_and_unshrink(self.point);
        if is_promising {
            // An unused lane has an objective of 0.
            let objectives = measurement.objectives.into_iter().filter(|&value| value > 0.0);
            self.tol = self.tolerance.compute_max_gap(find_min(objectives));
            if self.tol < MIN_GAP {
                return ControlFlow::Break(());
            }
            let true_gaps = std::array::from_fn(|k| measurement.gaps[k] + proximal_gaps[k]);
            if find_max_gap(true_gaps) <= self.tol {
                self.measurement = Some(measurement);
                return ControlFlow::Break(());
            }
            let threshold = &mut self.progress.measurement_threshold;
            *threshold = (0.5 * *threshold).min(MEASUREMENT_TOLERANCE_FACTOR * self.tol);
        }
        self.progress.visit_count += self.state.duals.len() / 2;
        ControlFlow::Continue(())
    }

    fn is_over_budget(&self, gaps: &GapHistory) -> bool {
        let max_visits = self.epoch_budget * self.state.duals.len();
        let remaining_visits = self.state.active.len() as f64
            * gaps
                .estimate_remaining_epochs(self.progress.measurement_threshold, RATE_WINDOW_EPOCHS);
        self.progress.visit_count > max_visits
            || (self.job.inputs.has_cheap_gram && remaining_visits > (2 * max_visits) as f64)
    }

    fn accelerate(&mut self, _: &mut fastrand::Rng, _: &Monitor) -> Result<()> {
        self.progress.dual_history.advance(|earlier_duals| {
            if let Some(earlier_duals) = earlier_duals {
                self.state.extrapolate(self.point, earlier_duals);
            }
            self.state.duals.clone()
        });
        Ok(())
    }
}

/// The largest of the lanes' gaps. NaN counts as infinite.
fn find_max_gap(gaps: [f64; LANE_COUNT]) -> f64 {
    gaps.iter().fold(0.0, |max, gap| if gap.is_nan() { f64::INFINITY } else { gap.max(max) })
}

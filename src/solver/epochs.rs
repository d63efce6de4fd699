//! The epoch loop of dual coordinate descent. A [`DualKernel`] takes the steps: on one scalar
//! problem, on eight in lanes, or on all the classes of a row.
//!
//! An epoch returns its running gap: the sum of the rows' gap terms, each evaluated just before its
//! step. That overstates the gap at the end of the epoch, and omits the shrunk rows.
//! Invariant: running gaps only decide when to measure, accelerate or stop. They certify nothing.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use crate::error::Result;
use crate::monitor::Monitor;
use crate::settings::PASSES_PER_ACCELERATION;

/// Convergence is slow once an epoch leaves more than this fraction of the running gap.
const SLOW_GAP_RATIO: f64 = 0.3;
/// The first epochs are not tested for that, as their gaps mostly reflect the start.
const WARM_UP_EPOCHS: usize = 2;
/// The intercept's augmented Lagrangian adds at least this fraction to the curvature of a step.
const MIN_INTERCEPT_CURVATURE_RATIO: f64 = 0.03;

pub trait DualKernel {
    /// Takes one step for each active row, and returns the running gap.
    fn run_epoch(&mut self, rng: &mut fastrand::Rng, monitor: &Monitor) -> Result<f64>;

    /// Breaks if no more epochs are needed. It may measure the true gap, and reactivate rows.
    fn check_convergence(&mut self, gaps: &GapHistory) -> ControlFlow<()>;

    /// Whether the work that is done, or that `gaps` predict, makes another solver cheaper.
    fn is_over_budget(&self, gaps: &GapHistory) -> bool;

    /// Called after every epoch, from the first slow one on.
    fn accelerate(&mut self, _rng: &mut fastrand::Rng, _monitor: &Monitor) -> Result<()> {
        Ok(())
    }
}

/// The running gaps of the epochs so far.
#[derive(Default)]
pub struct GapHistory {
    pub latest: f64,
    /// After each epoch, the smallest running gap until then.
    minima: Vec<f64>,
    is_slow: bool,
}

impl GapHistory {
    pub fn count_epochs(&self) -> usize {
        self.minima.len()
    }

    /// The smallest running gap as of `epoch_count` epochs before the latest.
    pub fn get_earlier_minimum(&self, epoch_count: usize) -> Option<f64> {
        self.minima.iter().rev().nth(epoch_count).copied()
    }

    /// The further epochs to reach `target_gap` at the rate of the last `window` epochs, or 0 while
    /// there are too few of those.
    pub fn estimate_remaining_epochs(&self, target_gap: f64, window: usize) -> f64 {
        match (self.get_earlier_minimum(window), self.minima.last()) {
            (Some(earlier), Some(&last)) if last > target_gap => {
                window as f64 * (last / target_gap).ln() / (earlier / last).ln()
            }
            _ => 0.0,
        }
    }

    fn push(&mut self, gap: f64) {
        self.is_slow |= self.count_epochs() >= WARM_UP_EPOCHS && gap > SLOW_GAP_RATIO * self.latest;
        self.latest = gap;
        self.minima.push(self.minima.last().map_or(gap, |minimum| minimum.min(gap)));
    }
}

/// Runs epochs until `kernel` has converged, and returns whether it has. `gaps` may hold earlier
/// epochs on the same problem, which count towards `max_epochs`.
pub fn run_epochs(
    kernel: &mut impl DualKernel,
    gaps: &mut GapHistory,
    rng: &mut fastrand::Rng,
    max_epochs: usize,
    monitor: &Monitor,
) -> Result<bool> {
    while gaps.count_epochs() < max_epochs {
        gaps.push(kernel.run_epoch(rng, monitor)?);
        if kernel.check_convergence(gaps).is_break() {
            return Ok(true);
        }
        if !gaps.latest.is_finite() || kernel.is_over_budget(gaps) {
            break;
        }
        if gaps.is_slow && gaps.count_epochs() < max_epochs {
            kernel.accelerate(rng, monitor)?;
        }
    }
    Ok(false)
}

/// The weight `ρ` of an intercept's augmented Lagrangian, as a fraction of the curvature of a step.
/// It must move the intercept within one epoch of `step_count` steps, yet shorten each step little.
pub fn choose_intercept_curvature_ratio(step_count: f64) -> f64 {
    MIN_INTERCEPT_CURVATURE_RATIO.max((step_count + 1.0).sqrt().recip())
}

/// [`choose_intercept_curvature_ratio`] for one of `class_count` coupled intercepts, which only its
/// share of the rows moves. The factor 4 halves the ratio, as a step changes two classes or more.
pub fn choose_class_intercept_curvature_ratio(row_count: f64, class_count: usize) -> f64 {
    choose_intercept_curvature_ratio(4.0 * row_count / class_count as f64)
}

/// The duals of earlier epochs, away from which a kernel extrapolates.
#[derive(Default)]
pub struct DualHistory<Duals> {
    stored: VecDeque<Duals>,
    call_count: usize,
}

impl<Duals> DualHistory<Duals> {
    /// On every second call, `extrapolate` gets the oldest stored duals and returns the new ones.
    /// The direction thus includes earlier extrapolations, which gives it momentum.
    pub fn advance(&mut self, extrapolate: impl FnOnce(Option<&Duals>) -> Duals) {
        self.call_count += 1;
        if self.call_count % 2 == 1 {
            return;
        }
        let duals = extrapolate(self.stored.front());
        if self.stored.len() == PASSES_PER_ACCELERATION {
            self.stored.pop_front();
        }
        self.stored.push_back(duals);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its running gap is `ratio^epochs`.
    struct GeometricKernel {
        gap: f64,
        ratio: f64,
        acceleration_count: usize,
    }

    impl DualKernel for GeometricKernel {
        fn run_epoch(&mut self, _: &mut fastrand::Rng, _: &Monitor) -> Result<f64> {
            self.gap *= self.ratio;
            Ok(self.gap)
        }

        fn check_convergence(&mut self, gaps: &GapHistory) -> ControlFlow<()> {
            if gaps.latest <= 1e-6 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }

        fn is_over_budget(&self, gaps: &GapHistory) -> bool {
            gaps.estimate_remaining_epochs(1e-6, 3) > 100.0
        }

        fn accelerate(&mut self, _: &mut fastrand::Rng, _: &Monitor) -> Result<()> {
            self.acceleration_count += 1;
            Ok(())
        }
    }

    #[test]
    fn stops_at_convergence_the_limit_a_slow_forecast_or_overflow() {
        // The ratio and `max_epochs`; then the expected result, epochs and accelerations.
        for (ratio, max_epochs, expected) in [
            (0.125, 50, (true, 7, 0)),
            (0.5, 50, (true, 20, 17)),
            (0.5, 5, (false, 5, 2)),
            (0.99, 50, (false, 4, 1)),
            (2.0, 50, (false, 4, 1)),
            (f64::NAN, 50, (false, 1, 0)),
        ] {
            let mut kernel = GeometricKernel { gap: 1.0, ratio, acceleration_count: 0 };
            let (mut gaps, mut rng) = (GapHistory::default(), fastrand::Rng::with_seed(0));
            let has_converged =
                run_epochs(&mut kernel, &mut gaps, &mut rng, max_epochs, &Monitor::default());
            let actual = (has_converged.unwrap(), gaps.count_epochs(), kernel.acceleration_count);
            assert_eq!(actual, expected, "ratio {ratio}");
        }
    }
}

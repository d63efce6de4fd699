//! One epoch of coordinate steps. Each step reads only its own row, at most twice.
//!
//! An intercept requires `Σ s·u = 0`, which a single step would violate. An augmented Lagrangian
//! enforces it:
//!
//! ```text
//! z_i = x_i·w + b + ρ·Σ s·u   during an epoch,      b ← b + ρ·Σ s·u   after it
//! ```
//!
//! Invariant: every step updates the correlations, and every dual stays within its bounds.

use super::state::{DualCdState, DualCoordinate};
use crate::error::Result;
use crate::loss::SampleLoss;
use crate::matrix::{CoordinateRows, RowVisitor};
use crate::monitor::Monitor;
use crate::settings::SHRINKING_MARGIN_STEPS;

/// The number of rows between two cancellation checks.
const ROWS_PER_CHECK: usize = 1 << 12;

/// Sums over the samples that an epoch has visited so far.
#[derive(Default)]
struct EpochTotals {
    gap: f64,
    squared_slopes: f64,
    added_magnitude: f64,
    n_updated: usize,
    n_retained: usize,
}

impl DualCdState<'_> {
    /// Takes one step for each sample that is not shrunk. Returns the running gap: the sum of their
    /// gap terms, each evaluated just before its step.
    pub fn run_epoch(&mut self, rng: &mut fastrand::Rng, monitor: &Monitor) -> Result<f64> {
        let source = self.source;
        let n_visited = self.n_unshrunk;
        let mut totals = EpochTotals::default();
        rng.shuffle(&mut self.samples[..n_visited]);
        for start in (0..n_visited).step_by(ROWS_PER_CHECK) {
            monitor.check_cancelled()?;
            let batch = start..n_visited.min(start + ROWS_PER_CHECK);
            source.run_visitor(EpochBatch { state: self, batch, totals: &mut totals });
        }
        self.n_unshrunk = totals.n_retained;
        self.shrinking_margin = SHRINKING_MARGIN_STEPS
            * (totals.squared_slopes / totals.n_updated.max(1) as f64).sqrt();
        self.work += (source.record_pass(n_visited + totals.n_updated) + 20 * n_visited) as f64;
        self.rows_added += totals.n_updated;
        self.added_magnitude += totals.added_magnitude;
        Ok(totals.gap)
    }
}

struct EpochBatch<'a, 'b> {
    state: &'b mut DualCdState<'a>,
    batch: std::ops::Range<usize>,
    totals: &'b mut EpochTotals,
}

impl RowVisitor for EpochBatch<'_, '_> {
    #[inline(always)]
    fn visit(self, x: impl CoordinateRows) {
        let Self { state, batch, totals } = self;
        let samples = &mut state.samples[..state.n_unshrunk];
        let correlations = &mut state.correlations[..];
        let loss = state.loss;
        let margin = state.shrinking_margin;
        let intercept = state.intercept;
        let rho = state.rho;
        let mut dual_sum = state.dual_sum;
        let pieces = loss.as_quadratic_dual();
        for k in batch {
            x.prefetch_rows(samples.len(), k, |k| samples[k].row);
            let sample = samples[k];
            let DualCoordinate { row, target: y, weight: s, dual: old, step_size, .. } = sample;
            let z = x.compute_score(row as usize, correlations, &state.shrinkage)
                + (intercept + rho * dual_sum);
            let new = loss.take_dual_step(y, z, old, step_size);
            if new != old {
                x.add_scaled_row(row as usize, s * (new - old), correlations);
                dual_sum += s * (new - old);
                totals.gap += s * loss.compute_gap(y, z, old);
                totals.squared_slopes +=
                    pieces.map_or(0.0, |pieces| pieces.compute_slope(y, z, old).powi(2));
                totals.n_updated += 1;
                totals.added_magnitude += s * (new - old).abs();
            } else if loss.can_fix_dual(y, old, [z - margin, z + margin]) {
                continue;
            }
            // Samples that are not shrunk are swapped to the front.
            samples[k] = samples[totals.n_retained];
            samples[totals.n_retained] = DualCoordinate { dual: new, ..sample };
            totals.n_retained += 1;
        }
        state.dual_sum = dual_sum;
    }
}

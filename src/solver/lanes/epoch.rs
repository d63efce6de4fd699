//! One epoch of dual coordinate descent in lanes. One read of a row serves every lane:
//!
//! ```text
//! u ← clip( u + (y − z − γu) / (γ + s·(q/α + ρ)) ),      q = Σ x_j²/l2_j
//! ```
//!
//! The sum in `q` is over the features whose coefficient is non-zero, or could be after a step.
//! The intercept's constraint `Σ s·u = 0` has an augmented Lagrangian of weight `ρ`, as in the
//! scalar solver.
//! Invariant: a lane whose weight `s` is 0 takes no step, so no fold is trained on its test rows.

use super::point::{LanePoint, with_penalty_kind};
use super::state::LaneState;
use crate::linalg::lanes::Lanes;
use crate::linalg::simd::Simd;
use crate::penalty::in_lanes::{LaneCoefficient, RIDGE};
use crate::settings::SHRINKING_MARGIN_STEPS;
use crate::solver::epochs::choose_intercept_curvature_ratio;

/// A row stays active within this many smoothing widths of where its dual would move. It is large
/// because scores change greatly between grid points.
pub(super) const MAX_SHRINKING_MARGIN: f32 = 0.5;
/// The maximum number of consecutive active rows that are visited in order, for cache locality.
const MAX_RUN_LENGTH: usize = 16;
/// Marks an entry of `active` for removal at the end of the epoch.
const SHRUNK: u32 = u32::MAX;

/// Sums over the steps of an epoch that moved a dual.
struct StepSums {
    /// Of each row's contribution to the gap, before its step.
    gap: Lanes,
    count: Lanes,
    squared_steps: Lanes,
    /// Of `q`.
    squared_norms: Lanes,
    /// Of `s`.
    weights: Lanes,
}

impl LaneState {
    pub(super) fn compute_rho(&self, point: &LanePoint) -> Lanes {
        let fraction = choose_intercept_curvature_ratio(self.active.len() as f64) as f32;
        let curvature =
            self.inverse_weight * point.gamma + self.mean_squared_norm * point.inverse_alpha;
        curvature * if point.has_intercept { fraction } else { 0.0 }
    }

    /// Estimates how far a score may still move: a few steps of the current RMS size, limited by
    /// [`MAX_SHRINKING_MARGIN`].
    fn compute_shrinking_margin(&self, point: &LanePoint) -> Lanes {
        let score_per_dual =
            self.mean_squared_norm * point.inverse_alpha / self.inverse_weight + point.gamma;
        (self.rms_step * score_per_dual * SHRINKING_MARGIN_STEPS as f32)
            .clip(Lanes::ZERO, Lanes::splat(MAX_SHRINKING_MARGIN * point.smoothing_width))
    }

    /// Takes one step for each active row. Returns the sum of their contributions to the gap, each
    /// measured before its step.
    pub fn run_epoch(
        &mut self,
        point: LanePoint,
        rng: &mut fastrand::Rng,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Lanes {
        let rho = self.compute_rho(&point);
        let count = self.active.len();
        // Runs of consecutive rows are shuffled. A random offset varies their boundaries.
        let run_length = (count >> 10).clamp(1, MAX_RUN_LENGTH);
        let offset = rng.usize(..run_length);
        let get_run_bounds =
            |k: usize| [k, k + 1].map(|k| (k * run_length).saturating_sub(offset).min(count));
        let mut runs: Vec<_> =
            (0..(count + offset).div_ceil(run_length)).map(get_run_bounds).collect();
        rng.shuffle(&mut runs);
        point.matrix.record_pass(2 * count);
        let sums = with_penalty_kind!(point, simd, KIND => self.update_duals::<KIND, _>(simd, point, rho, &runs, is_cancelled));
        self.active.retain(|&row| row != SHRUNK);
        self.intercepts = self.intercepts + rho * self.dual_sum;
        self.update_means(&sums);
        sums.gap
    }

    /// The old means count as one more step, which keeps them defined in a lane where nothing
    /// moved.
    fn update_means(&mut self, sums: &StepSums) {
        let count = sums.count + 1.0;
        let squared_steps = sums.squared_steps + self.rms_step * self.rms_step * 0.1;
        self.rms_step = (squared_steps / count).sqrt();
        self.mean_squared_norm = (sums.squared_norms + self.mean_squared_norm) / count;
        self.inverse_weight = count / (sums.weights + Lanes::splat(1.0) / self.inverse_weight);
    }

    /// Takes the steps. Each of the `runs` is the start and the end of a range of `active`.
    #[inline(always)]
    fn update_duals<const KIND: u8, S: Simd>(
        &mut self,
        simd: S,
        point: LanePoint,
        rho: Lanes,
        runs: &[[usize; 2]],
        is_cancelled: &dyn Fn() -> bool,
    ) -> StepSums {
        let margin = self.compute_shrinking_margin(&point).with_simd(simd);
        let active = &mut self.active[..];
        let duals = &mut self.duals[..];
        let v = &mut self.correlations[..];
        let rho = rho.with_simd(simd);
        let intercepts = self.intercepts.with_simd(simd);
        let zero = Lanes::ZERO.with_simd(simd);
        let max_expected_step = self.rms_step.with_simd(simd) * 2.0;
        let one = zero.splat_like(1.0);
        // In the order of the fields of `StepSums`.
        let mut totals = [zero; 5];
        let mut dual_sum = self.dual_sum.with_simd(simd);
        for (r, &[start, end]) in runs.iter().enumerate() {
            if r % 1024 == 0 && is_cancelled() {
                break;
            }
            let [next_start, next_end] = runs.get(r + 1).copied().unwrap_or_default();
            for k in start..end {
                // The next run is elsewhere in memory, so one of its rows is prefetched at each
                // step.
                if next_start + k - start < next_end {
                    let row = active[next_start + k - start] as usize;
                    point
                        .matrix
                        .prefetch_row(row, [&duals[row], &point.weights[row], &point.targets[row]]);
                }
                let i = active[k] as usize;
                let y = point.targets[i].with_simd(simd);
                let s = point.weights[i].with_simd(simd);
                let old_dual = duals[i].with_simd(simd);
                // A step moves `v_j` by up to about this times `|x_j|`.
                let step_bound = s * max_expected_step;
                let [score, squared_norm] = point.matrix.sum_row_products(
                    simd,
                    i,
                    v,
                    #[inline(always)]
                    |j, v, x| {
                        let LaneCoefficient { coef, threshold, inverse_l2, .. } =
                            point.penalty.compute_coefficient::<KIND, S>(simd, j, v);
                        if KIND == RIDGE {
                            return [coef, x];
                        }
                        [
                            coef,
                            (inverse_l2 * x)
                                .mask_greater(v.abs().add_product(step_bound, x.abs()), threshold),
                        ]
                    },
                );
                let z = score * point.inverse_alpha + (intercepts + rho * dual_sum);
                let new_dual = point.loss.take_dual_step([
                    y,
                    z,
                    old_dual,
                    s * (squared_norm * point.inverse_alpha + rho),
                ]);
                let new_dual = new_dual.mask_greater(s, zero);
                let change = s * (new_dual - old_dual);
                if change.get_nonzero_mask() != 0 {
                    point.matrix.add_scaled_row(simd, i, change, v);
                    duals[i] = new_dual.to_portable();
                    dual_sum = dual_sum + change;
                    let moved = one.mask_greater(change.abs(), zero);
                    let squared = (new_dual - old_dual) * (new_dual - old_dual);
                    let terms = [
                        s * point.loss.compute_gap([y, z, old_dual]),
                        moved,
                        squared,
                        moved * squared_norm,
                        moved * s,
                    ];
                    for (total, term) in totals.iter_mut().zip(terms) {
                        *total = *total + term;
                    }
                } else if point.loss.can_fix_dual([y, z, old_dual, s, margin]) {
                    active[k] = SHRUNK;
                }
            }
        }
        self.dual_sum = dual_sum.to_portable();
        let [gap, count, squared_steps, squared_norms, weights] = totals.map(Lanes::to_portable);
        StepSums { gap, count, squared_steps, squared_norms, weights }
    }
}

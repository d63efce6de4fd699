//! A pass over every row, shrunk or not, for each lane's scores and for the rows' contribution to
//! its gap:
//!
//! ```text
//! Σ s_i·gap(y_i, z_i, u_i)  +  ρ·(Σ s_i·u_i)²/2
//! ```
//!
//! Invariant: it changes no dual. The last term only estimates the decrease from optimizing the
//! intercept, so this is not a certificate.

use rayon::prelude::*;

use super::epoch::MAX_SHRINKING_MARGIN;
use super::point::{LanePoint, with_penalty_kind};
use super::state::LaneState;
use crate::linalg::lanes::{LANE_COUNT, Lanes};
use crate::linalg::parallel;

/// The number of terms that are summed in single precision before the sum is accumulated in double.
const ROWS_PER_SUM: usize = 256;

/// The result of a pass over every row, for each lane.
pub struct LaneMeasurement {
    /// For each row of the layout.
    pub scores: Vec<Lanes>,
    pub gaps: [f64; LANE_COUNT],
    /// The mean loss of the training rows.
    pub losses: [f64; LANE_COUNT],
    /// The objective, with the L1 term counted half. It only scales the tolerance.
    pub objectives: [f64; LANE_COUNT],
}

pub struct FullPass {
    pub measurement: LaneMeasurement,
    /// The rows that should be active.
    pub active: Vec<u32>,
}

/// The partial result of a full pass, for a range of rows.
struct ChunkSums {
    gaps: [f64; LANE_COUNT],
    losses: [f64; LANE_COUNT],
    objectives: [f64; LANE_COUNT],
    active: Vec<u32>,
}

impl LaneState {
    /// Evaluates every row, and recomputes the active set.
    pub fn measure_and_unshrink(&mut self, point: LanePoint) -> LaneMeasurement {
        let FullPass { measurement, active } = self.evaluate_all_rows(point);
        self.active = active;
        measurement
    }

    /// Evaluates every row without changing the state. Idle threads share the pass.
    pub fn evaluate_all_rows(&self, point: LanePoint) -> FullPass {
        let row_count = self.duals.len();
        point.matrix.record_pass(row_count);
        let mut scores = vec![Lanes::ZERO; row_count];
        let chunk_length = parallel::split_range(row_count, point.matrix.entry_count())[0].len();
        let evaluate = |(k, scores): (usize, &mut [Lanes])| {
            self.evaluate_chunk(point, k * chunk_length, scores)
        };
        let chunks: Vec<ChunkSums> = match chunk_length < row_count {
            true => scores.par_chunks_mut(chunk_length).enumerate().map(evaluate).collect(),
            false => vec![evaluate((0, &mut scores))],
        };
        let sum_chunks = |get_field: fn(&ChunkSums) -> [f64; LANE_COUNT]| -> [f64; LANE_COUNT] {
            std::array::from_fn(|lane| chunks.iter().map(|chunk| get_field(chunk)[lane]).sum())
        };
        let mut gaps = sum_chunks(|chunk| chunk.gaps);
        // The decrease from optimizing the intercept, if its curvature were `1/ρ`.
        add_lanes(&mut gaps, self.compute_rho(&point) * self.dual_sum * self.dual_sum * 0.5);
        let losses = sum_chunks(|chunk| chunk.losses);
        let objectives = sum_chunks(|chunk| chunk.objectives);
        let active = Vec::from_iter(chunks.iter().map(|chunk| &chunk.active[..])).concat();
        FullPass { measurement: LaneMeasurement { scores, gaps, losses, objectives }, active }
    }

    /// Writes the `scores` of the rows from `start` on.
    fn evaluate_chunk(&self, point: LanePoint, start: usize, scores: &mut [Lanes]) -> ChunkSums {
        let end = start + scores.len();
        let mut gaps = [0.0; LANE_COUNT];
        let mut active = vec![0; scores.len()];
        let mut active_count = 0;
        let margin = Lanes::splat(MAX_SHRINKING_MARGIN * point.smoothing_width);
        let mut losses = [0.0; LANE_COUNT];
        let mut objectives = [0.0; LANE_COUNT];
        with_penalty_kind!(point, simd, KIND => for first in (start..end).step_by(ROWS_PER_SUM) {
            let mut gap = Lanes::ZERO.with_simd(simd);
            let mut loss = gap;
            // At the optimum, `Σ s·u·z = α‖w‖² + β‖w‖₁`.
            let mut penalty = gap;
            for i in first..end.min(first + ROWS_PER_SUM) {
                let [score] = point.matrix.sum_row_products(simd, i, &self.correlations, #[inline(always)] |j, v, _| {
                    [point.penalty.compute_coefficient::<KIND, _>(simd, j, v).coef]
                });
                let z = score * point.inverse_alpha + self.intercepts.with_simd(simd);
                let y = point.targets[i].with_simd(simd);
                let s = point.weights[i].with_simd(simd);
                let u = self.duals[i].with_simd(simd);
                scores[i - start] = z.to_portable();
                gap = gap + s * point.loss.compute_gap([y, z, u]);
                loss = loss + s * point.loss.compute_value([y, z]);
                penalty = penalty + s * u * score;
                // Branch-free: the index is always written, and retained only if the count
                // advances.
                active[active_count] = i as u32;
                active_count += usize::from(!point.loss.can_fix_dual([y, z, u, s, margin.with_simd(simd)]));
            }
            add_lanes(&mut gaps, gap.to_portable());
            add_lanes(&mut losses, loss.to_portable());
            add_lanes(&mut objectives, (loss + penalty * (0.5 * point.inverse_alpha)).to_portable());
        });
        active.truncate(active_count);
        ChunkSums { gaps, losses, objectives, active }
    }
}

fn add_lanes(totals: &mut [f64; LANE_COUNT], terms: Lanes) {
    totals.iter_mut().zip(terms.0).for_each(|(total, term)| *total += f64::from(term));
}

//! Extrapolation in lanes, as in the scalar solver. With `d = u − u_earlier` on the free duals,
//!
//! ```text
//! u ← u + t·d,      t = min(1, slope along d / curvature along d)      in each lane
//! ```
//!
//! Invariant: the curvature used is an upper bound over the whole step, so no dual objective
//! decreases.

use super::point::{LanePoint, with_penalty_kind};
use super::state::LaneState;
use crate::linalg::lanes::Lanes;
use crate::penalty::in_lanes::LaneCoefficient;

impl LaneState {
    /// Moves the duals further along the direction from `earlier_duals` to the current duals.
    pub fn extrapolate(&mut self, point: LanePoint, earlier_duals: &[Lanes]) {
        let Some(loss) = point.loss.as_quadratic_dual() else { return };
        // The change in the correlations over a full step.
        let mut correlation_change = vec![Lanes::ZERO; self.correlations.len()];
        let mut directions = Vec::new();
        let rho = self.compute_rho(&point);
        with_penalty_kind!(point, simd, KIND => {
            let zero = Lanes::ZERO.with_simd(simd);
            let intercepts = (self.intercepts + rho * self.dual_sum).with_simd(simd);
            let mut slope = zero;
            let mut curvature = zero;
            let mut dual_sum_change = zero;
            for i in self.active.iter().map(|&i| i as usize) {
                let y = point.targets[i].with_simd(simd);
                let s = point.weights[i].with_simd(simd);
                let u = self.duals[i].with_simd(simd);
                // A dual is excluded if a full step would take it to a bound or across 0.
                let direction = u - earlier_duals[i].with_simd(simd);
                let end = u + u - earlier_duals[i].with_simd(simd);
                let [lower, upper] = loss.get_dual_bounds(y);
                let direction = direction.mask_greater(end, lower).mask_greater(upper, end).mask_greater(u * end, zero);
                if direction.get_nonzero_mask() != 0 {
                    point.matrix.add_scaled_row(simd, i, s * direction, &mut correlation_change);
                    let epsilon_term = ((u + direction).abs() - u.abs()) * loss.epsilon;
                    slope = slope + s * (direction * (y - intercepts - u * point.gamma) - epsilon_term);
                    curvature = curvature + s * direction * direction * point.gamma;
                    dual_sum_change = dual_sum_change + s * direction;
                    directions.push((i, direction.to_portable()));
                }
            }
            let mut penalty_slope = zero;
            let mut penalty_curvature = zero;
            for (j, (v, correlation_change)) in self.correlations.iter().zip(&correlation_change).enumerate() {
                let v = v.with_simd(simd);
                let correlation_change = correlation_change.with_simd(simd);
                let LaneCoefficient { coef, threshold, inverse_l2, .. } = point.penalty.compute_coefficient::<KIND, _>(simd, j, v);
                // A feature adds curvature if it is past its threshold at either end of the step.
                let max_dual_norm = v.abs().clip((v + correlation_change).abs(), zero.splat_like(f32::MAX));
                penalty_slope = penalty_slope.add_product(correlation_change, coef);
                penalty_curvature = penalty_curvature + (inverse_l2 * correlation_change * correlation_change).mask_greater(max_dual_norm, threshold);
            }
            let curvature = curvature + penalty_curvature * point.inverse_alpha + rho.with_simd(simd) * dual_sum_change * dual_sum_change;
            let step_length = (slope - penalty_slope * point.inverse_alpha) / (curvature + f32::MIN_POSITIVE);
            let step_length = step_length.clip(zero, zero.splat_like(1.0));
            for &(i, direction) in &directions {
                self.duals[i] = self.duals[i].with_simd(simd).add_product(step_length, direction.with_simd(simd)).to_portable();
            }
            for (v, correlation_change) in self.correlations.iter_mut().zip(&correlation_change) {
                *v = v.with_simd(simd).add_product(step_length, correlation_change.with_simd(simd)).to_portable();
            }
            self.dual_sum = self.dual_sum + (step_length * dual_sum_change).to_portable();
        });
        point.matrix.record_pass(directions.len());
    }
}

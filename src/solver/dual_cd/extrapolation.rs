//! Extrapolation of the duals when epochs converge slowly along one direction. With
//! `d = u − u_earlier`,
//!
//! ```text
//! u ← u + t·d,      t = min(1, slope along d / curvature along d)
//! ```
//!
//! Invariant: the curvature is an upper bound over the full step, so the dual objective never
//! decreases. The correlations of `d` are computed from the rows and never extrapolated, because
//! the certificate depends on them and extrapolation amplifies rounding error.

use super::state::{DualCdState, DualCoordinate};
use crate::linalg::vector::{add_scaled, clip, sum};
use crate::loss::{Loss, SampleLoss};

/// If the curvature diverges at a bound, a dual's distance from that bound may change by at most
/// this factor. A single dual nearer to its bound would shorten the step of all duals.
const MAX_CURVATURE_RATIO: f64 = 2.0;

/// One sample's term of the dual objective, on the segment from its dual to an endpoint.
struct DualSegment {
    slope: f64,
    max_curvature: f64,
}

impl DualSegment {
    /// The slope is for a score equal to `intercept`. Returns `None` if the segment to `end`
    /// reaches a bound or a kink, or its curvature varies by [`MAX_CURVATURE_RATIO`] or more.
    fn new(loss: Loss, sample: &DualCoordinate, intercept: f64, end: f64) -> Option<Self> {
        let DualCoordinate { target, dual, .. } = *sample;
        if let Some(pieces) = loss.as_quadratic_dual() {
            let crosses_kink = pieces.has_kink() && dual * end <= 0.0;
            return (loss.is_free(target, end) && !crosses_kink).then(|| Self {
                slope: pieces.compute_slope(target, intercept, dual),
                max_curvature: loss.gamma(),
            });
        }
        let [start_curvature, end_curvature] =
            [dual, end].map(|dual| loss.compute_curvature(target, dual));
        (loss.clip_dual(target, end) == end
            && MAX_CURVATURE_RATIO * start_curvature.min(end_curvature)
                > start_curvature.max(end_curvature))
        .then(|| Self {
            slope: loss.compute_dual_slope(target, intercept, dual),
            max_curvature: start_curvature.min(end_curvature).recip(),
        })
    }
}

impl DualCdState<'_> {
    /// Extrapolates away from `earlier_duals`, given in the order of the active samples.
    pub fn extrapolate(&mut self, earlier_duals: Vec<f64>) {
        let regularization = self.regularization;
        let intercept = self.intercept + self.rho * self.dual_sum;
        let mut direction = earlier_duals;
        let mut rows = Vec::new();
        let mut factors = Vec::new();
        let mut slope = 0.0;
        let mut curvature = 0.0;
        let mut dual_sum_change = 0.0;
        for sample in &self.samples {
            let change = &mut direction[sample.active_index as usize];
            *change = sample.dual - *change;
            let Some(segment) =
                DualSegment::new(self.loss, sample, intercept, sample.dual + *change)
            else {
                *change = 0.0;
                continue;
            };
            let factor = sample.weight * *change;
            rows.push(sample.row);
            factors.push(factor);
            slope += factor * segment.slope;
            curvature += factor * *change * segment.max_curvature;
            dual_sum_change += factor;
        }
        let mut correlation_change = vec![0.0; self.correlations.len()];
        let work = self.source.add_rows(&rows, &factors, &mut correlation_change);

        let feature_vectors =
            [&self.correlations, &correlation_change, &self.penalty.l1, &self.penalty.l2]
                .map(|v| &v[..]);
        slope -= sum(feature_vectors, move |[v, correlation_change, l1, l2]| {
            correlation_change * regularization.compute_optimal_coef(v, l1, l2)
        });
        let feature_curvature = sum(feature_vectors, move |[v, correlation_change, l1, l2]| {
            let is_nonzero = |v: f64| regularization.exceeds_threshold(v, l1);
            if is_nonzero(v) | is_nonzero(v + correlation_change) {
                correlation_change * correlation_change / l2
            } else {
                0.0
            }
        });
        curvature +=
            feature_curvature / regularization.alpha + self.rho * dual_sum_change * dual_sum_change;

        let step_length = clip(slope / curvature, 0.0, 1.0);
        self.samples.iter_mut().for_each(|sample| {
            sample.dual += step_length * direction[sample.active_index as usize]
        });
        add_scaled(&mut self.correlations, step_length, &correlation_change);
        self.dual_sum += step_length * dual_sum_change;
        self.work += (work + 4 * correlation_change.len() + 10 * direction.len()) as f64;
        self.rows_added += rows.len();
    }
}

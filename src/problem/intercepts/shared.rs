//! The optimal shared intercept for given scores `z`: a root of
//!
//! ```text
//! g(b) = Σ_i s_i·optimal_dual(y_i, z_i + b)
//! ```
//!
//! Invariant: `g` is non-increasing in `b` and in every score. Its roots form an interval, which is
//! one point unless no sample is free there.

use std::cell::Cell;

use super::Samples;
use crate::linalg::root::find_decreasing_root;
use crate::linalg::vector::{SUM_ERROR, sum, update};
use crate::loss::{SampleLoss, with_loss};

/// The number of samples whose duals are computed at a time, so that they stay in the cache.
const CHUNK_LEN: usize = 1024;

/// Weighted sums over the samples' optimal duals `u` at one intercept.
#[derive(Clone, Copy)]
struct DualSums {
    intercept: f64,
    /// `g`, and the magnitude of its slope.
    value: f64,
    curvature: f64,
    /// The rounding error of `g`.
    tolerance: f64,
    slack: f64,
}

/// `g` for some samples and their scores.
pub struct InterceptEquation<'a> {
    pub samples: &'a Samples,
    pub scores: &'a [f64],
}

impl InterceptEquation<'_> {
    fn compute_sums(&self, b: f64) -> DualSums {
        let Samples { targets, weights, loss, .. } = self.samples;
        let mut buffer = vec![0.0; targets.len().min(CHUNK_LEN)];
        let mut chunk_sums: [Vec<f64>; 4] = Default::default();
        let chunks = targets.chunks(CHUNK_LEN).zip(self.scores.chunks(CHUNK_LEN));
        for ((y, z), s) in chunks.zip(weights.chunks(CHUNK_LEN)) {
            let duals = &mut buffer[..y.len()];
            let sums = with_loss!(*loss, loss => {
                update(duals, [y, z], #[inline(always)] move |_, [y, z]| loss.compute_optimal_dual(y, z + b));
                [
                    sum([duals, s], |[u, s]| s * u),
                    sum([y, duals, s], #[inline(always)] move |[y, u, s]| s * loss.compute_curvature(y, u)),
                    sum([duals, s], |[u, s]| s * u.abs()),
                    sum([y, duals, s], #[inline(always)] move |[y, u, s]| s * loss.compute_dual_slack(y, u)),
                ]
            });
            chunk_sums.iter_mut().zip(sums).for_each(|(all, sum)| all.push(sum));
        }
        let [value, curvature, magnitude, slack] = chunk_sums.map(|sums| sum([&sums], |[x]| x));
        let tolerance = SUM_ERROR * (self.samples.get_fixed_abs_sum() + magnitude).max(SUM_ERROR);
        let value = self.samples.get_fixed_dual_sum() + value;
        DualSums { intercept: b, value, curvature, tolerance, slack }
    }

    /// The sums at the `b` in `bracket` at which `g(b) = level`.
    fn find_crossing(
        &self,
        level: f64,
        bracket: [f64; 2],
        start: DualSums,
        tolerance: f64,
    ) -> DualSums {
        let latest = Cell::new(start);
        let get_sums = |b: f64| {
            if latest.get().intercept != b {
                latest.set(self.compute_sums(b));
            }
            latest.get()
        };
        let evaluate = |b: f64| {
            let sums = get_sums(b);
            (sums.value - level, -sums.curvature)
        };
        get_sums(find_decreasing_root(&evaluate, bracket, start.intercept, tolerance))
    }

    /// An interval outside which `g` is constant or, for unbounded duals, has no root.
    pub fn compute_bracket(&self) -> [f64; 2] {
        let residuals = self.samples.targets.iter().zip(self.scores).map(|(y, z)| y - z);
        let (lower, upper) =
            residuals.fold((0.0, 0.0), |(lower, upper), r| (r.min(lower), r.max(upper)));
        let margin =
            2.0 * self.samples.loss.saturation_distance().max(self.samples.loss.smoothing_width());
        [lower - margin, upper + margin]
    }

    /// The smallest and the largest root, each clipped to `bracket`.
    pub fn find_root_interval(&self, bracket: [f64; 2], start: f64) -> [f64; 2] {
        let start = self.compute_sums(start);
        let root = self.find_crossing(0.0, bracket, start, 0.5 * start.tolerance);
        let tolerance = start.tolerance.max(root.tolerance);
        // With a free sample, `g` is strictly decreasing here and the root is unique.
        if root.slack > 4.0 * tolerance {
            return [root.intercept; 2];
        }
        [1.0, -1.0].map(|side| {
            self.find_crossing(2.0 * side * tolerance, bracket, root, tolerance).intercept
        })
    }

    /// The midpoint of the interval of roots.
    pub fn find_optimum(&self, start: f64) -> f64 {
        let [lower, upper] = self.find_root_interval(self.compute_bracket(), start);
        0.5 * (lower + upper)
    }

    /// A lower (`side` −1) or upper (`side` 1) bound on every root, allowing for rounding error.
    pub fn compute_root_bound(&self, side: f64, start: f64) -> f64 {
        let bracket = self.compute_bracket();
        let start = self.compute_sums(start);
        let find_outer_crossing =
            |tolerance: f64| self.find_crossing(-2.0 * side * tolerance, bracket, start, tolerance);
        let mut root = find_outer_crossing(2.0 * SUM_ERROR);
        if !self.samples.loss.has_bounded_dual() {
            root = find_outer_crossing(2.0 * (SUM_ERROR + root.tolerance));
        }
        let root = root.intercept;
        if root <= bracket[0] || root >= bracket[1] {
            side * f64::INFINITY
        } else {
            root + side * SUM_ERROR * root.abs()
        }
    }
}

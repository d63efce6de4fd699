//! The samples of a problem, and the equality constraint that an intercept imposes on their duals:
//!
//! ```text
//! Σ_i s_i u_i = 0
//! ```
//!
//! Invariant: [`Samples::project_duals`] keeps every dual within its bounds.

use crate::linalg::vector::{SUM_ERROR, clip, dot, find_indices, gather, sum, update};
use crate::loss::{Loss, SampleLoss, with_loss};

#[derive(Clone, Debug)]
pub struct Samples {
    pub loss: Loss,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    /// `Σ s·u` and `Σ s·|u|` over the samples that were removed with their duals fixed.
    pub fixed_sums: [f64; 2],
}

impl Samples {
    pub fn len(&self) -> usize {
        self.targets.len()
    }

    /// The samples at the sorted `indices`, without any contribution from the others.
    pub fn select(&self, indices: &[u32]) -> Self {
        if indices.len() == self.len() {
            return Self { fixed_sums: [0.0; 2], ..self.clone() };
        }
        let targets = gather(&self.targets, indices);
        let weights = gather(&self.weights, indices);
        Self { loss: self.loss, targets, weights, fixed_sums: [0.0; 2] }
    }

    /// The samples at `indices`, with all others fixed at their `duals`.
    pub fn select_and_fix_others(&self, indices: &[u32], duals: &[f64]) -> Self {
        let mut subset = self.select(indices);
        let subset_duals = gather(duals, indices);
        // `abs_sum` includes the selected samples, since the subtraction carries their rounding
        // error.
        let abs_sum = if indices.len() < self.len() {
            self.sum_abs_duals(duals)
        } else {
            self.get_fixed_abs_sum()
        };
        subset.fixed_sums = [self.sum_duals(duals) - subset.sum_duals(&subset_duals), abs_sum];
        subset
    }

    /// `Σ s·u` over the removed samples.
    #[inline]
    pub(super) fn get_fixed_dual_sum(&self) -> f64 {
        self.fixed_sums[0]
    }

    /// `Σ s·|u|` over the removed samples.
    #[inline]
    pub(super) fn get_fixed_abs_sum(&self) -> f64 {
        self.fixed_sums[1]
    }

    /// `Σ s·u`.
    pub fn sum_duals(&self, duals: &[f64]) -> f64 {
        self.get_fixed_dual_sum() + dot(&self.weights, duals)
    }

    /// `Σ s·|u|`.
    fn sum_abs_duals(&self, duals: &[f64]) -> f64 {
        self.get_fixed_abs_sum() + sum([&self.weights, duals], |[s, u]| s * u.abs())
    }

    /// A bound on the rounding error of `Σ s·u`.
    pub fn compute_dual_sum_tolerance(&self, duals: &[f64]) -> f64 {
        SUM_ERROR * self.sum_abs_duals(duals)
    }

    /// `Σ s·a·b`: the inner product in which the dual objective is `γ`-strongly concave.
    pub fn weighted_dot(&self, a: &[f64], b: &[f64]) -> f64 {
        sum([a, b, &self.weights], |[a, b, s]| s * a * b)
    }

    /// The negative loss gradient at `scores` plus `intercept`.
    pub fn compute_optimal_duals(&self, scores: &[f64], intercept: f64) -> Vec<f64> {
        let mut duals = scores.to_vec();
        with_loss!(self.loss, loss => {
            update(&mut duals, [&self.targets], move |z, [y]| loss.compute_optimal_dual(y, z + intercept))
        });
        duals
    }

    /// The duals of a non-smooth loss at the optimal `intercept`. A sample at a kink has an
    /// interval of subgradients, and all such samples take the same fraction of their interval so
    /// that the equality holds.
    pub fn compute_subgradient_duals(&self, scores: &[f64], intercept: f64) -> Vec<f64> {
        let rounding_error = SUM_ERROR * (1.0 + intercept.abs());
        let [mut low, high] = [rounding_error, -rounding_error]
            .map(|shift| self.compute_optimal_duals(scores, intercept + shift));
        let min_sum = self.sum_duals(&low);
        let max_sum = self.sum_duals(&high);
        let fraction = clip(min_sum / (min_sum - max_sum), 0.0, 1.0);
        update(&mut low, [&high], move |low, [high]| low + fraction * (high - low));
        low
    }

    /// `Σ s·loss`.
    pub fn compute_mean_loss(&self, score: impl Fn(usize) -> f64) -> f64 {
        let scores: Vec<f64> = (0..self.len()).map(score).collect();
        sum([&self.targets, &scores, &self.weights], |[y, z, s]| s * self.loss.compute_value(y, z))
    }

    /// The indices of the free `duals`: those strictly between bounds and kinks, where the loss has
    /// curvature.
    pub fn find_free_indices(&self, duals: &[f64]) -> Vec<u32> {
        with_loss!(self.loss, loss => find_indices([&self.targets, duals], move |[y, u]| loss.is_free(y, u)))
    }

    /// Adjusts `duals` to satisfy the equality constraint, and returns whether that succeeded.
    pub fn project_duals(&self, duals: &mut [f64]) -> bool {
        let tolerance = self.compute_dual_sum_tolerance(duals);
        let loss = self.loss;
        let dual_sum = self.sum_duals(duals);
        let sign = dual_sum.signum();
        let mut remaining = dual_sum.abs();
        if remaining <= tolerance {
            return true;
        }
        // Changing a free dual increases the gap only to second order, so those are adjusted first.
        // Then the class with the larger dual sum is scaled down, and last the other class is
        // increased.
        with_loss!(loss, loss => self.reduce_dual_sum(duals, sign, &mut remaining, move |y, u| loss.compute_dual_slack(y, u)));
        if remaining > tolerance {
            self.reduce_dual_sum(duals, sign, &mut remaining, move |_, u| (sign * u).max(0.0));
        }
        if remaining > tolerance {
            let bound_index = usize::from(sign < 0.0);
            // An unbounded dual may change by 2, about the magnitude of the null model's duals.
            let max_change =
                move |y, u: f64| (u - loss.get_dual_bounds(y)[bound_index]).abs().min(2.0);
            self.reduce_dual_sum(duals, sign, &mut remaining, max_change);
        }
        remaining <= tolerance
    }

    /// Reduces `|Σ s·u|` by up to `remaining`. Each dual changes in proportion to its limit
    /// `max_change(y, u)`.
    #[inline]
    fn reduce_dual_sum(
        &self,
        duals: &mut [f64],
        sign: f64,
        remaining: &mut f64,
        max_change: impl Fn(f64, f64) -> f64 + Copy,
    ) {
        let total =
            sum([&self.targets, duals, &self.weights], move |[y, u, s]| s * max_change(y, u));
        if total > 0.0 {
            let bounds = [-1.0, 1.0].map(|y| self.loss.get_dual_bounds(y));
            let fraction = sign * (*remaining / total).min(1.0);
            update(duals, [&self.targets], move |u, [y]| {
                let [low, high] = if y > 0.0 { bounds[1] } else { bounds[0] };
                clip(u - fraction * max_change(y, u), low, high)
            });
            *remaining = (*remaining - total).max(0.0);
        }
    }
}

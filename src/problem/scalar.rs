//! A problem in memory with one score for each row, and the statistics of its null model.
//!
//! ```text
//! P(w, b) = Σ_i s_i·loss(y_i, x_i·w + b) + penalty(w)
//! ```
//!
//! The null model is the optimum with every penalized coefficient at 0. Its duals `u⁰` and their
//! correlations `v⁰` give
//!
//! ```text
//! β_max    = max_j |v⁰_j| / l1_j
//! α_max(β) = max_i y_i·(z_i − z̄) / (1 − γ),   z = X·w at α = 1 for v⁰,   z̄ = 0 without intercept
//! ```
//!
//! For regression `α_max` is `max_i |z_i − z̄|` over the standard deviation of `y`.
//! Invariant: the null model is the optimum, for any `α`, exactly when `α_max(β)` is 0.

use std::sync::{Mutex, PoisonError};

use super::correlations::Correlations;
use super::dataset::Dataset;
use super::samples::Samples;
use super::targets::{self, Units};
use crate::error::{Result, ensure};
use crate::linalg::lazy::Lazy;
use crate::linalg::vector::{SUM_ERROR, bound_rounding_error, dot};
use crate::loss::{Loss, SampleLoss};
use crate::penalty::{ElasticNet, Penalty, Regularization};

/// A dataset, a target for each row, and a loss.
#[derive(Debug)]
pub struct Problem<'a> {
    pub(crate) dataset: &'a Dataset<'a>,
    pub(crate) samples: Samples,
    pub(crate) units: Units,
    pub(crate) null_intercept: f64,
    /// If no sample has the label, or all do: the score of every row.
    pub(crate) constant_score: Option<f64>,
    /// Computed on first use, since a single fit may never need it.
    null_statistics: Lazy<NullStatistics>,
    /// Pairs of `(β, α_max(β))`, since both the grid and the solver need them.
    alpha_max_cache: Mutex<Vec<(f64, f64)>>,
}

/// The statistics of the null model, computed in one pass over the matrix.
#[derive(Debug)]
struct NullStatistics {
    correlations: Correlations,
    /// See [`Problem::get_correlation_bounds`].
    correlation_bounds: Vec<f64>,
}

impl<'a> Problem<'a> {
    /// Checks `targets`, one for each row of the matrix. A classifier's targets are ±1.
    pub fn new(dataset: &'a Dataset<'a>, targets: &[f64], loss: Loss) -> Result<Self> {
        ensure!(
            !dataset.is_joint(),
            "Problem::new does not accept a joint dataset; use Problem::joint"
        );
        let _reserved = dataset.reserve_for_problem()?;
        let (samples, units) = targets::build_samples(dataset, targets, loss)?;
        Ok(Self::from_samples(dataset, samples, units))
    }

    pub(super) fn from_samples(dataset: &'a Dataset<'a>, samples: Samples, units: Units) -> Self {
        let mut scores = vec![0.0; samples.len()];
        let null_intercept = dataset.intercepts.fit(&samples, &mut scores, (&mut [], &[]), 0.0);

        Self {
            dataset,
            samples,
            units,
            null_intercept,
            constant_score: None,
            null_statistics: Lazy::default(),
            alpha_max_cache: Mutex::default(),
        }
    }

    pub(super) fn with_constant_score(self, constant_score: Option<f64>) -> Self {
        Self { constant_score, ..self }
    }

    /// Whether an exact Newton step takes well under a millisecond.
    pub(crate) fn is_small(&self) -> bool {
        let sample_count = self.samples.len();
        self.dataset.matrix.estimate_work(sample_count) <= 1 << 16
            && sample_count.min(self.dataset.n_features()) <= 200
    }

    /// The objective, in the caller's units, to which `tol` is relative.
    pub(crate) fn get_reference_objective(&self) -> f64 {
        self.units.tolerance_scale * self.units.objective_scale
    }

    #[inline]
    fn get_null_statistics(&self) -> &NullStatistics {
        self.null_statistics.get_or_compute(|| {
            let Self { dataset, samples, .. } = self;
            let duals = match self.constant_score {
                Some(_) => vec![0.0; samples.len()],
                None => dataset.intercepts.compute_null_duals(samples, self.null_intercept),
            };
            let (mut values, correlation_bounds) =
                compute_correlations_and_bounds(dataset, samples, &duals);
            dataset.zero_negligible_correlations(&mut values);
            NullStatistics {
                correlations: Correlations::from_values(dataset, duals, values),
                correlation_bounds,
            }
        })
    }

    /// Computes the statistics of the null model now. Fails if the memory cannot be reserved.
    pub(crate) fn load_null_statistics(&self) -> Result<()> {
        let _reserved = self.dataset.reserve_for_problem()?;
        self.get_null_statistics();
        Ok(())
    }

    /// The null model's duals and their correlations.
    pub(crate) fn get_null_correlations(&self) -> &Correlations {
        &self.get_null_statistics().correlations
    }

    /// For each feature, an upper bound on `|v_j|` over all duals within their bounds.
    pub(crate) fn get_correlation_bounds(&self) -> &[f64] {
        &self.get_null_statistics().correlation_bounds
    }

    /// The smallest `β` at which every penalized weight is 0 (a scale, if some have no L1 term).
    pub fn beta_max(&self) -> f64 {
        self.dataset.penalty.compute_beta_max(&self.get_null_correlations().values)
    }

    /// The smallest `α` at which every dual is at its upper bound (a scale, with an intercept or
    /// any loss but the smoothed hinge).
    pub fn alpha_max(&self, beta: f64) -> f64 {
        let lock_cache = || self.alpha_max_cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, alpha_max)) =
            lock_cache().iter().find(|&&(cached_beta, _)| cached_beta == beta)
        {
            return alpha_max;
        }
        let alpha_max = self.compute_alpha_max(&self.dataset.penalty, beta);
        lock_cache().push((beta, alpha_max));
        alpha_max
    }

    pub(super) fn compute_alpha_max(&self, penalty: &ElasticNet, beta: f64) -> f64 {
        let Dataset { matrix, rows, intercepts, .. } = self.dataset;
        let mut coefs = penalty.compute_optimal_coefs(
            Regularization { alpha: 1.0, beta },
            &self.get_null_correlations().values,
        );
        if coefs.iter().all(|&w| w == 0.0) {
            return 0.0;
        }
        // In exact arithmetic this is `Σ s·u⁰·z`, which no rounding can make negative.
        let mean_margin = penalty.compute_inner_product(&coefs, &coefs);
        self.dataset.center_scores(&mut coefs);
        let samples = &self.samples;
        let scores = matrix.compute_scores(rows, &coefs);
        let center = if intercepts.is_shared() { dot(&samples.weights, &scores) } else { 0.0 };
        let lower_bound = if samples.loss.is_regression() {
            let duals = &self.get_null_correlations().duals;
            mean_margin / samples.weighted_dot(duals, duals).sqrt().max(1.0)
        } else {
            mean_margin * if samples.loss.has_bounded_dual() { 1.0 } else { 0.25 }
        };
        let max_margin = samples.loss.compute_max_margin(&samples.targets, &scores, center);
        max_margin.max(lower_bound)
            / samples.loss.get_margin_unit(|| targets::compute_target_std_dev(samples))
            / self.units.score_scale
    }

    /// The standard deviation of the targets, in the caller's units.
    pub(crate) fn compute_target_std_dev(&self) -> f64 {
        targets::compute_target_std_dev(&self.samples) * self.units.score_scale
    }

    /// Converts `duals` to the layout and signs of [`Model::duals`](crate::Model::duals).
    pub(crate) fn export_duals(&self, duals: &[f64]) -> Vec<f64> {
        let is_signed = self.samples.loss.is_regression();
        let scatter_duals = || {
            self.dataset
                .scatter_to_rows(duals.iter().map(|&u| if is_signed { u } else { u.abs() }), 0.0)
        };
        self.dataset.arrange_duals_by_class(duals).unwrap_or_else(scatter_duals)
    }
}

/// The correlations of `duals`, and an upper bound on their magnitudes over all duals within their
/// bounds.
fn compute_correlations_and_bounds(
    dataset: &Dataset,
    samples: &Samples,
    duals: &[f64],
) -> (Vec<f64>, Vec<f64>) {
    let row_factors = |i: usize| {
        let [low, high] = samples.loss.get_dual_bounds(samples.targets[i]);
        let s = samples.weights[i];
        [s * duals[i], s * 0.5 * (low + high), s * 0.5 * (high - low), s * duals[i].abs()]
    };
    let terms = |[dual, midpoint, half_width, abs_sum]: [f64; 4], x: f64| {
        [dual * x, midpoint * x, half_width * x.abs(), abs_sum * x.abs()]
    };
    let mut totals = vec![[0.0; 4]; dataset.n_features()];
    dataset.matrix.accumulate_column_sums(&dataset.rows, &mut totals, row_factors, terms);
    let finalize_column = |(j, [v, midpoint, half_width, abs_sum]): (usize, [f64; 4])| {
        let relative_error =
            bound_rounding_error(dataset.get_nonzero_count(j) as usize) + SUM_ERROR;
        // A sum below its rounding error is set to 0, or it would give a meaningless β_max.
        let v = if v.abs() <= 1.5 * relative_error * abs_sum { 0.0 } else { v };
        let bound = if samples.loss.has_bounded_dual() {
            (midpoint.abs() + half_width) * (1.0 + relative_error)
        } else if dataset.get_nonzero_count(j) > 0.0 {
            f64::INFINITY
        } else {
            0.0
        };
        (v, bound)
    };
    totals.into_iter().enumerate().map(finalize_column).unzip()
}

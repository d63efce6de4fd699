//! The scale of the default penalties: `β_max` and `α_max` of the data without its outliers.
//!
//! `β_max` and `α_max` are maxima, so one outlying entry, row or column can raise them without
//! limit, and any fixed fraction of them then sets all other coefficients to 0. So the defaults
//! compute them on a robust version of the problem:
//!
//! ```text
//! a row is excluded        if  ‖x_i − x̄‖ > 6 · (the upper quartile of those distances)
//! a column is scaled down  if  std_dev > 10·r,  to  max(100·r²/std_dev, r)
//!
//! r = the std_dev of the column most correlated with the targets; or the median std_dev, if that
//!     is smaller and a column of about that std_dev has a significant correlation
//! ```
//!
//! Invariant: on data without outliers the results equal `β_max` and `α_max`. Like those, they are
//! equivariant under scaling of X and, except for the significance test, are the same for sample
//! weights as for repeated rows.

use super::quantile::{OutlierRule, compute_quantile};
use super::targets::{clip_outlier_targets, compute_target_std_dev};
use super::{Dataset, Problem, Samples};
use crate::error::Result;
use crate::linalg::vector::{bound_rounding_error, dot, find_indices, gather, sum};
use crate::loss::SampleLoss;
use crate::penalty::ElasticNet;

/// A row is an outlier beyond this multiple of the upper quartile of the distances from the mean.
const OUTLIER_ROW_FACTOR: f64 = 6.0;
/// The maximum number of outlier searches. Extreme outliers mask milder ones by shifting the mean.
const MAX_TRIMMING_PASSES: usize = 3;
/// A column is an outlier beyond this multiple of the reference standard deviation `r`.
const OUTLIER_COLUMN_FACTOR: f64 = 10.0;

/// The rule for the squared distances of rows from their mean.
const fn build_row_rule(factor: f64) -> OutlierRule {
    OutlierRule { fraction: 0.75, factor: factor * factor }
}

/// On a cluster, sums over the rows decide whether to compute the robust scales on a sample. Those
/// tests have slightly lower limits, since a false positive costs only that sample.
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub const CLUSTER_ROW_RULE: OutlierRule = build_row_rule(OUTLIER_ROW_FACTOR - 0.5);
#[cfg_attr(not(feature = "python"), allow(dead_code))]
const CLUSTER_COLUMN_FACTOR: f64 = OUTLIER_COLUMN_FACTOR - 1.0;

/// Whether a column may be an outlier for either choice of `r`. `most_correlated` is the minimum,
/// over the problems, of the standard deviation of the column most correlated with the targets.
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub fn may_have_outlier_columns(
    std_devs: &[f64],
    entry_counts: &[f64],
    most_correlated: f64,
) -> bool {
    let reference = compute_quantile(std_devs, entry_counts, 0.5).min(most_correlated);
    std_devs.iter().any(|&std_dev| std_dev > CLUSTER_COLUMN_FACTOR * reference)
}

impl<'a> Dataset<'a> {
    /// The dataset without its outlier rows, or `None` if it has none.
    pub(crate) fn remove_outlier_rows(&self) -> Result<Option<Dataset<'_>>> {
        let _reserved = self.reserve_for_problem()?;
        let base = self.get_base();
        let mut robust: Option<Dataset> = None;
        for _ in 0..MAX_TRIMMING_PASSES {
            let current = robust.as_ref().unwrap_or(base);
            let Some(inliers) = current.find_inlier_samples() else { break };
            let rows = gather(&current.rows, &inliers);
            let weights = gather(&current.weights, &inliers);
            robust = Some(base.select_rows(rows, &weights));
        }
        robust.map_or(Ok(None), |robust| self.pair_subset(robust, preserves_class_weights))
    }

    /// The indices of the samples that are not outliers, or `None` if there is no outlier.
    fn find_inlier_samples(&self) -> Option<Vec<u32>> {
        // `‖x − x̄‖² = ‖x‖² − 2·x·x̄ + ‖x̄‖²`, with each column in the units of its `l2`.
        let center = |j: usize| self.get_center(j);
        let column = |(j, l2): (usize, &f64)| [center(j) / l2, 1.0 / l2];
        let per_column: Vec<[f64; 2]> = self.penalty.l2.iter().enumerate().map(column).collect();
        let squared_center_norm: f64 =
            per_column.iter().enumerate().map(|(j, [a, _])| a * center(j)).sum();
        let sums = self.matrix.compute_scores_and_norms(&self.rows, &per_column);
        let min_distance = 8.0 * bound_rounding_error(self.n_features()) * squared_center_norm;
        let squared_distance = |&[product, square]: &[f64; 2]| {
            (square - 2.0 * product + squared_center_norm).max(min_distance)
        };
        let distances: Vec<f64> = sums.iter().map(squared_distance).collect();
        // Empty rows carry no information about the typical row norm.
        let nonempty_weight =
            |(&[_, square], s): (&[f64; 2], &f64)| if square > 0.0 { *s } else { 0.0 };
        let weights: Vec<f64> = sums.iter().zip(&self.weights).map(nonempty_weight).collect();
        let limit = build_row_rule(OUTLIER_ROW_FACTOR).find_threshold(&distances, &weights)?;
        Some(find_indices([&distances], move |[distance]| distance <= limit))
    }
}

/// Whether every class retains over half of its weight. The outliers may be exactly a rare class.
fn preserves_class_weights(before: &[f64], after: &[f64]) -> bool {
    before.iter().zip(after).all(|(before, after)| *after > 0.5 * before)
}

/// The robust `β_max` and `α_max` of one problem.
pub struct RobustScale<'a> {
    full_problem: &'a Problem<'a>,
    /// The problem without the outlier rows.
    inlier_problem: Option<Problem<'a>>,
    /// The penalty with the outlier columns scaled down.
    penalty: Option<ElasticNet>,
    /// The standard deviation of real targets, divided by its value after clipping the outliers.
    target_std_dev_ratio: f64,
}

impl<'a> RobustScale<'a> {
    /// `inliers` is the result of [`Dataset::remove_outlier_rows`] for the problem's dataset.
    pub fn new(full_problem: &'a Problem<'a>, inliers: Option<&'a Dataset<'a>>) -> Result<Self> {
        let _reserved = full_problem.dataset.reserve_for_problem()?;
        let inliers = inliers.and_then(|dataset| full_problem.restrict_to(dataset));
        let problem = inliers.as_ref().unwrap_or(full_problem);
        let penalty = rescale_outlier_columns(problem);
        let samples = &problem.samples;
        let target_std_dev_ratio = clip_outlier_targets(samples, 0.0).map_or(1.0, |robust| {
            compute_target_std_dev(samples) / compute_target_std_dev(&robust)
        });
        Ok(Self { full_problem, inlier_problem: inliers, penalty, target_std_dev_ratio })
    }

    /// The problem without outlier rows, and the penalty with outlier columns scaled down.
    fn get_robust_problem(&self) -> (&Problem<'a>, &ElasticNet) {
        let problem = self.inlier_problem.as_ref().unwrap_or(self.full_problem);
        (problem, self.penalty.as_ref().unwrap_or(&problem.dataset.penalty))
    }

    /// The robust `β_max`.
    pub fn compute_beta_max(&self) -> f64 {
        let (problem, penalty) = self.get_robust_problem();
        let robust = penalty.compute_beta_max(&problem.get_null_correlations().values);
        let full = self.full_problem.beta_max();
        if robust > 0.0 { robust.min(full) } else { full }
    }

    /// The robust `α_max(β)`.
    pub fn compute_alpha_max(&self, beta: f64) -> f64 {
        let (problem, penalty) = self.get_robust_problem();
        let has_outliers = self.inlier_problem.is_some() || self.penalty.is_some();
        let robust = if has_outliers { problem.compute_alpha_max(penalty, beta) } else { 0.0 };
        self.target_std_dev_ratio
            * if robust > 0.0 { robust } else { self.full_problem.alpha_max(beta) }
    }
}

impl Problem<'_> {
    /// This problem on `dataset`, a subset of its rows, or `None` if a class would lose most of its
    /// weight.
    pub(crate) fn restrict_to<'b>(&self, dataset: &'b Dataset<'b>) -> Option<Problem<'b>> {
        let Samples { loss, targets, .. } = &self.samples;
        let targets =
            gather(&self.dataset.scatter_to_rows(targets.iter().copied(), 0.0), &dataset.rows);
        let samples = Samples {
            loss: *loss,
            targets,
            weights: dataset.weights.clone(),
            fixed_sums: [0.0; 2],
        };
        let class_weights = |samples: &Samples| {
            let sample_vectors = [&samples.targets[..], &samples.weights];
            [1.0, -1.0]
                .map(|label| sum(sample_vectors, move |[y, s]| if y == label { s } else { 0.0 }))
        };
        let is_binary = !loss.is_regression() && !dataset.is_joint();
        (!is_binary
            || preserves_class_weights(&class_weights(&self.samples), &class_weights(&samples)))
        .then(|| Problem::from_samples(dataset, samples, self.units))
    }
}

/// The problem's penalty with its outlier columns scaled down, or `None` if it has none.
fn rescale_outlier_columns(problem: &Problem) -> Option<ElasticNet> {
    let dataset = problem.dataset;
    let penalty = &dataset.penalty;
    let norm = |j: usize| {
        dataset.get_base_column(j).map_or(0.0, |j| dataset.get_base().get_centered_norm(j))
    };
    let norms: Vec<f64> = (0..dataset.n_features()).map(norm).collect();
    let std_dev = |j: usize| norms[j] / penalty.l2[j].sqrt();
    let max_std_dev = OUTLIER_COLUMN_FACTOR * compute_reference_std_dev(problem, &norms, std_dev)?;
    let mut scaled: Option<ElasticNet> = None;
    for j in (0..norms.len()).filter(|&j| std_dev(j) > max_std_dev) {
        let ratio = std_dev(j) / max_std_dev;
        let scales = scaled.get_or_insert_with(|| penalty.clone());
        let factor = ratio * ratio.min(OUTLIER_COLUMN_FACTOR);
        scales.l1[j] *= factor;
        scales.l2[j] *= factor * factor;
    }
    scaled
}

/// The `r` of the module's formula, given each column's centered norm and standard deviation. `None`
/// if no non-constant column has an L1 term.
fn compute_reference_std_dev(
    problem: &Problem,
    norms: &[f64],
    std_dev: impl Fn(usize) -> f64,
) -> Option<f64> {
    let dataset = problem.dataset;
    let correlation = |j: usize| problem.get_null_correlations().values[j].abs() / norms[j];
    let mut penalized = (0..norms.len()).filter(|&j| norms[j] > 0.0 && dataset.penalty.l1[j] > 0.0);
    let most_correlated =
        penalized.clone().max_by(|&a, &b| correlation(a).total_cmp(&correlation(b)))?;
    let median = dataset.get_median_variance().sqrt();
    let samples = &problem.samples;
    let duals = &problem.get_null_correlations().duals;
    let standard_error =
        (samples.weighted_dot(duals, duals) * dot(&samples.weights, &samples.weights)).sqrt();
    // The maximum over `p` noise columns is about `sqrt(2·ln p)` standard errors. Require one more.
    let significance_threshold = standard_error * (1.0 + (2.0 * (norms.len() as f64).ln()).sqrt());
    let has_significant_inlier = penalized.any(|j| {
        std_dev(j) <= OUTLIER_COLUMN_FACTOR * median && correlation(j) > significance_threshold
    });
    Some(if has_significant_inlier {
        std_dev(most_correlated).min(median)
    } else {
        std_dev(most_correlated)
    })
}

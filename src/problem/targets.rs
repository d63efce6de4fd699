//! Converts the caller's targets to solver units. Labels are unchanged, and real targets become
//!
//! ```text
//! (y − offset) / score_scale
//! ```
//!
//! Invariant: apart from outliers, targets are of order 1, which margins and thresholds throughout
//! the crate assume. `score_scale` is a power of two, so dividing by it is exact.

use super::quantile::{OutlierRule, compute_quantile};
use super::{Dataset, InterceptEquation, Samples};
use crate::error::{Result, ensure};
use crate::linalg::vector::{dot, gather, sum};
use crate::loss::{Loss, SampleLoss};

/// The limit on a target's magnitude, and on the ratios of `γ` and `ε` to the target scale.
const MAX_MAGNITUDE: f64 = 1e60;
/// Without an intercept, the loss that `tol` is relative to is at least this fraction of the loss
/// at a score of 0.
pub const MIN_REFERENCE_LOSS_FRACTION: f64 = 1e-4;

/// The conversion from solver units to the caller's units.
#[derive(Clone, Copy, Debug)]
pub struct Units {
    /// The factor on scores, coefficients and intercepts. The solvers' `α` is the caller's times
    /// this.
    pub score_scale: f64,
    /// The offset subtracted from the targets.
    pub target_offset: f64,
    /// The factor on the objective and the gap.
    pub objective_scale: f64,
    /// The gap in solver units that corresponds to `tol = 1`.
    pub tolerance_scale: f64,
}

impl Units {
    pub const IDENTITY: Self =
        Self { score_scale: 1.0, target_offset: 0.0, objective_scale: 1.0, tolerance_scale: 1.0 };
}

/// Validates the targets `y`, one for each row of the matrix, and builds the samples.
pub fn build_samples(dataset: &Dataset, y: &[f64], loss: Loss) -> Result<(Samples, Units)> {
    let n_rows = dataset.matrix.shape().0;
    let n_targets = y.len();
    ensure!(n_targets == n_rows, "y has {n_targets} entries, but X has {n_rows} rows");
    let targets = gather(y, &dataset.rows);
    let weights = dataset.weights.clone();
    let samples = Samples { loss, targets, weights, fixed_sums: [0.0; 2] };
    if loss.target_domain().is_translation_invariant() {
        for (row, target) in y.iter().enumerate() {
            ensure!(
                target.abs() <= MAX_MAGNITUDE,
                "y must be finite and within {MAX_MAGNITUDE:e}, but y[{row}] is {target:e}"
            );
        }
        return normalize_targets(samples, dataset.intercepts.are_fitted());
    }
    for (row, label) in y.iter().enumerate() {
        ensure!(
            loss.target_domain().contains(*label),
            "labels must be 1 or -1, but y[{row}] is {label}"
        );
    }
    ensure!(
        samples.targets.iter().any(|&y| y != samples.targets[0]),
        "y has only one class among the rows with a positive sample_weight; two are needed"
    );
    Ok((samples, Units::IDENTITY))
}

/// Centers and scales real targets.
fn normalize_targets(mut samples: Samples, fit_intercept: bool) -> Result<(Samples, Units)> {
    // A loss with a linear part is robust to outliers, so they are clipped before the scales are
    // computed. The clipping limit stays well outside the ε-tube, inside which the tolerance would
    // be 0.
    let min_clip_distance = OutlierRule::TARGETS.factor * samples.loss.saturation_distance();
    let mut robust = samples
        .loss
        .has_linear_part()
        .then(|| clip_outlier_targets(&samples, min_clip_distance))
        .flatten();
    let reference = robust.as_ref().unwrap_or(&samples);
    let offset = if fit_intercept { compute_target_mean(reference) } else { 0.0 };
    let mean_deviation =
        sum([&reference.targets, &reference.weights], move |[y, s]| s * (y - offset).abs());
    let gamma = samples.loss.gamma();
    let saturation_distance = samples.loss.saturation_distance();
    let score_scale = [mean_deviation, saturation_distance]
        .into_iter()
        .find(|x| x.is_normal())
        .unwrap_or(1.0)
        .log2()
        .floor()
        .exp2();
    ensure!(
        (gamma == 0.0 || gamma / score_scale >= 1.0 / MAX_MAGNITUDE)
            && saturation_distance / score_scale <= MAX_MAGNITUDE,
        "gamma={gamma:e} and epsilon must be within a factor of {MAX_MAGNITUDE:e} of the target \
         scale {mean_deviation:e}"
    );
    for samples in robust.iter_mut().chain([&mut samples]) {
        samples.targets.iter_mut().for_each(|y| *y = (*y - offset) / score_scale);
        samples.loss = samples.loss.with_target_scale(score_scale);
    }

    let reference = robust.as_ref().unwrap_or(&samples);
    let loss_at = |b: f64| reference.compute_mean_loss(|_| b);
    let null_intercept =
        InterceptEquation { samples: reference, scores: &vec![0.0; reference.len()] }
            .find_optimum(0.0);
    let tolerance_scale = loss_at(null_intercept).max(if fit_intercept {
        0.0
    } else {
        MIN_REFERENCE_LOSS_FRACTION * loss_at(0.0)
    });
    Ok((
        samples,
        Units { score_scale, target_offset: offset, objective_scale: score_scale, tolerance_scale },
    ))
}

/// Exact for a constant target.
fn compute_target_mean(samples: &Samples) -> f64 {
    let first_target = samples.targets[0];
    first_target + sum([&samples.targets, &samples.weights], move |[y, s]| s * (y - first_target))
}

/// The weighted standard deviation of the targets, or their magnitude if they are constant.
pub fn compute_target_std_dev(samples: &Samples) -> f64 {
    let mean = compute_target_mean(samples);
    let squared_deviations: Vec<f64> = samples.targets.iter().map(|y| (y - mean).powi(2)).collect();
    let std_dev = dot(&squared_deviations, &samples.weights).sqrt();
    if std_dev > 0.0 { std_dev } else { mean.abs() }
}

/// The samples with outlying real targets clipped, or `None` if there is no outlier. The limit is
/// at least `min_distance` from the median.
pub(super) fn clip_outlier_targets(samples: &Samples, min_distance: f64) -> Option<Samples> {
    if !samples.loss.is_regression() {
        return None;
    }
    let median = compute_quantile(&samples.targets, &samples.weights, 0.5);
    let distances: Vec<f64> = samples.targets.iter().map(|y| (y - median).abs()).collect();
    let limit =
        OutlierRule::TARGETS.find_threshold(&distances, &samples.weights)?.max(min_distance);
    let mut result = samples.clone();
    result.targets.iter_mut().for_each(|y| *y = y.clamp(median - limit, median + limit));
    Some(result)
}

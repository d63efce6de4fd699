//! Quantiles and outlier rules. The caller supplies the sums, since the rows may be on a cluster.

use pyo3::prelude::*;

use super::input::Vector;
use crate::problem::quantile::{self, OutlierRule};
use crate::problem::robust_scale::{self, CLUSTER_ROW_RULE};

/// The weighted quantile of non-empty `values`.
#[pyfunction]
pub fn compute_quantile(values: Vector, weights: Vector, fraction: f64) -> PyResult<f64> {
    Ok(quantile::compute_quantile(values.as_slice()?, weights.as_slice()?, fraction))
}

/// The fraction of the weight that the cumulative weight must reach at the `fraction` quantile.
#[pyfunction]
pub fn subtract_rounding_margin(fraction: f64) -> f64 {
    quantile::subtract_rounding_margin(fraction)
}

/// The distance from the median at which targets are clipped, given the quantile function of those
/// distances.
#[pyfunction]
pub fn compute_target_limit(get_quantile: &Bound<PyAny>) -> PyResult<f64> {
    let limit = OutlierRule::TARGETS.compute_threshold(|q| get_quantile.call1((q,))?.extract())?;
    Ok(limit.unwrap_or(f64::INFINITY))
}

/// [`OutlierRule::has_outliers`] for the squared distances of rows from their mean.
#[pyfunction]
pub fn may_have_outlier_rows(max_distance: f64, sum_weights: &Bound<PyAny>) -> PyResult<bool> {
    CLUSTER_ROW_RULE.has_outliers(max_distance, |cutoff| sum_weights.call1((cutoff,))?.extract())
}

/// [`robust_scale::may_have_outlier_columns`], for at least one column.
#[pyfunction]
pub fn may_have_outlier_columns(
    std_devs: Vector,
    entry_counts: Vector,
    most_correlated: f64,
) -> PyResult<bool> {
    let (std_devs, entry_counts) = (std_devs.as_slice()?, entry_counts.as_slice()?);
    Ok(robust_scale::may_have_outlier_columns(std_devs, entry_counts, most_correlated))
}

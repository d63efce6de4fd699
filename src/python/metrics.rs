//! The metrics, by their scikit-learn names, for predictions that are made outside a search.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::input::Vector;
use crate::error::ensure;
use crate::linalg::vector::sum;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::metrics::calibration::{AffineMap, ProbabilityMap};
use crate::metrics::{ClassCounts, Metric, MetricStatistics, PredictionKind};
use crate::{Error, Result};

fn parse_metric(name: &str, kinds: &[PredictionKind]) -> Result<Metric> {
    let metric = kinds.iter().find_map(|&kind| Metric::from_name(Some(name), kind));
    metric.ok_or_else(|| Error::Invalid(format!("unknown metric {name:?}")))
}

/// A regression metric or, for `targets` of ±1, a ranking metric.
#[pyfunction]
pub fn compute_row_metric(
    name: &str,
    targets: Vector,
    scores: Vector,
    weights: Vector,
) -> Result<f64> {
    let binary = PredictionKind::Binary { has_positive_label_one: true };
    let metric = parse_metric(name, &[PredictionKind::Regression, binary])?;
    let [y, z, s] = [&targets, &scores, &weights].map(|x| x.as_slice().unwrap_or_default());
    ensure!(
        !y.is_empty() && y.len() == z.len() && y.len() == s.len(),
        "targets, scores and weights must be contiguous, non-empty and of equal length"
    );
    // Only a search treats R² as undefined on one row. Here that row is a constant target.
    let n_rows = y.len().max(2) as f64;
    let mut statistics =
        MetricStatistics { n_rows, weight: sum([s], |[s]| s), ..Default::default() };
    match metric {
        Metric::RocAuc | Metric::AveragePrecision => statistics.set_ranked_rows(y, z, s),
        _ => statistics.set_errors(metric == Metric::AbsoluteError, y, z, s),
    }
    Ok(metric.compute_score(&mut statistics))
}

/// An F-score over all the labels, given the true, predicted and actual positives of each.
#[pyfunction]
pub fn compute_label_metric(name: &str, counts: Vec<[f64; 3]>) -> Result<f64> {
    let to_counts = |[true_positives, predicted_positives, actual_positives]: [f64; 3]| {
        ClassCounts { true_positives, predicted_positives, actual_positives }
    };
    let by_class = counts.into_iter().map(to_counts).collect();
    let metric = parse_metric(name, &[PredictionKind::Multilabel])?;
    Ok(metric.compute_score(&mut MetricStatistics { by_class, ..Default::default() }))
}

/// See [`ProbabilityMap::compute_row_probabilities`]. `maps` has the slope and offset of each score.
#[pyfunction]
pub fn compute_probabilities<'py>(
    scores: Vector<'py>,
    maps: Vec<[f64; 2]>,
    is_softmax: bool,
    is_multilabel: bool,
    is_log: bool,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let py = scores.py();
    let scores = scores.as_slice()?;
    let affine_maps = maps.into_iter().map(|[slope, offset]| AffineMap { slope, offset }).collect();
    let map = ProbabilityMap { affine_maps, is_softmax };
    let _reserved = reserve_memory(size_of_vectors(2, scores.len()))?;
    Ok(py.detach(|| map.compute_row_probabilities(scores, is_multilabel, is_log)).into_pyarray(py))
}

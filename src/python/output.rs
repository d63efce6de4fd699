//! Converts results to dictionaries of NumPy arrays, which `sifs_rs` reshapes and wraps in its
//! classes.

use numpy::{Element, IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::fit::GridModels;
use crate::memory::{reserve_memory, size_of_array, size_of_entries, size_of_vectors};
use crate::metrics;
use crate::metrics::calibration::ProbabilityMap;
use crate::search::{self, FoldModels, GridPointResult, RowScores, SearchResult, Thresholds};
use crate::{Grid, Model, Rule, Screened, Trigger};

pub type Array<'py, T = f64> = Bound<'py, PyArray1<T>>;
type Triggers = Vec<(&'static str, usize)>;

#[derive(IntoPyObject)]
pub struct GridArrays<'py> {
    betas: Array<'py>,
    alphas: Array<'py>,
    beta_max: f64,
    alpha_max: Array<'py>,
}

pub fn convert_paths<'py>(
    py: Python<'py>,
    grid: &Grid,
    fitted: GridModels,
) -> PyResult<(GridArrays<'py>, PathArrays<'py>)> {
    Ok((convert_grid(py, grid), convert_fitted(py, fitted)?))
}

/// Reorders the models from one path for each problem to the order of [`PathArrays`].
fn convert_fitted(
    py: Python<'_>,
    GridModels { paths, argmax }: GridModels,
) -> PyResult<PathArrays<'_>> {
    let n_points = paths.first().map_or(0, Vec::len);
    let _reserved = reserve_memory(size_of_array::<Model>(n_points * paths.len()))?;
    let mut paths: Vec<_> = paths.into_iter().map(Vec::into_iter).collect();
    let mut models = Vec::with_capacity(n_points * paths.len());
    (0..n_points).for_each(|_| models.extend(paths.iter_mut().filter_map(Iterator::next)));
    convert_models(py, models, argmax)
}

pub fn convert_fold_models(
    py: Python<'_>,
    folds: Vec<FoldModels>,
) -> PyResult<Vec<PathArrays<'_>>> {
    folds
        .into_iter()
        .map(|by_point| convert_models(py, by_point.into_iter().flatten().collect(), None))
        .collect()
}

#[derive(IntoPyObject)]
struct ArgmaxArrays<'py> {
    predicted_classes: Array<'py, u32>,
    has_loss: Array<'py, bool>,
    by_class: Array<'py>,
}

fn convert_grid<'py>(py: Python<'py>, grid: &Grid) -> GridArrays<'py> {
    GridArrays {
        betas: PyArray1::from_slice(py, grid.betas()),
        alphas: grid.alphas().concat().into_pyarray(py),
        beta_max: grid.beta_max(),
        alpha_max: PyArray1::from_slice(py, grid.alpha_max()),
    }
}

#[derive(IntoPyObject)]
pub struct Masks<'py> {
    zero_features: Array<'py, bool>,
    zero_samples: Array<'py, bool>,
    one_samples: Array<'py, bool>,
    triggers: Triggers,
}

pub fn convert_screened(py: Python<'_>, screened: Screened) -> Masks<'_> {
    Masks {
        triggers: convert_triggers(&screened.triggers),
        zero_features: screened.zero_features.into_pyarray(py),
        zero_samples: screened.zero_samples.into_pyarray(py),
        one_samples: screened.one_samples.into_pyarray(py),
    }
}

fn convert_triggers(triggers: &[Trigger]) -> Triggers {
    let name = |rule| if rule == Rule::Samples { "samples" } else { "features" };
    triggers.iter().map(|trigger| (name(trigger.rule), trigger.found)).collect()
}

/// One entry per model, ordered by point and then by problem. Coefficients and duals are
/// concatenated.
#[derive(IntoPyObject)]
pub struct PathArrays<'py> {
    intercepts: Array<'py>,
    objectives: Array<'py>,
    losses: Array<'py>,
    gaps: Array<'py>,
    converged: Array<'py, bool>,
    n_nonzero: Array<'py, i64>,
    n_iter: Array<'py, i64>,
    n_screened_features: Array<'py, i64>,
    n_screened_zero: Array<'py, i64>,
    n_screened_one: Array<'py, i64>,
    n_at_bound: Array<'py, i64>,
    screening_seconds: Array<'py>,
    solving_seconds: Array<'py>,
    triggers: Vec<Triggers>,
    indices: Array<'py, i32>,
    coefs: Array<'py>,
    duals: Array<'py>,
    scores: Array<'py>,
    argmax: Option<ArgmaxArrays<'py>>,
}

fn convert_models<'py>(
    py: Python<'py>,
    mut models: Vec<Model>,
    argmax: Option<metrics::ArgmaxAccumulator>,
) -> PyResult<PathArrays<'py>> {
    fn collect_field<'py, T: Element>(
        py: Python<'py>,
        models: &[Model],
        get_value: fn(&Model) -> T,
    ) -> Array<'py, T> {
        PyArray1::from_iter(py, models.iter().map(get_value))
    }
    let nonzero_count = models.iter().map(|m| m.weights.nnz()).sum();
    let n_duals = models.iter().flat_map(|m| &m.duals).map(Vec::len).sum();
    let _reserved = reserve_memory(
        size_of_entries(nonzero_count)
            + size_of_vectors(1, n_duals)
            + size_of_vectors(25, models.len()),
    )?;
    let n_nonzero = collect_field(py, &models, |m| m.weights.nnz() as i64);
    let mut indices = Vec::with_capacity(nonzero_count);
    let mut coefs = Vec::with_capacity(nonzero_count);
    let mut duals = Vec::with_capacity(n_duals);
    // Each model is emptied as it is copied, so that the result is not held twice.
    for model in &mut models {
        let weights = std::mem::replace(&mut model.weights, sprs::CsVecI::empty(0));
        indices.extend(weights.indices().iter().map(|&j| j as i32));
        coefs.extend_from_slice(weights.data());
        duals.extend(model.duals.take().unwrap_or_default());
    }
    Ok(PathArrays {
        intercepts: PyArray1::from_iter(py, models.iter().flat_map(|m| m.intercepts.clone())),
        objectives: collect_field(py, &models, |m| m.objective),
        losses: collect_field(py, &models, |m| m.loss),
        gaps: collect_field(py, &models, |m| m.gap),
        converged: collect_field(py, &models, |m| m.converged),
        n_nonzero,
        n_iter: collect_field(py, &models, |m| m.iterations as i64),
        n_screened_features: collect_field(py, &models, |m| m.screened_features as i64),
        n_screened_zero: collect_field(py, &models, |m| m.screened_zero as i64),
        n_screened_one: collect_field(py, &models, |m| m.screened_one as i64),
        n_at_bound: collect_field(py, &models, |m| m.samples_at_bound as i64),
        screening_seconds: collect_field(py, &models, |m| m.screening_time.as_secs_f64()),
        solving_seconds: collect_field(py, &models, |m| m.solving_time.as_secs_f64()),
        triggers: models.iter().map(|m| convert_triggers(&m.triggers)).collect(),
        indices: indices.into_pyarray(py),
        coefs: coefs.into_pyarray(py),
        duals: duals.into_pyarray(py),
        scores: PyArray1::from_iter(py, models.iter().flat_map(|m| m.scores.iter().copied())),
        argmax: argmax.map(|argmax| ArgmaxArrays {
            predicted_classes: argmax.predicted_classes.into_pyarray(py),
            has_loss: argmax.has_loss.into_pyarray(py),
            by_class: argmax.by_class.into_flattened().into_pyarray(py),
        }),
    })
}

/// The slope and the offset for each score, and whether the logits go into a softmax.
pub fn convert_probability_map(map: &ProbabilityMap) -> (Vec<[f64; 2]>, bool) {
    (map.affine_maps.iter().map(|affine| [affine.slope, affine.offset]).collect(), map.is_softmax)
}

/// The number of models, the number that did not converge, the maximum gap, and the maximum
/// iteration count among those that did not converge.
pub type ConvergenceCounts = (usize, usize, f64, usize);

pub fn convert_convergence(convergence: search::Convergence) -> ConvergenceCounts {
    (
        convergence.model_count,
        convergence.failure_count,
        convergence.max_gap,
        convergence.max_failed_iterations,
    )
}

/// The result of a search. Arrays have one entry per grid point, in row-major order.
#[derive(IntoPyObject)]
pub struct SearchArrays<'py> {
    grid: GridArrays<'py>,
    /// The score of each fold, for each grid point.
    scores: Array<'py>,
    /// The mean of the scores by which the points are ranked.
    ranking_scores: Array<'py>,
    feasible_scores: Array<'py>,
    mean_feature_counts: Array<'py>,
    n_features: Array<'py, i64>,
    is_truncated: bool,
    best: usize,
    fitted: PathArrays<'py>,
    baseline_scores: Array<'py>,
    test_row_count: usize,
    max_test_class_count: usize,
    convergence: ConvergenceCounts,
    calibration: Option<(Vec<[f64; 2]>, bool)>,
    is_calibrated_on_training_rows: bool,
    thresholds: Option<Vec<f64>>,
    /// If the thresholds are left to the caller: for each fold, its rows and their scores.
    held_out: Vec<(Array<'py, u32>, Array<'py>)>,
}

pub fn convert_search_result(py: Python<'_>, result: SearchResult) -> PyResult<SearchArrays<'_>> {
    let SearchResult { table, best, fitted, baseline, calibration, thresholds, .. } = result;
    let (thresholds, held_out) = match thresholds {
        Some(Thresholds::Tuned(thresholds)) => (Some(thresholds), Vec::new()),
        Some(Thresholds::Deferred(held_out)) => (None, held_out),
        None => (None, Vec::new()),
    };
    let arrays =
        |RowScores { rows, scores }| (rows.into_pyarray(py), scores.concat().into_pyarray(py));
    let collect_field = |get_value: fn(&GridPointResult) -> f64| {
        PyArray1::from_iter(py, table.results.iter().map(get_value))
    };
    Ok(SearchArrays {
        grid: convert_grid(py, &table.grid),
        scores: PyArray1::from_iter(
            py,
            table.results.iter().flat_map(|point| point.scores.iter().copied()),
        ),
        ranking_scores: collect_field(GridPointResult::mean_score),
        feasible_scores: collect_field(GridPointResult::feasible_score),
        mean_feature_counts: collect_field(GridPointResult::mean_feature_count),
        n_features: PyArray1::from_iter(
            py,
            table.results.iter().filter_map(|point| Some(point.feature_count? as i64)),
        ),
        is_truncated: table.is_truncated,
        best,
        fitted: convert_fitted(py, fitted)?,
        baseline_scores: baseline.scores.into_pyarray(py),
        test_row_count: baseline.test_row_count,
        max_test_class_count: baseline.max_class_count,
        convergence: convert_convergence(result.convergence),
        thresholds,
        held_out: held_out.into_iter().map(arrays).collect(),
        calibration: calibration
            .as_ref()
            .map(|calibration| convert_probability_map(&calibration.probability_map)),
        is_calibrated_on_training_rows: calibration
            .is_some_and(|calibration| calibration.uses_training_rows),
    })
}

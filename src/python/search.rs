//! The bindings of the search. The Python caller provides the folds, and any scorer that the core
//! does not implement.

use numpy::{PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::input::{GridSpec, OptionsSpec, ProblemsSpec, Vector};
use super::job::{self, CallbackChannel, ProgressOptions};
use super::output;
use crate::error::ensure;
use crate::linalg::vector::add_scaled;
use crate::memory::{reserve_memory, size_of_entries, size_of_vectors};
use crate::metrics::calibration::ProbabilityMap;
use crate::metrics::{Metric, PredictionKind, TargetData};
use crate::penalty::Regularization;
use crate::problem::{Targets, WeightedSubset};
use crate::search::{
    FoldModels, FoldSet, LocalSearchData, Scorer, Scoring, SearchData, SearchRequest, SearchResult,
    Split,
};
use crate::{Monitor, Options, Result};

#[derive(FromPyObject)]
pub struct SearchSpec {
    grid: GridSpec,
    options: OptionsSpec,
    cv_tol: Option<f64>,
    n_folds: usize,
    scoring: Option<String>,
    prediction: String,
    has_default_scoring: bool,
    one_standard_error: bool,
    max_features: Option<usize>,
    n_features: usize,
    l1_ratios: Vec<f64>,
    fold_factor: f64,
    calibrates: bool,
    tunes_thresholds: bool,
    /// An object whose `activate_folds(span)` selects the folds to work on.
    pub folds: Py<PyAny>,
    /// For a custom scoring, an object with the methods `score` and `score_constant`.
    scorer: Option<Py<PyAny>>,
}

impl SearchSpec {
    pub fn get_progress_options(&self, on_progress: Option<Py<PyAny>>) -> ProgressOptions {
        ProgressOptions { on_progress, verbose: self.options.verbose }
    }

    pub fn parse_options(&self) -> PyResult<Options> {
        self.options.parse()
    }

    pub fn run_search<'a>(
        &'a self,
        data: &dyn SearchData,
        options: Options,
        monitor: &Monitor,
        caller: &CallbackChannel<'a>,
    ) -> Result<SearchResult> {
        let custom = self.scorer.as_ref().map(|scorer| CustomScorer { scorer, caller });
        let named =
            Metric::from_name(self.scoring.as_deref(), parse_prediction_kind(&self.prediction))
                .map(Scoring::Named);
        let scoring = custom.as_ref().map(|custom| Scoring::Custom(custom)).or(named);
        let request = SearchRequest {
            grid: self.grid.to_request(),
            options,
            cv_tol: self.cv_tol,
            n_folds: self.n_folds,
            scoring: scoring.ok_or_else(|| {
                crate::Error::Invalid(
                    "a scorer is required, since scoring is not a built-in metric".into(),
                )
            })?,
            has_default_scoring: self.has_default_scoring,
            one_standard_error: self.one_standard_error,
            max_features: self.max_features,
            n_features: self.n_features,
            l1_ratios: &self.l1_ratios,
            fold_factor: self.fold_factor,
            calibrates: self.calibrates,
            tunes_thresholds: self.tunes_thresholds,
        };
        crate::search::search(data, &request, monitor)
    }
}

fn parse_prediction_kind(name: &str) -> PredictionKind {
    match name {
        "values" => PredictionKind::Regression,
        "labels" => PredictionKind::Multilabel,
        "classes" => PredictionKind::Multiclass,
        other => PredictionKind::Binary { has_positive_label_one: other == "one_or_not" },
    }
}

/// Whether the core implements the scorer `name` for this kind of prediction.
#[pyfunction]
pub fn has_native_scorer(name: Option<&str>, predicted: &str) -> bool {
    Metric::from_name(name, parse_prediction_kind(predicted)).is_some()
}

/// Selects a set of folds on Python's `folds`, and returns Python's description of them.
pub fn load_folds<'py>(folds: &Bound<'py, PyAny>, set: FoldSet) -> PyResult<Bound<'py, PyAny>> {
    let span =
        if let FoldSet::Requested(range) = set { Some((range.start, range.end)) } else { None };
    folds.call_method1("activate_folds", (span,))
}

struct CustomScorer<'a, 'c> {
    scorer: &'a Py<PyAny>,
    caller: &'c CallbackChannel<'a>,
}

impl Scorer for CustomScorer<'_, '_> {
    fn score(
        &self,
        points: Vec<Regularization>,
        folds: Vec<FoldModels>,
        calibrations: Vec<ProbabilityMap>,
    ) -> Result<Vec<Vec<f64>>> {
        let scorer = self.scorer;
        self.caller.run_callback(move |py| {
            let points: Vec<(f64, f64)> = points
                .iter()
                .map(|regularization| (regularization.alpha, regularization.beta))
                .collect();
            let calibrations: Vec<_> =
                calibrations.iter().map(output::convert_probability_map).collect();
            scorer
                .call_method1(
                    py,
                    "score",
                    (points, output::convert_fold_models(py, folds)?, calibrations),
                )?
                .extract(py)
        })
    }

    fn score_constant(&self) -> Result<Vec<f64>> {
        let scorer = self.scorer;
        self.caller.run_callback(move |py| scorer.call_method0(py, "score_constant")?.extract(py))
    }
}

/// The per-row data that a search in memory needs in addition to its problems.
#[derive(FromPyObject)]
pub struct RowsSpec<'py> {
    /// For single-label classification: the class index of each row. It is at least `n_classes` if
    /// the model has no such class.
    class_indices: Option<PyReadonlyArray1<'py, u32>>,
    n_classes: usize,
    weights: Vector<'py>,
    score_weights: Vector<'py>,
    has_class_weights: bool,
}

#[derive(FromPyObject)]
struct SplitSpec<'py> {
    weights: Vector<'py>,
    test: PyReadonlyArray1<'py, u32>,
}

fn load_splits(folds: &Bound<PyAny>, set: FoldSet) -> PyResult<Vec<Split>> {
    let copy_split = |split: &SplitSpec| {
        let _reserved = reserve_memory(size_of_entries(split.weights.len()?))?;
        Ok(Split { weights: split.weights.to_vec()?, test_rows: split.test.to_vec()? })
    };
    load_folds(folds, set)?.extract::<Vec<SplitSpec>>()?.iter().map(copy_split).collect()
}

fn build_targets(
    subset: &WeightedSubset,
    class_indices: Option<&[u32]>,
    n_classes: usize,
) -> Result<TargetData> {
    let n_rows = subset.dataset.get_base().matrix.shape().0;
    let _reserved = reserve_memory(size_of_vectors(8, n_rows))?;
    Ok(match (class_indices, subset.task.targets) {
        (Some(indices), _) => {
            ensure!(
                indices.len() == n_rows,
                "y has {} entries, but X has {n_rows} rows",
                indices.len()
            );
            let n_labels =
                indices.iter().map(|&index| index as usize + 1).fold(n_classes, usize::max);
            TargetData::Classes { indices: indices.to_vec(), n_classes, n_labels }
        }
        (None, Targets::Single(targets)) => {
            let mut values = targets.to_vec();
            subset.task.offsets.iter().for_each(|offsets| add_scaled(&mut values, 1.0, offsets));
            TargetData::Values(values)
        }
        (None, Targets::Classes { .. }) => {
            let mut by_row = vec![Vec::new(); n_rows];
            for label in 0..subset.len() {
                subset
                    .get_class_rows(label)
                    .iter()
                    .for_each(|&row| by_row[row as usize].push(label as u32));
            }
            TargetData::Multilabel { by_row, n_labels: subset.len() }
        }
    })
}

#[pyfunction]
pub fn search<'py>(
    py: Python<'py>,
    problems: ProblemsSpec<'py>,
    rows: RowsSpec<'py>,
    spec: SearchSpec,
    n_threads: usize,
    on_progress: Option<Py<PyAny>>,
) -> PyResult<output::SearchArrays<'py>> {
    let problems = problems.borrow()?;
    let class_indices =
        rows.class_indices.as_ref().map(|indices| indices.as_slice()).transpose()?;
    let weights = rows.weights.as_slice()?;
    let score_weights = rows.score_weights.as_slice()?;
    let RowsSpec { n_classes, has_class_weights, .. } = rows;
    let options = spec.parse_options()?;
    let folds = &spec.folds;
    let result = job::run_in_pool(
        py,
        n_threads,
        spec.get_progress_options(on_progress),
        |monitor, caller| {
            let dataset_options = problems.options;
            problems.with_subset(monitor, |subset| {
                let targets = build_targets(subset, class_indices, n_classes)?;
                let splits = |set| caller.run_callback(move |py| load_splits(folds.bind(py), set));
                let local = LocalSearchData::new(
                    subset,
                    dataset_options,
                    &targets,
                    score_weights,
                    &splits,
                    monitor,
                );
                let keeps_scores = spec.calibrates || spec.tunes_thresholds;
                let local = if keeps_scores {
                    local.with_calibrator(weights, has_class_weights)
                } else {
                    local
                };
                spec.run_search(&local, options, monitor, caller)
            })
        },
    )?;
    output::convert_search_result(py, result)
}

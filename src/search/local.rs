//! [`SearchData`] for a matrix in memory. A fold shares the matrix, and gives its test rows a
//! weight of 0.

use rayon::prelude::*;

use super::calibrator::Calibrator;
use super::data::{FoldSet, SearchData};
use super::fold_targets::{PresentClasses, SearchTargets};
use super::metadata::{ProblemMetadata, get_loss_form};
use super::test_sets::{LocalTestSet, TestRows, TestSets};
use crate::data::ALL_ROWS;
use crate::error::{Result, ensure};
use crate::fit::{Grid, GridRequest, resolve_grid};
use crate::metrics::TargetData;
use crate::monitor::Monitor;
use crate::problem::{Dataset, DatasetOptions, ProblemSet, Targets, Task, WeightedSubset};

/// One fold: the training weight of each row, including class weights, and the indices of the test
/// rows.
pub struct Split {
    pub weights: Vec<f64>,
    pub test_rows: Vec<u32>,
}

pub struct LocalSearchData<'a> {
    problems: ProblemSet<'a>,
    options: DatasetOptions<'a>,
    targets: SearchTargets<'a>,
    load_splits: &'a dyn Fn(FoldSet) -> Result<Vec<Split>>,
    calibrator: Option<Calibrator<'a>>,
}

impl<'a> LocalSearchData<'a> {
    /// `options` must be those that the dataset of `full` was built with.
    pub fn new(
        full: &'a WeightedSubset<'a>,
        options: DatasetOptions<'a>,
        target_data: &'a TargetData,
        score_weights: &'a [f64],
        load_splits: &'a dyn Fn(FoldSet) -> Result<Vec<Split>>,
        monitor: &'a Monitor,
    ) -> Self {
        let problems = ProblemSet::new_local(vec![full], monitor);
        let targets =
            SearchTargets { data: target_data, score_weights, form: get_loss_form(&problems) };
        Self { problems, options, targets, load_splits, calibrator: None }
    }

    /// Makes the search keep its held-out scores, for calibration or for threshold tuning.
    /// Calibration uses `sample_weights`, which exclude class weights.
    pub fn with_calibrator(self, sample_weights: &[f64], has_class_weights: bool) -> Self {
        Self {
            calibrator: Some(Calibrator::new(
                self.get_full_subset(),
                self.targets.data,
                sample_weights,
                self.targets.score_weights,
                has_class_weights,
            )),
            ..self
        }
    }

    fn get_full_subset(&self) -> &'a WeightedSubset<'a> {
        self.problems.subsets()[ALL_ROWS]
    }
}

impl SearchData for LocalSearchData<'_> {
    fn compute_metadata(&self) -> Result<ProblemMetadata> {
        let subset = self.get_full_subset();
        let dataset = subset.dataset.get_base();
        let (n_rows, n_columns) = dataset.matrix.shape();
        Ok(ProblemMetadata {
            loss: subset.task.objective.loss,
            form: self.targets.form,
            n_problems: subset.len(),
            n_scores: self.targets.data.n_scores(),
            size: n_rows + n_columns,
            min_variance: dataset.compute_min_variance(),
            target_std_dev: if let TargetData::Values(_) = self.targets.data {
                subset.load_problem(0)?.compute_target_std_dev()
            } else {
                1.0
            },
        })
    }

    fn problems(&self) -> &ProblemSet<'_> {
        &self.problems
    }

    fn resolve_grid(&self, request: &GridRequest, monitor: &Monitor) -> Result<Grid> {
        resolve_grid(&self.problems, request, monitor)
    }

    fn with_folds(
        &self,
        set: FoldSet,
        monitor: &Monitor,
        body: &mut dyn FnMut(&ProblemSet, TestSets) -> Result<()>,
    ) -> Result<()> {
        let full = self.get_full_subset();
        let matrix = full.dataset.get_base().matrix.borrow_with_pairs(None);
        let n_rows = matrix.shape().0;
        let splits = (self.load_splits)(set)?;
        ensure!(
            splits.iter().flat_map(|split| &split.test_rows).all(|&row| (row as usize) < n_rows),
            "test indices must be less than the number of rows of X, {n_rows}"
        );
        let present_classes: Vec<Option<PresentClasses>> =
            splits.iter().map(|split| self.targets.find_present_classes(&split.weights)).collect();
        let get_task = |fold: usize| match &present_classes[fold] {
            Some(present) => Task { targets: Targets::Single(&present.targets), ..full.task },
            None => full.task,
        };
        let options = DatasetOptions { monitor: Some(monitor), ..self.options };
        let datasets = build_in_parallel(splits.len(), monitor, |fold| {
            let is_joint = full.dataset.is_joint()
                && present_classes[fold].as_ref().is_none_or(|present| present.classes.len() > 2);
            let options = DatasetOptions { sample_weight: Some(&splits[fold].weights), ..options };
            Dataset::from_targets(&matrix, options, get_task(fold).targets, is_joint)
        })?;
        let subsets = build_in_parallel(splits.len(), monitor, |fold| {
            WeightedSubset::new(&datasets[fold], get_task(fold), &[])
                .map(|subset| subset.with_test_rows(&splits[fold].test_rows))
        })?;

        let priors: Vec<Vec<f64>> =
            subsets.iter().map(|subset| self.targets.compute_priors(subset)).collect();
        let row_weights = full.dataset.get_base().compute_row_weights();
        let build_test_set = |fold: usize| LocalTestSet {
            subset: &subsets[fold],
            targets: self.targets.build_test_targets(
                &splits[fold].test_rows,
                &row_weights,
                &priors[fold],
            ),
            present_classes: present_classes[fold].as_ref().map(|present| &present.classes[..]),
        };
        let tests: Vec<LocalTestSet> = (0..splits.len()).map(build_test_set).collect();
        let problems = ProblemSet::new_local([full].into_iter().chain(&subsets).collect(), monitor);
        body(&problems, TestSets { priors, rows: TestRows::Local(&tests) })
    }

    fn calibrator(&self) -> Option<&Calibrator<'_>> {
        self.calibrator.as_ref()
    }
}

/// Calls `build` on `0..count` in parallel. Returns the error with the lowest index, regardless of
/// timing.
fn build_in_parallel<T: Send>(
    count: usize,
    monitor: &Monitor,
    build: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results: Vec<Result<T>> = (0..count)
        .into_par_iter()
        .map(|k| monitor.check_cancelled().and_then(|()| build(k)))
        .collect();
    results.into_iter().collect()
}

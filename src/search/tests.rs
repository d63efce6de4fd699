//! End-to-end tests of the search, without Python.

use super::*;
use crate::fit::{GridRequest, Unit};
use crate::loss::Loss;
use crate::matrix::Matrix;
use crate::metrics::{Metric, TargetData};
use crate::penalty::group::SharedFeatures;
use crate::penalty::{ElasticNetSpec, PenaltySpec};
use crate::problem::{Dataset, DatasetOptions, Targets, Task, WeightedSubset};
use crate::solver::Options;

const N_ROWS: usize = 300;
const N_FEATURES: usize = 40;
const N_FOLDS: usize = 5;

/// Whether the loss is joint, and the penalty.
type Coupling = (bool, &'static dyn PenaltySpec);
const UNCOUPLED: Coupling = (false, &ElasticNetSpec);

/// Synthetic data in which the class of a row is the argmax of its first `n_classes` columns.
struct SyntheticData {
    values: Vec<f64>,
    classes: Vec<u32>,
    n_classes: usize,
}

impl SyntheticData {
    fn new(n_classes: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(0);
        let values: Vec<f64> = (0..N_ROWS * N_FEATURES).map(|_| rng.f64() - 0.5).collect();
        let class = |row: &[f64]| {
            (0..n_classes as u32).max_by(|&a, &b| row[a as usize].total_cmp(&row[b as usize]))
        };
        let classes = values.chunks(N_FEATURES).filter_map(class).collect();
        Self { values, classes, n_classes }
    }

    fn run_search(
        &self,
        loss: Loss,
        (has_joint_loss, penalty): Coupling,
        request: &SearchRequest,
    ) -> SearchResult {
        let matrix = Matrix::dense((N_ROWS, N_FEATURES), &self.values[..]).unwrap();
        let dataset = Dataset::new(&matrix, DatasetOptions::default()).unwrap();
        let signs: Vec<f64> =
            self.classes.iter().map(|&class| 2.0 * f64::from(class) - 1.0).collect();
        let mut rows = Vec::from_iter(0..N_ROWS as u32);
        rows.sort_by_key(|&row| self.classes[row as usize]);
        let find_class_start =
            |class| rows.partition_point(|&row| self.classes[row as usize] < class);
        let offsets: Vec<usize> = (0..=self.n_classes as u32).map(find_class_start).collect();
        let targets = match self.n_classes {
            2 => Targets::Single(&signs),
            _ => Targets::Classes { offsets: &offsets, rows: &rows },
        };
        let subset = WeightedSubset::new(
            &dataset,
            Task::new(targets, loss, has_joint_loss, None).with_penalty(penalty),
            &[],
        )
        .unwrap();
        let Self { n_classes, .. } = *self;
        let target_data =
            TargetData::Classes { indices: self.classes.clone(), n_classes, n_labels: n_classes };
        let split = |fold: usize| Split {
            weights: (0..N_ROWS).map(|row| f64::from(row % N_FOLDS != fold)).collect(),
            test_rows: (fold as u32..N_ROWS as u32).step_by(N_FOLDS).collect(),
        };
        let splits = |_| Ok((0..N_FOLDS).map(split).collect());
        let monitor = Monitor::default();
        let local = LocalSearchData::new(
            &subset,
            DatasetOptions::default(),
            &target_data,
            &[1.0; N_ROWS],
            &splits,
            &monitor,
        );
        search(&local, request, &monitor).unwrap()
    }
}

fn build_default_request() -> SearchRequest<'static> {
    SearchRequest {
        grid: GridRequest {
            betas: vec![0.1],
            beta_unit: Unit::Robust,
            alphas: vec![vec![0.1]],
            alpha_unit: Unit::Robust,
            reports_maxima: false,
        },
        options: Options::default(),
        cv_tol: None,
        n_folds: N_FOLDS,
        scoring: Scoring::Named(Metric::Accuracy),
        has_default_scoring: true,
        one_standard_error: false,
        max_features: None,
        n_features: N_FEATURES,
        l1_ratios: &[],
        fold_factor: 1.0,
        calibrates: false,
        tunes_thresholds: false,
    }
}

fn list_selected_features(result: &SearchResult) -> Vec<u32> {
    let mut features: Vec<u32> =
        result.fitted.paths.iter().flat_map(|path| path[0].weights.indices().to_vec()).collect();
    features.sort_unstable();
    features.dedup();
    features
}

#[test]
fn default_search_selects_and_certifies_best_point() {
    let softmax: Coupling = (true, &ElasticNetSpec);
    for (n_classes, coupling) in [(2, UNCOUPLED), (3, UNCOUPLED), (3, softmax)] {
        let result = SyntheticData::new(n_classes).run_search(
            Loss::logistic(),
            coupling,
            &build_default_request(),
        );
        let best = result.table.results[result.best].mean_score();
        assert!(
            best > 0.9 && result.baseline.scores.iter().all(|&score| score < 0.7),
            "{n_classes} classes: {best}"
        );
        assert!(result.table.results.iter().all(|point| point.mean_score() <= best + 1e-9));
        assert!(result.fitted.paths.iter().all(|path| path[0].gap <= 1e-6));
    }
}

#[test]
fn explicit_grid_scores_match_separate_fold_fits() {
    let alpha = 0.01;
    let beta = 0.02;
    let grid = GridRequest {
        betas: vec![beta],
        beta_unit: Unit::Absolute,
        alphas: vec![vec![alpha]],
        alpha_unit: Unit::Absolute,
        reports_maxima: false,
    };
    let data = SyntheticData::new(2);
    let loss = Loss::squared_hinge();
    let request = SearchRequest { grid, cv_tol: Some(1e-10), ..build_default_request() };
    let result = data.run_search(loss, UNCOUPLED, &request);

    let matrix = Matrix::dense((N_ROWS, N_FEATURES), &data.values[..]).unwrap();
    let signs: Vec<f64> = data.classes.iter().map(|&class| 2.0 * f64::from(class) - 1.0).collect();
    for (fold, score) in result.table.results[0].scores.iter().enumerate() {
        let weights: Vec<f64> = (0..N_ROWS).map(|row| f64::from(row % N_FOLDS != fold)).collect();
        let options = DatasetOptions { sample_weight: Some(&weights), ..Default::default() };
        let dataset = Dataset::new(&matrix, options).unwrap();
        let problem = crate::Problem::new(&dataset, &signs, loss).unwrap();
        let mut path =
            crate::PathSolver::new(&problem, Options { tol: 1e-10, ..Options::default() }).unwrap();
        let model = path.step(alpha, beta, &Monitor::default()).unwrap();
        let is_correct = |&row: &usize| {
            let row_values = &data.values[row * N_FEATURES..];
            let score: f64 = model.weights.iter().map(|(j, w)| w * row_values[j]).sum();
            (score + model.intercepts[0]) * signs[row] > 0.0
        };
        let correct_count = (fold..N_ROWS).step_by(N_FOLDS).filter(is_correct).count();
        assert!((score - (N_FOLDS * correct_count) as f64 / N_ROWS as f64).abs() < 1e-12);
    }
}

#[test]
fn max_features_recovers_true_shared_support() {
    let shared: Coupling = (true, &SharedFeatures);
    let options = Options { relax: true, ..Options::default() };
    let request = SearchRequest { max_features: Some(4), options, ..build_default_request() };
    assert_eq!(
        list_selected_features(&SyntheticData::new(4).run_search(
            Loss::logistic(),
            shared,
            &request
        )),
        [0, 1, 2, 3]
    );
}

#[test]
fn l1_ratio_is_constant_over_grid() {
    let request = SearchRequest { l1_ratios: &[0.75], ..build_default_request() };
    let result = SyntheticData::new(2).run_search(Loss::logistic(), UNCOUPLED, &request);
    assert!(
        result.table.results.iter().all(|point| (point.regularization.beta
            / point.regularization.alpha
            - 3.0)
            .abs()
            < 1e-12)
    );
    assert!(result.table.results[result.best].mean_score() > 0.9);
}

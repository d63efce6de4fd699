//! A task on one weighted subset of the rows: all of them, a fold or a subsample. It has a single
//! [`Problem`], or a one-vs-rest problem for each class or label.
//!
//! Invariant: a class is stored as the list of its rows, and its dense vectors exist only while its
//! problem is in use. So memory does not grow as rows times classes.

use rayon::prelude::*;

use std::sync::OnceLock;

use faer::Mat;

use super::covariances::Covariances;
use super::dataset::Dataset;
use super::samples::Samples;
use super::scalar::Problem;
use super::targets::Units;
use super::task::{Targets, Task};
use crate::error::{Result, ensure};
use crate::linalg::lazy::Lazy;
use crate::linalg::maybe_owned::MaybeOwned;
use crate::linalg::vector::{find_indices, gather};
use crate::loss::SampleLoss;
use crate::matrix::predict::Coefficients;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::penalty::Regularization;

/// The number of most frequent classes that set the scale of the default penalties.
const REPRESENTATIVE_CLASS_COUNT: usize = 3;
/// The memory budget for problems that are built together.
const MAX_CHUNK_BYTES: usize = 1 << 28;

pub struct WeightedSubset<'a> {
    pub dataset: &'a Dataset<'a>,
    pub task: Task<'a>,
    /// The caller's initial coefficients for each problem, or empty.
    pub initial_coefs: &'a [Coefficients<'a>],
    /// The rows that a fold holds out.
    pub test_rows: &'a [u32],
    /// The problems that live as long as the subset. Empty for classes, whose problems are built on
    /// demand.
    stored_problems: Vec<MaybeOwned<'a, Problem<'a>>>,
    /// For classes: the weight of each row of the matrix.
    row_weights: Vec<f64>,
    /// For classes: the fraction of the total weight in each.
    class_fractions: Vec<f64>,
    /// For least squares. The folds of a search leave these for its refit.
    pub covariances: OnceLock<Covariances>,
    pub(super) kernel: Lazy<Mat<f64>>,
}

impl<'a> WeightedSubset<'a> {
    pub fn new(
        dataset: &'a Dataset<'a>,
        task: Task<'a>,
        starts: &'a [Coefficients<'a>],
    ) -> Result<Self> {
        if let Some(offsets) = task.offsets {
            let (length, n_rows) = (offsets.len(), dataset.get_base().matrix.shape().0);
            ensure!(length == n_rows, "offset has {length} entries, but X has {n_rows} rows");
            for (row, offset) in offsets.iter().enumerate() {
                ensure!(offset.is_finite(), "offset must be finite, but offset[{row}] is {offset}");
            }
        }
        let mut subset = Self {
            dataset,
            task,
            initial_coefs: starts,
            test_rows: &[],
            stored_problems: Vec::new(),
            row_weights: Vec::new(),
            class_fractions: Vec::new(),
            covariances: OnceLock::new(),
            kernel: Lazy::default(),
        };
        match task.targets {
            Targets::Single(y) => {
                let problem = match dataset.is_joint() {
                    true => Problem::joint(dataset, task.objective.loss)?,
                    false => Problem::new(dataset, y, task.objective.loss)?,
                };
                subset.stored_problems.push(MaybeOwned::Owned(problem));
            }
            Targets::Classes { offsets, rows } => {
                let n_rows = dataset.matrix.shape().0;
                ensure!(
                    offsets.len() > 1 && offsets.is_sorted() && offsets.last() <= Some(&rows.len()),
                    "the offsets of the labels must be sorted, and at most the {} row indices",
                    rows.len()
                );
                ensure!(
                    rows.iter().all(|&i| (i as usize) < n_rows),
                    "the row indices of the labels must be less than n_rows={n_rows}"
                );
                let _reserved = reserve_memory(size_of_vectors(1, n_rows + offsets.len()))?;
                subset.row_weights = dataset.compute_row_weights();
                subset.class_fractions =
                    (1..offsets.len()).map(|k| subset.compute_class_fraction(k - 1)).collect();
            }
        }
        Ok(subset)
    }

    pub fn with_test_rows(self, test_rows: &'a [u32]) -> Self {
        Self { test_rows, ..self }
    }

    /// Wraps one or more problems that a caller has built. They need not share a dataset.
    pub fn from_problems(problems: &'a [Problem<'a>]) -> Self {
        let first = &problems[0];
        let task = Task::new(Targets::Single(&[]), first.samples.loss, false, None);
        Self {
            dataset: first.dataset,
            task,
            initial_coefs: &[],
            test_rows: &[],
            stored_problems: problems.iter().map(MaybeOwned::Borrowed).collect(),
            row_weights: Vec::new(),
            class_fractions: Vec::new(),
            covariances: OnceLock::new(),
            kernel: Lazy::default(),
        }
    }

    /// The fraction of the total weight in `class`. It is exactly 0 or 1 only if no sample, or
    /// every sample, is in the class.
    fn compute_class_fraction(&self, class: usize) -> f64 {
        let weights = gather(&self.row_weights, self.get_class_rows(class));
        if weights.iter().filter(|&&s| s > 0.0).count() == self.dataset.rows.len() {
            return 1.0;
        }
        weights.iter().sum::<f64>().min(1.0f64.next_down())
    }

    pub fn len(&self) -> usize {
        self.class_fractions.len().max(self.stored_problems.len())
    }

    pub fn has_classes(&self) -> bool {
        self.stored_problems.is_empty()
    }

    /// The row indices of `class`.
    pub fn get_class_rows(&self, class: usize) -> &'a [u32] {
        match self.task.targets {
            Targets::Single(_) => &[],
            Targets::Classes { offsets, rows } => &rows[offsets[class]..offsets[class + 1]],
        }
    }

    /// The one-vs-rest label, ±1, of each row of the matrix.
    pub fn build_class_labels(&self, class: usize) -> Vec<f64> {
        let mut signs = vec![-1.0; self.row_weights.len()];
        self.get_class_rows(class).iter().for_each(|&row| signs[row as usize] = 1.0);
        signs
    }

    /// If every sample has the same label: a score that predicts it with no loss.
    pub fn get_constant_score(&self, class: usize) -> Option<f64> {
        self.class_fractions
            .get(class)
            .filter(|&&s| s == 0.0 || s == 1.0)
            .map(|s| (2.0 * s - 1.0) * self.task.objective.loss.zero_loss_margin())
    }

    /// Whether no sample has this class.
    pub fn is_absent(&self, class: usize) -> bool {
        self.class_fractions.get(class) == Some(&0.0)
    }

    /// The fraction of the total weight in each class.
    pub fn class_fractions(&self) -> &[f64] {
        &self.class_fractions
    }

    /// See [`sort_by_balance`].
    pub fn sort_classes_by_balance(&self) -> Vec<usize> {
        sort_by_balance(self.len(), &self.class_fractions)
    }

    /// See [`select_representatives`].
    pub fn select_representative_classes(&self) -> Vec<usize> {
        select_representatives(self.len(), &self.class_fractions)
    }

    pub fn load_problem(&self, class: usize) -> Result<MaybeOwned<'_, Problem<'a>>> {
        match self.stored_problems.get(class) {
            Some(problem) => Ok(MaybeOwned::Borrowed(problem)),
            None => self.build_problem(class).map(MaybeOwned::Owned),
        }
    }

    pub fn load_problems(&self, classes: &[usize]) -> Result<Vec<MaybeOwned<'_, Problem<'a>>>> {
        classes.par_iter().map(|&class| self.load_problem(class)).collect()
    }

    /// The classes, in chunks whose problems fit in `MAX_CHUNK_BYTES`.
    pub fn split_classes_into_chunks(&self) -> Vec<Vec<usize>> {
        let bytes_per_problem =
            size_of_vectors(3, self.dataset.rows.len() + self.dataset.n_features());
        let classes = Vec::from_iter(0..self.len());
        classes
            .chunks((MAX_CHUNK_BYTES / bytes_per_problem).max(2))
            .map(<[usize]>::to_vec)
            .collect()
    }

    fn build_problem(&self, class: usize) -> Result<Problem<'a>> {
        let dataset = self.dataset;
        let loss = self.task.objective.loss;
        let _reserved = reserve_memory(size_of_vectors(6, self.row_weights.len()))?;
        let targets = gather(&self.build_class_labels(class), &dataset.rows);
        let weights = dataset.weights.clone();
        let samples = Samples { loss, targets, weights, fixed_sums: [0.0; 2] };
        let problem = Problem::from_samples(dataset, samples, Units::IDENTITY);
        Ok(problem.with_constant_score(self.get_constant_score(class)))
    }

    /// The features whose correlation under the null model is near its threshold.
    /// A class's null duals take two values, so only its own rows are read.
    pub fn find_candidate_features(
        &self,
        class: usize,
        problem: &Problem,
        at: Regularization,
    ) -> Vec<u32> {
        let dataset = self.dataset;
        let is_near_threshold =
            move |[v, l1]: [f64; 2]| at.with_lowered_threshold().exceeds_threshold(v, l1);
        if !self.has_classes() {
            return find_indices(
                [&problem.get_null_correlations().values, &dataset.penalty.l1],
                is_near_threshold,
            );
        }
        let [negative_dual, positive_dual] = [-1.0, 1.0]
            .map(|y| self.task.objective.loss.compute_optimal_dual(y, problem.null_intercept));
        let mut correlations: Vec<f64> =
            dataset.iter_means().map(|mean| negative_dual * mean).collect();
        let mut factors = gather(&self.row_weights, self.get_class_rows(class));
        factors.iter_mut().for_each(|s| *s *= positive_dual - negative_dual);
        dataset.matrix.add_rows(self.get_class_rows(class), &factors, &mut correlations);
        find_indices([&correlations, &dataset.penalty.l1], is_near_threshold)
    }
}

/// The indices of the problems whose labels are not constant, in order of decreasing balance.
/// `fractions` has the weight of each problem's positive rows, or is empty.
fn sort_by_balance(problem_count: usize, fractions: &[f64]) -> Vec<usize> {
    let get_balance = |&k: &usize| fractions.get(k).map_or(0.5, |&f| f.min(1.0 - f));
    let mut order = Vec::from_iter((0..problem_count).filter(|k| get_balance(k) > 0.0));
    order.sort_by(|a, b| get_balance(b).total_cmp(&get_balance(a)));
    order
}

/// Up to [`REPRESENTATIVE_CLASS_COUNT`] of the most balanced problems, followed by the rarest.
pub fn select_representatives(problem_count: usize, fractions: &[f64]) -> Vec<usize> {
    let mut order = sort_by_balance(problem_count, fractions);
    let rarest = order.pop();
    order.into_iter().take(REPRESENTATIVE_CLASS_COUNT).chain(rarest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Error, Loss, Matrix};

    #[test]
    fn invalid_offsets_are_rejected() {
        let matrix = Matrix::dense((3, 1), &[1.0, 2.0, 3.0][..]).unwrap();
        let dataset = Dataset::new(&matrix, Default::default()).unwrap();
        let is_rejected = |targets, offsets| {
            let task = Task::new(targets, Loss::logistic(), false, offsets);
            matches!(WeightedSubset::new(&dataset, task, &[]), Err(Error::Invalid(_)))
        };
        let labels = Targets::Single(&[1.0, -1.0, 1.0]);
        assert!(!is_rejected(labels, Some(&[0.5; 3])));
        for offsets in [&[0.5; 2][..], &[0.5; 4], &[0.0, f64::NAN, 0.0], &[f64::INFINITY; 3]] {
            assert!(is_rejected(labels, Some(offsets)));
        }
        for offsets in [&[0][..], &[0, 2, 1], &[0, 1, 4]] {
            assert!(is_rejected(Targets::Classes { offsets, rows: &[0, 1, 2] }, None));
        }
    }
}

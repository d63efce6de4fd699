//! The data that several problems share: a matrix, sample weights and per-feature penalty scales.
//!
//! Invariant: only rows of positive weight are samples, and their weights sum to 1. Higher layers
//! identify a sample by its index in `rows`.

use super::{Covariates, Intercepts};
use crate::error::{Result, ensure};
use crate::linalg::lazy::Lazy;
use crate::linalg::vector::{bound_rounding_error, find_indices, gather, sum};
use crate::matrix::Matrix;
use crate::memory::{Reservation, reserve_memory, size_of_entries, size_of_vectors};
use crate::monitor::Monitor;
use crate::penalty::ElasticNet;

/// A standard deviation below this cannot be squared and inverted safely, so its column is treated
/// as constant.
const MIN_STD_DEV: f64 = 1e-100;

/// The options for building a [`Dataset`] from a matrix.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DatasetOptions<'a> {
    /// One weight for each row, with any sum. Rows of weight 0 are excluded. Default: all equal.
    pub sample_weight: Option<&'a [f64]>,
    /// One multiplier of the L1 penalty for each column. Default: all 1.
    pub penalty_factor: Option<&'a [f64]>,
    /// Whether to fit an unpenalized intercept. Default: yes.
    pub fit_intercept: bool,
    /// Whether to penalize coefficients as if each column had a standard deviation of 1. Default:
    /// no.
    pub standardize: bool,
    /// A few columns that have neither penalty. A column that is a linear combination of earlier
    /// ones and the intercept gets a coefficient of 0. Default: none.
    pub unpenalized: &'a [u32],
    /// Allows cancelling the work on the `unpenalized` columns.
    pub(crate) monitor: Option<&'a Monitor>,
}

impl Default for DatasetOptions<'_> {
    fn default() -> Self {
        Self {
            sample_weight: None,
            penalty_factor: None,
            fit_intercept: true,
            standardize: false,
            unpenalized: &[],
            monitor: None,
        }
    }
}

/// Sums over the samples, for one column.
#[derive(Clone, Copy, Debug)]
struct ColumnMoments {
    /// The number of non-zeros.
    n_nonzero: f64,
    /// The total weight of the samples with a non-zero entry.
    nonzero_weight: f64,
    /// `Σ s·x`.
    mean: f64,
    /// `Σ s·x²`.
    squared_norm: f64,
}

/// A weighted subset of the rows of a matrix, which any number of problems can share.
#[derive(Debug)]
pub struct Dataset<'a> {
    pub(crate) matrix: Matrix<'a>,
    /// The matrix row of each sample.
    pub(crate) rows: Vec<u32>,
    pub(crate) weights: Vec<f64>,
    pub(crate) intercepts: Intercepts,
    /// For the joint problem: the dataset of the samples from which its pairs are built.
    pub(super) base: Option<Box<Dataset<'a>>>,
    pub(crate) penalty: ElasticNet,
    moments: Lazy<Vec<ColumnMoments>>,
    norm: Lazy<f64>,
    column_norms: Lazy<Vec<f64>>,
    row_norms: Lazy<Vec<f64>>,
    pub(super) median_variance: Lazy<f64>,
}

impl<'a> Dataset<'a> {
    /// Checks the options against the matrix.
    pub fn new(matrix: &'a Matrix<'a>, options: DatasetOptions) -> Result<Self> {
        matrix.check_fittable()?;
        let (n_rows, n_columns) = matrix.shape();
        let _reserved = reserve_memory(
            size_of_vectors(5, n_rows)
                + size_of_vectors(10, n_columns)
                + matrix.estimate_pass_bytes(4),
        )?;
        let row_weights =
            normalize_weights(validate_or_ones(options.sample_weight, "sample_weight", n_rows)?)?;
        let mut rows = find_indices([&row_weights], |[weight]| weight >= f64::MIN_POSITIVE);
        matrix.sort_rows_by_length(&mut rows);
        let weights = gather(&row_weights, &rows);
        let l1 = validate_or_ones(options.penalty_factor, "penalty_factor", n_columns)?;
        let intercepts = if options.fit_intercept { Intercepts::Shared } else { Intercepts::None };
        let mut dataset = Self::from_parts(
            matrix.borrow_with_pairs(None),
            rows,
            weights,
            ElasticNet::new(l1),
            intercepts,
        );
        if options.standardize {
            dataset.standardize();
        }
        let cancellation = options.monitor.map(Monitor::cancellation).unwrap_or_default();
        dataset.set_unpenalized_columns(options.unpenalized, &cancellation)?;
        options.monitor.map_or(Ok(()), Monitor::check_cancelled)?;
        Ok(dataset)
    }

    /// A dataset with the same penalty and intercept on `rows` of the matrix. `weights` may have
    /// any sum.
    pub(crate) fn select_rows(&self, rows: Vec<u32>, weights: &[f64]) -> Dataset<'_> {
        let total = sum([weights], |[s]| s);
        let matrix = self.matrix.borrow_with_pairs(None);
        let weights = weights.iter().map(|s| s / total);
        let penalty = self.penalty.clone();
        let intercepts = self.intercepts.clone();
        let mut subset = Dataset::from_parts(matrix, rows, weights.collect(), penalty, intercepts);
        if let Intercepts::WithCovariates(Covariates { cancellation, .. }) = &self.intercepts {
            let covariates = subset.build_covariates(&subset.penalty.unpenalized, cancellation);
            subset.intercepts = Intercepts::WithCovariates(covariates);
        }
        subset
    }

    pub(super) fn from_parts(
        matrix: Matrix<'a>,
        rows: Vec<u32>,
        weights: Vec<f64>,
        penalty: ElasticNet,
        intercepts: Intercepts,
    ) -> Self {
        Self {
            matrix,
            rows,
            weights,
            intercepts,
            base: None,
            penalty,
            moments: Lazy::default(),
            norm: Lazy::default(),
            column_norms: Lazy::default(),
            row_norms: Lazy::default(),
            median_variance: Lazy::default(),
        }
    }

    #[inline]
    fn get_moments(&self) -> &[ColumnMoments] {
        self.moments.get_or_compute(|| {
            let mut sums = vec![[0.0; 4]; self.n_features()];
            let terms = |s: f64, x: f64| {
                let is_nonzero = f64::from(x != 0.0);
                [is_nonzero, s * is_nonzero, s * x, s * x * x]
            };
            self.matrix.accumulate_column_sums(&self.rows, &mut sums, |k| self.weights[k], terms);
            let to_moments = |[n_nonzero, nonzero_weight, mean, squared_norm]: [f64; 4]| {
                ColumnMoments { n_nonzero, nonzero_weight, mean, squared_norm }
            };
            sums.into_iter().map(to_moments).collect()
        })
    }

    /// `Σ_i s_i·x_ij` for each column.
    pub(super) fn iter_means(&self) -> impl Iterator<Item = f64> {
        self.get_moments().iter().map(|column| column.mean)
    }

    /// Reserves the memory for a problem's null model, or for computing `β_max` and `α_max`.
    pub(crate) fn reserve_for_problem(&self) -> Result<Reservation> {
        let vector_count = if self.base.is_some() { 12 } else { 6 };
        let vector_bytes =
            size_of_vectors(vector_count, self.rows.len()) + size_of_vectors(12, self.n_features());
        let n_classes = self.penalty.unpenalized.len();
        reserve_memory(
            vector_bytes
                + self.matrix.estimate_pass_bytes(4)
                + 8 * size_of_vectors(n_classes, n_classes),
        )
    }

    /// Reserves the memory for a copy of the matrix on some `features`.
    pub(crate) fn reserve_for_copy(&self, features: &[u32]) -> Result<Reservation> {
        let n_rows = self.matrix.shape().0;
        let n_nonzero: f64 = features.iter().map(|&j| self.get_nonzero_count(j as usize)).sum();
        // Rows of weight 0 are copied too, and a dense copy also stores zeros.
        let entry_count = 2 * n_nonzero as usize * n_rows.div_ceil(self.rows.len());
        reserve_memory(size_of_entries(entry_count) + size_of_vectors(3, n_rows))
    }

    fn standardize(&mut self) {
        let n_samples = self.rows.len();
        let means: Vec<f64> = self.iter_means().collect();
        // A second pass, because Σ s·x² − mean² cancels for a column far from zero.
        let squared_deviations =
            self.matrix.sum_squared_deviations(&self.rows, &self.weights, &means);
        for (j, squared_deviations) in squared_deviations.into_iter().enumerate() {
            let ColumnMoments { n_nonzero, nonzero_weight, mean, .. } = self.get_moments()[j];
            if let Some(std_dev) =
                compute_std_dev(n_samples, [n_nonzero, nonzero_weight, mean, squared_deviations])
            {
                self.penalty.standardize(j, std_dev);
            }
        }
    }

    /// Converts a count of entries read to passes over the full matrix.
    pub(crate) fn entries_to_passes(&self, entries: usize) -> f64 {
        entries as f64 / self.matrix.estimate_entry_count(self.matrix.shape().0).max(1) as f64
    }

    /// Whether this is neither the joint problem nor one with unpenalized columns.
    pub(crate) fn has_only_penalized_columns(&self) -> bool {
        !self.is_joint() && !self.intercepts.has_covariates()
    }

    pub(crate) fn n_features(&self) -> usize {
        self.penalty.l1.len()
    }

    /// The number of non-zeros of a column.
    pub(crate) fn get_nonzero_count(&self, feature: usize) -> f64 {
        self.get_moments()[feature].n_nonzero
    }

    pub(crate) fn get_mean(&self, feature: usize) -> f64 {
        self.get_moments()[feature].mean
    }

    /// The offset by which a column is centered: its mean if a shared intercept absorbs the shift,
    /// and otherwise 0.
    pub(crate) fn get_center(&self, feature: usize) -> f64 {
        if self.intercepts.is_shared() { self.get_mean(feature) } else { 0.0 }
    }

    /// `Σ_i s_i·x_ij²`.
    pub(crate) fn get_squared_norm(&self, feature: usize) -> f64 {
        self.get_moments()[feature].squared_norm
    }

    /// `sqrt(Σ_i s_i·x_ij²)` for each column.
    pub(crate) fn get_column_norms(&self) -> &[f64] {
        self.column_norms.get_or_compute(|| {
            self.get_moments().iter().map(|column| column.squared_norm.sqrt()).collect()
        })
    }

    /// An upper bound on the change in `v_j` between feasible duals at a distance of 1.
    pub(crate) fn get_centered_norm(&self, feature: usize) -> f64 {
        let squared = self.get_squared_norm(feature);
        // With an intercept, feasible duals sum to 0, so a column's mean does not affect `v_j`.
        let squared_center = self.get_center(feature).powi(2);
        (squared - squared_center + 4.0 * bound_rounding_error(self.rows.len()) * squared).sqrt()
    }

    /// `sqrt(Σ_ij s_i·x_ij²/l2_j)`.
    pub(crate) fn get_frobenius_norm(&self) -> f64 {
        let term = |(j, l2): (usize, &f64)| self.get_squared_norm(j) / l2;
        *self
            .norm
            .get_or_compute(|| self.penalty.l2.iter().enumerate().map(term).sum::<f64>().sqrt())
    }

    /// `sqrt(Σ_j x_ij²/l2_j)` for each sample.
    pub(crate) fn get_row_norms(&self) -> &[f64] {
        self.row_norms.get_or_compute(|| {
            let per_column: Vec<[f64; 2]> =
                self.penalty.l2.iter().map(|l2| [0.0, 1.0 / l2]).collect();
            let norms = self.matrix.compute_scores_and_norms(&self.rows, &per_column);
            norms.iter().map(|[_, squared]| squared.sqrt()).collect()
        })
    }

    /// The weight of each row of the matrix.
    pub(crate) fn compute_row_weights(&self) -> Vec<f64> {
        self.scatter_to_rows(self.weights.iter().copied(), 0.0)
    }

    /// Expands one value per sample to one per matrix row, with `default` for the excluded rows.
    pub(crate) fn scatter_to_rows<T: Copy>(
        &self,
        values: impl Iterator<Item = T>,
        default: T,
    ) -> Vec<T> {
        let mut row_values = vec![default; self.matrix.shape().0];
        self.rows.iter().zip(values).for_each(|(&row, value)| row_values[row as usize] = value);
        row_values
    }
}

/// A column's standard deviation over `n_samples` rows, or `None` if it is constant. The array
/// holds the number of non-zeros, their total weight, the mean, and `Σ s·(x − mean)²` over the
/// non-zeros.
pub fn compute_std_dev(
    n_samples: usize,
    [n_nonzero, nonzero_weight, mean, squared_deviations]: [f64; 4],
) -> Option<f64> {
    let zero_weight =
        if n_nonzero < n_samples as f64 { (1.0 - nonzero_weight).max(0.0) } else { 0.0 };
    let std_dev = (squared_deviations + zero_weight * mean * mean).sqrt();
    (std_dev > MIN_STD_DEV.max(bound_rounding_error(n_samples) * mean.abs())).then_some(std_dev)
}

/// The validated `values` of the option `name`, or `expected` ones if it was not given.
fn validate_or_ones(values: Option<&[f64]>, name: &str, expected: usize) -> Result<Vec<f64>> {
    let Some(values) = values else { return Ok(vec![1.0; expected]) };
    let actual = values.len();
    ensure!(
        actual == expected,
        "{name} has {actual} entries, expected {expected} from the shape of X"
    );
    for (k, value) in values.iter().enumerate() {
        ensure!(
            value.is_finite() && *value >= 0.0,
            "{name} must be finite and not negative, but {name}[{k}] is {value}"
        );
    }
    Ok(values.to_vec())
}

/// Scales `weights` to sum to 1. Dividing by the largest first keeps the sum from overflowing.
fn normalize_weights(weights: Vec<f64>) -> Result<Vec<f64>> {
    let max_weight = weights.iter().copied().fold(0.0, f64::max);
    ensure!(
        max_weight > 0.0,
        "sample_weight must have at least one non-zero weight, but all are zero"
    );
    let total = sum([&weights], |[s]| s / max_weight);
    Ok(weights.iter().map(|s| s / max_weight / total).collect())
}

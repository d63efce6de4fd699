//! The memory layout for lanes: one reordered copy of the matrix, and the interleaved weights and
//! penalty scales of all the lanes.
//!
//! Invariant: a layout exists only if every product is within the range of single precision.

use crate::error::Result;
use crate::linalg::lanes::Lanes;
use crate::linalg::lazy::Lazy;
use crate::linalg::vector::{gather, list_indices, sum};
use crate::matrix::{Block, LaneRows, RowGram, build_column_map};
use crate::memory::{reserve_memory, size_of_entries, size_of_vectors};
use crate::problem::{Dataset, HighVarianceColumns, Problem};
use crate::solver::options::Options;

/// Variances and penalties within this factor of 1 keep every product within single precision.
pub const MAX_MAGNITUDE: f64 = 1e15;
pub const OUT_OF_RANGE: &str = "X or the penalties are outside the single-precision range of lanes";
/// The limit for standardization scales. It is larger, since each multiplies only its own column.
const MAX_SCALE_MAGNITUDE: f64 = 1e24;
/// Rows are sorted by length within chunks of this size, which helps branch prediction.
const SORT_CHUNK_ROWS: usize = 512;
/// Above this ratio of columns to rows, correlations are faster on a transposed copy.
const MIN_TRANSPOSE_ASPECT_RATIO: usize = 16;

pub struct Layout {
    /// Every row of the matrix, with its frequent columns together so that they stay in the cache.
    pub matrix: LaneRows,
    transposed: Lazy<LaneRows>,
    /// For each row of the layout, its index in the caller's matrix.
    pub rows: Vec<u32>,
    /// The inverse of `rows`.
    pub row_indices: Vec<u32>,
    /// For each column of the layout, its feature index. Empty features are omitted.
    pub features: Vec<u32>,
    /// The inverse of `features`.
    pub column_indices: Vec<u32>,
    /// The number of stored entries of each column.
    pub lengths: Vec<u32>,
    /// The centers of the dense columns, which come first.
    pub centers: Vec<f64>,
    /// The mean squared norm of a row.
    pub mean_squared_row_norm: f32,
    pub high_variance: HighVarianceColumns,
    pub unpenalized: Vec<u32>,
    /// The covariance of the unpenalized columns and of those that may have a high variance.
    covariance: Lazy<Vec<f64>>,
}

impl Layout {
    /// Builds the layout for the problem `full`, on all the rows, and for its subsets `datasets`.
    /// The inner error says why lanes do not support them.
    pub fn new(
        full: &Problem,
        datasets: &[&Dataset],
        options: &Options,
    ) -> Result<std::result::Result<Self, &'static str>> {
        let dataset = full.dataset;
        let (row_count, column_count) = full.dataset.matrix.shape();
        let vector_bytes = size_of_vectors(5, row_count)
            + size_of_vectors(13, column_count)
            + size_of_entries(datasets.len() * (row_count + column_count));
        let _reserved = reserve_memory(
            2 * dataset.matrix.estimate_csr_bytes()
                + dataset.matrix.estimate_pass_bytes(4)
                + vector_bytes,
        )?;
        let is_in_range = |value: f64| (1.0 / MAX_MAGNITUDE..MAX_MAGNITUDE).contains(&value);
        let has_scales_in_range = |dataset: &&Dataset| {
            sum([&dataset.penalty.l2], |[l2]| l2.max(l2.recip())) < MAX_SCALE_MAGNITUDE
        };
        if !is_in_range(dataset.get_median_variance()) || !datasets.iter().all(has_scales_in_range)
        {
            return Ok(Err(OUT_OF_RANGE));
        }
        let mut nonempty_features = list_indices(column_count);
        nonempty_features.retain(|&j| dataset.get_nonzero_count(j as usize) > 0.0);
        let (mut features, centers) = dataset.order_block_columns(&nonempty_features);
        sort_by_frequency(dataset, &mut features[centers.len()..]);
        let column_indices = build_column_map(&features, column_count);
        let rows = build_row_order(dataset, options.seed);
        let matrix =
            LaneRows::new(&dataset.matrix, &rows, &column_indices, features.len(), &centers);
        let mut lengths: Vec<_> =
            features.iter().map(|&j| dataset.get_nonzero_count(j as usize) as u32).collect();
        lengths[..centers.len()].fill(row_count as u32);
        let row_indices = build_column_map(&rows, row_count);
        let mean_squared_row_norm =
            nonempty_features.iter().map(|&j| dataset.get_variance(j as usize)).sum::<f64>() as f32;
        let unpenalized = &dataset.penalty.unpenalized;
        let get_penalized_variance =
            |j: &u32| if unpenalized.contains(j) { 0.0 } else { dataset.get_variance(*j as usize) };
        let high_variance = HighVarianceColumns::new(features.iter().map(get_penalized_variance));
        Ok(Ok(Self {
            unpenalized: gather(&column_indices, unpenalized),
            matrix,
            transposed: Lazy::default(),
            rows,
            row_indices,
            features,
            column_indices,
            lengths,
            centers,
            mean_squared_row_norm,
            high_variance,
            covariance: Lazy::default(),
        }))
    }

    /// Returns the covariance of high-variance or unpenalized `columns`. `dataset` must be the one
    /// that this layout was built from.
    pub fn compute_covariance(&self, dataset: &Dataset, columns: &[u32]) -> Vec<f64> {
        if columns.is_empty() {
            return Vec::new();
        }
        let mut candidates =
            [self.high_variance.get_candidate_indices(), self.unpenalized.clone()].concat();
        candidates.sort_unstable();
        candidates.dedup();
        let count = candidates.len();
        let candidate_covariance = self.covariance.get_or_compute(|| {
            let features = gather(&self.features, &candidates);
            let column_indices = build_column_map(&features, dataset.n_features());
            let centers = features.iter().map(|&j| dataset.get_center(j as usize)).collect();
            let block =
                Block::from_matrix(&dataset.matrix, &dataset.rows, &column_indices, count, centers);
            let mut gram = RowGram::new(&block);
            gram.update_factors(&block, dataset.weights.clone());
            gram.extract_submatrix(&list_indices(count))
        });
        let find_index = |column: &u32| candidates.partition_point(|other| other < column) as u32;
        let indices: Vec<u32> = columns.iter().map(find_index).collect();
        let gather_row =
            |&index: &u32| gather(&candidate_covariance[index as usize * count..], &indices);
        indices.iter().flat_map(gather_row).collect()
    }

    /// A transposed copy if the data is wide and sparse, which sums correlations without scattered
    /// writes.
    pub fn get_transposed(&self) -> Option<&LaneRows> {
        let is_wide = self.features.len()
            > MIN_TRANSPOSE_ASPECT_RATIO * (self.rows.len() + self.centers.len());
        is_wide.then(|| self.transposed.get_or_compute(|| self.matrix.transpose()))
    }
}

/// Puts frequent features first, so that their correlations stay in the cache.
fn sort_by_frequency(dataset: &Dataset, features: &mut [u32]) {
    let get_frequency_class = |&j: &u32| match dataset.get_nonzero_count(j as usize) as u32 {
        // Short columns are grouped by their exact length, which helps branch prediction.
        short @ ..32 => short as u8,
        long => 32 + long.ilog2() as u8,
    };
    features.sort_by_cached_key(|j| u8::MAX - get_frequency_class(j));
}

/// Epochs visit runs of consecutive rows, so the rows are shuffled in case adjacent ones are
/// correlated.
fn build_row_order(dataset: &Dataset, seed: u64) -> Vec<u32> {
    let mut rows = list_indices(dataset.matrix.shape().0);
    fastrand::Rng::with_seed(seed).shuffle(&mut rows);
    rows.chunks_mut(SORT_CHUNK_ROWS).for_each(|chunk| dataset.matrix.sort_rows_by_length(chunk));
    rows
}

/// The datasets of up to eight lanes.
#[derive(Clone)]
pub struct LaneDatasets {
    /// For each row of the layout. They are 0 where a fold holds the row out, and in unused lanes.
    pub weights: Vec<Lanes>,
    /// `l1` and `1/l2` for each column of the layout; empty if all are 1.
    pub scales: Vec<[Lanes; 2]>,
}

impl LaneDatasets {
    pub fn new(layout: &Layout, datasets: &[&Dataset]) -> Self {
        let has_unit_scales = datasets.iter().all(|dataset| dataset.penalty.has_unit_scales());
        let mut weights = vec![Lanes::ZERO; layout.rows.len()];
        let mut scales =
            vec![[Lanes::ZERO; 2]; if has_unit_scales { 0 } else { layout.matrix.width() }];
        for (lane, dataset) in datasets.iter().enumerate() {
            for (&row, &weight) in dataset.rows.iter().zip(&dataset.weights) {
                weights[layout.row_indices[row as usize] as usize].0[lane] = weight as f32;
            }
            for ([l1, inverse_l2], &j) in scales.iter_mut().zip(&layout.features) {
                l1.0[lane] = dataset.penalty.l1[j as usize] as f32;
                inverse_l2.0[lane] = dataset.penalty.l2[j as usize].recip() as f32;
            }
        }
        Self { weights, scales }
    }
}

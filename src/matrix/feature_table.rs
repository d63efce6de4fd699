//! The coefficients or correlations of several models in feature-major order, so that one read of a
//! row is shared by all models.

use super::kernels::cache::{allocate_zeroed, prefetch_cache_line};
use super::storage::Matrix;
use super::values::{Real, Values};

/// The number of features per tile of a transposition, so that source and target stay in the cache.
const TILE_SIZE: usize = 64;

/// The precision of a product with several models.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    /// Single precision if the matrix is dense `f32`, or if it is dense and the loss has a kernel
    /// in single precision. Otherwise double precision.
    Fast,
    /// Double precision.
    Exact,
}

/// A features × models matrix in row-major order.
pub struct FeatureTable {
    /// The number of models, with any padding.
    pub(super) stride: usize,
    pub(super) entries: TableValues,
}

pub(super) enum TableValues {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl FeatureTable {
    /// The coefficients of `models`, with the precision and the padding for `matrix`. A short model
    /// is extended with zeros.
    pub fn new(matrix: &Matrix, models: &[&[f64]], arithmetic: Arithmetic) -> Self {
        let model_count = models.len();
        let stride = match model_count {
            _ if matrix.is_dense() => model_count,
            ..=1 => 1,
            2..=4 => 4,
            _ => model_count.next_multiple_of(8),
        };
        let entries = if arithmetic == Arithmetic::Fast && matrix.supports_f32_products() {
            TableValues::Single(interleave_models(models, matrix.n_columns, stride))
        } else {
            TableValues::Double(interleave_models(models, matrix.n_columns, stride))
        };
        Self { stride, entries }
    }

    /// The same in single precision, for a dense `matrix` of either precision.
    pub fn new_single_precision(matrix: &Matrix, models: &[&[f64]]) -> Self {
        let stride = models.len();
        Self {
            stride,
            entries: TableValues::Single(interleave_models(models, matrix.n_columns, stride)),
        }
    }

    /// A table of zeros with the same layout.
    pub fn zeros_like(&self) -> Self {
        let entries = match &self.entries {
            TableValues::Single(entries) => TableValues::Single(allocate_zeroed(entries.len())),
            TableValues::Double(entries) => TableValues::Double(allocate_zeroed(entries.len())),
        };
        Self { entries, ..*self }
    }

    /// Adds the entries of model `k` to `totals[k]`, unless that slice is empty.
    pub fn add_to(&self, totals: &mut [&mut [f64]]) {
        fn add_entries<T: Real>(entries: &[T], stride: usize, totals: &mut [&mut [f64]]) {
            for (tile, entries) in entries.chunks(TILE_SIZE * stride).enumerate() {
                for (model, total) in totals.iter_mut().enumerate().filter(|(_, t)| !t.is_empty()) {
                    let features =
                        total[tile * TILE_SIZE..].iter_mut().zip(entries.chunks_exact(stride));
                    features.for_each(|(total, entries)| *total += entries[model].to_f64());
                }
            }
        }
        match &self.entries {
            TableValues::Single(entries) => add_entries(entries, self.stride, totals),
            TableValues::Double(entries) => add_entries(entries, self.stride, totals),
        }
    }
}

/// The coefficients of `models` in feature-major order.
fn interleave_models<T: Real>(models: &[&[f64]], width: usize, stride: usize) -> Vec<T> {
    let mut entries = allocate_zeroed(width * stride);
    for (tile, entries) in entries.chunks_mut(TILE_SIZE * stride).enumerate() {
        for (model, coefs) in models.iter().enumerate() {
            let features =
                entries.chunks_exact_mut(stride).zip(coefs.iter().skip(tile * TILE_SIZE));
            features.for_each(|(entries, &w)| entries[model] = T::from_f64(w));
        }
    }
    entries
}

/// Prefetches the `group_count` elements of `feature` in `table`, and the next one in case they
/// straddle a cache line.
#[inline(always)]
pub(super) fn prefetch_feature<T>(table: &[T], feature: u32, group_count: usize) {
    let first = table.as_ptr().wrapping_add(feature as usize * group_count);
    (0..=group_count).for_each(|group| prefetch_cache_line(first.wrapping_add(group)));
}

impl Matrix<'_> {
    /// Whether [`Arithmetic::Fast`] differs from exact arithmetic on this matrix.
    pub(crate) fn supports_f32_products(&self) -> bool {
        self.is_dense() && matches!(self.original.values, Values::F32(_))
    }
}

//! A single-precision copy of a matrix for products with [`Lanes`]. The dense columns come first,
//! and are stored centered.
//!
//! Invariant: the length of a sparse row is a multiple of the chunk length. Rows are padded with
//! zeros in the padding columns, which follow the last column.

use rayon::prelude::*;

use super::access::{MatrixAccess, with_typed_matrix};
use super::kernels::cache::{allocate_zeroed, prefetch, prefetch_cache_line};
use super::kernels::{BlockValue, CHUNK_LEN};
use super::storage::Matrix;
use super::subset::{CopySource, RowCopier, SubmatrixCopy, build_column_map, gather_values};
use super::values::Real;
use crate::linalg::lanes::Lanes;
use crate::linalg::parallel;
use crate::linalg::simd::Simd;
use crate::linalg::vector::list_indices;
use crate::settings::CACHE_BYTES;
use crate::trace;

/// The number of entries by which the prefetch of a column's correlations precedes their use.
const PREFETCH_DISTANCE: usize = 48;

/// A column, and the bits of its value.
type LaneEntry = [u32; 2];

pub struct LaneRows {
    n_dense: usize,
    n_columns: usize,
    dense: Vec<f32>,
    /// The range of each row in `entries`. Rows are contiguous, except for a gap after each
    /// partition.
    spans: Vec<[usize; 2]>,
    entries: Vec<LaneEntry>,
    /// The number of dense and sparse entries, including padding.
    entry_count: usize,
}

impl CopySource for &LaneRows {
    const IS_SPLIT: bool = true;

    #[inline(always)]
    fn for_each_mapped(self, row: u32, column_map: &[u32], mut visit: impl FnMut(u32, f64)) {
        for &[j, x] in self.get_row(row as usize).1.as_flattened() {
            visit(column_map[j as usize], f32::from_bits(x).into());
        }
    }

    #[inline(always)]
    fn try_gather_dense(self, row: u32, columns: &[u32], target: &mut [impl Real]) -> bool {
        gather_values(self.get_row(row as usize).0, columns, target);
        true
    }
}

/// Pads `entries[..end]` to a multiple of the chunk length, and returns its new length.
#[inline(always)]
fn pad_row(entries: &mut [LaneEntry], end: usize, n_columns: usize) -> usize {
    let padding: [LaneEntry; CHUNK_LEN] = std::array::from_fn(|k| [(n_columns + k) as u32, 0]);
    entries[end..][..CHUNK_LEN].copy_from_slice(&padding);
    end.next_multiple_of(CHUNK_LEN)
}

impl LaneRows {
    /// The number of padding columns. Every per-column vector must include them.
    pub const PADDING_COLUMNS: usize = CHUNK_LEN;

    /// Makes `copy` in one pass, and subtracts `centers` from its dense columns. Row `k` has at
    /// most `get_length(k)` sparse entries.
    fn from_copy<V: BlockValue<Dense = V>>(
        copy: SubmatrixCopy<impl CopySource>,
        centers: &[f64],
        get_length: impl Fn(usize) -> usize,
    ) -> Self {
        let SubmatrixCopy { rows, n_dense, n_columns, work, .. } = copy;
        let get_capacity = |k| if n_dense < n_columns { get_length(k) + CHUNK_LEN } else { 0 };
        let partitions = parallel::split_range(rows.len(), work);
        let (capacities, max_lengths): (Vec<usize>, Vec<usize>) = partitions
            .iter()
            .map(|partition| {
                let capacities = partition.clone().map(get_capacity);
                capacities
                    .fold((CHUNK_LEN, 0), |(total, max), count| (total + count, count.max(max)))
            })
            .unzip();
        // The capacities are upper bounds, but pages that are never touched cost nothing.
        let mut entries = allocate_zeroed(capacities.iter().sum::<usize>() + PREFETCH_DISTANCE);
        let mut dense = allocate_zeroed(rows.len() * n_dense);
        let mut spans = vec![[0; 2]; rows.len()];
        let mut remaining = (&mut dense[..], &mut spans[..], &mut entries[..]);
        let mut jobs = Vec::new();
        let mut first_entry = 0;
        for (partition, capacity) in partitions.into_iter().zip(capacities) {
            let dense = remaining.0.split_off_mut(..partition.len() * n_dense).unwrap_or_default();
            let spans = remaining.1.split_off_mut(..partition.len()).unwrap_or_default();
            let entries = remaining.2.split_off_mut(..capacity).unwrap_or_default();
            jobs.push((partition.start, first_entry, dense, spans, entries));
            first_entry += capacity;
        }
        let dense_columns = copy.list_dense_columns();
        jobs.into_par_iter().zip(max_lengths).for_each(|(job, max_length)| {
            let (first_row, first_entry, dense, spans, entries) = job;
            let mut copier = RowCopier::<_, V>::new(copy, &dense_columns, max_length);
            let mut dense_row = vec![V::default(); n_dense];
            let mut start = 0;
            for (k, span) in spans.iter_mut().enumerate() {
                let (indices, values) = copier.copy_row(first_row + k, &mut dense_row);
                for (target, (x, center)) in
                    dense[k * n_dense..].iter_mut().zip(dense_row.iter().zip(centers))
                {
                    *target = (x.to_f64() - center) as f32;
                }
                for (entry, (&j, &x)) in entries[start..].iter_mut().zip(indices.iter().zip(values))
                {
                    *entry = [j, (x.to_f64() as f32).to_bits()];
                }
                let end = pad_row(entries, start + indices.len(), n_columns);
                *span = [first_entry + start, first_entry + end];
                start = end;
            }
        });
        let entry_count = dense.len() + spans.iter().map(|[start, end]| end - start).sum::<usize>();
        Self { n_dense, n_columns, dense, spans, entries, entry_count }
    }

    /// Copies the `rows` of a matrix that is not pairs, with column `j` moved to `column_map[j]`.
    pub fn new(
        matrix: &Matrix,
        rows: &[u32],
        column_map: &[u32],
        n_columns: usize,
        centers: &[f64],
    ) -> Self {
        let (n_dense, work) = (centers.len(), matrix.record_pass(rows.len()));
        with_typed_matrix!(matrix, x => {
            let source = x.get_rows();
            let copy = SubmatrixCopy { source, has_explicit_zeros: matrix.has_explicit_zeros, rows, column_map, n_dense, n_columns, work };
            // A dense value is rounded to single precision only after it is centered.
            Self::from_copy::<f64>(copy, centers, |k| source.get_line(rows[k]).1.len())
        })
    }

    /// Copies the sorted `columns`.
    pub fn select_columns(&self, columns: &[u32]) -> Self {
        let n_dense = columns.partition_point(|&j| (j as usize) < self.n_dense);
        self.record_pass(self.n_rows());
        let copy = SubmatrixCopy {
            source: self,
            has_explicit_zeros: false,
            rows: &list_indices(self.n_rows()),
            column_map: &build_column_map(columns, self.width()),
            n_dense,
            n_columns: columns.len(),
            work: self.entry_count,
        };
        Self::from_copy::<f32>(copy, &vec![0.0; n_dense], |row| {
            CHUNK_LEN * self.get_row(row).1.len()
        })
    }

    /// The transpose, which is fully sparse and has a row for each padding column too.
    pub fn transpose(&self) -> Self {
        let n_rows = self.n_rows();
        let width = self.width();
        let entries = |row: usize| {
            let (dense, chunks) = self.get_row(row);
            let dense = (0..).zip(dense).map(|(j, x)| [j, x.to_bits()]);
            dense.chain(chunks.as_flattened().iter().copied())
        };
        self.record_pass(2 * n_rows);
        let mut lengths = vec![0; width];
        (0..n_rows).flat_map(entries).for_each(|[j, _]| lengths[j as usize] += 1);
        let padded_count: usize =
            lengths.iter().map(|length: &usize| length.next_multiple_of(CHUNK_LEN)).sum();
        let mut copy = Self {
            n_dense: 0,
            n_columns: n_rows,
            dense: Vec::new(),
            spans: Vec::with_capacity(width),
            entries: allocate_zeroed(padded_count + CHUNK_LEN + PREFETCH_DISTANCE),
            entry_count: padded_count,
        };
        for length in lengths {
            let start = copy.spans.last().map_or(0, |&[_, end]| end);
            copy.spans.push([start, pad_row(&mut copy.entries, start + length, n_rows)]);
        }
        let mut next_positions: Vec<usize> = copy.spans.iter().map(|&[start, _]| start).collect();
        for row in 0..n_rows {
            entries(row).for_each(|[j, x]| {
                copy.entries[next_positions[j as usize]] = [row as u32, x];
                next_positions[j as usize] += 1;
            });
        }
        copy
    }

    pub fn n_rows(&self) -> usize {
        self.spans.len()
    }

    /// The number of columns, including the padding columns.
    pub fn width(&self) -> usize {
        self.n_columns + Self::PADDING_COLUMNS
    }

    /// The number of entries that a pass reads, including padding.
    pub fn entry_count(&self) -> usize {
        self.entry_count
    }

    pub fn estimate_bytes(&self) -> usize {
        size_of::<LaneEntry>() * self.entry_count
    }

    /// Records a pass over `count` rows of mean length in the trace.
    pub fn record_pass(&self, count: usize) {
        trace::record_reads(
            (self.entry_count as f64 * count as f64 / self.n_rows() as f64) as usize,
        );
    }

    /// The dense and the sparse part of a row.
    #[inline(always)]
    fn get_row(&self, row: usize) -> (&[f32], &[[LaneEntry; CHUNK_LEN]]) {
        let [start, end] = self.spans[row];
        (&self.dense[row * self.n_dense..][..self.n_dense], self.entries[start..end].as_chunks().0)
    }

    /// Prefetches `row` and its `row_state`.
    #[inline(always)]
    pub fn prefetch_row(&self, row: usize, row_state: [&Lanes; 3]) {
        row_state.into_iter().for_each(|lanes| prefetch_cache_line(lanes));
        let (dense, chunks) = self.get_row(row);
        prefetch(dense);
        prefetch(chunks);
    }

    /// Calls `visit` for each sparse entry of a row. `per_column` is never read, only prefetched if
    /// it is too large for the cache.
    #[inline(always)]
    fn for_each_sparse(
        &self,
        row: usize,
        per_column: *const Lanes,
        mut visit: impl FnMut(usize, f32),
    ) {
        let is_large = size_of::<Lanes>() * self.n_columns > CACHE_BYTES / 8;
        let upcoming =
            self.entries[self.spans[row][0] + PREFETCH_DISTANCE..].as_chunks::<CHUNK_LEN>().0;
        for (chunk, upcoming) in self.get_row(row).1.iter().zip(upcoming) {
            if is_large {
                upcoming
                    .iter()
                    .for_each(|&[j, _]| prefetch_cache_line(per_column.wrapping_add(j as usize)));
            }
            for &[j, x] in chunk {
                visit(j as usize, f32::from_bits(x));
            }
        }
    }

    /// For each of `N` factors, `Σ_j x_j·factors(j, per_column[j], x_j)` over a row.
    #[inline(always)]
    pub fn sum_row_products<S: Simd, const N: usize>(
        &self,
        simd: S,
        row: usize,
        per_column: &[Lanes],
        factors: impl Fn(usize, Lanes<S>, Lanes<S>) -> [Lanes<S>; N],
    ) -> [Lanes<S>; N] {
        let dense = self.get_row(row).0;
        let zero = Lanes::ZERO.with_simd(simd);
        // Two alternating accumulators hide the latency of the addition.
        let mut current_sums = [zero; N];
        let mut other_sums = [zero; N];
        macro_rules! add {
            ($j:expr, $lanes:expr, $x:expr) => {{
                let x = zero.splat_like($x);
                let factors = factors($j, $lanes.with_simd(simd), x);
                for n in 0..N {
                    (current_sums[n], other_sums[n]) =
                        (other_sums[n], current_sums[n].add_product(factors[n], x));
                }
            }};
        }
        let (pairs, tail) = dense.as_chunks::<2>();
        for (k, (x, lanes)) in pairs.iter().zip(per_column.as_chunks::<2>().0).enumerate() {
            add!(2 * k, lanes[0], x[0]);
            add!(2 * k + 1, lanes[1], x[1]);
        }
        if let [x] = tail {
            add!(dense.len() - 1, per_column[dense.len() - 1], *x);
        }
        self.for_each_sparse(
            row,
            per_column.as_ptr(),
            #[inline(always)]
            |j, x| add!(j, per_column[j], x),
        );
        for n in 0..N {
            current_sums[n] = current_sums[n] + other_sums[n];
        }
        current_sums
    }

    /// `total += factor·x_row`.
    #[inline(always)]
    pub fn add_scaled_row<S: Simd>(
        &self,
        simd: S,
        row: usize,
        factor: Lanes<S>,
        total: &mut [Lanes],
    ) {
        for (total, &x) in total.iter_mut().zip(self.get_row(row).0) {
            *total = total.with_simd(simd).add_product(factor, factor.splat_like(x)).to_portable();
        }
        self.for_each_sparse(
            row,
            total.as_ptr(),
            #[inline(always)]
            |j, x| {
                total[j] = total[j]
                    .with_simd(simd)
                    .add_product(factor, factor.splat_like(x))
                    .to_portable();
            },
        );
    }
}

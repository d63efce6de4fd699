//! Copies of a subset of the columns of a matrix.
//!
//! A subset is given as a column map, which holds the local index of each source column, or
//! [`ABSENT`]. A [`RowCopier`] copies the rows of every subset, whether the result is a block,
//! another [`Matrix`] or [`LaneRows`](super::LaneRows).

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::access::{MatrixAccess, with_typed_matrix};
use super::kernels::cache::allocate_zeroed;
use super::kernels::{BlockRows, BlockStorage, BlockValue, CHUNK_LEN};
use super::lines::{LineAccess, Lines, LinesView, Pattern};
use super::storage::{Matrix, Order};
use super::values::{Real, Values};
use crate::linalg::parallel;
use crate::linalg::simd::Portable;
use crate::linalg::vector::list_indices;

/// The cost of transposing an entry, relative to reading it.
const TRANSPOSE_COST: usize = 4;

/// The local index of a column that is not in the subset.
pub const ABSENT: u32 = u32::MAX;

/// The column map of a subset: for each of `width` columns, its index in `columns` or [`ABSENT`].
pub fn build_column_map(columns: &[u32], width: usize) -> Vec<u32> {
    let mut column_map = vec![ABSENT; width];
    (0..).zip(columns).for_each(|(local_index, &j)| column_map[j as usize] = local_index);
    column_map
}

/// A source of rows for a copy.
pub trait CopySource: Copy + Send + Sync {
    /// Whether the dense columns of a copy come from a separate dense part of the source, which
    /// `for_each_mapped` omits.
    const IS_SPLIT: bool = false;

    /// Calls `visit(column_map[j], x_j)` for each stored entry of a row.
    fn for_each_mapped(self, row: u32, column_map: &[u32], visit: impl FnMut(u32, f64));

    /// Writes the `columns` of the row, or of its dense part, to `target`. Returns false if it has
    /// no dense storage.
    fn try_gather_dense(self, _row: u32, _columns: &[u32], _target: &mut [impl Real]) -> bool {
        false
    }

    /// Prefetches the entries of `next_row`, and the offsets of `later_row`.
    fn prefetch_rows(self, _next_row: u32, _later_row: u32) {}
}

impl<T: Real> CopySource for LinesView<'_, T> {
    #[inline(always)]
    fn for_each_mapped(self, row: u32, column_map: &[u32], mut visit: impl FnMut(u32, f64)) {
        LineAccess::for_each_entry(
            self,
            row,
            column_map,
            #[inline(always)]
            |&local_index, x| visit(local_index, x),
        );
    }

    #[inline(always)]
    fn try_gather_dense(self, row: u32, columns: &[u32], target: &mut [impl Real]) -> bool {
        let (None, values) = self.get_line(row) else { return false };
        gather_values(values, columns, target);
        true
    }

    #[inline(always)]
    fn prefetch_rows(self, next_row: u32, later_row: u32) {
        self.prefetch(next_row, later_row);
    }
}

#[inline(always)]
pub fn gather_values(values: &[impl Real], columns: &[u32], target: &mut [impl Real]) {
    target
        .iter_mut()
        .zip(columns)
        .for_each(|(x, &j)| *x = Real::from_f64(values[j as usize].to_f64()));
}

impl<V: BlockValue> CopySource for BlockRows<'_, V, Portable> {
    const IS_SPLIT: bool = true;

    #[inline(always)]
    fn for_each_mapped(self, row: u32, column_map: &[u32], mut visit: impl FnMut(u32, f64)) {
        for (j, x) in self.iter_sparse_entries(row as usize) {
            visit(column_map[j], x);
        }
    }

    #[inline(always)]
    fn try_gather_dense(self, row: u32, columns: &[u32], target: &mut [impl Real]) -> bool {
        gather_values(self.get_dense_row(row as usize), columns, target);
        true
    }
}

/// Splits a row into its first `n_dense` selected columns and the non-zeros of the others.
pub struct RowCopier<'a, S, V: BlockValue> {
    copy: SubmatrixCopy<'a, S>,
    dense_columns: &'a [u32],
    /// Each buffer has one extra element, for writes that are discarded.
    dense: Vec<V::Dense>,
    indices: Vec<u32>,
    values: Vec<V>,
}

impl<'a, S: CopySource, V: BlockValue> RowCopier<'a, S, V> {
    /// `dense_columns` is [`SubmatrixCopy::list_dense_columns`]. No row may have more than
    /// `max_length` sparse entries.
    pub fn new(copy: SubmatrixCopy<'a, S>, dense_columns: &'a [u32], max_length: usize) -> Self {
        let dense = vec![Default::default(); copy.n_dense + 1];
        let (indices, values) = (vec![0; max_length + 1], vec![V::default(); max_length + 1]);
        Self { copy, dense_columns, dense, indices, values }
    }

    /// Writes the dense part of `rows[k]` to `target`, and returns its sparse part. Each entry is
    /// written to both the dense and the sparse buffer and kept in at most one, because a branch on
    /// its local index would often be mispredicted.
    #[inline(always)]
    pub fn copy_row(&mut self, k: usize, target: &mut [V::Dense]) -> (&[u32], &[V]) {
        let copy @ SubmatrixCopy { source, rows, n_dense, .. } = self.copy;
        if k + 12 < rows.len() {
            source.prefetch_rows(rows[k + 3], rows[k + 12]);
        }
        let is_dense = n_dense == copy.n_columns;
        let is_gathered = (is_dense || S::IS_SPLIT)
            && source.try_gather_dense(rows[k], self.dense_columns, target);
        if is_dense && is_gathered {
            return (&[], &[]);
        }
        let (dense, indices) = (&mut self.dense[..], &mut self.indices[..]);
        let values = &mut self.values[..indices.len()];
        let mut length = 0;
        if S::IS_SPLIT || (n_dense == 0 && !copy.has_explicit_zeros) {
            // With nothing to split off, the loop has half the instructions.
            source.for_each_mapped(
                rows[k],
                copy.column_map,
                #[inline(always)]
                |local_index, x| {
                    indices[length] = local_index;
                    values[length] = V::from_f64(x);
                    length += usize::from(copy.is_sparse(local_index));
                },
            );
            return (&indices[..length], &values[..length]);
        }
        dense.fill(Default::default());
        source.for_each_mapped(
            rows[k],
            copy.column_map,
            #[inline(always)]
            |local_index, x| {
                dense[n_dense.min(local_index as usize)] = Real::from_f64(x);
                indices[length] = local_index;
                values[length] = V::from_f64(x);
                length += usize::from(copy.is_sparse(local_index) & (x != 0.0));
            },
        );
        target.copy_from_slice(&dense[..n_dense]);
        (&indices[..length], &values[..length])
    }
}

/// A copy of the `rows` of `source`, with column `j` moved to `column_map[j]`. The first `n_dense`
/// columns of the copy are dense.
#[derive(Clone, Copy)]
pub struct SubmatrixCopy<'a, S> {
    pub source: S,
    /// Whether the source may have explicit zeros, which are not copied.
    pub has_explicit_zeros: bool,
    pub rows: &'a [u32],
    pub column_map: &'a [u32],
    pub n_dense: usize,
    pub n_columns: usize,
    /// The work of one pass over the rows.
    pub work: usize,
}

/// The arguments of [`BlockStorage::new`]: dense values, and the offsets, indices and values of the
/// sparse entries. The last two end in [`CHUNK_LEN`] zeros.
type CopiedArrays<V> = (Vec<<V as BlockValue>::Dense>, Vec<usize>, Vec<u32>, Vec<V>);

/// A range of indices into `rows`, and its slices of the dense values, the indices and the values.
type PartitionOutput<'a, D, V> = (Range<usize>, &'a mut [D], &'a mut [u32], &'a mut [V]);

impl<S: CopySource> SubmatrixCopy<'_, S> {
    /// Whether `n_dense ≤ local_index < n_columns`, in one comparison.
    #[inline(always)]
    fn is_sparse(self, local_index: u32) -> bool {
        (local_index as usize).wrapping_sub(self.n_dense) < self.n_columns - self.n_dense
    }

    /// The offset of each row's sparse entries in the copy.
    fn compute_offsets(self) -> Vec<usize> {
        let mut offsets = vec![0; self.rows.len() + 1];
        if self.n_dense == self.n_columns {
            return offsets;
        }
        let lengths = parallel::map(
            Portable,
            self.rows.len(),
            self.work,
            #[inline(always)]
            move |k| {
                let mut length = 0;
                let mut count = |local_index, nonzero| {
                    length += usize::from(self.is_sparse(local_index) & nonzero)
                };
                // Without explicit zeros the values, which take most of the memory, are not read.
                if self.has_explicit_zeros {
                    self.source.for_each_mapped(self.rows[k], self.column_map, |local_index, x| {
                        count(local_index, x != 0.0)
                    });
                } else {
                    self.source.for_each_mapped(self.rows[k], self.column_map, |local_index, _| {
                        count(local_index, true)
                    });
                }
                length
            },
        );
        lengths.iter().enumerate().for_each(|(k, length)| offsets[k + 1] = offsets[k] + length);
        offsets
    }

    /// The source column of each dense column.
    pub fn list_dense_columns(self) -> Vec<u32> {
        let mut columns = vec![0; self.n_dense];
        for (j, &local_index) in (0..).zip(self.column_map) {
            columns.get_mut(local_index as usize).into_iter().for_each(|column| *column = j);
        }
        columns
    }

    pub fn copy<V: BlockValue>(self) -> BlockStorage<V> {
        let (dense, offsets, indices, values) = self.copy_arrays();
        BlockStorage::new(self.n_columns, dense, offsets, indices, values)
    }

    /// Makes two parallel passes, one to count and one to fill.
    fn copy_arrays<V: BlockValue>(self) -> CopiedArrays<V> {
        let (n_rows, n_dense) = (self.rows.len(), self.n_dense);
        let offsets = self.compute_offsets();
        let mut dense = allocate_zeroed(n_rows * n_dense);
        let mut indices = allocate_zeroed(offsets[n_rows] + CHUNK_LEN);
        let mut values = allocate_zeroed(offsets[n_rows] + CHUNK_LEN);

        let dense_columns = self.list_dense_columns();
        let mut remaining = (&mut dense[..], &mut indices[..], &mut values[..]);
        let mut jobs = Vec::new();
        for partition in parallel::split_range(n_rows, self.work) {
            let entry_count = offsets[partition.end] - offsets[partition.start];
            let dense = remaining.0.split_off_mut(..partition.len() * n_dense).unwrap_or_default();
            let indices = remaining.1.split_off_mut(..entry_count).unwrap_or_default();
            let values = remaining.2.split_off_mut(..entry_count).unwrap_or_default();
            jobs.push((partition, dense, indices, values));
        }
        let fill: &(dyn Fn(_) + Sync) = &|output: PartitionOutput<V::Dense, V>| {
            let (partition, dense, indices, values) = output;
            let max_length = partition.clone().map(|k| offsets[k + 1] - offsets[k]).max();
            let mut copier = RowCopier::new(self, &dense_columns, max_length.unwrap_or(0));
            for k in partition.clone() {
                let target = &mut dense[(k - partition.start) * n_dense..][..n_dense];
                let (row_indices, row_values) = copier.copy_row(k, target);
                let start = offsets[k] - offsets[partition.start];
                indices[start..][..row_indices.len()].copy_from_slice(row_indices);
                values[start..][..row_values.len()].copy_from_slice(row_values);
            }
        };
        jobs.into_par_iter().for_each(fill);
        (dense, offsets, indices, values)
    }
}

impl Matrix<'_> {
    /// A row-major copy of the `count` columns in `column_map`, which must preserve their order.
    pub(crate) fn select_columns(&self, column_map: &[u32], count: usize) -> Matrix<'static> {
        let (pattern, values) = match self.original.values {
            Values::F32(_) => self.copy_columns(column_map, count, |x| Values::F32(x.into())),
            Values::F64(_) => self.copy_columns(column_map, count, |x| Values::F64(x.into())),
        };
        Matrix {
            n_columns: count,
            order: Order::Rows,
            original: Lines { count: self.n_rows, length: count, pattern, values },
            transposed: Default::default(),
            pairs: None,
            ..*self
        }
    }

    fn copy_columns<V: BlockValue<Dense = V>>(
        &self,
        column_map: &[u32],
        n_columns: usize,
        into_values: fn(Vec<V>) -> Values<'static>,
    ) -> (Option<Pattern<'static>>, Values<'static>) {
        let rows = &list_indices(self.n_rows);
        let n_dense = if self.is_dense() { n_columns } else { 0 };
        let (has_explicit_zeros, work) = (self.has_explicit_zeros, self.record_pass(self.n_rows));
        let (dense, offsets, mut indices, mut values) = with_typed_matrix!(self, x => {
            let source = x.get_rows();
            SubmatrixCopy { source, has_explicit_zeros, rows, column_map, n_dense, n_columns, work }.copy_arrays::<V>()
        });
        if self.is_dense() {
            return (None, into_values(dense));
        }
        indices.truncate(offsets[self.n_rows]);
        values.truncate(offsets[self.n_rows]);
        (Some(Pattern { offsets: offsets.into(), indices: indices.into() }), into_values(values))
    }

    /// A column-major copy of the sorted `columns`, if transposing it costs less than reading
    /// `entry_count` entries.
    pub(super) fn try_slice_columns(
        &self,
        columns: &[u32],
        entry_count: usize,
    ) -> Option<Matrix<'static>> {
        let lines = self.get_lines(Order::Columns);
        let is_cheaper =
            !columns.is_empty() && TRANSPOSE_COST * lines.count_entries_in(columns) < entry_count;
        is_cheaper.then(|| Matrix {
            n_columns: columns.len(),
            order: Order::Columns,
            original: lines.select_lines(columns),
            transposed: Arc::default(),
            pairs: None,
            ..*self
        })
    }
}

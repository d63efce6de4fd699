//! The [`Block`] type: its construction from a matrix or another block, and its size.

use super::pairs::PairStorage;
use crate::linalg::simd::Portable;
use crate::linalg::vector::gather;
use crate::matrix::access::{MatrixAccess, with_typed_matrix};
use crate::matrix::kernels::{BlockStorage, BlockValue};
use crate::matrix::storage::{Matrix, Order};
use crate::matrix::subset::{ABSENT, SubmatrixCopy, build_column_map};
use crate::matrix::values::{One, Precision};
use crate::settings::{DENSE_SPEEDUP, LOOP_OVERHEAD};
use crate::trace;

/// The storage of a [`Block`], for each value type.
pub enum AnyStorage {
    Ones(BlockStorage<One>),
    F32(BlockStorage<f32>),
    F64(BlockStorage<f64>),
    Pairs(PairStorage),
}

/// Evaluates `$body` with `$rows` bound to a block's rows and `$simd` to their instruction set, so
/// that a loop is compiled for each type. Pairs have no dense columns, and can be given a separate
/// arm.
macro_rules! with_rows {
    ($block:expr, $simd:ident, $rows:ident => $body:expr) => {
        $crate::matrix::with_rows!($block, $simd, $rows => $body, storage => {
            let $rows = storage.get_rows($simd);
            $body
        })
    };
    ($block:expr, $simd:ident, $rows:ident => $body:expr, $pairs:pat => $pairs_body:expr) => {{
        use $crate::matrix::AnyStorage;
        $crate::linalg::simd::with_simd!($simd => match &$block.storage {
            AnyStorage::Ones(storage) => {
                let $rows = storage.get_rows($simd, $block.centers());
                $body
            }
            AnyStorage::F32(storage) => {
                let $rows = storage.get_rows($simd, $block.centers());
                $body
            }
            AnyStorage::F64(storage) => {
                let $rows = storage.get_rows($simd, $block.centers());
                $body
            }
            AnyStorage::Pairs($pairs) => $pairs_body,
        })
    }};
}
pub(crate) use with_rows;

/// A compact copy of a submatrix.
pub struct Block {
    pub(super) n_rows: usize,
    pub(super) n_columns: usize,
    /// One for each dense column.
    pub(super) centers: Vec<f64>,
    pub storage: AnyStorage,
}

impl Block {
    /// Copies `rows`, moving column `j` to `column_map[j]`. The first `centers.len()` columns of
    /// the copy are dense; for pairs, the first ones of each class.
    pub fn from_matrix(
        matrix: &Matrix,
        rows: &[u32],
        column_map: &[u32],
        n_columns: usize,
        centers: Vec<f64>,
    ) -> Self {
        let entries = matrix.estimate_entry_count(rows.len());
        // If column-major storage exists, reading a few columns is faster than reading every row.
        if matrix.pairs.is_none() && matrix.estimate_transpose_bytes(Order::Columns) == 0 {
            let selected: Vec<u32> = (0..)
                .zip(column_map)
                .filter(|&(_, &local_index)| local_index != ABSENT)
                .map(|(j, _)| j)
                .collect();
            if let Some(submatrix) = matrix.try_slice_columns(&selected, entries) {
                return Self::copy_rows(
                    &submatrix,
                    rows,
                    &gather(column_map, &selected),
                    n_columns,
                    centers,
                );
            }
        }
        Self::copy_rows(matrix, rows, column_map, n_columns, centers)
    }

    fn copy_rows(
        matrix: &Matrix,
        rows: &[u32],
        column_map: &[u32],
        n_columns: usize,
        centers: Vec<f64>,
    ) -> Self {
        trace::record_reads(2 * matrix.estimate_entry_count(rows.len()));
        if let Some(pairs) = &matrix.pairs {
            let storage = AnyStorage::Pairs(PairStorage::from_matrix(
                matrix, pairs, rows, column_map, n_columns, centers,
            ));
            return Self { n_rows: rows.len(), n_columns, centers: Vec::new(), storage };
        }
        let n_dense = centers.len();
        let work = matrix.estimate_work(rows.len());
        let storage = with_typed_matrix!(matrix, x => {
            let source = x.get_rows();
            let has_explicit_zeros = matrix.has_explicit_zeros;
            let submatrix = SubmatrixCopy { source, has_explicit_zeros, rows, column_map, n_dense, n_columns, work };
            match matrix.precision {
                Precision::Ones => AnyStorage::Ones(submatrix.copy()),
                Precision::Single => AnyStorage::F32(submatrix.copy()),
                Precision::Double => AnyStorage::F64(submatrix.copy()),
            }
        });
        Self { n_rows: rows.len(), n_columns, centers, storage }
    }

    /// Copies `rows` and the sorted `columns`. Returns `None` if the rows are pairs.
    pub fn select_submatrix(&self, rows: &[u32], columns: &[u32]) -> Option<Self> {
        fn copy_storage<V: BlockValue>(
            block: &Block,
            storage: &BlockStorage<V>,
            rows: &[u32],
            columns: &[u32],
            n_dense: usize,
        ) -> BlockStorage<V> {
            let source = storage.get_rows(Portable, &block.centers);
            let column_map = &build_column_map(columns, block.n_columns);
            SubmatrixCopy {
                source,
                has_explicit_zeros: false,
                rows,
                column_map,
                n_dense,
                n_columns: columns.len(),
                work: block.record_passes(rows.len(), 2),
            }
            .copy()
        }
        let n_dense = columns.partition_point(|&j| (j as usize) < self.centers.len());
        let storage = match &self.storage {
            AnyStorage::Ones(storage) => {
                AnyStorage::Ones(copy_storage(self, storage, rows, columns, n_dense))
            }
            AnyStorage::F32(storage) => {
                AnyStorage::F32(copy_storage(self, storage, rows, columns, n_dense))
            }
            AnyStorage::F64(storage) => {
                AnyStorage::F64(copy_storage(self, storage, rows, columns, n_dense))
            }
            AnyStorage::Pairs(_) => return None,
        };
        let centers = gather(&self.centers, &columns[..n_dense]);
        Some(Self { n_rows: rows.len(), n_columns: columns.len(), centers, storage })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    pub fn centers(&self) -> &[f64] {
        &self.centers
    }

    /// The centers of each class's first columns, if the rows are pairs.
    pub fn get_class_centers(&self) -> &[f64] {
        if let AnyStorage::Pairs(storage) = &self.storage { &storage.centers } else { &[] }
    }

    /// The mean number of sparse entries in a row.
    pub fn get_sparse_entries_per_row(&self) -> f64 {
        let entry_count = match &self.storage {
            AnyStorage::Ones(storage) => storage.count_sparse_entries(),
            AnyStorage::F32(storage) => storage.count_sparse_entries(),
            AnyStorage::F64(storage) => storage.count_sparse_entries(),
            AnyStorage::Pairs(storage) => return storage.entries_per_row,
        };
        entry_count as f64 / self.n_rows.max(1) as f64
    }

    /// The work of a pass over `row_count` rows of mean length, in reads of a sparse entry.
    pub fn estimate_work(&self, row_count: usize) -> usize {
        row_count
            * (LOOP_OVERHEAD
                + self.centers.len() / DENSE_SPEEDUP
                + self.get_sparse_entries_per_row() as usize)
    }

    /// Records `pass_count` passes over `row_count` rows in the trace, and returns the work of one.
    pub fn record_passes(&self, row_count: usize, pass_count: usize) -> usize {
        let per_row = self.centers.len() as f64 + self.get_sparse_entries_per_row();
        trace::record_reads(((pass_count * row_count) as f64 * per_row) as usize);
        self.estimate_work(row_count)
    }
}

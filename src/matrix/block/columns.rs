//! Column access to a block. It reads the source matrix, so that no block is transposed.

use super::storage::{AnyStorage, Block};
use crate::matrix::access::MatrixAccess;
use crate::matrix::kernels::cache::allocate_zeroed;
use crate::matrix::kernels::{BlockStorage, CHUNK_LEN};
use crate::matrix::pair_access::with_matrix_access;
use crate::matrix::storage::Matrix;
use crate::matrix::subset::ABSENT;
use crate::trace;

/// A block with its source matrix.
pub struct BlockColumns<'a> {
    pub block: &'a Block,
    pub matrix: &'a Matrix<'a>,
    /// The matrix row of each block row.
    pub rows: Vec<u32>,
    /// The matrix column of each block column.
    pub features: &'a [u32],
}

impl BlockColumns<'_> {
    /// For each matrix row, its index among the block rows `rows` (or [`ABSENT`]) and its scale.
    fn build_row_map(&self, rows: impl Iterator<Item = (u32, f64)>) -> Vec<(u32, f64)> {
        let mut row_map = vec![(ABSENT, 0.0); self.matrix.shape().0];
        for (local_row, (row, scale)) in (0..).zip(rows) {
            row_map[self.rows[row as usize] as usize] = (local_row, scale);
        }
        row_map
    }

    /// Calls `visit(k, entries)` with the sorted rows and the values of the sparse column
    /// `columns[k]`.
    pub fn for_each_sparse(&self, columns: &[u32], mut visit: impl FnMut(usize, &[(usize, f64)])) {
        let mut entries = Vec::new();
        let row_map = self.build_row_map((0..self.rows.len() as u32).map(|row| (row, 1.0)));
        for (k, &column) in columns.iter().enumerate() {
            entries.clear();
            if let AnyStorage::Pairs(storage) = &self.block.storage {
                // Read from the block, since its pairs are centered and the matrix's are not.
                entries.extend(storage.iter_column(column as usize));
            } else {
                with_matrix_access!(self.matrix, x => x.for_each_in_column(self.features[column as usize], &row_map, |&(local_row, _), x| {
                    entries.extend((local_row != ABSENT).then_some((local_row as usize, x)));
                }));
                entries.sort_unstable_by_key(|&(local_row, _)| local_row);
            }
            trace::record_reads(entries.len());
            visit(k, &entries);
        }
    }

    /// The transpose of the submatrix of the sorted `columns` and `rows`, with each row multiplied
    /// by its entry of `scales`. Returns one block for the dense columns and one for the sparse
    /// ones. Pairs must not be centered.
    pub fn transpose_submatrix(&self, columns: &[u32], rows: &[u32], scales: &[f64]) -> [Block; 2] {
        let centers = self.block.centers();
        let length = rows.len();
        let row_map = self.build_row_map(rows.iter().copied().zip(scales.iter().copied()));
        let (dense_columns, sparse_columns) =
            columns.split_at(columns.partition_point(|&j| (j as usize) < centers.len()));
        let mut dense = Vec::with_capacity(dense_columns.len() * length);
        let mut offsets = vec![0];
        // Allocate for the worst case: untouched pages cost nothing, and growing would copy.
        let capacity = (self.block.get_sparse_entries_per_row() * self.block.n_rows() as f64)
            as usize
            + 2 * CHUNK_LEN;
        let mut indices = allocate_zeroed(capacity);
        let mut values = allocate_zeroed(capacity);
        indices.clear();
        values.clear();
        // Every entry is written and only `count` is conditional, because a branch would be
        // mispredicted.
        let mut kept_rows = vec![0; length + 1];
        let mut scaled = vec![0.0; length + 1];
        let mut entries_read = 0;
        with_matrix_access!(self.matrix, x => {
            for &j in dense_columns {
                scaled.fill(0.0);
                x.for_each_in_column(self.features[j as usize], &row_map, |&(local_row, _), x| {
                    scaled[length.min(local_row as usize)] = x;
                    entries_read += 1;
                });
                dense.extend(scaled.iter().zip(scales).map(|(x, scale)| scale * (x - centers[j as usize])));
            }
            for &j in sparse_columns {
                let mut count = 0;
                x.for_each_in_column(self.features[j as usize], &row_map, |&(local_row, scale), x| {
                    kept_rows[count] = local_row;
                    scaled[count] = scale * x;
                    entries_read += 1;
                    count += usize::from(local_row != ABSENT);
                });
                indices.extend_from_slice(&kept_rows[..count]);
                values.extend_from_slice(&scaled[..count]);
                offsets.push(indices.len());
            }
        });
        trace::record_reads(entries_read);
        indices.extend([0; CHUNK_LEN]);
        values.extend([0.0; CHUNK_LEN]);
        let block = |storage, n_rows: usize, n_dense: usize| {
            let centers = vec![0.0; n_dense];
            let storage = AnyStorage::F64(storage);
            Block { n_rows, n_columns: length, centers, storage }
        };
        [
            block(
                BlockStorage::from_dense(length, dense, dense_columns.len()),
                dense_columns.len(),
                length,
            ),
            block(
                BlockStorage::new(length, Vec::new(), offsets, indices, values),
                sparse_columns.len(),
                0,
            ),
        ]
    }
}

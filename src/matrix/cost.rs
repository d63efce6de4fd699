//! Estimates of the memory and the work of operations on a [`Matrix`]. The unit of work is one read
//! of a sparse entry.

use super::storage::{Matrix, Order};
use super::values::Precision;
use crate::linalg::parallel;
use crate::memory::{size_of_entries, size_of_vectors};
use crate::trace;

impl Matrix<'_> {
    /// The bytes that access in `order` would allocate for a transpose: 0 if it needs none.
    pub(crate) fn estimate_transpose_bytes(&self, order: Order) -> usize {
        let is_available = order == self.order || self.transposed.get().is_some();
        if is_available {
            0
        } else {
            self.estimate_csr_bytes() + size_of_vectors(2, self.original.length)
        }
    }

    /// The bytes of the stored entries as CSR in double precision.
    pub(crate) fn estimate_csr_bytes(&self) -> usize {
        size_of_entries(self.original.count_entries())
    }

    pub(crate) fn get_bytes_per_copied_entry(&self) -> usize {
        match self.precision {
            Precision::Ones => 4,
            Precision::Single => 8,
            Precision::Double => 12,
        }
    }

    /// An upper bound on the bytes of a pass that accumulates `sums_per_column` sums for each
    /// column.
    pub(crate) fn estimate_pass_bytes(&self, sums_per_column: usize) -> usize {
        let (n_rows, n_columns) = self.shape();
        parallel::estimate_accumulator_bytes(
            self.estimate_work(n_rows),
            sums_per_column * n_columns,
        ) + self.estimate_transpose_bytes(Order::Rows)
    }

    /// The number of stored entries in `row_count` rows of mean length.
    pub(crate) fn estimate_entry_count(&self, row_count: usize) -> usize {
        let entries_per_row = self.original.count_entries() as f64 / self.n_rows as f64;
        (row_count as f64 * entries_per_row) as usize * if self.pairs.is_some() { 2 } else { 1 }
    }

    /// The work of a pass over `row_count` rows of mean length.
    pub(crate) fn estimate_work(&self, row_count: usize) -> usize {
        4 * row_count + self.estimate_entry_count(row_count)
    }

    /// Records a pass over `row_count` rows in the trace, and returns its work.
    pub(crate) fn record_pass(&self, row_count: usize) -> usize {
        trace::record_reads(self.estimate_entry_count(row_count));
        self.estimate_work(row_count)
    }
}

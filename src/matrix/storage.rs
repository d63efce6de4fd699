//! The [`Matrix`] type: the caller's arrays, and their lazily computed transpose.
//!
//! Invariant: a matrix is transposed at most once, on the first access in the other order.

use std::sync::{Arc, OnceLock};

use super::lines::Lines;
use super::pairs::Pairs;
use super::values::Precision;

/// The storage order: whether rows or columns are contiguous. A line is a row or a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Rows,
    Columns,
}

/// A validated feature matrix with one row per sample. Its entries are finite, with no duplicates.
#[derive(Clone, Debug)]
pub struct Matrix<'a> {
    pub(super) n_rows: usize,
    pub(super) n_columns: usize,
    pub(super) order: Order,
    /// The caller's arrays, in `order`.
    pub(super) original: Lines<'a>,
    /// Shared with every matrix that borrows this one.
    pub(super) transposed: Arc<OnceLock<Lines<'static>>>,
    pub(super) precision: Precision,
    pub(super) has_explicit_zeros: bool,
    /// Whether there are non-zeros, and all of them are so small that their squares may underflow.
    pub(super) has_only_tiny_values: bool,
    /// If set, the rows of the matrix are these pairs, and the fields above describe the underlying
    /// samples.
    pub(crate) pairs: Option<Pairs>,
}

impl<'a> Matrix<'a> {
    /// The numbers of rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.pairs.as_ref().map_or((self.n_rows, self.n_columns), Pairs::shape)
    }

    /// A matrix that borrows the stored entries, and is read as `pairs` if they are given.
    pub(crate) fn borrow_with_pairs(&self, pairs: Option<Pairs>) -> Matrix<'_> {
        let original = self.original.as_borrowed();
        let transposed = self.transposed.clone();
        Matrix { original, transposed, pairs, ..*self }
    }

    pub(super) fn get_lines(&self, order: Order) -> &Lines<'a> {
        if order == self.order {
            return &self.original;
        }
        self.transposed.get_or_init(|| self.original.transpose(self.is_all_ones()))
    }

    /// Whether every stored value is 1, so that the values need not be read.
    pub(super) fn is_all_ones(&self) -> bool {
        self.precision == Precision::Ones && !self.has_explicit_zeros
    }

    /// Whether a value is stored for every entry.
    pub(crate) fn is_dense(&self) -> bool {
        self.original.count_entries() == self.n_rows * self.n_columns && !self.is_all_ones()
    }
}

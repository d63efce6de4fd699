//! The row operations of dual coordinate descent, for every storage format.

use super::access::{MatrixAccess, with_typed_matrix};
use super::block::{AnyStorage, Block, PairRows, with_rows};
use super::kernels::{BlockRows, BlockValue, Shrinkage, shrunk_dot, sum_checked};
use super::lines::{LineAccess, LinesView};
use super::storage::Matrix;
use super::values::Real;
use crate::linalg::simd::{Quad, Simd, Target, with_simd};

/// A loop over rows, which is compiled once for each storage format.
pub trait RowVisitor {
    fn visit(self, rows: impl CoordinateRows);
}

/// The storage that rows are read from: a compact copy, or the caller's matrix, which must not be
/// pairs.
#[derive(Clone, Copy)]
pub enum RowSource<'a> {
    Block(&'a Block),
    InPlace(&'a Matrix<'a>),
}

impl RowSource<'_> {
    pub fn run_visitor(self, visitor: impl RowVisitor) {
        match self {
            Self::Block(block) => {
                with_rows!(block, simd, x => simd.run(#[inline(always)] || visitor.visit(x)))
            }
            Self::InPlace(matrix) => with_simd!(simd => with_typed_matrix!(matrix, x => {
                simd.run(#[inline(always)] || visitor.visit(InPlaceRows { lines: x.get_rows(), simd }))
            })),
        }
    }

    /// The period of the per-column `values`: the width of one class if the rows are pairs and
    /// every class has the same values, and otherwise the number of columns.
    pub fn find_period(self, values: &[f64]) -> usize {
        let Self::Block(Block { storage: AnyStorage::Pairs(pairs), .. }) = self else {
            return values.len();
        };
        let width = pairs.width().min(values.len());
        if values[width..] == values[..values.len() - width] { width } else { values.len() }
    }

    /// Records a pass over `count` rows in the trace, and returns its work.
    pub fn record_pass(self, count: usize) -> usize {
        match self {
            Self::Block(block) => block.record_passes(count, 1),
            Self::InPlace(matrix) => matrix.record_pass(count),
        }
    }

    /// `total += Σ_k factors[k]·x_{rows[k]}`. Returns the work done.
    pub fn add_rows(self, rows: &[u32], factors: &[f64], total: &mut [f64]) -> usize {
        match self {
            Self::Block(block) => {
                block.add_rows(rows, factors, total);
                block.estimate_work(rows.len())
            }
            Self::InPlace(matrix) => {
                matrix.add_rows(rows, factors, total);
                matrix.estimate_work(rows.len())
            }
        }
    }
}

/// The operations of one coordinate step on one row.
pub trait CoordinateRows: Copy {
    /// Prefetches the rows that follow position `k` of a pass over `get_row(0..count)`.
    fn prefetch_rows(self, count: usize, k: usize, get_row: impl Fn(usize) -> u32);

    /// `x_row·w`, where `shrinkage` maps `correlations` to the coefficients `w`.
    fn compute_score(self, row: usize, correlations: &[f64], shrinkage: &Shrinkage) -> f64;

    /// `correlations += factor·x_row`.
    fn add_scaled_row(self, row: usize, factor: f64, correlations: &mut [f64]);
}

impl<V: BlockValue, S: Simd> CoordinateRows for BlockRows<'_, V, S> {
    #[inline(always)]
    fn prefetch_rows(self, count: usize, k: usize, get_row: impl Fn(usize) -> u32) {
        self.prefetch_ahead(count, k, get_row);
    }

    #[inline(always)]
    fn compute_score(self, row: usize, correlations: &[f64], shrinkage: &Shrinkage) -> f64 {
        self.dot_thresholded(row, correlations, shrinkage, 0)
    }

    #[inline(always)]
    fn add_scaled_row(self, row: usize, factor: f64, correlations: &mut [f64]) {
        self.add_row::<1>(row, factor, correlations);
    }
}

impl<S: Simd> CoordinateRows for PairRows<'_, S> {
    #[inline(always)]
    fn prefetch_rows(self, count: usize, k: usize, get_pair: impl Fn(usize) -> u32) {
        self.prefetch_ahead(count, k, get_pair);
    }

    #[inline(always)]
    fn compute_score(self, pair: usize, correlations: &[f64], shrinkage: &Shrinkage) -> f64 {
        self.dot_thresholded(pair, correlations, shrinkage)
    }

    #[inline(always)]
    fn add_scaled_row(self, pair: usize, factor: f64, correlations: &mut [f64]) {
        self.add_row::<1>(pair, factor, correlations);
    }
}

/// The rows of the caller's matrix, with the instruction set that reads them.
#[derive(Clone, Copy)]
struct InPlaceRows<'a, T, S> {
    lines: LinesView<'a, T>,
    simd: S,
}

impl<T: Real, S: Simd> CoordinateRows for InPlaceRows<'_, T, S> {
    #[inline(always)]
    fn prefetch_rows(self, count: usize, k: usize, get_row: impl Fn(usize) -> u32) {
        if k + 12 < count {
            self.lines.prefetch(get_row(k + 3), get_row(k + 12));
        }
    }

    #[inline(always)]
    fn compute_score(self, row: usize, correlations: &[f64], shrinkage: &Shrinkage) -> f64 {
        let line = self.lines.get_line(row as u32);
        let simd = self.simd;
        shrunk_dot!(simd, shrinkage, correlations, 0, |vectors, term| sum_checked(
            simd, line, vectors, term
        ))
    }

    #[inline(always)]
    fn add_scaled_row(self, row: usize, factor: f64, correlations: &mut [f64]) {
        self.lines.for_each_entry_mut(
            row as u32,
            correlations,
            #[inline(always)]
            move |v, x| *v += factor * x,
        );
    }
}

//! Row and column access to a matrix that is read as [`Pairs`].
//!
//! Invariant: the rows of the pairs are never stored. Each operation reads the sample once for each
//! of the two classes.

use super::access::{MatrixAccess, TypedMatrix};
use super::lines::{LineAccess, LinesView};
use super::pairs::{PairParts, Pairs};
use super::values::{Real, StoredValue};
use crate::linalg::simd::Simd;

/// A stored matrix, or its rows, read as pairs.
#[derive(Clone, Copy)]
pub struct PairView<'a, M> {
    pub stored: M,
    pub pairs: &'a Pairs,
}

impl<'a, T: StoredValue> MatrixAccess for PairView<'a, TypedMatrix<'a, T>> {
    type Rows = PairView<'a, LinesView<'a, T>>;

    fn get_rows(self) -> Self::Rows {
        PairView { stored: self.stored.get_rows(), pairs: self.pairs }
    }

    fn for_each_in_column<A>(self, column: u32, per_row: &[A], mut visit: impl FnMut(&A, f64)) {
        let Pairs { classes, width, .. } = self.pairs;
        let class = column / *width as u32;
        let feature = column % *width as u32;
        let mut visit_sample = |row: u32, x: f64| {
            let true_class = classes[row as usize];
            let pairs = self.pairs.get_row_pairs(row);
            if true_class == class {
                pairs.for_each(|pair| visit(&per_row[pair as usize], x));
            } else {
                visit(&per_row[(pairs.start + class - u32::from(class > true_class)) as usize], -x);
            }
        };
        if feature as usize == self.stored.0.n_columns {
            return (0..classes.len() as u32).for_each(|row| visit_sample(row, 1.0));
        }
        let (rows, values) = self.stored.get_columns().get_line(feature);
        for (k, x) in values.iter().enumerate() {
            visit_sample(rows.map_or(k as u32, |rows| rows[k]), x.to_f64());
        }
    }
}

impl<T: Real> PairView<'_, LinesView<'_, T>> {
    /// The stored row of a pair, and the column range and the sign of each of its two classes.
    #[inline(always)]
    fn split_by_class(self, pair: u32) -> (u32, [(std::ops::Range<usize>, f64); 2]) {
        let PairParts { row, true_class, other_class } = self.pairs.split_pair(pair);
        let width = self.pairs.width;
        let columns = |class: u32| class as usize * width..(class as usize + 1) * width;
        (row, [(columns(true_class), 1.0), (columns(other_class), -1.0)])
    }
}

impl<T: Real> LineAccess for PairView<'_, LinesView<'_, T>> {
    #[inline(always)]
    fn for_each_entry<A>(self, pair: u32, per_column: &[A], mut visit: impl FnMut(&A, f64)) {
        let (row, class_ranges) = self.split_by_class(pair);
        for (columns, sign) in class_ranges {
            let (features, constant) = per_column[columns].split_at(self.stored.length);
            self.stored.for_each_entry(row, features, |element, x| visit(element, sign * x));
            constant.iter().for_each(|element| visit(element, sign));
        }
    }

    #[inline(always)]
    fn for_each_entry_mut<A>(self, pair: u32, per_column: &mut [A], visit: impl Fn(&mut A, f64)) {
        let (row, class_ranges) = self.split_by_class(pair);
        for (columns, sign) in class_ranges {
            let (features, constant) = per_column[columns].split_at_mut(self.stored.length);
            self.stored.for_each_entry_mut(row, features, |element, x| visit(element, sign * x));
            constant.iter_mut().for_each(|element| visit(element, sign));
        }
    }

    #[inline(always)]
    fn dot(self, simd: impl Simd, pair: u32, coefs: &[f64]) -> f64 {
        let (row, class_ranges) = self.split_by_class(pair);
        let mut total = 0.0;
        for (columns, sign) in class_ranges {
            let (features, constant) = coefs[columns].split_at(self.stored.length);
            total += sign * (self.stored.dot(simd, row, features) + constant.iter().sum::<f64>());
        }
        total
    }
}

/// Evaluates `$body` with `$x` bound to a matrix as a [`MatrixAccess`], whose rows may be pairs.
macro_rules! with_matrix_access {
    ($matrix:expr, $x:ident => $body:expr) => {
        $crate::matrix::access::with_typed_matrix!($matrix, typed => match &$matrix.pairs {
            None => {
                let $x = typed;
                $body
            }
            Some(pairs) => {
                let $x = $crate::matrix::pair_access::PairView { stored: typed, pairs };
                $body
            }
        })
    };
}
pub(super) use with_matrix_access;

//! Row and column access to a matrix, independent of its storage format.

use std::marker::PhantomData;

use super::lines::{LineAccess, LinesView};
use super::storage::{Matrix, Order};
use super::values::StoredValue;

/// A matrix with a concrete value type.
pub trait MatrixAccess: Copy {
    type Rows: LineAccess;

    fn get_rows(self) -> Self::Rows;

    /// Calls `visit(&per_row[i], x_ij)` for each stored entry of column `j`.
    fn for_each_in_column<A>(self, column: u32, per_row: &[A], visit: impl FnMut(&A, f64));
}

/// CSR, CSC, or dense in either order, with values of type `T`.
#[derive(Clone, Copy)]
pub struct TypedMatrix<'a, T>(pub &'a Matrix<'a>, pub PhantomData<T>);

impl<'a, T: StoredValue> TypedMatrix<'a, T> {
    pub fn get_columns(self) -> LinesView<'a, T> {
        self.0.get_lines(Order::Columns).as_view()
    }
}

impl<'a, T: StoredValue> MatrixAccess for TypedMatrix<'a, T> {
    type Rows = LinesView<'a, T>;

    fn get_rows(self) -> LinesView<'a, T> {
        self.0.get_lines(Order::Rows).as_view()
    }

    #[inline(always)]
    fn for_each_in_column<A>(self, column: u32, per_row: &[A], visit: impl FnMut(&A, f64)) {
        self.get_columns().for_each_entry(column, per_row, visit);
    }
}

/// Evaluates `$body` with `$x` bound to the stored matrix as a [`TypedMatrix`], ignoring any pairs.
macro_rules! with_typed_matrix {
    ($matrix:expr, $x:ident => $body:expr) => {{
        use std::marker::PhantomData;
        use $crate::matrix::{
            access::TypedMatrix,
            values::{One, Values},
        };
        match $matrix.original.values {
            _ if $matrix.is_all_ones() => {
                let $x = TypedMatrix($matrix, PhantomData::<One>);
                $body
            }
            Values::F32(_) => {
                let $x = TypedMatrix($matrix, PhantomData::<f32>);
                $body
            }
            Values::F64(_) => {
                let $x = TypedMatrix($matrix, PhantomData::<f64>);
                $body
            }
        }
    }};
}
pub(super) use with_typed_matrix;

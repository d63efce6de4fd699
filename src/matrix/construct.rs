//! The constructors of [`Matrix`]. They validate the input, sort unsorted indices and sum
//! duplicates.

use std::borrow::Cow;

use super::lines::{Lines, Pattern};
use super::storage::{Matrix, Order};
use super::validate::{ValueFlags, check_indices, check_offsets, check_shape, check_value_range};
use super::values::{Precision, Real, Values, with_values};
use crate::error::{Result, ensure};
use crate::memory::{reserve_memory, size_of_array, size_of_entries, size_of_vectors};

impl<'a> Matrix<'a> {
    /// A dense matrix in row-major order.
    pub fn dense(shape: (usize, usize), values: impl Into<Values<'a>>) -> Result<Self> {
        Self::new(shape, Order::Rows, None, values.into())
    }

    /// A dense matrix in column-major order.
    pub fn dense_by_columns(shape: (usize, usize), values: impl Into<Values<'a>>) -> Result<Self> {
        Self::new(shape, Order::Columns, None, values.into())
    }

    /// A CSR matrix. It borrows `indices` and `values`, unless indices are unsorted or duplicated.
    /// Duplicates are summed.
    pub fn csr(
        shape: (usize, usize),
        offsets: &[usize],
        indices: &'a [u32],
        values: impl Into<Values<'a>>,
    ) -> Result<Self> {
        Self::new(shape, Order::Rows, Some((offsets, indices)), values.into())
    }

    /// A CSC matrix. It borrows its arrays as [`Self::csr`] does.
    pub fn csc(
        shape: (usize, usize),
        offsets: &[usize],
        indices: &'a [u32],
        values: impl Into<Values<'a>>,
    ) -> Result<Self> {
        Self::new(shape, Order::Columns, Some((offsets, indices)), values.into())
    }

    /// A matrix of the `sprs` crate, in either storage order.
    pub fn from_sprs<T>(matrix: &'a sprs::CsMatI<T, u32, usize>) -> Result<Self>
    where
        &'a [T]: Into<Values<'a>>,
    {
        let build = if matrix.is_csr() { Self::csr } else { Self::csc };
        build(matrix.shape(), &matrix.proper_indptr(), matrix.indices(), matrix.data())
    }

    /// Wraps row-major arrays that were validated earlier, without reading them. If they are
    /// invalid, a pass may panic, but it never reads out of bounds.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub(crate) fn from_validated(
        (n_rows, n_columns): (usize, usize),
        pattern: Option<(&'a [usize], &'a [u32])>,
        values: Values<'a>,
    ) -> Self {
        let pattern = pattern
            .map(|(offsets, indices)| Pattern { offsets: offsets.into(), indices: indices.into() });
        let is_single = matches!(values, Values::F32(_));
        Self {
            n_rows,
            n_columns,
            order: Order::Rows,
            original: Lines { count: n_rows, length: n_columns, pattern, values },
            transposed: Default::default(),
            precision: if is_single { Precision::Single } else { Precision::Double },
            has_explicit_zeros: true,
            has_only_tiny_values: false,
            pairs: None,
        }
    }

    /// Wraps row-major arrays whose shape and offsets are valid, and leaves their indices and values
    /// to be validated in parts. `None` if they are not, or if a sparse matrix could be taken as dense.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub(crate) fn from_valid_offsets(
        shape: (usize, usize),
        pattern: Option<(&'a [usize], &'a [u32])>,
        values: Values<'a>,
    ) -> Option<Self> {
        check_shape(shape).ok()?;
        let value_count = with_values!(&values, x => x.len());
        let is_valid = match pattern {
            Some((offsets, indices)) => {
                check_offsets(offsets, shape.0, "row", indices.len()).is_ok()
                    && value_count == indices.len()
                    && value_count != shape.0 * shape.1
            }
            None => value_count == shape.0 * shape.1,
        };
        is_valid.then(|| Self::from_validated(shape, pattern, values))
    }

    fn new(
        shape @ (n_rows, n_columns): (usize, usize),
        order: Order,
        pattern: Option<(&[usize], &'a [u32])>,
        values: Values<'a>,
    ) -> Result<Self> {
        check_shape(shape)?;
        let (count, length, axis_names) = match order {
            Order::Rows => (n_rows, n_columns, ["row", "column"]),
            Order::Columns => (n_columns, n_rows, ["column", "row"]),
        };
        let original = match pattern {
            Some((offsets, indices)) => {
                Self::build_compressed_lines(count, length, axis_names, offsets, indices, values)?
            }
            None => {
                let value_count = with_values!(&values, x => x.len());
                let matches_shape = count.checked_mul(length) == Some(value_count);
                ensure!(matches_shape, "X has shape {shape:?} but {value_count} values");
                Lines { count, length, pattern: None, values }
            }
        };
        let flags = with_values!(&original.values, x => ValueFlags::scan(x));
        if flags.out_of_range != 0 {
            check_value_range(&original, order)?;
        }
        Ok(Self {
            n_rows,
            n_columns,
            order,
            original,
            transposed: Default::default(),
            precision: flags.get_precision(),
            has_explicit_zeros: flags.zero != 0,
            has_only_tiny_values: flags.nonzero != 0 && flags.above_minimum == 0,
            pairs: None,
        })
    }

    /// Validates `count` compressed lines of dimension `width`, and sorts them if necessary. The
    /// axis names `line` and `index` are for error messages.
    fn build_compressed_lines(
        count: usize,
        width: usize,
        [line, index]: [&str; 2],
        offsets: &[usize],
        indices: &'a [u32],
        values: Values<'a>,
    ) -> Result<Lines<'a>> {
        check_offsets(offsets, count, line, indices.len())?;
        let value_count = with_values!(&values, x => x.len());
        ensure!(
            value_count == indices.len(),
            "X has {} indices but {value_count} values",
            indices.len()
        );

        let _reserved =
            reserve_memory(size_of_array::<usize>(count) + size_of_array::<(bool, bool)>(count))?;
        let is_sorted = check_indices(offsets, indices, width, [line, index])?;
        let pattern = Pattern { offsets: offsets.to_vec().into(), indices: Cow::Borrowed(indices) };
        if is_sorted {
            return Ok(Lines { count, length: width, pattern: Some(pattern), values });
        }
        let _reserved = reserve_memory(
            size_of_entries(value_count) + size_of_vectors(2, count + width.min(value_count)),
        )?;
        let (pattern, values) = match &values {
            Values::F32(x) => sort_and_sum_duplicates(&pattern, x, |x| Values::F32(x.into())),
            Values::F64(x) => sort_and_sum_duplicates(&pattern, x, |x| Values::F64(x.into())),
        };
        Ok(Lines { count, length: width, pattern: Some(pattern), values })
    }
}

/// A copy with each line sorted by index, and the values of duplicate indices summed.
fn sort_and_sum_duplicates<T: Real>(
    pattern: &Pattern,
    values: &[T],
    into_values: impl Fn(Vec<T>) -> Values<'static>,
) -> (Pattern<'static>, Values<'static>) {
    let mut offsets = vec![0];
    let mut indices = Vec::with_capacity(values.len());
    let mut sums = Vec::with_capacity(values.len());
    let mut line: Vec<(u32, T)> = Vec::new();
    for &[start, end] in pattern.offsets.array_windows() {
        line.clear();
        line.extend((start..end).map(|k| (pattern.indices[k], values[k])));
        line.sort_unstable_by_key(|&(j, _)| j);
        for duplicates in line.chunk_by(|a, b| a.0 == b.0) {
            indices.push(duplicates[0].0);
            sums.push(T::from_f64(duplicates.iter().map(|&(_, x)| x.into()).sum()));
        }
        offsets.push(indices.len());
    }
    (Pattern { offsets: offsets.into(), indices: indices.into() }, into_values(sums))
}

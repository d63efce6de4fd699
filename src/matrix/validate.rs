//! Validation of the shape, the sparse structure and the values of a matrix.

use std::ops::Range;

use rayon::prelude::*;

use super::lines::{Lines, Pattern};
use super::storage::{Matrix, Order};
use super::values::{Precision, Real, with_values};
use crate::error::{Error, Result, ensure};
use crate::linalg::parallel;
use crate::linalg::vector::run_vectorized;

/// The maximum number of rows or columns, so that an index fits SciPy's `int32`.
pub const MAX_DIMENSION: usize = i32::MAX as usize;
/// For magnitudes in this range, squared entries and their products with penalties neither
/// underflow nor overflow.
const MIN_MAGNITUDE: f64 = 1e-60;
const MAX_MAGNITUDE: f64 = 1e60;
const SCAN_CHUNK_LEN: usize = 2048;

impl Matrix<'_> {
    /// Fails if the entries are too small for fitting. Prediction does not need this check.
    pub(crate) fn check_fittable(&self) -> Result<()> {
        ensure!(
            !self.has_only_tiny_values,
            "every entry of X is smaller than {:e}: rescale X",
            MIN_MAGNITUDE
        );
        Ok(())
    }
}

/// Fails with the row and the column of the first value that is NaN or above [`MAX_MAGNITUDE`].
pub fn check_value_range(lines: &Lines, order: Order) -> Result<()> {
    let is_out_of_range = |x: f64| x.is_nan() || x.abs() > MAX_MAGNITUDE;
    let (position, value) = with_values!(&lines.values, x => find_value(x, is_out_of_range));
    let (line, index) = match &lines.pattern {
        None => (position / lines.length, position % lines.length),
        Some(Pattern { offsets, indices }) => {
            (offsets.partition_point(|&o| o <= position) - 1, indices[position] as usize)
        }
    };
    let (row, column) = if order == Order::Rows { (line, index) } else { (index, line) };
    let location = format!("at row {row}, column {column}");
    ensure!(!value.is_nan(), "X contains NaN {location}");
    ensure!(value.is_finite(), "X contains infinity {location}");
    ensure!(
        !is_out_of_range(value),
        "X has {value:e} {location}, above the maximum magnitude {MAX_MAGNITUDE:e}: rescale X"
    );
    Ok(())
}

pub fn check_shape((n_rows, n_columns): (usize, usize)) -> Result<()> {
    ensure!(n_rows > 0, "X has no rows");
    ensure!(n_columns > 0, "X has no columns");
    ensure!(
        n_rows.max(n_columns) <= MAX_DIMENSION,
        "X has shape ({n_rows}, {n_columns}), and neither may exceed {MAX_DIMENSION}"
    );
    Ok(())
}

pub fn check_offsets(
    offsets: &[usize],
    count: usize,
    line: &str,
    entry_count: usize,
) -> Result<()> {
    let offset_count = offsets.len();
    ensure!(
        offset_count == count + 1,
        "X has {count} {line}s, but its indptr has {offset_count} entries"
    );
    ensure!(offsets[0] == 0, "the indptr of X starts at {}, not 0", offsets[0] as isize);
    for (k, &[start, end]) in offsets.array_windows().enumerate() {
        ensure!(
            start <= end && end <= entry_count,
            "the indptr of X runs from {start} to {} at {line} {k}, with {entry_count} entries stored",
            end as isize
        );
    }
    let end = offsets[count];
    ensure!(
        end == entry_count,
        "the indptr of X ends at {end}, but {entry_count} entries are stored"
    );
    Ok(())
}

/// Checks that every index is below `width`, given valid `offsets`. Returns whether the indices of
/// every line are strictly increasing.
pub fn check_indices(
    offsets: &[usize],
    indices: &[u32],
    width: usize,
    [line, index]: [&str; 2],
) -> Result<bool> {
    let find_extremes = |range: Range<usize>| {
        let part = &indices[range.start.saturating_sub(1)..range.end];
        run_vectorized(
            #[inline(always)]
            || {
                let pairs = part.iter().zip(part.get(1..).unwrap_or_default());
                let first = part.first().copied().unwrap_or(0);
                pairs.fold((first, 0), |(max, count), (&a, &b)| {
                    (b.max(max), count + u32::from(a >= b))
                })
            },
        )
    };
    let parts = map_partitions(indices.len(), find_extremes);
    if parts.iter().any(|&(max_index, _)| max_index as usize >= width) {
        let position = indices.iter().position(|&j| j as usize >= width).unwrap_or_default();
        let line_index = offsets.partition_point(|&offset| offset <= position) - 1;
        return Err(Error::Invalid(format!(
            "X has {index} index {} in {line} {line_index}, outside the range 0 to {}",
            indices[position] as i32,
            width - 1
        )));
    }
    // The lines are sorted if an index fails to increase only where a line starts.
    let descent_count: usize = parts.iter().map(|&(_, count)| count as usize).sum();
    let starts = offsets.array_windows().filter(|&&[start, end]| 0 < start && start < end);
    Ok(descent_count == starts.filter(|&&[start, _]| indices[start - 1] >= indices[start]).count())
}

/// `scan(range)` for the partitions of `0..len`, in parallel if there are several.
fn map_partitions<T: Send>(len: usize, scan: impl Fn(Range<usize>) -> T + Sync) -> Vec<T> {
    match parallel::split_range(len, len / 4) {
        partitions if partitions.len() <= 1 => vec![scan(0..len)],
        partitions => partitions.into_par_iter().map(&scan).collect(),
    }
}

/// A float whose magnitude can be compared as an integer, which is faster.
pub trait Magnitude: Real {
    /// Every value with a smaller key is within [`MAX_MAGNITUDE`].
    const KEY_LIMIT: u32;

    /// The high 32 bits of the absolute value.
    fn get_key(self) -> u32;
}

impl Magnitude for f32 {
    const KEY_LIMIT: u32 = Self::INFINITY.to_bits();

    #[inline(always)]
    fn get_key(self) -> u32 {
        self.abs().to_bits()
    }
}

impl Magnitude for f64 {
    const KEY_LIMIT: u32 = (MAX_MAGNITUDE.to_bits() >> 32) as u32;

    #[inline(always)]
    fn get_key(self) -> u32 {
        (self.to_bits() >> 32) as u32 & (u32::MAX >> 1)
    }
}

fn find_key_range(values: &[impl Magnitude]) -> [u32; 2] {
    run_vectorized(
        #[inline(always)]
        || {
            // A fold over an array does not vectorize.
            let mut min_key = u32::MAX;
            let mut max_key = 0;
            for x in values {
                min_key = min_key.min(x.get_key());
                max_key = max_key.max(x.get_key());
            }
            [min_key, max_key]
        },
    )
}

impl Lines<'_> {
    /// Whether the indices of these `lines` are in range and sorted, given valid offsets.
    pub(super) fn has_canonical_indices(&self, lines: Range<usize>) -> bool {
        let Some(Pattern { offsets, indices }) = &self.pattern else { return true };
        let entries = offsets[lines.start]..offsets[lines.end];
        let offsets = offsets[lines.start..=lines.end].iter().map(|offset| offset - entries.start);
        check_indices(&Vec::from_iter(offsets), &indices[entries], self.length, ["", ""])
            .unwrap_or(false)
    }

    /// Whether the values of these `lines` are certainly in range, given valid offsets.
    pub(super) fn has_values_in_range(&self, lines: Range<usize>) -> bool {
        fn is_in_range<T: Magnitude>(values: &[T]) -> bool {
            find_key_range(values)[1] < T::KEY_LIMIT
        }
        let entries = match &self.pattern {
            Some(Pattern { offsets, .. }) => offsets[lines.start]..offsets[lines.end],
            None => lines.start * self.length..lines.end * self.length,
        };
        with_values!(&self.values, x => is_in_range(&x[entries]))
    }
}

fn find_value(values: &[impl Real], predicate: impl Fn(f64) -> bool) -> (usize, f64) {
    values.iter().map(|&x| x.into()).enumerate().find(|&(_, x)| predicate(x)).unwrap_or_default()
}

/// Which kinds of value occur. Each flag is 0 or 1, and as wide as an `f64` so that the loop
/// vectorises.
#[derive(Clone, Copy, Default)]
pub struct ValueFlags {
    /// NaN, or a magnitude above [`MAX_MAGNITUDE`].
    pub out_of_range: u64,
    pub nonzero: u64,
    /// A magnitude of at least [`MIN_MAGNITUDE`].
    pub above_minimum: u64,
    /// Neither 0 nor 1.
    not_binary: u64,
    /// Not exact in single precision.
    needs_double: u64,
    pub zero: u64,
}

impl ValueFlags {
    pub fn scan<T: Magnitude>(values: &[T]) -> Self {
        let add_chunk = |flags: Self, chunk: &[T]| {
            let knows_precision = flags.needs_double != 0 || size_of::<T>() == 4;
            // Once only two flags can change, integer comparisons usually show that they do not.
            if knows_precision && flags.not_binary & flags.above_minimum != 0 {
                let [min_key, max_key] = find_key_range(chunk);
                if max_key < T::KEY_LIMIT && (min_key > 0 || flags.zero != 0) {
                    return flags;
                }
            }
            flags.union(Self::scan_chunk(chunk))
        };
        let parts = map_partitions(values.len(), |range| {
            values[range].chunks(SCAN_CHUNK_LEN).fold(Self::default(), add_chunk)
        });
        parts.into_iter().fold(Self::default(), Self::union)
    }

    fn scan_chunk(values: &[impl Real]) -> Self {
        run_vectorized(
            #[inline(always)]
            || {
                let mut flags = Self::default();
                for &x in values {
                    let x: f64 = x.into();
                    let is_in_range = x.abs() <= MAX_MAGNITUDE;
                    flags.out_of_range |= u64::from(!is_in_range);
                    flags.nonzero |= u64::from(x != 0.0);
                    flags.above_minimum |= u64::from(x.abs() >= MIN_MAGNITUDE);
                    flags.not_binary |= u64::from((x != 1.0) & (x != 0.0));
                    flags.needs_double |= u64::from(f64::from(x as f32) != x);
                    flags.zero |= u64::from(x == 0.0);
                }
                flags
            },
        )
    }

    fn union(self, other: Self) -> Self {
        Self {
            out_of_range: self.out_of_range | other.out_of_range,
            nonzero: self.nonzero | other.nonzero,
            above_minimum: self.above_minimum | other.above_minimum,
            not_binary: self.not_binary | other.not_binary,
            needs_double: self.needs_double | other.needs_double,
            zero: self.zero | other.zero,
        }
    }

    pub fn get_precision(self) -> Precision {
        if self.not_binary == 0 {
            Precision::Ones
        } else if self.needs_double == 0 {
            Precision::Single
        } else {
            Precision::Double
        }
    }
}

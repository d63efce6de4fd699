//! The lines (rows or columns) of a matrix in compressed or dense storage. All indexing is
//! bounds-checked, because the caller may still write to the memory.

use std::borrow::Cow;
use std::ops::Range;

use super::kernels::cache::{allocate_zeroed, prefetch};
use super::kernels::sum_checked;
use super::values::{One, Real, StoredValue, Values, with_values};
use crate::linalg::simd::Simd;
use crate::trace;

/// The `indptr` and `indices` arrays of CSR or CSC.
#[derive(Clone, Debug)]
pub struct Pattern<'a> {
    pub offsets: Cow<'a, [usize]>,
    pub indices: Cow<'a, [u32]>,
}

/// `count` lines, each of dimension `length`.
#[derive(Clone, Debug)]
pub struct Lines<'a> {
    pub count: usize,
    pub length: usize,
    /// `None` for dense lines.
    pub pattern: Option<Pattern<'a>>,
    pub values: Values<'a>,
}

impl Lines<'_> {
    pub fn count_entries(&self) -> usize {
        self.pattern.as_ref().map_or(self.count * self.length, |pattern| pattern.indices.len())
    }

    pub fn as_borrowed(&self) -> Lines<'_> {
        let pattern = self.pattern.as_ref().map(|Pattern { offsets, indices }| Pattern {
            offsets: Cow::Borrowed(offsets),
            indices: Cow::Borrowed(indices),
        });
        Lines { pattern, values: with_values!(&self.values, values => values[..].into()), ..*self }
    }

    pub fn as_view<T: StoredValue>(&self) -> LinesView<'_, T> {
        let (offsets, indices) =
            self.pattern.as_ref().map_or((&[][..], &[][..]), |p| (&p.offsets[..], &p.indices[..]));
        LinesView { length: self.length, offsets, indices, values: T::get_slice(&self.values) }
    }

    fn get_span(&self, line: u32) -> Range<usize> {
        let line = line as usize;
        let dense = line * self.length..(line + 1) * self.length;
        self.pattern.as_ref().map_or(dense, |p| p.offsets[line]..p.offsets[line + 1])
    }

    /// The number of stored entries in `lines`.
    pub fn count_entries_in(&self, lines: &[u32]) -> usize {
        lines.iter().map(|&line| self.get_span(line).len()).sum()
    }

    /// Copies `lines`, in the given order.
    pub fn select_lines(&self, lines: &[u32]) -> Lines<'static> {
        fn concat_spans<T: Copy>(source: &[T], spans: &[Range<usize>]) -> Vec<T> {
            // A transpose has no values if they are all 1.
            let parts = spans.iter().map(|span| source.get(span.clone()).unwrap_or_default());
            parts.collect::<Vec<_>>().concat()
        }
        let spans: Vec<_> = lines.iter().map(|&line| self.get_span(line)).collect();
        let pattern = self.pattern.as_ref().map(|pattern| {
            let mut offsets = vec![0];
            spans.iter().for_each(|span| offsets.push(offsets[offsets.len() - 1] + span.len()));
            Pattern {
                offsets: offsets.into(),
                indices: concat_spans(&pattern.indices, &spans).into(),
            }
        });
        let values = match &self.values {
            Values::F32(values) => Values::F32(concat_spans(values, &spans).into()),
            Values::F64(values) => Values::F64(concat_spans(values, &spans).into()),
        };
        Lines { count: lines.len(), length: self.length, pattern, values }
    }

    /// The same matrix in the other storage order. With `is_all_ones`, no values are stored.
    pub fn transpose(&self, is_all_ones: bool) -> Lines<'static> {
        trace::record_reads(2 * self.count_entries());
        let (pattern, values) = match self.values {
            _ if is_all_ones => (self.transpose_as::<One>().0, Values::F32(Vec::new().into())),
            Values::F32(_) => {
                let (pattern, values) = self.transpose_as();
                (pattern, Values::F32(values.into()))
            }
            Values::F64(_) => {
                let (pattern, values) = self.transpose_as();
                (pattern, Values::F64(values.into()))
            }
        };
        Lines { count: self.length, length: self.count, pattern, values }
    }

    fn transpose_as<T: StoredValue>(&self) -> (Option<Pattern<'static>>, Vec<T>) {
        let view = self.as_view::<T>();
        let mut values = allocate_zeroed(self.count_entries());
        if self.count_entries() == self.count * self.length {
            // Eight lines at a time, so that each write fills a cache line.
            for first in (0..self.count).step_by(8) {
                let lines = first..self.count.min(first + 8);
                for (j, target) in values.chunks_mut(self.count).enumerate() {
                    lines.clone().for_each(|k| target[k] = view.values[k * self.length + j]);
                }
            }
            return (None, values);
        }
        let mut offsets = vec![0; self.length + 1];
        let mut indices = allocate_zeroed(self.count_entries());
        view.indices.iter().for_each(|&j| offsets[j as usize + 1] += 1);
        (1..=self.length).for_each(|j| offsets[j] += offsets[j - 1]);
        let mut next_positions = offsets.clone();
        for (line, &[start, end]) in view.offsets.array_windows().enumerate() {
            for (&j, &x) in view.indices[start..end].iter().zip(&view.values[start..end]) {
                let position = &mut next_positions[j as usize];
                indices[*position] = line as u32;
                values[*position] = x;
                *position += 1;
            }
        }
        (Some(Pattern { offsets: offsets.into(), indices: indices.into() }), values)
    }
}

/// [`Lines`] with a concrete value type, so that a loop dispatches on the type only once.
#[derive(Clone, Copy)]
pub struct LinesView<'a, T> {
    pub length: usize,
    /// Empty for dense lines.
    offsets: &'a [usize],
    indices: &'a [u32],
    values: &'a [T],
}

impl<'a, T: Real> LinesView<'a, T> {
    /// The indices and the values of a line. The indices are `None` if the line is dense.
    #[inline(always)]
    pub fn get_line(self, line: u32) -> (Option<&'a [u32]>, &'a [T]) {
        let line = line as usize;
        if self.offsets.is_empty() {
            return (None, &self.values[line * self.length..][..self.length]);
        }
        let span = self.offsets[line]..self.offsets[line + 1];
        let indices = &self.indices[span.clone()];
        ((indices.len() < self.length).then_some(indices), &self.values[span])
    }

    /// Prefetches the entries of `near_line`, and the offset of `far_line`, which is read later.
    #[inline(always)]
    pub fn prefetch(self, near_line: u32, far_line: u32) {
        prefetch(self.offsets.get(far_line as usize..=far_line as usize).unwrap_or_default());
        let (indices, values) = self.get_line(near_line);
        prefetch(indices.unwrap_or_default());
        prefetch(values);
    }
}

/// Operations between one line and a dense vector of the same dimension.
pub trait LineAccess: Copy + Send + Sync {
    /// Calls `visit(&vector[j], x_j)` for each stored entry of a line.
    fn for_each_entry<A>(self, line: u32, vector: &[A], visit: impl FnMut(&A, f64));

    /// Calls `visit(&mut vector[j], x_j)` for each stored entry of a line.
    fn for_each_entry_mut<A>(self, line: u32, vector: &mut [A], visit: impl Fn(&mut A, f64));

    fn dot(self, simd: impl Simd, line: u32, vector: &[f64]) -> f64;

    /// Prefetches a dense line. The hardware does not, if short lines are read with gaps between them.
    #[inline(always)]
    fn prefetch_if_dense(self, _line: u32) {}
}

impl<T: Real> LineAccess for LinesView<'_, T> {
    #[inline(always)]
    fn for_each_entry<A>(self, line: u32, vector: &[A], mut visit: impl FnMut(&A, f64)) {
        match self.get_line(line) {
            (Some(indices), values) => {
                for (&j, x) in indices.iter().zip(values) {
                    visit(&vector[j as usize], x.to_f64());
                }
            }
            (None, values) => {
                for (element, x) in vector.iter().zip(values) {
                    visit(element, x.to_f64());
                }
            }
        }
    }

    #[inline(always)]
    fn for_each_entry_mut<A>(self, line: u32, vector: &mut [A], visit: impl Fn(&mut A, f64)) {
        match self.get_line(line) {
            (Some(indices), values) => {
                let (columns, tail_columns) = indices.as_chunks::<4>();
                let (values, tail_values) = values.as_chunks::<4>();
                for (j, x) in columns.iter().zip(values) {
                    for k in 0..4 {
                        visit(&mut vector[j[k] as usize], x[k].to_f64());
                    }
                }
                for (&j, x) in tail_columns.iter().zip(tail_values) {
                    visit(&mut vector[j as usize], x.to_f64());
                }
            }
            (None, values) => {
                for (element, x) in vector.iter_mut().zip(values) {
                    visit(element, x.to_f64());
                }
            }
        }
    }

    #[inline(always)]
    fn prefetch_if_dense(self, line: u32) {
        if self.offsets.is_empty() {
            prefetch(self.get_line(line).1);
        }
    }

    #[inline(always)]
    fn dot(self, simd: impl Simd, line: u32, vector: &[f64]) -> f64 {
        sum_checked(
            simd,
            self.get_line(line),
            [vector],
            #[inline(always)]
            |x, [w]| x * w,
        )
    }
}

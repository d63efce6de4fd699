//! The storage of a block, and its inner loops, which have no bounds checks on the indices.
//!
//! Invariant: every index in a [`BlockStorage`] is below its `width`, and its sparse arrays have
//! [`CHUNK_LEN`] entries of padding after the last row. The constructor checks both, the fields are
//! private, and each kernel checks the lengths of its vectors against `width`.
#![allow(unsafe_code)]

use super::cache::prefetch;
use super::checked::load_four;
use super::shrinkage::{Shrinkage, shrunk_dot};
use crate::linalg::simd::{Quad, Simd};
use crate::linalg::vector::run_vectorized;
use crate::matrix::values::{One, Real};
use crate::settings::CACHE_BYTES;

/// Sparse rows are read in chunks of this many entries. The last chunk overlaps the next row and is
/// masked, which avoids a remainder loop and its mispredicted branch.
pub const CHUNK_LEN: usize = 4;
/// `MASKS[k]` keeps the first `k` entries of a chunk.
const MASKS: [[f64; CHUNK_LEN]; CHUNK_LEN] =
    [[0.0; 4], [1.0, 0.0, 0.0, 0.0], [1.0, 1.0, 0.0, 0.0], [1.0, 1.0, 1.0, 0.0]];

/// A storage type for sparse values, and the corresponding type for dense ones.
pub trait BlockValue: Real {
    type Dense: Real;
}

impl BlockValue for One {
    type Dense = f32;
}

impl BlockValue for f32 {
    type Dense = f32;
}

impl BlockValue for f64 {
    type Dense = f64;
}

/// Rows that are dense in their first columns and sparse in the rest.
pub struct BlockStorage<V: BlockValue> {
    width: usize,
    dense: Vec<V::Dense>,
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<V>,
}

impl<V: BlockValue> BlockStorage<V> {
    pub fn new(
        width: usize,
        dense: Vec<V::Dense>,
        offsets: Vec<usize>,
        indices: Vec<u32>,
        values: Vec<V>,
    ) -> Self {
        let entry_count = offsets.last().copied().unwrap_or(0);
        let max_index = run_vectorized(
            #[inline(always)]
            || indices.iter().fold(0, |max_index, &j| j.max(max_index)),
        );
        assert!(
            offsets.is_sorted()
                && indices.len() == entry_count + CHUNK_LEN
                && values.len() == indices.len()
        );
        assert!(
            entry_count == 0 || (max_index as usize) < width,
            "index {max_index} is out of range for width {width}"
        );
        Self { width, dense, offsets, indices, values }
    }

    /// Rows with no sparse part.
    pub fn from_dense(width: usize, dense: Vec<V::Dense>, n_rows: usize) -> Self {
        Self::new(
            width,
            dense,
            vec![0; n_rows + 1],
            vec![0; CHUNK_LEN],
            vec![V::default(); CHUNK_LEN],
        )
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn count_sparse_entries(&self) -> usize {
        self.indices.len() - CHUNK_LEN
    }

    /// The rows, with dense column `j` read as `x − centers[j]`.
    pub fn get_rows<'a, S: Simd>(&'a self, simd: S, centers: &'a [f64]) -> BlockRows<'a, V, S> {
        let Self { width, dense, offsets, indices, values } = self;
        let bytes = size_of_val(&dense[..]) + size_of_val(&indices[..]) + size_of_val(&values[..]);
        let has_sparse = indices.len() > CHUNK_LEN;
        let is_large = bytes >= CACHE_BYTES;
        BlockRows {
            simd,
            width: *width,
            centers,
            dense,
            offsets,
            indices,
            values,
            has_sparse,
            is_large,
        }
    }
}

/// A view of a [`BlockStorage`] that loops can keep in registers.
#[derive(Clone, Copy)]
pub struct BlockRows<'a, V: BlockValue, S> {
    simd: S,
    width: usize,
    centers: &'a [f64],
    dense: &'a [V::Dense],
    offsets: &'a [usize],
    indices: &'a [u32],
    values: &'a [V],
    has_sparse: bool,
    is_large: bool,
}

impl<'a, V: BlockValue, S: Simd> BlockRows<'a, V, S> {
    #[inline(always)]
    pub fn get_dense_row(self, row: usize) -> &'a [V::Dense] {
        &self.dense[row * self.centers.len()..][..self.centers.len()]
    }

    /// Calls `visit(columns, values)` for each chunk of a row's sparse part. Every column is below
    /// `width`, and a value past the end of the row is 0.
    #[inline(always)]
    fn for_each_chunk(self, row: usize, mut visit: impl FnMut([usize; CHUNK_LEN], S::Quad)) {
        if !self.has_sparse {
            return;
        }
        let end = self.offsets[row + 1];
        let mut start = self.offsets[row];
        while start + CHUNK_LEN <= end {
            // SAFETY: `start` is at most `end`, and offsets are sorted, so it is at most the last.
            let (columns, values) = unsafe { self.load_chunk(start) };
            visit(columns, values);
            start += CHUNK_LEN;
        }
        // SAFETY: `start ≤ end` holds initially, and the loop preserves it.
        let (columns, values) = unsafe { self.load_chunk(start) };
        visit(columns, values * self.simd.load(MASKS[(end - start) % CHUNK_LEN]));
    }

    /// # Safety
    /// `start` must be at most the last offset.
    #[inline(always)]
    unsafe fn load_chunk(self, start: usize) -> ([usize; CHUNK_LEN], S::Quad) {
        // SAFETY: both arrays have `CHUNK_LEN` entries after the last offset.
        let (j, x) = unsafe {
            (
                self.indices.get_unchecked(start..start + CHUNK_LEN),
                self.values.get_unchecked(start..start + CHUNK_LEN),
            )
        };
        (
            [j[0] as usize, j[1] as usize, j[2] as usize, j[3] as usize],
            V::load(self.simd, [x[0], x[1], x[2], x[3]]),
        )
    }

    /// `Σ_j term(x_j, [a[j], ..])` over a row, for a `term` that is 0 at `x = 0`.
    #[inline(always)]
    fn sum_terms<const N: usize>(
        self,
        row: usize,
        vectors: [&[f64]; N],
        term: impl Fn(S::Quad, [S::Quad; N]) -> S::Quad,
    ) -> f64 {
        assert!(vectors.iter().all(|vector| vector.len() >= self.width));
        let simd = self.simd;
        // Two alternating accumulators hide the latency of the addition.
        let mut even = simd.splat(0.0);
        let mut odd = simd.splat(0.0);
        let mut tail_sum = 0.0;
        if !self.centers.is_empty() {
            let x = self.get_dense_row(row);
            let compute_quad = annotate_closure(
                #[inline(always)]
                |j: usize| {
                    let mut operands = [simd.splat(0.0); N];
                    for (operand, vector) in operands.iter_mut().zip(vectors) {
                        *operand = simd.load(load_four(&vector[..x.len()], j));
                    }
                    term(
                        Real::load(simd, load_four(x, j)) - simd.load(load_four(self.centers, j)),
                        operands,
                    )
                },
            );
            let mut j = 0;
            while j + 8 <= x.len() {
                even = even + compute_quad(j);
                odd = odd + compute_quad(j + 4);
                j += 8;
            }
            if j + 4 <= x.len() {
                even = even + compute_quad(j);
                j += 4;
            }
            for j in j..x.len() {
                let mut operands = [simd.splat(0.0); N];
                for (operand, vector) in operands.iter_mut().zip(vectors) {
                    *operand = simd.splat(vector[j]);
                }
                tail_sum +=
                    term(simd.splat(x[j].to_f64() - self.centers[j]), operands).to_array()[0];
            }
        }
        self.for_each_chunk(
            row,
            #[inline(always)]
            |[a, b, c, d], values| {
                let mut operands = [values; N];
                for (operand, vector) in operands.iter_mut().zip(vectors) {
                    // SAFETY: each column is below `width`, and each vector is at least that long.
                    let load = |j: usize| unsafe { *vector.get_unchecked(j) };
                    *operand = simd.load([load(a), load(b), load(c), load(d)]);
                }
                (even, odd) = (odd, even + term(values, operands));
            },
        );
        (even + odd).reduce_sum() + tail_sum
    }

    /// `target[j] += factor·x_j^POWER` over a row.
    #[inline(always)]
    pub fn add_row<const POWER: u8>(self, row: usize, factor: f64, target: &mut [f64]) {
        assert!(target.len() >= self.width);
        if !self.centers.is_empty() {
            self.add_dense::<POWER>(row, factor, target);
        }
        let factor = self.simd.splat(factor);
        self.for_each_chunk(
            row,
            #[inline(always)]
            |columns, values| {
                let changes = scale_power::<POWER, _>(factor, values).to_array();
                for k in 0..CHUNK_LEN {
                    // SAFETY: each column is below `width`, and `target` is at least that long.
                    unsafe { *target.get_unchecked_mut(columns[k]) += changes[k] };
                }
            },
        );
    }

    /// `target[j] += factor·x_j^POWER` over a row's dense part.
    #[inline(always)]
    pub fn add_dense<const POWER: u8>(self, row: usize, factor: f64, target: &mut [f64]) {
        let simd = self.simd;
        let (x, tail) = self.get_dense_row(row).as_chunks::<4>();
        let (centers, tail_centers) = self.centers.as_chunks::<4>();
        let (targets, tail_targets) = target[..self.centers.len()].as_chunks_mut::<4>();
        for ((target, &x), &center) in targets.iter_mut().zip(x).zip(centers) {
            let change = scale_power::<POWER, _>(
                simd.splat(factor),
                Real::load(simd, x) - simd.load(center),
            );
            *target = (simd.load(*target) + change).to_array();
        }
        for ((target, x), center) in tail_targets.iter_mut().zip(tail).zip(tail_centers) {
            *target += scale_power::<POWER, _>(factor, x.to_f64() - center);
        }
    }

    /// `x_row·coefficients`.
    #[inline(always)]
    pub fn dot(self, row: usize, coefs: &[f64]) -> f64 {
        self.sum_terms(
            row,
            [coefs],
            #[inline(always)]
            |x, [w]| x * w,
        )
    }

    /// `Σ_j scales_j·x_j²`.
    #[inline(always)]
    pub fn compute_squared_norm(self, row: usize, scales: &[f64]) -> f64 {
        self.sum_terms(
            row,
            [scales],
            #[inline(always)]
            |x, [scale]| scale * x * x,
        )
    }

    /// `x_row·w[first..]`, where `shrinkage` maps `correlations` to `w`, which is never stored.
    #[inline(always)]
    pub fn dot_thresholded(
        self,
        row: usize,
        correlations: &[f64],
        shrinkage: &Shrinkage,
        first: usize,
    ) -> f64 {
        shrunk_dot!(self.simd, shrinkage, correlations, first, |vectors, term| self
            .sum_terms(row, vectors, term))
    }

    #[inline(always)]
    pub fn get_dense_entry(self, row: usize, column: usize) -> f64 {
        self.get_dense_row(row)[column].to_f64() - self.centers[column]
    }

    /// The entry at `row` and `column`. The row's sparse indices must be sorted.
    pub fn get_entry(self, row: usize, column: usize) -> f64 {
        if column < self.centers.len() {
            return self.get_dense_entry(row, column);
        }
        let span = self.offsets[row]..self.offsets[row + 1];
        let position = self.indices[span.clone()].binary_search(&(column as u32));
        position.map_or(0.0, |k| self.values[span.start + k].to_f64())
    }

    /// The columns and values of a row's sparse part.
    #[inline(always)]
    pub fn iter_sparse_entries(
        self,
        row: usize,
    ) -> impl Iterator<Item = (usize, f64)> + Clone + use<'a, V, S> {
        let span = self.offsets[row]..self.offsets[row + 1];
        self.indices[span.clone()]
            .iter()
            .zip(&self.values[span])
            .map(|(&j, x)| (j as usize, x.to_f64()))
    }

    /// Prefetches the rows that follow position `k` of a pass over `get_row(0..count)`.
    #[inline(always)]
    pub fn prefetch_ahead(self, count: usize, k: usize, get_row: impl Fn(usize) -> u32) {
        if !self.is_large || k + 12 >= count {
            return;
        }
        let near_row = get_row(k + 4) as usize;
        let far_row = get_row(k + 12) as usize;
        prefetch(self.get_dense_row(near_row));
        if self.has_sparse {
            prefetch(&self.offsets[far_row..=far_row]);
            let span = self.offsets[near_row]..self.offsets[near_row + 1] + CHUNK_LEN;
            prefetch(&self.indices[span.clone()]);
            prefetch(&self.values[span]);
        }
    }
}

/// The identity. It allows `#[inline(always)]` on a closure that is bound with `let`.
#[inline(always)]
fn annotate_closure<F>(closure: F) -> F {
    closure
}

#[inline(always)]
fn scale_power<const POWER: u8, T: Copy + std::ops::Mul<Output = T>>(factor: T, x: T) -> T {
    if POWER == 1 { factor * x } else { factor * x * x }
}

//! Parallel passes over rows.
//!
//! Invariant: the partitioning of a pass depends only on its size, and partial sums are added in
//! order, so a result is bitwise independent of the number of threads.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::Target;
use super::vector::{self, add_scaled};

/// The minimum work of a partition, which amortises sending it to another thread.
const MIN_PARTITION_WORK: usize = 1 << 17;
/// The minimum work of a partition per element of its accumulator, which amortises the reduction.
const MIN_WORK_PER_ELEMENT: usize = 16;

/// The length of a partition of `0..count`, such that each has at least `min_work` of the total
/// `work`.
fn compute_partition_len(count: usize, work: usize, min_work: usize) -> usize {
    let partition_count = (work / min_work).clamp(1, 256);
    // A power of two divides evenly among common core counts, and 256 is enough for any.
    count.div_ceil(1 << partition_count.ilog2()).max(1)
}

/// Whether a pass with this `work` runs on the calling thread, and so needs no thread pool.
pub fn is_small(work: usize) -> bool {
    work < 2 * MIN_PARTITION_WORK
}

/// Splits `0..count`, whose total cost is `work`, into partitions for parallel tasks.
pub fn split_range(count: usize, work: usize) -> Vec<Range<usize>> {
    let len = compute_partition_len(count, work, MIN_PARTITION_WORK);
    (0..count).step_by(len).map(|start| start..count.min(start + len)).collect()
}

/// `[value(0), .., value(count − 1)]`, where `work` is the total cost of the calls.
#[inline]
pub fn map<T: Copy + Default + Send>(
    target: impl Target,
    count: usize,
    work: usize,
    value: impl Fn(usize) -> T + Copy + Sync,
) -> Vec<T> {
    let len = compute_partition_len(count, work, MIN_PARTITION_WORK);
    let mut values = vec![T::default(); count];
    let fill = |partition: usize, part: &mut [T]| {
        target.run(
            #[inline(always)]
            || {
                // With a local copy of the closure, the loop keeps its captures in registers.
                let local_value = value;
                for (k, output) in part.iter_mut().enumerate() {
                    *output = local_value(partition * len + k);
                }
            },
        );
    };
    if len >= count {
        fill(0, &mut values);
    } else {
        for_each_partition(&mut values, len, &fill);
    }
    values
}

/// [`vector::update`], in parallel.
#[inline]
pub fn update<const N: usize>(
    target: &mut [f64],
    sources: [&[f64]; N],
    value: impl Fn(f64, [f64; N]) -> f64 + Copy + Sync,
) {
    let len = compute_partition_len(target.len(), N * target.len(), MIN_PARTITION_WORK);
    let fill = |partition: usize, part: &mut [f64]| {
        let source_parts = sources.map(|source| &source[partition * len..][..part.len()]);
        vector::update(part, source_parts, value);
    };
    if len >= target.len() { fill(0, target) } else { for_each_partition(target, len, &fill) }
}

/// A trait object, so that rayon's machinery is compiled once and not for each kernel.
type Kernel<'a, T> = dyn Fn(usize, &mut [T]) + Sync + 'a;

fn for_each_partition<T: Send>(values: &mut [T], len: usize, fill: &Kernel<T>) {
    values.par_chunks_mut(len).enumerate().for_each(|(partition, part)| fill(partition, part));
}

/// An upper bound on the bytes that [`accumulate`] allocates for a `total` of length `width`.
pub fn estimate_accumulator_bytes(work: usize, width: usize) -> usize {
    // `get_batch_size` starts rayon's global pool if the thread is in no pool, so a small pass must
    // not call it.
    if is_small(work) {
        0
    } else {
        (8 * work / MIN_WORK_PER_ELEMENT).min(8 * width * get_batch_size())
    }
}

/// The number of partitions per batch. It bounds the number of live accumulators, and does not
/// affect the order of the sum.
fn get_batch_size() -> usize {
    4 * rayon::current_num_threads()
}

/// Maps partitions of `0..count` with `map_partition`, and combines the results in order. A larger
/// `result_len` gives larger partitions, to amortize `combine`.
pub fn reduce<T: Send>(
    count: usize,
    work: usize,
    result_len: usize,
    map_partition: &(dyn Fn(Range<usize>) -> T + Sync),
    combine: impl Fn(&mut T, T),
) -> T {
    let len = compute_partition_len(
        count,
        work,
        MIN_PARTITION_WORK.max(MIN_WORK_PER_ELEMENT * result_len),
    );
    if len >= count {
        return map_partition(0..count);
    }
    let partitions: Vec<_> =
        (0..count).step_by(len).map(|start| start..count.min(start + len)).collect();
    let map_batch =
        |batch: &[Range<usize>]| batch.par_iter().cloned().map(map_partition).collect::<Vec<_>>();
    let combined =
        partitions.chunks(get_batch_size()).flat_map(map_batch).reduce(|mut total, part| {
            combine(&mut total, part);
            total
        });
    combined.unwrap_or_else(|| map_partition(0..0))
}

/// Calls `add(k, accumulator)` for each `k` in `0..count`, with the effect of adding to `total`.
#[inline]
pub fn accumulate(
    target: impl Target,
    count: usize,
    work: usize,
    total: &mut [f64],
    add: impl Fn(usize, &mut [f64]) + Copy + Sync,
) {
    let width = total.len();
    let len =
        compute_partition_len(count, work, MIN_PARTITION_WORK.max(MIN_WORK_PER_ELEMENT * width));
    let run = |start: usize, accumulator: &mut [f64]| {
        target.run(
            #[inline(always)]
            || {
                let local_add = add;
                for k in start..count.min(start + len) {
                    local_add(k, accumulator);
                }
            },
        );
    };
    if len >= count {
        return run(0, total);
    }
    accumulate_partitions(count, len, total, &run);
}

fn accumulate_partitions(count: usize, len: usize, total: &mut [f64], run: &Kernel<f64>) {
    let width = total.len();
    let partition_count = count.div_ceil(len);
    let compute_partial_sum = |partition: usize| {
        let mut accumulator = vec![0.0; width];
        run(partition * len, &mut accumulator);
        accumulator
    };
    for first in (0..partition_count).step_by(get_batch_size()) {
        let parts: Vec<_> = (first..partition_count.min(first + get_batch_size()))
            .into_par_iter()
            .map(compute_partial_sum)
            .collect();
        parts.iter().for_each(|part| add_scaled(total, 1.0, part));
    }
}

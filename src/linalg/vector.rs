//! Dense vector arithmetic, with run-time dispatch on the CPU's features.
//!
//! Invariant: sums run over a fixed number of lanes and nothing is fused, so the vectorized code
//! and the portable fallback give the same bits.

/// The number of accumulators of a sum: two AVX2 registers.
pub const LANES: usize = 8;
const BLOCK_LEN: usize = 64 * LANES;
/// A bound on the rounding error of [`sum`], relative to the sum of the absolute values of its
/// terms.
pub const SUM_ERROR: f64 = 64.0 * f64::EPSILON;

/// A bound on the relative rounding error of a sequential sum of `term_count` products.
pub fn bound_rounding_error(term_count: usize) -> f64 {
    (term_count + 16) as f64 * f64::EPSILON
}

/// Runs `body` with the widest vector instructions that this CPU has.
///
/// Only what is inlined into `body` benefits, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn run_vectorized<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// `value` clamped to `[low, high]`, without the NaN handling that slows `f64::clamp`.
#[inline(always)]
pub fn clip(value: f64, low: f64, high: f64) -> f64 {
    let raised = if value > low { value } else { low };
    if raised < high { raised } else { high }
}

/// `sign(value)·max(|value| − threshold, 0)`.
#[inline(always)]
pub fn soft_threshold(value: f64, threshold: f64) -> f64 {
    value - clip(value, -threshold, threshold)
}

#[inline(always)]
fn sum_block<const N: usize>(slices: [&[f64]; N], term: &impl Fn([f64; N]) -> f64) -> f64 {
    let len = slices[0].len();
    let chunks: [&[[f64; LANES]]; N] = std::array::from_fn(|k| slices[k][..len].as_chunks().0);
    let mut lanes = [0.0; LANES];
    #[allow(clippy::needless_range_loop)] // One index runs over all the slices.
    for c in 0..len / LANES {
        for (lane, total) in lanes.iter_mut().enumerate() {
            *total += (*term)(std::array::from_fn(|k| chunks[k][c][lane]));
        }
    }
    let mut total = add_lanes(lanes);
    #[allow(clippy::needless_range_loop)]
    for i in len - len % LANES..len {
        total += (*term)(std::array::from_fn(|k| slices[k][i]));
    }
    total
}

/// The sum of `lanes`, in the order of the cheapest horizontal SIMD reduction.
#[inline(always)]
pub fn add_lanes(lanes: [f64; LANES]) -> f64 {
    ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6]))
        + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]))
}

/// `Σ_i term([a[i], b[i], ..])` over slices of equal length.
///
/// Blocks are added by Kahan summation, so the error is within [`SUM_ERROR`] for any length.
#[inline]
pub fn sum<const N: usize>(slices: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    run_vectorized(
        #[inline(always)]
        || {
            let len = slices[0].len();
            let mut total = 0.0;
            let mut compensation = 0.0;
            for start in (0..len).step_by(BLOCK_LEN) {
                let span = start..len.min(start + BLOCK_LEN);
                let block: [_; N] = std::array::from_fn(|k| &slices[k][span.clone()]);
                let part = sum_block(block, &term) - compensation;
                let next = total + part;
                compensation = if next.is_finite() { (next - total) - part } else { 0.0 };
                total = next;
            }
            total
        },
    )
}

/// `Σ_i a_i b_i`.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum([a, b], |[a, b]| a * b)
}

/// `target_i = compute_value(target_i, [a[i], b[i], ..])`.
#[inline]
pub fn update<const N: usize>(
    target: &mut [f64],
    slices: [&[f64]; N],
    compute_value: impl Fn(f64, [f64; N]) -> f64,
) {
    run_vectorized(
        #[inline(always)]
        move || {
            let slices: [&[f64]; N] = std::array::from_fn(|k| &slices[k][..target.len()]);
            for i in 0..target.len() {
                target[i] = compute_value(target[i], std::array::from_fn(|k| slices[k][i]));
            }
        },
    );
}

/// `target *= factor`.
pub fn scale(target: &mut [f64], factor: f64) {
    update(target, [], move |t, []| factor * t);
}

/// `target += factor·source`.
pub fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    update(target, [source], move |t, [s]| t + factor * s);
}

/// The indices `i` at which `predicate([a[i], b[i], ..])` holds, in order.
#[inline]
pub fn find_indices<const N: usize>(
    slices: [&[f64]; N],
    predicate: impl Fn([f64; N]) -> bool,
) -> Vec<u32> {
    const MASK_BITS: usize = u64::BITS as usize;
    let len = slices[0].len();
    let mut indices = Vec::new();
    run_vectorized(
        #[inline(always)]
        || {
            for start in (0..len).step_by(MASK_BITS) {
                let count = MASK_BITS.min(len - start);
                let part: [&[f64]; N] = std::array::from_fn(|k| &slices[k][start..][..count]);
                let mut mask = 0u64;
                #[allow(clippy::needless_range_loop)]
                for i in 0..count {
                    mask |= u64::from(predicate(std::array::from_fn(|k| part[k][i]))) << i;
                }
                indices.extend((0..mask.count_ones()).map(|_| {
                    let index = start as u32 + mask.trailing_zeros();
                    mask &= mask - 1;
                    index
                }));
            }
        },
    );
    indices
}

/// `values[i]` for each of `indices`.
pub fn gather<T: Copy>(values: &[T], indices: &[u32]) -> Vec<T> {
    indices.iter().map(|&i| values[i as usize]).collect()
}

/// The indices `0..count`.
pub fn list_indices(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

/// Keeps the `count` entries of `indices` with the highest `priority`, in arbitrary order. Returns
/// the dropped index with the highest priority.
pub fn keep_top_k(
    indices: &mut Vec<u32>,
    count: usize,
    priority: impl Fn(usize) -> f64,
) -> Option<u32> {
    if indices.len() <= count {
        return None;
    }
    let by_descending_priority =
        |&a: &u32, &b: &u32| priority(b as usize).total_cmp(&priority(a as usize));
    let first_dropped = *indices.select_nth_unstable_by(count, by_descending_priority).1;
    indices.truncate(count);
    Some(first_dropped)
}

pub fn find_max(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

pub fn find_min(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

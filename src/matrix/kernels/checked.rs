//! Inner loops over the caller's matrix. Another thread may write to its indices, so each is
//! bounds-checked.

use crate::linalg::simd::{Quad, Simd};
use crate::matrix::values::Real;

/// `Σ_k term(values[k], [a[j], ..])` with `j = columns[k]`, or `k` if there are no columns. `term`
/// must be 0 at a value of 0.
#[inline(always)]
pub fn sum_checked<S: Simd, const N: usize>(
    simd: S,
    (columns, values): (Option<&[u32]>, &[impl Real]),
    vectors: [&[f64]; N],
    term: impl Fn(S::Quad, [S::Quad; N]) -> S::Quad,
) -> f64 {
    let (chunks, tail) = values.as_chunks::<4>();
    let mut even = simd.splat(0.0);
    let mut odd = simd.splat(0.0);
    let mut operands = [even; N];
    if let Some(columns) = columns {
        for (&[a, b, c, d], &x) in columns.as_chunks::<4>().0.iter().zip(chunks) {
            for (operand, vector) in operands.iter_mut().zip(vectors) {
                let load = |j: u32| vector[j as usize];
                *operand = simd.load([load(a), load(b), load(c), load(d)]);
            }
            (even, odd) = (odd, even + term(Real::load(simd, x), operands));
        }
    } else {
        for (k, &x) in chunks.iter().enumerate() {
            for (operand, vector) in operands.iter_mut().zip(vectors) {
                *operand = simd.load(load_four(vector, 4 * k));
            }
            (even, odd) = (odd, even + term(Real::load(simd, x), operands));
        }
    }
    let mut total = (even + odd).reduce_sum();
    for (k, x) in (4 * chunks.len()..).zip(tail) {
        let j = columns.map_or(k, |columns| columns[k] as usize);
        for (operand, vector) in operands.iter_mut().zip(vectors) {
            *operand = simd.splat(vector[j]);
        }
        total += term(simd.splat(x.to_f64()), operands).to_array()[0];
    }
    total
}

#[inline(always)]
pub fn sum_squares(simd: impl Simd, values: &[impl Real]) -> f64 {
    sum_checked(
        simd,
        (None, values),
        [],
        #[inline(always)]
        |x, []| x * x,
    )
}

/// `values[start..start + 4]` as an array.
#[inline(always)]
pub(super) fn load_four<T: Copy>(values: &[T], start: usize) -> [T; 4] {
    let values = &values[start..start + 4];
    [values[0], values[1], values[2], values[3]]
}

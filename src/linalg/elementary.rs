//! `exp` and `ln` without branches or calls, so that a loop over samples vectorises. The standard
//! library's would dominate the time of a logistic fit on short rows.
//!
//! Invariant: each is accurate to a few ulps, and gives the same bits on every CPU.

use std::f64::consts::{LN_2, LOG2_E};

/// Adding this rounds a small number to an integer, which is left in the low mantissa bits.
const ROUNDING_OFFSET: f64 = (3u64 << 51) as f64;
/// `ln 2` truncated to 32 bits, so that its integer multiples are exact, and the remainder.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0x1f_ffff);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// `Σ_k coefficients[k]·x^k` for an even `N`, by two independent Horner chains.
#[inline(always)]
fn evaluate_polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let square = x * x;
    let mut even = coefficients[N - 2];
    let mut odd = coefficients[N - 1];
    for k in (0..N / 2 - 1).rev() {
        even = even * square + coefficients[2 * k];
        odd = odd * square + coefficients[2 * k + 1];
    }
    even + x * odd
}

/// `e^x`, for `|x|` up to 700.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    const EXP_SERIES: [f64; 14] = {
        let mut terms = [1.0; 14];
        let mut k = 1;
        while k < 14 {
            terms[k] = terms[k - 1] / k as f64;
            k += 1;
        }
        terms
    };
    // `e^x = 2^k·e^(x − k·ln 2)`, for the integer `k` nearest to `x/ln 2`.
    let rounded = x * LOG2_E + ROUNDING_OFFSET;
    let k = rounded - ROUNDING_OFFSET;
    let power = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    power * evaluate_polynomial((x - k * LN_2_HIGH) - k * LN_2_LOW, EXP_SERIES)
}

/// `e^x` in single precision, for `|x|` up to 80.
#[inline(always)]
pub fn exp_f32(x: f32) -> f32 {
    const OFFSET: f32 = (3u32 << 22) as f32;
    const HIGH: f32 = f32::from_bits((LN_2 as f32).to_bits() & !0xfff);
    const LOW: f32 = (LN_2 - HIGH as f64) as f32;
    let rounded = x * LOG2_E as f32 + OFFSET;
    let k = rounded - OFFSET;
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    let r = (x - k * HIGH) - k * LOW;
    let square = r * r;
    let even = ((square * (1.0 / 720.0) + 1.0 / 24.0) * square + 0.5) * square + 1.0;
    let odd = (square * (1.0 / 120.0) + 1.0 / 6.0) * square + 1.0;
    power * (even + r * odd)
}

/// `ln(1 + x)`, for a finite `x`. For `x ≤ −1` it is the logarithm of the smallest normal number.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    const ATANH_SERIES: [f64; 10] = {
        let mut terms = [0.0; 10];
        let mut k = 0;
        while k < 10 {
            terms[k] = 2.0 / (2 * k + 1) as f64;
            k += 1;
        }
        terms
    };
    let argument = if 1.0 + x > f64::MIN_POSITIVE { 1.0 + x } else { f64::MIN_POSITIVE };
    // With `2^k` the nearest power of two, `ln argument = k·ln 2 + 2·atanh(ratio)`.
    let biased_exponent = (argument * std::f64::consts::SQRT_2).to_bits() >> 52;
    let power = f64::from_bits(biased_exponent << 52);
    let k = f64::from_bits(ROUNDING_OFFSET.to_bits() + biased_exponent);
    let ratio = if power == 1.0 { x } else { argument - power } / (argument + power);
    (k - (ROUNDING_OFFSET + 1023.0)) * LN_2
        + ratio * evaluate_polynomial(ratio * ratio, ATANH_SERIES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_1p_match_the_standard_library() {
        let mut rng = fastrand::Rng::with_seed(0);
        let is_close =
            |actual: f64, expected: f64| (actual - expected).abs() <= 1e-15 * expected.abs();
        for _ in 0..100_000 {
            let x = (2.0 * rng.f64() - 1.0) * 700.0 * rng.f64().powi(8);
            assert!(is_close(exp(x), x.exp()), "exp({x})");
            let single = (x / 10.0) as f32;
            assert!((exp_f32(single) / single.exp() - 1.0).abs() < 5e-7, "exp_f32({single})");
            for x in [x.exp(), x.exp_m1().max(-1.0 + 1e-15)] {
                assert!(is_close(ln_1p(x), x.ln_1p()), "ln_1p({x})");
            }
        }
        assert_eq!((exp(0.0), ln_1p(0.0), 0.0 * ln_1p(-1.0)), (1.0, 0.0, 0.0));
    }
}

//! A SIMD vector of eight `f32`, with one lane for each of several problems on the same matrix.
//!
//! Values are stored as `Lanes<Portable>`, and a hot loop selects the CPU's instruction set with
//! [`Lanes::with_simd`].
//! Invariant: no operation mixes lanes, so no problem affects another.

use std::f32::consts::{LN_2, LOG2_E};
use std::ops::{Add, Div, Mul, Sub};

use super::simd::{LaneOp, Portable, Simd};

pub const LANE_COUNT: usize = 8;

#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Lanes<S = Portable>(pub [f32; LANE_COUNT], S);

impl Lanes {
    pub const ZERO: Self = Self::splat(0.0);

    pub const fn splat(value: f32) -> Self {
        Self([value; LANE_COUNT], Portable)
    }
}

impl<S: Simd> Lanes<S> {
    /// The same values, with operations in the instruction set `simd`.
    #[inline(always)]
    pub fn with_simd<T>(self, simd: T) -> Lanes<T> {
        Lanes(self.0, simd)
    }

    /// The same values, in the portable type that is used for storage.
    #[inline(always)]
    pub fn to_portable(self) -> Lanes {
        self.with_simd(Portable)
    }

    /// `value` in every lane. `self` only supplies the instruction set.
    #[inline(always)]
    pub fn splat_like(self, value: f32) -> Self {
        Self(self.1.splat_lanes(value), self.1)
    }

    #[inline(always)]
    fn apply_op(self, op: LaneOp, other: Self) -> Self {
        Self(self.1.apply_lanewise(op, self.0, other.0), self.1)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.apply_op(LaneOp::And, self.splat_like(f32::from_bits(u32::MAX >> 1)))
    }

    /// `self + a·b`.
    #[inline(always)]
    pub fn add_product(self, a: Self, b: Self) -> Self {
        Self(self.1.multiply_add_lanes(a.0, b.0, self.0), self.1)
    }

    /// `e^self` to five digits, for values within ±80.
    #[inline(always)]
    pub fn exp(self) -> Self {
        // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
        const ROUNDING_OFFSET: f32 = (3 << 22) as f32 + 127.0;
        let rounded = self.splat_like(ROUNDING_OFFSET).add_product(self, self.splat_like(LOG2_E));
        let remainder = self.add_product(rounded - ROUNDING_OFFSET, self.splat_like(-LN_2));
        let mut total = self.splat_like(1.0 / 120.0);
        for term in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            total = self.splat_like(term).add_product(total, remainder);
        }
        total * rounded.map_bits(|bits| bits << 23)
    }

    /// The logarithm of positive numbers, to within 2e-5.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let mantissa = self.map_bits(|bits| bits & 0x007f_ffff | 1f32.to_bits());
        // The exponent field is put in the low bits of 2²³. Then 2²³ and the bias are subtracted.
        let exponent = self.map_bits(|bits| bits >> 23 | 8_388_608f32.to_bits()) - 8_388_735.0;
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let mut total = self.splat_like(2.0 / 7.0);
        for term in [0.4, 2.0 / 3.0, 2.0] {
            total = self.splat_like(term).add_product(total, ratio * ratio);
        }
        (exponent * LN_2).add_product(total, ratio)
    }

    #[inline(always)]
    fn map_bits(mut self, transform: impl Fn(u32) -> u32) -> Self {
        for value in &mut self.0 {
            *value = f32::from_bits(transform(value.to_bits()));
        }
        self
    }

    pub fn sqrt(self) -> Self {
        Self(self.0.map(f32::sqrt), self.1)
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.apply_op(LaneOp::Min, other)
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.apply_op(LaneOp::Max, other)
    }

    #[inline(always)]
    pub fn clip(self, low: Self, high: Self) -> Self {
        self.max(low).min(high)
    }

    #[inline(always)]
    pub fn soft_threshold(self, threshold: Self) -> Self {
        self - self.clip(self.splat_like(0.0) - threshold, threshold)
    }

    /// `self` in the lanes where `a > b`, and 0 in the others.
    #[inline(always)]
    pub fn mask_greater(self, a: Self, b: Self) -> Self {
        self.apply_op(LaneOp::And, a.apply_op(LaneOp::Greater, b))
    }

    /// A bit mask of the lanes that are not 0.
    #[inline(always)]
    pub fn get_nonzero_mask(self) -> u8 {
        self.1.get_nonzero_mask(self.0)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl<S: Simd> $name for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.apply_op(LaneOp::$name, other)
            }
        }

        impl<S: Simd> $name<f32> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.apply_op(LaneOp::$name, self.splat_like(other))
            }
        }
    };
}
operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

//! The value types of a matrix: `f64`, `f32`, and the implicit 1 of binary data.

use std::borrow::Cow;

use crate::linalg::simd::Simd;

/// The stored entries of a matrix. The duality gap is accumulated in `f64` for either precision.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Values<'a> {
    /// Single precision.
    F32(Cow<'a, [f32]>),
    /// Double precision.
    F64(Cow<'a, [f64]>),
}

impl<'a> From<&'a [f32]> for Values<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self::F32(values.into())
    }
}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values.into())
    }
}

/// Evaluates `$body` with `$slice` bound to the values as a slice of their concrete type.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::matrix::Values::F32($slice) => $body,
            $crate::matrix::Values::F64($slice) => $body,
        }
    };
}
pub(super) use with_values;

/// A storage type for matrix entries.
pub(crate) trait Real: Copy + Default + Send + Sync + Into<f64> {
    fn from_f64(value: f64) -> Self;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: [Self; 4]) -> S::Quad {
        simd.load(values.map(Self::to_f64))
    }
}

impl Real for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: [f32; 4]) -> S::Quad {
        simd.load_f32(values)
    }
}

impl Real for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// The non-zero value of binary data, as a zero-sized type.
#[derive(Clone, Copy, Default)]
pub struct One;

impl From<One> for f64 {
    fn from(_: One) -> f64 {
        1.0
    }
}

impl Real for One {
    fn from_f64(_: f64) -> Self {
        One
    }
}

/// A type that [`Values`] can be read as.
pub trait StoredValue: Real + 'static {
    fn get_slice<'v>(values: &'v Values) -> &'v [Self];
}

impl StoredValue for One {
    fn get_slice<'v>(_: &'v Values) -> &'v [Self] {
        // `One` is zero-sized, so a slice that covers every index takes no memory.
        &[One; usize::MAX]
    }
}

impl StoredValue for f32 {
    fn get_slice<'v>(values: &'v Values) -> &'v [Self] {
        if let Values::F32(values) = values { values } else { &[] }
    }
}

impl StoredValue for f64 {
    fn get_slice<'v>(values: &'v Values) -> &'v [Self] {
        if let Values::F64(values) = values { values } else { &[] }
    }
}

/// The smallest storage type that represents every non-zero exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    Ones,
    Single,
    Double,
}

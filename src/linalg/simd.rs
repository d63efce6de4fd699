//! SIMD vectors of four `f64` or eight `f32`: AVX2 if the CPU supports it, and otherwise arrays.
//!
//! The row kernels use explicit SIMD, because auto-vectorized short loops are several times slower.
//! Invariant: both implementations give the same bits in double precision.

use std::ops::{Add, Mul, Sub};

use super::vector::{clip, run_vectorized};

/// A set of target features that code can be compiled for.
pub trait Target: Copy + Send + Sync {
    /// Only what is inlined into `body` benefits, so mark the closure `#[inline(always)]`.
    fn run<R>(self, body: impl FnOnce() -> R) -> R;
}

/// The features of this CPU, detected at run time, for auto-vectorized loops.
#[derive(Clone, Copy)]
pub struct RuntimeTarget;

impl Target for RuntimeTarget {
    #[inline(always)]
    fn run<R>(self, body: impl FnOnce() -> R) -> R {
        run_vectorized(body)
    }
}

impl Target for Portable {
    #[inline(always)]
    fn run<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }
}

/// An instruction set. A value of the type proves that the CPU supports it.
pub trait Simd: Target {
    type Quad: Quad;

    fn load(self, values: [f64; 4]) -> Self::Quad;

    fn load_f32(self, values: [f32; 4]) -> Self::Quad;

    #[inline(always)]
    fn splat(self, value: f64) -> Self::Quad {
        self.load([value; 4])
    }

    #[inline(always)]
    fn splat_lanes(self, value: f32) -> [f32; 8] {
        [value; 8]
    }

    #[inline(always)]
    fn apply_lanewise(self, op: LaneOp, mut a: [f32; 8], b: [f32; 8]) -> [f32; 8] {
        for (a, b) in a.iter_mut().zip(b) {
            *a = match op {
                LaneOp::Add => *a + b,
                LaneOp::Sub => *a - b,
                LaneOp::Mul => *a * b,
                LaneOp::Div => *a / b,
                LaneOp::Max if *a > b => *a,
                LaneOp::Min if *a < b => *a,
                LaneOp::Max | LaneOp::Min => b,
                LaneOp::And => f32::from_bits(a.to_bits() & b.to_bits()),
                LaneOp::Greater => f32::from_bits(if *a > b { u32::MAX } else { 0 }),
            };
        }
        a
    }

    /// `a·b + c`, fused if the CPU supports FMA.
    #[inline(always)]
    fn multiply_add_lanes(self, a: [f32; 8], b: [f32; 8], c: [f32; 8]) -> [f32; 8] {
        self.apply_lanewise(LaneOp::Add, self.apply_lanewise(LaneOp::Mul, a, b), c)
    }

    #[inline(always)]
    fn get_nonzero_mask(self, a: [f32; 8]) -> u8 {
        (0..8).fold(0, |bits, lane| bits | (u8::from(a[lane] != 0.0) << lane))
    }
}

#[derive(Clone, Copy)]
pub enum LaneOp {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    And,
    /// A mask with all bits set in the lanes where `a > b`, and none in the others.
    Greater,
}

/// Four `f64` in one register.
pub trait Quad: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn to_array(self) -> [f64; 4];

    fn clip(self, low: Self, high: Self) -> Self;

    #[inline(always)]
    fn reduce_sum(self) -> f64 {
        let [a, b, c, d] = self.to_array();
        (a + c) + (b + d)
    }
}

/// Evaluates `$body` with `$simd` bound to the best instruction set of this CPU. Its operations
/// are only fast inside its [`Target::run`].
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        match $crate::linalg::simd::detect_native() {
            Some($simd) => $body,
            None => {
                let $simd = $crate::linalg::simd::Portable;
                $body
            }
        }
    };
}
pub(crate) use with_simd;

/// The fallback on arrays, which runs on any CPU.
#[derive(Clone, Copy)]
pub struct Portable;

#[derive(Clone, Copy)]
pub struct PortableQuad([f64; 4]);

impl Simd for Portable {
    type Quad = PortableQuad;

    #[inline(always)]
    fn load(self, values: [f64; 4]) -> PortableQuad {
        PortableQuad(values)
    }

    #[inline(always)]
    fn load_f32(self, values: [f32; 4]) -> PortableQuad {
        PortableQuad(values.map(f64::from))
    }
}

impl Quad for PortableQuad {
    #[inline(always)]
    fn to_array(self) -> [f64; 4] {
        self.0
    }

    #[inline(always)]
    fn clip(self, low: Self, high: Self) -> Self {
        Self(std::array::from_fn(|k| clip(self.0[k], low.0[k], high.0[k])))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $avx2:ident) => {
        impl $name for PortableQuad {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(std::array::from_fn(|k| self.0[k].$method(other.0[k])))
            }
        }

        #[cfg(target_arch = "x86_64")]
        impl $name for avx2::Register {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$avx2(self.1, other.1))
            }
        }
    };
}
operator!(Add, add, add_f64x4);
operator!(Sub, sub, sub_f64x4);
operator!(Mul, mul, mul_f64x4);

#[cfg(target_arch = "x86_64")]
pub fn detect_native() -> Option<impl Simd> {
    pulp::x86::V3::try_new()
}

/// On other architectures SIMD is part of the compilation target, and the arrays compile to it.
#[cfg(not(target_arch = "x86_64"))]
pub fn detect_native() -> Option<impl Simd> {
    None::<Portable>
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use pulp::x86::V3;

    use super::LaneOp;

    #[derive(Clone, Copy)]
    pub struct Register(pub V3, pub pulp::f64x4);

    impl super::Target for V3 {
        #[inline(always)]
        fn run<R>(self, body: impl FnOnce() -> R) -> R {
            self.vectorize(body)
        }
    }

    impl super::Simd for V3 {
        type Quad = Register;

        #[inline(always)]
        fn load(self, values: [f64; 4]) -> Register {
            Register(self, pulp::cast(values))
        }

        #[inline(always)]
        fn load_f32(self, values: [f32; 4]) -> Register {
            Register(self, self.convert_f32x4_to_f64x4(pulp::cast(values)))
        }

        #[inline(always)]
        fn splat_lanes(self, value: f32) -> [f32; 8] {
            pulp::cast(self.avx._mm256_set1_ps(value))
        }

        #[inline(always)]
        fn apply_lanewise(self, op: LaneOp, a: [f32; 8], b: [f32; 8]) -> [f32; 8] {
            let a = pulp::cast(a);
            let b = pulp::cast(b);
            pulp::cast(match op {
                LaneOp::Add => self.add_f32x8(a, b),
                LaneOp::Sub => self.sub_f32x8(a, b),
                LaneOp::Mul => self.mul_f32x8(a, b),
                LaneOp::Div => self.div_f32x8(a, b),
                LaneOp::Max => self.max_f32x8(a, b),
                LaneOp::Min => self.min_f32x8(a, b),
                LaneOp::And => self.and_f32x8(a, b),
                LaneOp::Greater => pulp::cast(self.cmp_gt_f32x8(a, b)),
            })
        }

        #[inline(always)]
        fn multiply_add_lanes(self, a: [f32; 8], b: [f32; 8], c: [f32; 8]) -> [f32; 8] {
            pulp::cast(self.mul_add_f32x8(pulp::cast(a), pulp::cast(b), pulp::cast(c)))
        }

        #[inline(always)]
        fn get_nonzero_mask(self, a: [f32; 8]) -> u8 {
            let is_zero = self.cmp_eq_f32x8(pulp::cast(a), self.splat_f32x8(0.0));
            !(self.avx._mm256_movemask_ps(pulp::cast(is_zero)) as u8)
        }
    }

    impl super::Quad for Register {
        #[inline(always)]
        fn to_array(self) -> [f64; 4] {
            pulp::cast(self.1)
        }

        #[inline(always)]
        fn clip(self, low: Self, high: Self) -> Self {
            Self(self.0, self.0.min_f64x4(self.0.max_f64x4(self.1, low.1), high.1))
        }
    }
}

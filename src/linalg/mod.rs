//! General numerical routines, independent of the models.

// A program that uses the crate chooses its own allocator.
#[cfg(feature = "python")]
mod aligned_allocator;
pub mod conjugate_gradient;
pub mod elementary;
pub mod lanes;
pub mod lazy;
pub mod line_search;
pub mod maybe_owned;
pub mod newton;
pub mod parallel;
pub mod quadratic;
pub mod root;
pub mod simd;
pub mod vector;

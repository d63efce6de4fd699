//! The units in which a step estimates its memory.
//!
//! Invariant: each array's size is limited to [`MAX_BYTES`], so a sum of sizes cannot overflow.

/// More than any address space holds.
pub(super) const MAX_BYTES: usize = isize::MAX as usize >> 12;

/// The bytes of `length` values of type `T`.
pub fn size_of_array<T>(length: usize) -> usize {
    size_of::<T>().saturating_mul(length).min(MAX_BYTES)
}

/// The bytes of `count` vectors of `length` doubles or offsets, or of a matrix of that shape.
pub fn size_of_vectors(count: usize, length: usize) -> usize {
    size_of_array::<f64>(count.saturating_mul(length))
}

/// The bytes of `count` sparse entries: an index and a double for each, in separate arrays.
pub fn size_of_entries(count: usize) -> usize {
    size_of_array::<u32>(count) + size_of_array::<f64>(count)
}

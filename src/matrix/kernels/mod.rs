//! The inner loops over one row. They are always inlined, so that they are compiled for the
//! caller's instruction set.

pub mod cache;
mod checked;
mod shrinkage;
mod unchecked;

pub use checked::{sum_checked, sum_squares};
pub use shrinkage::Shrinkage;
pub(super) use shrinkage::shrunk_dot;
pub use unchecked::{BlockRows, BlockStorage, BlockValue, CHUNK_LEN};

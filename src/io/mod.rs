//! The LIBSVM text format: `label index:value index:value ..`, with one row per line.

mod digits;
mod libsvm;
pub(crate) mod parse;
mod parse_error;
pub(crate) mod reader;
mod tokens;

pub use libsvm::{Libsvm, LibsvmOptions, read_libsvm};

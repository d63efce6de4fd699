//! Solvers for one scalar problem that work on a block: a compact copy of some of its rows and
//! columns. They keep the block, its Gram matrices and the last few models along a path.

mod continuation;
mod history;
mod memory_estimate;
mod sifs;
mod solver;

pub use continuation::prefers_cold_newton;
pub(crate) use memory_estimate::{bound_peak_bytes, estimate_peak_bytes};
pub use sifs::SifsSolver;
pub use solver::BlockSolver;

//! Access to the training rows through sums over them, so that they may be in memory or on a
//! cluster.
//!
//! Invariant: an evaluation is a pure function of its queries, and neither the queries nor the sums
//! have an entry for each row. So the work of a lost worker can be repeated, and the client of a
//! cluster holds no rows.

mod hessian;
mod labels;
mod panel_sums;
mod query;
mod shard;
mod single_precision;
mod source;
mod subproblem;
#[cfg(test)]
pub mod tests;

pub use hessian::{Hessian, HessianRequest};
pub use labels::Labels;
pub use query::{Counts, DualProjection, Duals, Query, Sums};
pub use shard::Shard;
pub use source::Data;
pub use subproblem::{ALL_ROWS, Subproblem};

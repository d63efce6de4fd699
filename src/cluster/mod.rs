//! Training on rows that stay on the workers of a cluster. The [`client`] runs the solvers and the
//! search, each [`worker`] computes sums over its own rows, and a [`Transport`] carries the
//! messages between them.
//!
//! Invariant: the client stores no per-row data, unless a metric ranks the rows.

mod client;
mod lockstep;
#[cfg(test)]
mod tests;
mod worker;

pub use client::{Client, ClusterConfig, TargetSummary, Transport};
pub use lockstep::Lockstep;
pub use worker::Worker;

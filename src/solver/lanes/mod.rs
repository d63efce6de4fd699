//! Dual coordinate descent for up to eight scalar subproblems at once, each in one single-precision
//! SIMD lane.
//!
//! Folds differ only in their sample weights, and classes in their targets. Their correlations are
//! interleaved, so each non-zero reads one cache line for all of them.
//! Invariant: the gap that lanes measure is only an estimate. For a certified model it is summed
//! again in double precision.

mod certificate;
mod descent;
mod epoch;
mod extrapolation;
mod inputs;
mod layout;
mod measurement;
mod model_extractor;
mod point;
mod proximal;
mod solver;
mod state;
mod warm_start;
mod working_set;

pub use inputs::{LaneInputs, LaneJob};
pub use solver::LaneSolver;

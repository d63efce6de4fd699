//! OWL-QN (Andrew and Gao, ICML 2007), which changes to proximal Newton steps once they are
//! cheaper.
//!
//! It reads the rows only through [`Data`](crate::data::Data), so they may be on a cluster, and one
//! pass serves several subproblems. It reads the loss and the penalty only through their traits, so
//! either may couple the scores.
//! Invariant: no certificate depends on single precision.

mod certificate;
mod descent;
mod dual_ascent;
mod dual_projection;
mod iterate;
mod lbfgs;
mod newton;
mod parameter_space;
mod preconditioner;
mod ridge;
mod row_space;
mod solver;
mod state;

pub use parameter_space::ParameterSpace;
pub use ridge::RowSpaceCache;
pub use solver::OwlQnSolver;

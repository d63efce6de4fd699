//! The solvers. Each improves a reduced problem, behind the trait [`ReducedSolver`].
//!
//! | solver | takes | is fastest for |
//! |---|---|---|
//! | [`block`] | one scalar problem, to any gap | a path, or a fit that needs Newton's method |
//! | [`full`] | one scalar problem, with no working set | a single fit that a few epochs finish |
//! | [`lanes`] | eight scalar problems, to the gap that single precision allows | folds and classes |
//! | [`gram`] | least squares, from the covariances | a tall table |
//! | [`kernel_ridge`] | ridge regression, from the kernel matrix | a wide array |
//! | [`owlqn`] | any subproblems, from sums over the rows | coupled classes, bounds, offsets and clusters |

mod best;
pub mod block;
mod cost;
mod criteria;
mod dual_cd;
mod dual_newton;
mod epochs;
pub mod full;
pub mod gram;
mod interface;
mod joint_cd;
pub mod kernel_ridge;
pub mod lanes;
mod method_selector;
mod methods;
mod model;
mod newton_step;
mod nonsmooth;
mod options;
pub mod owlqn;
mod progress;
mod prox_newton;
mod proximal_point;
mod smoothing;
mod start;
#[cfg(test)]
pub(crate) mod tests;
mod warm_start;

pub(crate) use cost::estimate_gram_epochs;
pub(crate) use criteria::StoppingCriteria;
pub(crate) use interface::{Candidates, GapReport, ReducedSolver, Status, ViolationRanking};
pub use model::Model;
pub(crate) use model::Outcome;
pub(crate) use options::AccuracyMode;
pub use options::{Options, Screening, Solver};
use progress::MethodRun;
pub(crate) use warm_start::WarmStart;

//! From a [`ProblemSet`](crate::problem::ProblemSet) and grid points to models.
//!
//! | module | job |
//! |---|---|
//! | [`grid_fit`], [`batch`] | split the grid and the subproblems into jobs |
//! | [`path`] | takes one job from point to point, with warm starts and continuation |
//! | [`select`] | selects its solver, and the replacement for one that stalls |
//! | [`driver`], [`working_set`] | run that solver at one point, until the gap is small |

mod aggregated_scales;
mod batch;
mod beta_max_estimate;
mod checks;
mod context;
mod driver;
#[cfg(test)]
mod driver_tests;
mod grid;
mod grid_fit;
mod job;
mod local_scales;
mod lockstep;
mod nearest_start;
mod path;
mod path_solver;
mod relax;
mod select;
#[cfg(test)]
mod tests;
mod working_set;

pub use batch::{Batch, PathSegment, PointIndex, WarmStarts};
pub use grid::{Axis, Grid};
pub(crate) use grid::{GridRequest, Unit};
pub use grid_fit::fit_paths;
pub(crate) use grid_fit::{
    GridModels, estimate_training_loss, fit_grid, fit_grid_from, resolve_grid,
};
pub(crate) use nearest_start::compute_penalty_distance;
pub(crate) use path::PathFitter;
pub use path_solver::PathSolver;
pub(crate) use relax::run_batch;

//! Sparse linear SVMs over whole grids of elastic-net penalties, with safe screening and a duality
//! gap for every model.
//!
//! ```
//! use sifs_rs::{Axis, Dataset, Grid, Loss, Matrix, Monitor, Options, Problem, fit_paths};
//!
//! let values = [2.0, 0.1, 1.0, -0.2, -1.0, 0.1, -2.0, 0.0];
//! let matrix = Matrix::dense((4, 2), &values[..])?;
//! let dataset = Dataset::new(&matrix, Default::default())?;
//! let problems = [Problem::new(&dataset, &[1.0, 1.0, -1.0, -1.0], Loss::smoothed_hinge(0.5)?)?];
//! let grid = Grid::new(&problems, Axis::Ratios(vec![0.1]), Axis::Ratios(vec![vec![1.0, 0.01]]))?;
//!
//! let paths = fit_paths(&problems, &grid, &Options::default(), &Monitor::default())?;
//! let weakest = &paths[0][1];
//! assert!(weakest.gap <= 1e-6);
//! assert_eq!(weakest.weights.indices(), [0]);
//! # Ok::<(), sifs_rs::Error>(())
//! ```
//!
//! Work runs on the current rayon pool, and the bits of a result do not depend on its size.

// An item that only the bindings call allows dead code without them. What it calls counts as used.
#[cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]
mod cluster;
mod data;
mod duality;
mod error;
mod fit;
mod io;
mod linalg;
mod loss;
mod matrix;
mod memory;
#[cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]
mod metrics;
mod monitor;
mod penalty;
mod problem;
#[cfg(feature = "python")]
mod python;
mod schedule;
mod screening;
#[cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]
mod search;
mod settings;
mod solver;
mod trace;

pub use error::{Error, Result};
pub use fit::{Axis, Grid, PathSolver, fit_paths};
pub use io::{Libsvm, LibsvmOptions, read_libsvm};
pub use loss::Loss;
pub use matrix::{Matrix, Values};
pub use monitor::Monitor;
pub use problem::{Dataset, DatasetOptions, Problem};
pub use screening::{Reference, Rule, Screened, Trigger, screen};
pub use solver::{Model, Options, Screening, Solver};
/// The version of `sprs` whose types this interface takes and returns.
pub use sprs;

//! The public interface to a path of one scalar problem.

use super::path::PathFitter;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::Problem;
use crate::solver::{Model, Options};

/// Fits one model after another, each from those before. It is fastest while `β` stays the same
/// and `α` falls. Drop it to stop.
///
/// ```
/// use sifs_rs::{Dataset, Loss, Matrix, Monitor, Options, PathSolver, Problem};
///
/// let values = [2.0, 0.1, 1.0, -0.2, -1.0, 0.1, -2.0, 0.0];
/// let matrix = Matrix::dense((4, 2), &values[..])?;
/// let dataset = Dataset::new(&matrix, Default::default())?;
/// let problem = Problem::new(&dataset, &[1.0, 1.0, -1.0, -1.0], Loss::squared_hinge())?;
///
/// let mut path = PathSolver::new(&problem, Options::default())?;
/// let mut alpha = 1.0;
/// while path.step(alpha, 0.01, &Monitor::default())?.objective > 0.05 {
///     alpha /= 2.0;
/// }
/// assert_eq!(alpha, 0.0625);
/// # Ok::<(), sifs_rs::Error>(())
/// ```
pub struct PathSolver<'a>(PathFitter<'a>);

impl<'a> PathSolver<'a> {
    /// Checks the options. No work is done until the first step.
    pub fn new(problem: &'a Problem<'a>, options: Options) -> Result<Self> {
        options.validate()?;
        Ok(Self(PathFitter::new_scalar(problem, options, None)))
    }

    /// The model at these penalties. After an error the solver can still be stepped.
    pub fn step(&mut self, alpha: f64, beta: f64, monitor: &Monitor) -> Result<Model> {
        Ok(self
            .0
            .fit_point(Regularization { alpha, beta }, None, monitor)?
            .remove(0)
            .into_outcomes()
            .remove(0)
            .model)
    }
}

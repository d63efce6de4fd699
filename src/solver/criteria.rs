//! When a solver stops.

use crate::duality::Tolerance;
use crate::monitor::Monitor;

#[derive(Clone, Copy)]
pub struct StoppingCriteria<'a> {
    /// The gap to reach on the reduced problem.
    pub tol: f64,
    /// The gap must also be within this fraction of the objective. A solver may ignore it, since the
    /// driver then lowers `tol`.
    pub objective_fraction: f64,
    pub max_iterations: usize,
    /// The work after which a method must return, so that another can be selected.
    pub max_work: f64,
    /// At `α = 0`: stop early, with no gap, once every KKT violation is below this fraction of its
    /// threshold.
    pub kkt_violation: Option<f64>,
    /// Whether to continue past `tol` while exact Newton steps make progress.
    pub polish: bool,
    /// How often the solver has reached `tol` at this point, with a full gap that was still too large.
    pub retry_count: usize,
    pub monitor: &'a Monitor,
}

impl<'a> StoppingCriteria<'a> {
    pub fn new(tol: f64, iterations: usize, monitor: &'a Monitor) -> Self {
        Self {
            tol,
            objective_fraction: f64::INFINITY,
            max_iterations: iterations,
            max_work: f64::INFINITY,
            kkt_violation: None,
            polish: false,
            retry_count: 0,
            monitor,
        }
    }

    /// The criteria that remain after `iterations`.
    pub fn subtract_iterations(self, iterations: usize) -> Self {
        Self { max_iterations: self.max_iterations - iterations, ..self }
    }

    /// The same criteria for an objective that is measured in multiples of `unit`.
    pub fn convert_to_unit(self, unit: f64) -> Self {
        Self { tol: self.tol / unit, ..self }
    }

    pub fn get_tolerance(self) -> Tolerance {
        Tolerance { absolute_gap: self.tol, relative_gap: self.objective_fraction }
    }
}

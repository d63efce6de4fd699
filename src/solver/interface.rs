//! What the driver asks of a solver. Penalties, objectives and gaps are in the caller's units.
//!
//! At each grid point the driver calls `begin`, and then repeats `load_working_set` (when the
//! working set changes), `improve` and `measure_gaps`. Subproblems are identified by their index in
//! the solver.

use super::criteria::StoppingCriteria;
use super::model::Outcome;
use super::warm_start::WarmStart;
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::penalty::Regularization;
use crate::problem::Problem;

pub trait ReducedSolver: Send {
    /// Whether the current state is a good start for `at`. If not, the solver is replaced.
    fn can_continue_to(&self, _at: Regularization) -> bool {
        false
    }

    /// The values of `α` through which `at` is reached fastest, in decreasing order.
    fn list_continuation_alphas(&self, _at: Regularization) -> Vec<f64> {
        Vec::new()
    }

    /// Sets the penalties. `point_count` counts this point and those that will follow at its `β`.
    fn begin_point(&mut self, _at: Regularization, _point_count: usize) -> Result<()> {
        Ok(())
    }

    /// The result of the latest KKT check, or `None` if the solver needs no working set here.
    fn list_candidates(&self) -> Option<Candidates> {
        None
    }

    /// The work of a pass over `features`, or over all of them.
    fn estimate_pass_cost(&self, _features: Option<&[u32]>) -> f64 {
        1.0
    }

    /// The fraction of that work which a smaller working set must save to repay being loaded.
    fn estimate_min_saving(&self) -> f64 {
        f64::INFINITY
    }

    /// Reduces the problem to the sorted `features`, or restores all of them. Returns what it has
    /// loaded, which is more if omitting the others saves too little work.
    fn load_working_set(&mut self, _features: Option<Vec<u32>>) -> Result<Option<Vec<u32>>> {
        Ok(None)
    }

    /// Improves each subproblem that is listed with its criteria. Returns the iterations and the
    /// status of each, in the same order.
    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>>;

    /// Measures each of the `pending` subproblems on all the features. A gap may be infinite while
    /// the working set lacks features, unless `is_last`.
    fn measure_gaps(&mut self, pending: &[usize], is_last: bool) -> Result<Vec<GapReport>>;

    /// For each of `subproblems`, the model of each score as of the latest measurement.
    fn build_outcomes(&self, subproblems: &[usize]) -> Result<Vec<Vec<Outcome>>>;

    /// The state of each subproblem as of the latest measurement, or nothing if it is of no use.
    fn export_warm_starts(&self) -> Vec<WarmStart>;
}

/// Why `improve` returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// The criteria are met, or the iterations are used up.
    Stopped,
    /// The solver can make no useful progress.
    Stalled,
    /// It has more to do, and lets the driver shrink the working set first.
    Paused,
}

#[derive(Clone, Default)]
pub struct GapReport {
    pub objective: f64,
    /// The gap of the full problem.
    pub gap: f64,
    /// The solver's own measure of the gap on the working set.
    pub reduced_gap: f64,
    /// Whether the gap cannot be closed without features from outside the working set.
    pub has_violations: bool,
    /// The sorted features that a safe rule proves to be 0 at the optimum.
    pub screened: Vec<u32>,
}

impl GapReport {
    pub fn is_finite(&self) -> bool {
        self.gap.is_finite() && self.objective.is_finite()
    }

    pub fn from_certificate(problem: &Problem, certificate: &CertifiedModel) -> Self {
        let unit = problem.units.objective_scale;
        let gap = unit * certificate.gap;
        Self { objective: unit * certificate.objective, gap, reduced_gap: gap, ..Self::default() }
    }
}

/// The features that a working set may need, in the solver's own numbering and in any order.
#[derive(Default)]
pub struct Candidates {
    /// Those that have a coefficient, or no penalty.
    pub required: Vec<u32>,
    /// Those whose dual norm is near or past their threshold.
    pub near_threshold: Vec<u32>,
    /// If the working set should grow in small steps, the order in which those features enter.
    pub ranking: Option<ViolationRanking>,
}

/// Far from the optimum of a pure L1 problem, most features violate their KKT conditions, although
/// few will have a coefficient.
pub struct ViolationRanking {
    /// For each feature that is near its threshold, its violation over its standard deviation.
    pub violations: Vec<f64>,
    /// The largest violation of any feature, as a fraction of its threshold.
    pub max_relative_violation: f64,
    /// The support cannot be larger than this.
    pub sample_count: usize,
}

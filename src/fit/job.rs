//! What one solver works on: a few subproblems, and the inputs that their whole batch shares.

use crate::data::Subproblem;
use crate::problem::{Problem, ProblemSet};
use crate::solver::Options;
use crate::solver::lanes::LaneInputs;
use crate::solver::owlqn::RowSpaceCache;

pub struct BatchInputs<'a> {
    pub problems: &'a ProblemSet<'a>,
    pub options: &'a Options,
    /// It is tried before any other.
    pub direct_solver: Option<DirectSolver>,
    /// The error says why lanes cannot be used.
    pub lanes: std::result::Result<LaneInputs, &'static str>,
    pub row_space: RowSpaceCache,
}

/// A solver of least squares from second moments.
#[derive(Clone, Copy, PartialEq)]
pub enum DirectSolver {
    Gram,
    /// Only for `β = 0`.
    KernelRidge,
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub inputs: &'a BatchInputs<'a>,
    pub subproblems: &'a [Subproblem],
    /// The scalar problem of each subproblem, if the solver reads any. For lanes, it is that of the
    /// same class on all the rows.
    pub scalar_problems: &'a [&'a Problem<'a>],
    /// Why lanes are not to be tried for these subproblems.
    pub scalar_reason: Option<&'static str>,
}

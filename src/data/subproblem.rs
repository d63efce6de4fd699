//! The unit of work of a fit.

use std::ops::Range;

/// The index of the weighted subset that has all the rows.
pub const ALL_ROWS: usize = 0;

/// One optimization problem on one weighted subset of the rows: a single class or target, or all
/// the classes if they are coupled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subproblem {
    pub subset: usize,
    /// The index of its first class.
    pub class: usize,
    /// The number of its classes, each of which gives a row one score.
    pub n_scores: usize,
}

impl Subproblem {
    pub fn new_scalar(subset: usize, class: usize) -> Self {
        Self { subset, class, n_scores: 1 }
    }

    pub fn classes(self) -> Range<usize> {
        self.class..self.class + self.n_scores
    }
}

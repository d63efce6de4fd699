//! The interface through which a search reads its data and loads folds.

use std::ops::Range;

use super::calibrator::Calibrator;
use super::metadata::ProblemMetadata;
use super::test_sets::TestSets;
use crate::error::Result;
use crate::fit::{Grid, GridRequest};
use crate::monitor::Monitor;
use crate::problem::ProblemSet;

/// The maximum number of folds in memory at once.
pub const MAX_FOLDS: usize = 32;

/// A set of folds to load.
#[derive(Clone)]
pub enum FoldSet {
    /// A range of the requested folds.
    Requested(Range<usize>),
    /// The default folds, which choose the grid if more than `MAX_FOLDS` are requested.
    Pilot,
}

/// The training data of a search, in memory or on a cluster.
pub trait SearchData {
    fn compute_metadata(&self) -> Result<ProblemMetadata>;

    /// The problems on the full data.
    fn problems(&self) -> &ProblemSet<'_>;

    fn resolve_grid(&self, request: &GridRequest, monitor: &Monitor) -> Result<Grid>;

    /// Calls `body` with problems whose subsets are the full data and then each fold of `set`, and
    /// with the test sets of those folds.
    fn with_folds(
        &self,
        set: FoldSet,
        monitor: &Monitor,
        body: &mut dyn FnMut(&ProblemSet, TestSets) -> Result<()>,
    ) -> Result<()>;

    /// `Some` if the search calibrates probabilities or tunes decision thresholds.
    fn calibrator(&self) -> Option<&Calibrator<'_>> {
        None
    }
}

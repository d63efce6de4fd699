//! The interface to the training rows.

use super::query::{Query, Sums};
use crate::error::Result;
use crate::matrix::Arithmetic;

pub trait Data: Send + Sync {
    /// Makes one pass over the rows, and returns the sums for each query.
    fn evaluate(&self, queries: Vec<Query>, arithmetic: Arithmetic) -> Result<Vec<Sums>>;

    /// Returns a copy of the rows with only `features`, which are sorted.
    fn select_columns(&self, features: &[u32]) -> Result<Box<dyn Data + '_>>;

    /// Calls `run_job` `job_count` times. On a cluster the calls run at once, and share their rounds.
    fn run_in_lockstep(&self, job_count: usize, run_job: &(dyn Fn() + Sync)) -> Result<()> {
        (0..job_count).for_each(|_| run_job());
        Ok(())
    }

    /// For each score, the dual of each row. They are signed in regression only.
    fn compute_duals(&self, query: Query) -> Result<Vec<Vec<f64>>>;
}

//! Schedules the jobs of a batch on a cluster, where a round costs far more than a job's share of it.
//!
//! Invariant: which jobs run together depends on their order alone.

use std::sync::{Mutex, PoisonError};

use crate::data::Data;
use crate::error::Result;
use crate::problem::{ProblemSet, Sketch};

/// The most jobs at once. The workers hold a copy of each one's working set.
const MAX_JOBS: usize = 6;

/// Runs `jobs` of `score_count` scores each, as many at once as one pass can hold, and returns their
/// results in order.
pub fn run_in_lockstep<J: Send, T: Send>(
    problems: &ProblemSet,
    jobs: Vec<J>,
    score_count: usize,
    run: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let group_size = problems.compute_subproblems_per_pass(score_count).min(MAX_JOBS);
    if jobs.len().min(group_size) < 2 {
        return jobs.into_iter().map(run).collect();
    }
    // Otherwise each job would compute it.
    Sketch::load(problems)?;
    let mut results = Vec::new();
    let mut jobs = jobs.into_iter();
    while jobs.len() > 0 {
        let group: Vec<J> = jobs.by_ref().take(group_size).collect();
        let job_count = group.len();
        let mut group_results: Vec<Option<Result<T>>> = group.iter().map(|_| None).collect();
        let queue = Mutex::new(group.into_iter().zip(&mut group_results));
        problems.run_in_lockstep(job_count, &|| {
            let next = queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            if let Some((job, result)) = next {
                *result = Some(run(job));
            }
        })?;
        drop(queue);
        for result in group_results.into_iter().flatten() {
            results.push(result?);
        }
    }
    Ok(results)
}

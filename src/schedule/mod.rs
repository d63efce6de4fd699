//! The one scheduler, and the one memory budget of the jobs under way.
//!
//! Invariant: a job's result depends on no other job, so neither the number of threads nor the
//! memory that is free changes a bit of it.

use std::cmp::Reverse;
use std::sync::Mutex;

use crate::error::Result;
use crate::memory::container;

/// Jobs may together take this many times the matrix's memory, or this much, whatever is free.
const MATRIX_SIZE_FACTOR: f64 = 1.6;
const MIN_BUDGET_BYTES: usize = 1 << 30;
/// Beyond that, they may take this fraction of the memory that is free.
const FREE_MEMORY_FRACTION: f64 = 0.5;

/// How closely a job's memory is to be estimated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryEstimate {
    /// An upper bound that costs nothing.
    UpperBound,
    /// One that may read the matrix.
    Detailed,
}

/// Runs the `jobs` in their order, as many at once as there are threads and memory for, and returns
/// their results. Threads that are left over help within passes. No job starts after an error.
pub fn schedule<J: Send, T: Send>(
    jobs: Vec<J>,
    matrix_bytes: usize,
    estimate_bytes: impl Fn(&J, MemoryEstimate) -> Result<usize>,
    run: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let thread_count = jobs.len().min(rayon::current_num_threads());
    if thread_count < 2 {
        return jobs.into_iter().map(run).collect();
    }
    // Any jobs may come to run together, so the budget must hold the largest.
    let bound_job = |job| Ok((estimate_bytes(job, MemoryEstimate::UpperBound)?, job));
    let mut largest: Vec<(usize, &J)> = jobs.iter().map(bound_job).collect::<Result<_>>()?;
    largest.sort_by_key(|&(bytes, _)| Reverse(bytes));
    let (bounds, largest): (Vec<usize>, Vec<&J>) = largest.into_iter().take(thread_count).unzip();
    let budget = compute_budget(matrix_bytes);
    let mut worker_count = count_fitting_jobs(&bounds, budget);
    if worker_count < thread_count {
        let sizes = largest.into_iter().map(|job| estimate_bytes(job, MemoryEstimate::Detailed));
        worker_count = count_fitting_jobs(&sizes.collect::<Result<Vec<_>>>()?, budget);
    }
    run_queue(jobs, worker_count, run)
}

fn compute_budget(matrix_bytes: usize) -> usize {
    let matrix_budget = (MATRIX_SIZE_FACTOR * matrix_bytes as f64) as usize;
    let free_budget = (FREE_MEMORY_FRACTION
        * container::get_system_available_bytes().unwrap_or(0) as f64)
        as usize;
    matrix_budget
        .max(MIN_BUDGET_BYTES)
        .max(free_budget)
        .min(container::get_available_bytes().unwrap_or(usize::MAX))
}

/// How many of the first jobs fit together. One always runs.
fn count_fitting_jobs(sizes: &[usize], budget: usize) -> usize {
    let totals = sizes.iter().scan(0usize, |total, &bytes| {
        *total = total.saturating_add(bytes);
        Some(*total)
    });
    totals.take_while(|&total| total <= budget).count().max(1)
}

/// A parallel iterator would let a thread that waits inside one job start another whole job, which
/// delays the first and holds the memory of both. Here it can only help with the jobs under way.
fn run_queue<J: Send, T: Send>(
    jobs: Vec<J>,
    worker_count: usize,
    run: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<Option<Result<T>>> = jobs.iter().map(|_| None).collect();
    // `None` after an error. Every earlier job has started by then, so the first error is the same
    // for any number of threads.
    let queue = Mutex::new(Some(jobs.into_iter().zip(&mut results)));
    let pop_job = || queue.lock().ok()?.as_mut()?.next();
    rayon::scope(|scope| {
        for _ in 0..worker_count {
            scope.spawn(|_| {
                for (job, result) in std::iter::from_fn(pop_job) {
                    if result.insert(run(job)).is_err() {
                        drop(queue.lock().map(|mut jobs| jobs.take()));
                    }
                }
            });
        }
    });
    drop(queue);
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_wait_for_memory_but_one_always_runs() {
        let running = |each: usize| count_fitting_jobs(&[each; 4], 5);
        assert_eq!([1, 2, 9].map(running), [4, 2, 1]);
    }

    #[test]
    fn a_large_job_at_the_end_limits_the_workers() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let running = Mutex::new(());
        let estimate_bytes = |&job: &usize, _| Ok(if job == 8 { usize::MAX } else { 1 });
        let run = |_| {
            let guard = running.try_lock();
            std::thread::sleep(std::time::Duration::from_millis(2));
            Ok(guard.is_ok())
        };
        let ran_alone = pool.install(|| schedule(Vec::from_iter(0..9), 0, estimate_bytes, run));
        assert_eq!(ran_alone.unwrap(), [true; 9]);
    }

    #[test]
    fn no_job_starts_after_an_error() {
        let started = Mutex::new(Vec::new());
        let run = |job: usize| {
            started.lock().unwrap().push(job);
            if job == 2 { Err(crate::Error::Cancelled) } else { Ok(()) }
        };
        assert!(run_queue(Vec::from_iter(0..9), 1, run).is_err());
        assert_eq!(started.into_inner().unwrap(), [0, 1, 2]);
    }

    #[test]
    fn memory_is_estimated_closely_only_if_the_bound_does_not_fit() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let close_estimates = |bound: usize| {
            let count = Mutex::new(0);
            let bytes = |_: &usize, estimate| {
                *count.lock().unwrap() += usize::from(estimate == MemoryEstimate::Detailed);
                Ok(if estimate == MemoryEstimate::UpperBound { bound } else { 1 })
            };
            let doubled =
                pool.install(|| schedule(Vec::from_iter(0..9), 0, bytes, |job| Ok(2 * job)));
            assert_eq!(doubled.unwrap(), Vec::from_iter((0..18).step_by(2)));
            count.into_inner().unwrap()
        };
        assert_eq!([1, usize::MAX].map(close_estimates), [0, 4]);
    }
}

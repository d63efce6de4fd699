//! Runs several jobs at once, and joins their requests to the workers into common rounds.
//!
//! Invariant: a round begins when every running job is waiting, and each request is answered by
//! itself. So neither the rounds nor the responses depend on timing.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};

/// Sends the requests of one round, and returns their responses in the same order.
type Exchange<'a, Q, R> = Box<dyn Fn(Vec<Q>) -> Result<Vec<R>> + Send + Sync + 'a>;

pub struct Lockstep<'a, Q, R> {
    exchange: Exchange<'a, Q, R>,
    state: Mutex<RoundState<Q, R>>,
}

struct RoundState<Q, R> {
    /// 0 outside [`Lockstep::run_jobs`], where each request is a round.
    running_count: usize,
    waiting: Vec<(Q, Sender<R>)>,
}

/// Removes a job from the running ones, even if it panics.
struct JobGuard<'l, 'a, Q, R>(&'l Lockstep<'a, Q, R>);

impl<Q, R> Drop for JobGuard<'_, '_, Q, R> {
    fn drop(&mut self) {
        let mut state = self.0.lock_state();
        state.running_count -= 1;
        self.0.run_round_if_complete(state);
    }
}

impl<'a, Q, R> Lockstep<'a, Q, R> {
    pub fn new(exchange: impl Fn(Vec<Q>) -> Result<Vec<R>> + Send + Sync + 'a) -> Self {
        let state = Mutex::new(RoundState { running_count: 0, waiting: Vec::new() });
        Self { exchange: Box::new(exchange), state }
    }

    fn lock_state(&self) -> MutexGuard<'_, RoundState<Q, R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the next round, and returns the response to `request`. If that round fails, all
    /// its jobs are cancelled, and `exchange` must report the cause.
    pub fn send_request(&self, request: Q) -> Result<R> {
        let (sender, receiver) = channel();
        let mut state = self.lock_state();
        state.waiting.push((request, sender));
        self.run_round_if_complete(state);
        receiver.recv().map_err(|_| Error::Cancelled)
    }

    fn run_round_if_complete(&self, mut state: MutexGuard<'_, RoundState<Q, R>>) {
        if state.waiting.len() < state.running_count.max(1) {
            return;
        }
        let (requests, senders): (Vec<Q>, Vec<Sender<R>>) = state.waiting.drain(..).unzip();
        drop(state);
        let responses = (self.exchange)(requests).unwrap_or_default();
        senders
            .into_iter()
            .zip(responses)
            .for_each(|(sender, response)| drop(sender.send(response)));
    }

    /// Calls `run_job` on `job_count` threads. It must not call this method again.
    pub fn run_jobs(&self, job_count: usize, run_job: &(dyn Fn() + Sync)) -> Result<()>
    where
        Q: Send,
        R: Send,
    {
        // A job blocks its thread while it waits, so it needs one of its own. Unlike a spawned
        // task, a broadcast cannot be stolen by a thread that is inside another job.
        let run_in_pool = |pool: &rayon::ThreadPool| {
            self.lock_state().running_count = job_count;
            pool.broadcast(|_| {
                let _guard = JobGuard(self);
                run_job();
            });
        };
        rayon::ThreadPoolBuilder::new()
            .num_threads(job_count)
            .build_scoped(rayon::ThreadBuilder::run, run_in_pool)
            .map_err(|cause| Error::Invalid(format!("cannot start {job_count} threads: {cause}")))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn jobs_share_rounds_until_they_finish() {
        let round_sizes = Mutex::new(Vec::new());
        let lockstep = Lockstep::new(|requests: Vec<usize>| {
            round_sizes.lock().unwrap().push(requests.len());
            Ok(requests.into_iter().map(|request| 2 * request).collect())
        });
        let next_job = AtomicUsize::new(1);
        let run_job = || {
            let job = next_job.fetch_add(1, Ordering::Relaxed);
            (0..job).for_each(|_| assert_eq!(lockstep.send_request(job).unwrap(), 2 * job));
        };
        lockstep.run_jobs(3, &run_job).unwrap();
        assert_eq!(lockstep.send_request(7).unwrap(), 14);
        assert_eq!(*round_sizes.lock().unwrap(), [3, 2, 1, 1]);
    }

    #[test]
    fn a_failed_round_cancels_all_its_jobs() {
        let lockstep = Lockstep::<(), ()>::new(|_| Err(Error::Cancelled));
        lockstep.run_jobs(3, &|| assert!(lockstep.send_request(()).is_err())).unwrap();
    }
}

//! The thread pool of one call. Rayon's global pool would hang in a forked child.
//!
//! Invariant: every thread of a pool has exited once the pool is dropped.

use std::thread::{Builder, JoinHandle};

use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::memory::can_map;

/// The address space of one thread: its stack, and the 64 MiB of its glibc arena. A thread with no
/// arena maps a page for each allocation, which no memory estimate includes.
const BYTES_PER_THREAD: usize = 68 << 20;
/// glibc maps twice the size of an arena in order to align it.
const ALIGNMENT_BYTES: usize = 64 << 20;

pub struct ThreadPool {
    // Fields drop in order: the pool tells its threads to exit, and then they are joined.
    pub workers: rayon::ThreadPool,
    _handles: JoinOnDrop,
}

struct JoinOnDrop(Vec<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|handle| drop(handle.join()));
    }
}

impl ThreadPool {
    /// Starts `max_threads` threads, or fewer if they would take over half of the remaining address
    /// space. Results do not depend on the thread count.
    pub fn new(max_threads: usize) -> PyResult<Self> {
        let thread_count = std::iter::successors(Some(max_threads), |count| Some(count / 2))
            .take_while(|&count| count > 1)
            .find(|count| can_map(2 * count * BYTES_PER_THREAD + ALIGNMENT_BYTES))
            .unwrap_or(1);
        if thread_count == 1 && !can_map(BYTES_PER_THREAD + ALIGNMENT_BYTES) {
            return Err(crate::Error::OutOfMemory(BYTES_PER_THREAD + ALIGNMENT_BYTES).into());
        }
        let mut handles = JoinOnDrop(Vec::new());
        let workers = rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .spawn_handler(|thread| {
                Builder::new().spawn(|| thread.run()).map(|handle| handles.0.push(handle))
            })
            .build()
            .map_err(|cause| {
                PyMemoryError::new_err(format!("cannot start {thread_count} threads: {cause}"))
            })?;
        // Every thread maps its stack and arena before a job can allocate.
        if thread_count > 1 {
            workers.broadcast(|_| ());
        }
        Ok(Self { workers, _handles: handles })
    }
}

//! Progress, cancellation and the log, shared between a running job and the thread that waits for
//! it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Error, Result};

/// Lets another thread read the progress of a job and cancel it.
#[derive(Debug, Default)]
pub struct Monitor {
    cancellation: CancellationToken,
    finished: AtomicUsize,
    verbosity: u8,
    log: Mutex<String>,
}

/// A cancellation flag for long loops that cannot return an error. They exit early, and their
/// partial result is never used, because the job's next [`Monitor::check_cancelled`] fails.
#[derive(Clone, Debug, Default)]
pub(crate) struct CancellationToken(Arc<AtomicBool>);

impl CancellationToken {
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Monitor {
    /// A monitor that logs a line for each model at `level` 1, and also for each iteration at 2.
    pub fn verbose(level: u8) -> Self {
        Self { verbosity: level, ..Self::default() }
    }

    /// The lines logged since the last call. Their wording may change.
    pub fn take_log(&self) -> String {
        std::mem::take(&mut self.log.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn log(&self, level: u8, format_line: impl FnOnce() -> String) {
        if self.verbosity >= level {
            *self.log.lock().unwrap_or_else(PoisonError::into_inner) += &(format_line() + "\n");
        }
    }

    /// Makes the job return [`Error::Cancelled`] at its next cancellation check.
    pub fn cancel(&self) {
        self.cancellation.0.store(true, Relaxed);
    }

    /// The number of models finished so far.
    pub fn finished(&self) -> usize {
        self.finished.load(Relaxed)
    }

    pub(crate) fn cancellation(&self) -> CancellationToken {
        self.cancellation.clone()
    }

    pub(crate) fn record_finished_model(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.cancellation.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

//! Runs Rust work for a Python caller. The job runs without the GIL and can be stopped with Ctrl-C.
//! Its callbacks into Python run on the calling thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::pool::ThreadPool;
use crate::linalg::parallel;
use crate::{Error, Monitor};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PANIC_MESSAGE: &str =
    "sifs-rs failed: either another thread changed X during the call, or this is a bug";

/// How a job reports its progress.
#[derive(Default)]
pub struct ProgressOptions {
    pub on_progress: Option<Py<PyAny>>,
    pub verbose: u8,
}

type Callback<'a> = Box<dyn FnOnce(Python) -> PyResult<()> + Send + 'a>;

/// A channel for callbacks from a job to the calling thread. Dropping it signals the end of the
/// job.
pub struct CallbackChannel<'a>(Sender<Callback<'a>>);

impl<'a> CallbackChannel<'a> {
    /// Runs `body` on the calling thread, and waits for its result. An exception cancels the job,
    /// and is raised to the Python caller.
    pub fn run_callback<T: Send + 'a>(
        &self,
        body: impl FnOnce(Python) -> PyResult<T> + Send + 'a,
    ) -> crate::Result<T> {
        let (result_sender, result_receiver) = channel();
        let send_result = move |value| drop(result_sender.send(value));
        drop(self.0.send(Box::new(move |py| body(py).map(send_result))));
        result_receiver.recv().map_err(|_| Error::Cancelled)
    }
}

/// Runs `job` on a new thread pool.
pub fn run_in_pool<'a, T: Send>(
    py: Python<'_>,
    n_threads: usize,
    ProgressOptions { on_progress, verbose }: ProgressOptions,
    job: impl FnOnce(&Monitor, &CallbackChannel<'a>) -> crate::Result<T> + Send,
) -> PyResult<T> {
    let monitor = &Monitor::verbose(verbose);
    let job_result = &Mutex::new(None);
    let callback_result = py.detach(|| {
        let (sender, callbacks) = channel();
        ThreadPool::new(n_threads)?.workers.in_place_scope(|scope| {
            scope.spawn(move |_| {
                let caller = CallbackChannel(sender);
                let result = catch_unwind(AssertUnwindSafe(|| job(monitor, &caller)));
                *job_result.lock().unwrap_or_else(PoisonError::into_inner) = result.ok();
            });
            run_callbacks(callbacks, monitor, on_progress.as_ref())
                .inspect_err(|_| monitor.cancel())
        })
    });
    print_log(py, monitor).and(callback_result)?;
    let result = job_result.lock().unwrap_or_else(PoisonError::into_inner).take();
    Ok(result.ok_or_else(|| PyRuntimeError::new_err(PANIC_MESSAGE))??)
}

/// Runs a job's callbacks until the job ends. It holds the GIL only while it polls or runs a
/// callback.
///
/// Only the calling thread receives signals, so it polls for them. It also passes the number of
/// finished models to `on_progress`.
fn run_callbacks(
    callbacks: Receiver<Callback>,
    monitor: &Monitor,
    on_progress: Option<&Py<PyAny>>,
) -> PyResult<()> {
    loop {
        let callback = match callbacks.recv_timeout(POLL_INTERVAL) {
            Ok(callback) => Some(callback),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        let poll = |py: Python<'_>| {
            py.check_signals()?;
            print_log(py, monitor)?;
            on_progress.iter().try_for_each(|on_progress| {
                on_progress.call1(py, (monitor.finished(),)).map(drop)
            })?;
            callback.map_or(Ok(()), |callback| callback(py))
        };
        // Attaching fails if the interpreter is shutting down, and then the job is cancelled.
        Python::try_attach(poll).unwrap_or_else(|| Err(Error::Cancelled.into()))?;
    }
}

/// Writes the log to `sys.stderr`, so that it appears in a notebook.
fn print_log(py: Python<'_>, monitor: &Monitor) -> PyResult<()> {
    match monitor.take_log() {
        log if log.is_empty() => Ok(()),
        log => py.import("sys")?.getattr("stderr")?.call_method1("write", (log,)).map(drop),
    }
}

/// Runs `job` on one thread: the calling thread if `work` is too small to amortize starting
/// another.
pub fn run_single_threaded<T: Send>(
    py: Python<'_>,
    work: usize,
    job: impl FnOnce() -> crate::Result<T> + Send,
) -> PyResult<T> {
    if parallel::is_small(work) {
        Ok(job()?)
    } else {
        run_in_pool(py, 1, ProgressOptions::default(), |_, _| job())
    }
}

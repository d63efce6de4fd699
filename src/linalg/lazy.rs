//! A value that is computed on first use, by a parallel pass.

use std::sync::OnceLock;

#[derive(Debug)]
pub struct Lazy<T>(OnceLock<T>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Lazy<T> {
    /// `compute` runs outside the lock, since a rayon thread that waits in it may steal a job that
    /// calls this method again, and would deadlock.
    #[inline]
    pub fn get_or_compute(&self, compute: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| self.initialize(compute))
    }

    #[cold]
    fn initialize(&self, compute: impl FnOnce() -> T) -> &T {
        // The work is excluded from the trace, since the model that triggers it depends on thread
        // scheduling.
        let (value, _) = crate::trace::count_reads(compute);
        self.0.get_or_init(|| value)
    }
}

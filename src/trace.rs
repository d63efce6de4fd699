//! Counts the matrix entries that a fit reads, as a deterministic measure of its work.
//!
//! Invariant: a pass is recorded on the thread that starts it, before its parallel section, so a
//! count does not depend on the number of threads.

use std::cell::Cell;

thread_local! {
    static SCOPE_READ_COUNT: Cell<usize> = const { Cell::new(0) };
    static THREAD_READ_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// Records that a pass reads `entry_count` stored entries.
pub fn record_reads(entry_count: usize) {
    SCOPE_READ_COUNT.set(SCOPE_READ_COUNT.get().wrapping_add(entry_count));
    THREAD_READ_COUNT.set(THREAD_READ_COUNT.get().wrapping_add(entry_count));
}

/// The number of entries recorded on this thread, across all calls of [`count_reads`].
pub fn get_thread_read_count() -> usize {
    THREAD_READ_COUNT.get()
}

/// The number of entries recorded so far in the innermost call of [`count_reads`].
pub fn get_read_count() -> usize {
    SCOPE_READ_COUNT.get()
}

/// Runs `body`, and also returns the number of entries that it read. The outer count is saved and
/// restored, because a rayon thread that waits in one path may steal another.
pub fn count_reads<T>(body: impl FnOnce() -> T) -> (T, usize) {
    let outer_count = SCOPE_READ_COUNT.replace(0);
    let result = body();
    (result, SCOPE_READ_COUNT.replace(outer_count))
}

//! The error type. Non-convergence is not an error: it is reported with each model.

/// The reason a call returned no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data or an option is invalid; the message names the cause.
    #[error("{0}")]
    Invalid(String),
    /// An I/O operation failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// [`Monitor::cancel`](crate::Monitor::cancel) was called.
    #[error("cancelled")]
    Cancelled,
    /// The next step needs about this many additional bytes, which are not available.
    #[error("out of memory: the next step needs about {} MB more", .0.div_ceil(1_000_000))]
    OutOfMemory(usize),
}

/// The result of a fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] unless the condition is true. A comparison with NaN therefore fails.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            return Err($crate::error::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

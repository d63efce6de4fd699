//! The private extension module `sifs_rs._core`. No other module depends on Python.

mod cluster;
mod decompress;
mod fit;
mod input;
mod job;
mod losses;
mod matrix;
mod messages;
mod metrics;
mod output;
mod pool;
mod reader;
mod robust;
mod search;
mod shard;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Io(error) => error.into(),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
        }
    }
}

/// The number of cores that this process may use, within its affinity mask and its cgroup's quota.
#[pyfunction]
fn count_usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The memory limit of this process in bytes, if a container sets one below the machine's memory.
#[pyfunction]
fn get_container_memory() -> Option<usize> {
    crate::memory::container::get_limit()
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("IS_DEBUG_BUILD", cfg!(debug_assertions))?;
    module.add_class::<decompress::Decompressed>()?;
    module.add_class::<reader::LibsvmReader>()?;
    module.add_function(wrap_pyfunction!(fit::fit_paths, module)?)?;
    module.add_function(wrap_pyfunction!(search::has_native_scorer, module)?)?;
    module.add_function(wrap_pyfunction!(search::search, module)?)?;
    module.add_function(wrap_pyfunction!(matrix::check_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(get_container_memory, module)?)?;
    module.add_function(wrap_pyfunction!(fit::count_selections, module)?)?;
    module.add_function(wrap_pyfunction!(losses::list_losses, module)?)?;
    module.add_class::<matrix::Predictor>()?;
    module.add_function(wrap_pyfunction!(fit::screen, module)?)?;
    module.add_class::<cluster::ClusterSession>()?;
    module.add_function(wrap_pyfunction!(shard::compute_shard_metrics, module)?)?;
    module.add_function(wrap_pyfunction!(shard::compute_shard_duals, module)?)?;
    module.add_function(wrap_pyfunction!(shard::evaluate_shard, module)?)?;
    module.add_function(wrap_pyfunction!(shard::compute_shard_moments, module)?)?;
    module.add_function(wrap_pyfunction!(matrix::sum_column_powers, module)?)?;
    module.add_function(wrap_pyfunction!(metrics::compute_label_metric, module)?)?;
    module.add_function(wrap_pyfunction!(metrics::compute_probabilities, module)?)?;
    module.add_function(wrap_pyfunction!(metrics::compute_row_metric, module)?)?;
    module.add_function(wrap_pyfunction!(robust::compute_quantile, module)?)?;
    module.add_function(wrap_pyfunction!(robust::compute_target_limit, module)?)?;
    module.add_function(wrap_pyfunction!(robust::may_have_outlier_columns, module)?)?;
    module.add_function(wrap_pyfunction!(robust::may_have_outlier_rows, module)?)?;
    module.add_function(wrap_pyfunction!(robust::subtract_rounding_margin, module)?)?;
    module.add_function(wrap_pyfunction!(count_usable_cores, module)?)
}

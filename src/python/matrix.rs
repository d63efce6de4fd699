//! The bindings that make one pass over a matrix: validation, column sums and prediction.

use std::sync::OnceLock;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::input::MatrixSpec;
use super::job;
use crate::linalg::vector::list_indices;
use crate::matrix::predict::{ModelIndex, Rows};
use crate::{Error, Matrix};

/// Raises `ValueError` unless the matrix is well formed and finite.
#[pyfunction]
pub fn check_matrix(py: Python<'_>, matrix: MatrixSpec<'_>) -> PyResult<()> {
    let arrays = matrix.borrow()?;
    job::run_single_threaded(py, arrays.estimate_work(), || arrays.into_matrix().map(drop))
}

/// Validates the matrix, and returns the four sums per column that determine its statistics.
#[pyfunction]
pub fn sum_column_powers<'py>(
    py: Python<'py>,
    matrix: MatrixSpec<'py>,
    weights: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let arrays = matrix.borrow()?;
    let weights = weights.as_slice()?;
    let sums = job::run_single_threaded(py, arrays.estimate_work(), || {
        arrays.into_matrix()?.sum_column_powers(weights)
    })?;
    Ok(sums.into_flattened().into_pyarray(py))
}

/// Linear models without intercepts, which must not change while this object is in use.
#[pyclass(frozen, module = "sifs_rs._core")]
pub struct Predictor {
    /// A [`MatrixSpec`] with a row for each model.
    models: Py<PyAny>,
    index: OnceLock<ModelIndex>,
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(models: Py<PyAny>) -> Self {
        Self { models, index: OnceLock::new() }
    }

    /// Validates the matrix, and returns its scores in row-major order. If `rows` are given, only
    /// they are scored, and the matrix is not validated: it must be sorted CSR, or dense by rows.
    #[pyo3(signature = (matrix, rows=None))]
    fn predict<'py>(
        &self,
        py: Python<'py>,
        matrix: MatrixSpec<'py>,
        rows: Option<PyReadonlyArray1<'py, u32>>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let arrays = matrix.borrow()?;
        let rows = rows.as_ref().map(|rows| rows.as_slice()).transpose()?;
        let models: MatrixSpec = self.models.extract(py)?;
        let models = models.borrow()?;
        let models = models.borrow_models()?;
        let work = arrays.estimate_work().saturating_mul(models.len().div_ceil(4).max(1));
        let predict = |matrix: &Matrix, needs_validation| {
            let all_rows = list_indices(if rows.is_none() { matrix.shape().0 } else { 0 });
            let rows = Rows { indices: rows.unwrap_or(&all_rows), needs_validation };
            matrix.predict(rows, &models, &self.index)
        };
        let scores = job::run_single_threaded(py, work, || {
            if rows.is_some() {
                return predict(&arrays.into_validated_matrix(), false);
            }
            match arrays.to_unvalidated_matrix().map(|matrix| predict(&matrix, true)) {
                // The constructor names the invalid entry, or sorts the indices.
                None | Some(Err(Error::Invalid(_))) => predict(&arrays.into_matrix()?, false),
                Some(result) => result,
            }
        })?;
        Ok(scores.into_pyarray(py))
    }
}

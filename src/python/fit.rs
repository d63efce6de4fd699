//! The bindings that fit or screen data in memory without cross-validation.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::input::{self, GridSpec, OptionsSpec, ProblemsSpec};
use super::{job, output};
use crate::Reference;
use crate::fit::{fit_grid, resolve_grid};
use crate::problem::ProblemSet;
use crate::search::stability::StabilitySelection;

/// Resolves `grid`, and fits every problem on it. If `options` is `None`, no model is fitted.
#[pyfunction]
pub fn fit_paths<'py>(
    py: Python<'py>,
    problems: ProblemsSpec<'py>,
    grid: GridSpec,
    options: Option<OptionsSpec>,
    n_threads: usize,
    on_progress: Option<Py<PyAny>>,
) -> PyResult<(output::GridArrays<'py>, output::PathArrays<'py>)> {
    let progress_options =
        job::ProgressOptions { on_progress, verbose: options.as_ref().map_or(0, |o| o.verbose) };
    let problems = problems.borrow()?;
    let options = options.as_ref().map(OptionsSpec::parse).transpose()?;
    let (grid, fitted) = job::run_in_pool(py, n_threads, progress_options, |monitor, _| {
        problems.with_subset(monitor, |subset| {
            let problems = &ProblemSet::new_local(vec![subset], monitor);
            let grid = resolve_grid(problems, &grid.to_request(), monitor)?;
            let fitted = options.map(|options| fit_grid(problems, &grid, &options, monitor));
            Ok((grid, fitted.transpose()?.unwrap_or_default()))
        })
    })?;
    output::convert_paths(py, &grid, fitted)
}

/// Applies the SIFS screening rules to the first of `problems`.
#[pyfunction]
pub fn screen<'py>(
    py: Python<'py>,
    problems: ProblemsSpec<'py>,
    alpha: f64,
    beta: f64,
    reference: Option<(f64, PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>)>,
    first: &str,
    n_threads: usize,
) -> PyResult<output::Masks<'py>> {
    let problems = problems.borrow()?;
    let first = input::parse_rule(first)?;
    let reference = match &reference {
        Some((alpha, weights, duals)) => {
            Some(Reference::new(*alpha, weights.as_slice()?, duals.as_slice()?))
        }
        None => None,
    };
    let screened = job::run_in_pool(py, n_threads, Default::default(), |monitor, _| {
        problems.with_subset(monitor, |subset| {
            crate::screen(&*subset.load_problem(0)?, alpha, beta, reference, first)
        })
    })?;
    Ok(output::convert_screened(py, screened))
}

#[derive(FromPyObject)]
pub struct SelectionSpec<'py> {
    alpha: f64,
    n_features: usize,
    n_subsamples: usize,
    groups: PyReadonlyArray1<'py, u32>,
    strata: PyReadonlyArray1<'py, u32>,
}

/// Returns the number of subsamples that select each feature, and the convergence statistics of
/// their models.
#[pyfunction]
pub fn count_selections(
    py: Python<'_>,
    problems: ProblemsSpec<'_>,
    options: OptionsSpec,
    spec: SelectionSpec<'_>,
    n_threads: usize,
) -> PyResult<(Vec<u32>, output::ConvergenceCounts)> {
    let problems = problems.borrow()?;
    let selection = StabilitySelection {
        dataset_options: problems.options,
        options: options.parse()?,
        alpha: spec.alpha,
        n_features: spec.n_features,
        n_subsamples: spec.n_subsamples,
        groups: spec.groups.as_slice()?,
        strata: spec.strata.as_slice()?,
    };
    let progress_options = job::ProgressOptions { on_progress: None, verbose: options.verbose };
    let (counts, convergence) = job::run_in_pool(py, n_threads, progress_options, |monitor, _| {
        problems.with_subset(monitor, |subset| selection.count_selections(subset, monitor))
    })?;
    Ok((counts, output::convert_convergence(convergence)))
}

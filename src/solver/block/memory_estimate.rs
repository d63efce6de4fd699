//! The memory that the models at one `β` need, which limits how many run at once.

use crate::loss::SampleLoss;
use crate::matrix::Order;
use crate::memory::{size_of_array, size_of_vectors};
use crate::penalty::Regularization;
use crate::problem::{Dataset, Problem};
use crate::settings::MAX_GRAM_SIZE;
use crate::solver::options::{Options, Screening};

/// An estimate of the peak memory in bytes: a copy of the candidate features, and the solver's
/// workspace.
pub(crate) fn estimate_peak_bytes(problem: &Problem, beta: f64, options: &Options) -> usize {
    let dataset = problem.dataset;
    let p = problem.dataset.n_features();
    let is_copied = |&j: &usize| {
        options.screening != Screening::Auto
            || Regularization::lasso(beta)
                .exceeds_threshold(problem.get_correlation_bounds()[j], dataset.penalty.l1[j])
    };
    let entry_count: f64 = (0..p).filter(is_copied).map(|j| dataset.get_nonzero_count(j)).sum();
    let copy_bytes = (entry_count as usize * dataset.matrix.get_bytes_per_copied_entry())
        .min(dataset.matrix.estimate_csr_bytes());
    let n = problem.samples.len();
    // Column-wise solvers are used only for few samples, or for a loss with no linear part.
    let reads_columns = n <= MAX_GRAM_SIZE || !problem.samples.loss.has_linear_part();
    let transpose_bytes =
        if reads_columns { dataset.matrix.estimate_transpose_bytes(Order::Columns) } else { 0 };
    copy_bytes + transpose_bytes + estimate_workspace_bytes(dataset)
}

/// An upper bound on [`estimate_peak_bytes`], for any problem on a dataset and any `β`.
pub(crate) fn bound_peak_bytes(dataset: &Dataset) -> usize {
    dataset.matrix.estimate_csr_bytes()
        + dataset.matrix.estimate_transpose_bytes(Order::Columns)
        + estimate_workspace_bytes(dataset)
}

fn estimate_workspace_bytes(dataset: &Dataset) -> usize {
    let n = dataset.rows.len();
    let p = dataset.n_features();
    let gram_bytes = size_of_vectors(5, n.min(p).min(MAX_GRAM_SIZE).pow(2));
    gram_bytes
        + dataset.matrix.estimate_pass_bytes(2)
        + size_of_vectors(31, n)
        + size_of_array::<u32>(5 * p)
}

//! The cost of Newton's method, relative to dual coordinate descent.

use crate::linalg::quadratic::estimate_cholesky_work;
use crate::problem::Problem;
use crate::settings::{DENSE_COLUMN_DENSITY, DENSE_SPEEDUP, LOOP_OVERHEAD, MAX_GRAM_SIZE};

/// The cost of the smaller Gram matrix and of a few factorisations, in epochs.
pub fn estimate_gram_epochs(problem: &Problem) -> f64 {
    let n = problem.samples.len() as f64;
    let p = problem.dataset.n_features() as f64;
    let gram_size = n.min(p);
    let entry_count = problem.dataset.matrix.estimate_entry_count(problem.samples.len()) as f64;
    if gram_size > MAX_GRAM_SIZE as f64 {
        return f64::INFINITY;
    }
    let density = entry_count / (n * p);
    let (epoch_work, gram_work) = if density >= DENSE_COLUMN_DENSITY {
        (n * p, n * p * gram_size / (DENSE_SPEEDUP * DENSE_SPEEDUP) as f64)
    } else {
        (2.0 * entry_count, entry_count * density * gram_size)
    };
    (gram_work + 4.0 * estimate_cholesky_work(gram_size))
        / (epoch_work + n * 2.0 * LOOP_OVERHEAD as f64)
}

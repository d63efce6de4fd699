//! The [exact Newton step](crate::solver::newton_step), from a Gram matrix that is updated as samples
//! enter and leave `Q`, as in the finite Newton method of Keerthi and DeCoste (JMLR 2005).

use super::line_search::run_line_search;
use super::model::{FreeSamples, compute_direction, select_columns};
use crate::duality::{Iterate, IterateState, ReducedProblem};
use crate::error::Result;
use crate::linalg::vector::{gather, list_indices, scale};
use crate::loss::SampleLoss;
use crate::matrix::RowGram;
use crate::settings::{MAX_DENSE_WORK, MAX_GRAM_SIZE};
use crate::solver::StoppingCriteria;
use crate::solver::newton_step::{NewtonFeatures, NewtonStep};

/// At a tiny `α`, a step is very long in the null space of the free samples. It is then retried
/// with these fractions of the curvature of all samples added to the diagonal (Levenberg and
/// Marquardt).
const DAMPING_FACTORS: [f64; 3] = [0.0, 1e-7, 1e-3];

/// Takes one step, and returns whether that made progress. A block with too many columns for a
/// `cached_gram` gets a temporary Gram matrix of its support and the largest KKT violators.
pub fn take_step(
    iterate: &mut Iterate,
    mut cached_gram: Option<&mut RowGram>,
    criteria: StoppingCriteria,
) -> Result<bool> {
    let mut temporary_gram = None;
    let is_cached = cached_gram.is_some();
    for damping in DAMPING_FACTORS {
        let free_samples = FreeSamples::new(iterate, cached_gram.as_deref());
        let columns_and_gram = match cached_gram.as_deref_mut() {
            Some(gram) => Some((update_cached_gram(iterate, gram, &free_samples), &*gram)),
            None => build_support_gram(iterate, &free_samples)
                .map(|(columns, gram)| (columns, &*temporary_gram.insert(gram))),
        };
        let Some((columns, gram)) = columns_and_gram else { return Ok(false) };
        let gram_indices = if is_cached { columns.clone() } else { list_indices(columns.len()) };
        let step = NewtonStep {
            penalty: &iterate.reduced.penalty,
            at: iterate.regularization,
            features: &columns,
            coefs: gather(&iterate.coefs, &columns),
            correlations: gather(&iterate.correlations, &columns),
            hessian: free_samples.build_hessian(gram, &gram_indices),
        };
        let damping_terms = compute_damping_terms(iterate, &columns, damping);
        let (new_coefs, work) =
            step.solve(|k| damping_terms[k], criteria.max_work.min(MAX_DENSE_WORK));
        iterate.add_work(work + (4 * columns.len().pow(2)) as f64);
        let direction = compute_direction(iterate, &columns, &new_coefs);
        let has_progressed = run_line_search(iterate, &direction, false, criteria.monitor)?;
        if has_progressed || iterate.gap <= criteria.tol {
            return Ok(has_progressed);
        }
    }
    Ok(false)
}

/// Updates the Gram matrix of the full block. Returns the columns whose coefficients may change.
fn update_cached_gram(
    iterate: &mut Iterate,
    gram: &mut RowGram,
    free_samples: &FreeSamples,
) -> Vec<u32> {
    let block = &iterate.reduced.block;
    let mut factors = vec![0.0; block.n_rows()];
    free_samples
        .rows
        .iter()
        .zip(&free_samples.curvatures)
        .for_each(|(&i, &c)| factors[i as usize] = c);
    let rows_read = gram.update_factors(block, factors);
    iterate.add_work(rows_read as f64 * RowGram::estimate_work_per_row(block));
    let IterateState { reduced, regularization, coefs, correlations, .. } = &**iterate;
    NewtonFeatures::find(*regularization, coefs, correlations, &reduced.penalty.l1).into_sorted()
}

/// The columns whose coefficients may change and their Gram matrix, or `None` if there are too
/// many.
fn build_support_gram(
    iterate: &mut Iterate,
    free_samples: &FreeSamples,
) -> Option<(Vec<u32>, RowGram)> {
    let (columns, _) = select_columns(iterate, free_samples.rows.len(), MAX_GRAM_SIZE);
    if columns.len() > MAX_GRAM_SIZE {
        return None;
    }
    let block = iterate.reduced.block.select_submatrix(&free_samples.rows, &columns)?;
    let mut gram = RowGram::new(&block);
    let rows_read = gram.update_factors(&block, free_samples.curvatures.clone());
    let copy_work = 2 * iterate.reduced.block.estimate_work(rows_read) + columns.len().pow(2);
    iterate.add_work(copy_work as f64 + rows_read as f64 * RowGram::estimate_work_per_row(&block));
    Some((columns, gram))
}

/// For each of `columns`, `damping` times its curvature over all the samples.
fn compute_damping_terms(iterate: &Iterate, columns: &[u32], damping: f64) -> Vec<f64> {
    let ReducedProblem { block, samples, .. } = &iterate.reduced;
    if damping == 0.0 {
        return vec![0.0; columns.len()];
    }
    let mut squares = vec![0.0; block.n_columns()];
    block.add_squares(&list_indices(samples.len()), &samples.weights, &mut squares);
    scale(&mut squares, damping / samples.loss.gamma());
    gather(&squares, columns)
}

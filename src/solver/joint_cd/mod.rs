//! Dual coordinate descent on the joint problem, a sample at a time, so that one read of a row
//! serves all its classes. The pairs are never formed, and there is no continuation or working set.
//!
//! Invariant: the result is certified on the full problem, whether or not it has converged.

mod epoch;
mod kernel;

use epoch::{JointCdState, JointSamples};
use kernel::JointKernel;

use super::criteria::StoppingCriteria;
use super::epochs::{GapHistory, run_epochs};
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::linalg::vector::{dot, list_indices};
use crate::matrix::{Arithmetic, Block, build_column_map};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::penalty::{ElasticNet, Penalty, Regularization};
use crate::problem::{Correlations, Dataset, Problem, RowSpan};

/// The target for the estimated gap, as a fraction of the tolerance.
const TARGET_FRACTION: f64 = 0.3;
/// If the certified gap is then too large, the next target is this fraction of the last estimate.
const TIGHTENING_FACTOR: f64 = 0.03;
const MAX_CERTIFICATES: usize = 4;

/// Starts from `duals`, which must be within their bounds, and from the intercepts in `coefs`. Also
/// returns the number of epochs.
pub fn solve(
    problem: &Problem,
    regularization: Regularization,
    duals: Vec<f64>,
    coefs: &[f64],
    seed: u64,
    criteria: StoppingCriteria,
) -> Result<(CertifiedModel, usize)> {
    let base = problem.dataset.get_base();
    let classes = problem.dataset.gather_sample_classes();
    let n_classes = problem.samples.len() / classes.len() + 1;
    let _reserved = reserve_memory(
        base.matrix.estimate_csr_bytes() + size_of_vectors(8, duals.len() + coefs.len()),
    )?;
    let (block, penalty) = build_block(base, regularization, n_classes)?;
    let samples =
        JointSamples { block: &block, classes: &classes, weights: &base.weights, n_classes };
    let mut state =
        JointCdState::new(samples, problem.samples.loss, &penalty, regularization, duals);
    let centers: Vec<f64> = (0..base.n_features()).map(|j| base.get_center(j)).collect();
    let coefs_per_class = coefs.len() / n_classes;
    if base.intercepts.are_fitted() {
        // The rows of a block are centered only in its dense columns, and those of a span in all.
        let compute_intercept =
            |class_coefs: &[f64]| class_coefs[coefs_per_class - 1] + dot(&centers, class_coefs);
        state.enable_intercepts(coefs.chunks(coefs_per_class).map(compute_intercept).collect());
    }

    let mut rng = fastrand::Rng::with_seed(seed);
    // `state` uses the base sample weights, which are `K − 1` times those of the pairs.
    let mut target_gap = TARGET_FRACTION * criteria.tol * (n_classes - 1) as f64;
    let mut gaps = GapHistory::default();
    for certificate_count in 1.. {
        let mut kernel = JointKernel::new(&mut state, base, target_gap, criteria.monitor);
        let max_epochs = criteria.max_iterations;
        let has_converged = kernel.gap <= target_gap
            || run_epochs(&mut kernel, &mut gaps, &mut rng, max_epochs, criteria.monitor)?;
        let gap = if has_converged { kernel.gap } else { state.update_active_set() };
        let model = build_certificate(problem, regularization, &state);
        let may_improve = gap <= target_gap && certificate_count < MAX_CERTIFICATES;
        if model.gap <= criteria.tol || !may_improve {
            return Ok((model, gaps.count_epochs()));
        }
        target_gap = TIGHTENING_FACTOR * gap;
    }
    unreachable!("the loop returns within MAX_CERTIFICATES iterations")
}

/// A compact copy of the samples, and the penalty on its columns.
fn build_block(
    base: &Dataset,
    regularization: Regularization,
    n_classes: usize,
) -> Result<(Block, ElasticNet)> {
    if regularization.beta == 0.0
        && RowSpan::is_applicable(base, n_classes)
        && let Some(span) = RowSpan::new(base)?
    {
        let rank = span.variances.len();
        let block = Block::from_matrix(
            &span.matrix,
            &base.rows,
            &list_indices(rank),
            rank,
            vec![0.0; rank],
        );
        return Ok((block, ElasticNet::new(vec![1.0; rank])));
    }
    let (features, centers) = base.order_block_columns(&list_indices(base.n_features()));
    let local_indices = build_column_map(&features, base.n_features());
    let block =
        Block::from_matrix(&base.matrix, &base.rows, &local_indices, features.len(), centers);
    Ok((block, base.penalty.select_features(&features)))
}

/// Projects the duals of `state` onto the intercepts' constraints, and certifies the coefficients
/// derived from them.
fn build_certificate(
    problem: &Problem,
    regularization: Regularization,
    state: &JointCdState,
) -> CertifiedModel {
    let dataset = problem.dataset;
    let base = dataset.get_base();
    let mut duals = state.gather_duals();
    dataset.intercepts.project_duals(&problem.samples, &mut duals);
    let mut correlations = Correlations::zero(dataset);
    correlations.update(dataset, &duals);
    let mut coefs = dataset.penalty.compute_optimal_coefs(regularization, &correlations.values);
    let n_features = base.n_features();
    let coefs_per_class = coefs.len() / state.samples.n_classes;
    let by_class: Vec<&[f64]> =
        coefs.chunks(coefs_per_class).map(|class_coefs| &class_coefs[..n_features]).collect();
    let mut scores = base.matrix.compute_scores_batch(&base.rows, &by_class, Arithmetic::Exact);
    if coefs_per_class > n_features {
        // `state` centers the columns differently, so the intercepts are recovered from its mean
        // scores.
        let means = state.compute_mean_scores();
        for ((scores, class_coefs), mean) in
            scores.iter_mut().zip(coefs.chunks_mut(coefs_per_class)).zip(means)
        {
            class_coefs[n_features] = mean - dot(scores, &base.weights);
            scores.iter_mut().for_each(|z| *z += class_coefs[n_features]);
        }
    }
    let mut margins = Vec::with_capacity(duals.len());
    for (i, &true_class) in state.samples.classes.iter().enumerate() {
        let other_classes = (0..scores.len()).filter(|&class| class != true_class as usize);
        margins
            .extend(other_classes.map(|class| scores[true_class as usize][i] - scores[class][i]));
    }
    CertifiedModel::from_scores(problem, regularization, (coefs, margins), correlations, 0.0)
}

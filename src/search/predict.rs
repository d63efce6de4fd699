//! Decision scores of fitted models on rows of a matrix in memory.

use crate::linalg::vector::{add_scaled, gather};
use crate::matrix::Arithmetic;
use crate::problem::WeightedSubset;
use crate::solver::Model;

/// The decision scores of `rows` under `models`, indexed by score and then by row.
pub fn compute_model_scores<'m>(
    subset: &WeightedSubset,
    rows: &[u32],
    models: impl Iterator<Item = &'m Model> + Clone,
) -> Vec<Vec<f64>> {
    let dataset = subset.dataset.get_base();
    let weights: Vec<Vec<f64>> = models.clone().map(Model::to_dense_weights).collect();
    let by_score: Vec<&[f64]> =
        weights.iter().flat_map(|coefs| coefs.chunks(dataset.n_features())).collect();
    let mut scores = dataset.matrix.compute_scores_batch(rows, &by_score, Arithmetic::Exact);
    for (scores, intercept) in scores.iter_mut().zip(models.flat_map(|model| &model.intercepts)) {
        scores.iter_mut().for_each(|z| *z += intercept);
    }
    add_offsets(subset, rows, scores)
}

/// Adds the offsets of `rows`, if the task has any, to each of `scores`.
pub fn add_offsets(
    subset: &WeightedSubset,
    rows: &[u32],
    mut scores: Vec<Vec<f64>>,
) -> Vec<Vec<f64>> {
    if let Some(offsets) = subset.task.offsets.map(|all| gather(all, rows)) {
        scores.iter_mut().for_each(|scores| add_scaled(scores, 1.0, &offsets));
    }
    scores
}

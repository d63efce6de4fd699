//! The table of cross-validation results, and the evaluation of a fully specified grid.

use super::baseline::Baseline;
use super::folds::Folds;
use super::point::GridPointResult;
use super::validator::Validator;
use crate::error::Result;
use crate::fit::Grid;
use crate::penalty::Regularization;

pub struct CvResultTable {
    pub grid: Grid,
    /// One result per grid point, ordered by `β` and then by `α`.
    pub results: Vec<GridPointResult>,
    /// Whether the validation loss was still decreasing at the weakest penalty that can be solved.
    pub is_truncated: bool,
}

/// Scores every point of `grid` on all the requested folds: `folds` if given, and otherwise one set
/// of folds at a time.
pub fn score_grid(
    validator: &mut Validator,
    folds: Option<&mut Folds>,
    grid: Grid,
) -> Result<CvResultTable> {
    let iter_rows = || grid.betas.iter().zip(&grid.alphas);
    let points: Vec<Regularization> = iter_rows()
        .flat_map(|(&beta, alphas)| alphas.iter().map(move |&alpha| Regularization { alpha, beta }))
        .collect();
    validator.baseline = Baseline::default();
    let parts = validator.map_fold_sets(folds, |validator, folds| {
        validator.baseline.merge(folds.compute_baseline()?);
        validator.score_points(folds, &points)
    })?;
    let mut parts = parts.into_iter();
    let mut results = parts.next().unwrap_or_default();
    for part in parts {
        results.iter_mut().zip(part).for_each(|(result, other)| result.merge(other));
    }
    if let Some(max_features) = validator.request.max_features {
        for ((&beta, alphas), row) in iter_rows().zip(results.chunks_mut(grid.alphas[0].len())) {
            let counts = validator.refits.count_features_in_row(beta, alphas.clone())?;
            row.iter_mut()
                .zip(counts)
                .for_each(|(result, count)| result.set_feature_count(count, max_features));
        }
    }
    Ok(CvResultTable { grid, results, is_truncated: false })
}

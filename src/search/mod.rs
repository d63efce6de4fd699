//! Penalty selection by cross-validation, for data in memory or on a cluster.
//!
//! [`search`] scores grid points on folds, selects one, and fits it on the full data.
//!
//! | module | job |
//! |---|---|
//! | [`request`], [`data`], [`local`] | the parameters and the data of a search |
//! | [`pattern`], [`lattice`], [`history`] | choose the grid points, unless the caller gives them all |
//! | [`validator`], [`segments`], [`folds`] | fit batches of points on the folds, with warm starts |
//! | [`evaluator`], [`test_sets`], [`baseline`] | score the fold models |
//! | [`selection`], [`refit`], [`fold_models`], [`calibrator`] | select a point, and fit its final model |
//! | [`stability`] | selects features instead of penalties |
//!
//! Invariant: fold models only rank points. The returned model has a duality gap certificate.

mod baseline;
mod calibrator;
mod convergence;
mod data;
mod evaluator;
mod feature_limit;
mod fold_models;
mod fold_targets;
mod folds;
mod history;
mod lattice;
mod local;
mod metadata;
mod pattern;
mod point;
mod predict;
mod reducible_loss;
mod refit;
mod request;
mod segments;
mod selection;
pub mod stability;
mod table;
mod test_sets;
#[cfg(test)]
mod tests;
mod validator;

pub use calibrator::RowScores;
pub use convergence::Convergence;
pub use data::{FoldSet, SearchData};
pub use local::{LocalSearchData, Split};
pub use metadata::{ProblemMetadata, get_loss_form};
pub use point::GridPointResult;
pub use request::{FoldModels, Scorer, Scoring, SearchRequest};
pub use selection::{SearchResult, Thresholds};
pub use test_sets::{RemoteTestSets, TestRows, TestSets};

use crate::error::Result;
use crate::monitor::Monitor;
use data::MAX_FOLDS;
use pattern::PatternSearch;
use selection::finish_search;
use table::{CvResultTable, score_grid};
use validator::Validator;

pub fn search(
    data: &dyn SearchData,
    request: &SearchRequest,
    monitor: &Monitor,
) -> Result<SearchResult> {
    let mut validator = Validator::new(data, request, monitor)?;
    if request.n_folds <= MAX_FOLDS {
        return validator.with_folds(FoldSet::Requested(0..request.n_folds), |validator, folds| {
            let table = match request.is_adaptive() {
                true => PatternSearch::run(validator, folds)?,
                false => {
                    score_grid(validator, Some(folds), validator.resolve_grid(&request.grid)?)?
                }
            };
            finish_search(validator, Some(folds), table)
        });
    }
    // With more than `MAX_FOLDS` folds, five pilot folds choose the grid, and the requested folds
    // score it.
    let (grid, is_truncated) = match request.is_adaptive() {
        true => {
            let pilot = validator.with_folds(FoldSet::Pilot, |validator, folds| {
                PatternSearch::run(validator, folds)
            })?;
            (pilot.grid, pilot.is_truncated)
        }
        false => (validator.resolve_grid(&request.grid)?, false),
    };
    let table = score_grid(&mut validator, None, grid)?;
    finish_search(&mut validator, None, CvResultTable { is_truncated, ..table })
}

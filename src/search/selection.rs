//! Selects the best grid point, and fits its final model, calibration and thresholds.

use std::cmp::Ordering;

use super::baseline::Baseline;
use super::calibrator::{Calibration, RowScores};
use super::convergence::Convergence;
use super::folds::Folds;
use super::point::{GridPointResult, compute_mean};
use super::refit::compute_loss_fraction;
use super::request::Scoring;
use super::table::CvResultTable;
use super::validator::Validator;
use crate::duality::Tolerance;
use crate::error::{Error, Result};
use crate::fit::GridModels;
use crate::linalg::vector::{find_max, find_min};
use crate::metrics::Metric;

/// Scores within this fraction of each other tie, since weighted means differ by rounding.
const TIE_TOLERANCE: f64 = 1e-12;
/// The chosen point's folds are solved again, to this fraction of their tolerance.
const CONFIRMATION_FACTOR: f64 = 0.01;
/// Confirmation is skipped if the score's standard error is below this fraction of the score. A
/// smaller change is discarded, so that the table stays at one tolerance.
const SCORE_RESOLUTION: f64 = 0.005;
/// A solver limits its work on a gap below `tol`, so folds whose score has changed are solved up to
/// this many times.
const MAX_CONFIRMATIONS: usize = 5;

pub struct SearchResult {
    pub table: CvResultTable,
    /// The index in `table.results` of the selected point. `fitted` has its models on the full
    /// data.
    pub best: usize,
    pub fitted: GridModels,
    pub baseline: Baseline,
    pub convergence: Convergence,
    pub calibration: Option<Calibration>,
    pub thresholds: Option<Thresholds>,
}

/// The decision threshold of each score.
pub enum Thresholds {
    Tuned(Vec<f64>),
    /// The scorer is custom, so the caller tunes the thresholds on these held-out scores of the
    /// selected point.
    Deferred(Vec<RowScores>),
}

/// The index of the best score among the feasible `results`, with ties broken by the validation
/// loss; or of the sparsest model within one standard error of that score.
pub fn select_point(results: &[GridPointResult], one_standard_error: bool) -> Option<usize> {
    let iter_at_least = |score: f64| {
        let min_score = if score.is_finite() { score - TIE_TOLERANCE * score.abs() } else { score };
        (0..results.len())
            .filter(move |&k| !results[k].exceeds_limit && results[k].mean_score() >= min_score)
    };
    let by_sparsity = |&a: &usize, &b: &usize| compare_sparsity(&results[a], &results[b]);
    let by_loss = |a: &usize, b: &usize| {
        results[*a]
            .validation_loss()
            .total_cmp(&results[*b].validation_loss())
            .then(by_sparsity(a, b))
    };
    let best_score = find_max(results.iter().map(GridPointResult::feasible_score));
    let best = iter_at_least(best_score).min_by(by_loss)?;
    match one_standard_error {
        true => iter_at_least(best_score - results[best].compute_score_sem()).min_by(by_sparsity),
        false => Some(best),
    }
}

/// Fewer features come first, then the better score, and then the stronger penalties.
fn compare_sparsity(a: &GridPointResult, b: &GridPointResult) -> Ordering {
    let round_score = |result: &GridPointResult| (result.mean_score() / TIE_TOLERANCE).round();
    (a.mean_feature_count().total_cmp(&b.mean_feature_count()))
        .then(round_score(b).total_cmp(&round_score(a)))
        .then(b.regularization.beta.total_cmp(&a.regularization.beta))
        .then(b.regularization.alpha.total_cmp(&a.regularization.alpha))
}

/// Solves a point's folds more exactly, if its score could depend on that.
pub fn confirm_score(
    validator: &mut Validator,
    mut folds: Option<&mut Folds>,
    result: &mut GridPointResult,
) -> Result<()> {
    let Validator { request, metadata, tolerance, .. } = *validator;
    result.is_confirmed = true;
    let resolution = SCORE_RESOLUTION * result.mean_score().abs();
    let is_insensitive = match request.scoring {
        // The errors of inexact folds cancel in an accuracy, and in counts over many classes.
        Scoring::Named(Metric::Accuracy) => true,
        scoring if scoring.is_count_based() => metadata.n_problems > 1,
        // A log loss is in the units of the gap, and moves by about as much.
        Scoring::Named(Metric::LogLoss) => tolerance.absolute_gap <= resolution,
        // So does an R², since the gap is relative to the loss of a constant.
        Scoring::Named(Metric::RSquared) => {
            tolerance.absolute_gap
                <= SCORE_RESOLUTION * (1.0 - compute_mean(&result.scores).unwrap_or(1.0))
        }
        _ => false,
    };
    let is_resolved = result.compute_score_sem() <= resolution || !resolution.is_finite();
    if is_insensitive || is_resolved || request.cv_tol.is_some() {
        return Ok(());
    }
    let tighter = Tolerance {
        absolute_gap: request.options.tol.max(CONFIRMATION_FACTOR * tolerance.absolute_gap),
        relative_gap: CONFIRMATION_FACTOR
            * compute_loss_fraction(result, metadata)
            * tolerance.relative_gap,
    };
    for _ in 0..MAX_CONFIRMATIONS {
        let exact = validator
            .score_point(folds.as_deref_mut(), result.regularization, tighter, true)?
            .result;
        if (exact.mean_score() - result.mean_score()).abs() <= resolution {
            break;
        }
        *result =
            GridPointResult { feature_count: result.feature_count, is_confirmed: true, ..exact };
    }
    Ok(())
}

/// Returns the index of the selected point, and its models on the full data. A point is rejected if
/// it was best only because of inexact folds, or if its final model exceeds `max_features`.
fn select_and_fit(
    validator: &mut Validator,
    mut folds: Option<&mut Folds>,
    results: &mut [GridPointResult],
) -> Result<(usize, GridModels)> {
    let request = validator.request;
    while let Some(best) = select_point(results, request.one_standard_error) {
        let result = &mut results[best];
        if !result.is_confirmed {
            confirm_score(validator, folds.as_deref_mut(), result)?;
            continue;
        }
        let fitted = validator.refits.take_models(result)?;
        if let Some(max_features) = request.max_features {
            result
                .set_feature_count(validator.refits.count_used_features(&fitted, 0), max_features);
        }
        if !result.exceeds_limit {
            return Ok((best, fitted));
        }
    }
    Err(Error::Invalid(format!(
        "max_features={}, but the sparsest model of the grid has {} features: {}",
        request.max_features.unwrap_or(0),
        find_min(results.iter().filter_map(|result| Some(result.feature_count? as f64))),
        match request.can_choose_beta() {
            true => "unpenalized columns and those with a penalty_factor of 0 count too",
            false => "give a larger L1 penalty, or leave it to the search",
        }
    )))
}

pub fn finish_search(
    validator: &mut Validator,
    mut folds: Option<&mut Folds>,
    mut table: CvResultTable,
) -> Result<SearchResult> {
    let (best, fitted) = select_and_fit(validator, folds.as_deref_mut(), &mut table.results)?;
    let Validator { request, data, tolerance, monitor, .. } = *validator;
    let mut calibration = None;
    let mut thresholds = None;
    if let Some(calibrator) = data.calibrator() {
        // From a cold start, so that a search of this point alone calibrates to the same bits.
        let held_out = validator
            .score_point(folds, table.results[best].regularization, tolerance, false)?
            .held_out;
        if request.calibrates {
            calibration = Some(calibrator.fit_for_model(&held_out, &fitted, monitor)?);
        }
        thresholds = match request.scoring {
            _ if !request.tunes_thresholds => None,
            Scoring::Named(metric) => {
                Some(Thresholds::Tuned(calibrator.tune_thresholds(&held_out, metric)?))
            }
            Scoring::Custom(_) => Some(Thresholds::Deferred(held_out)),
        };
    }
    let mut convergence = validator.convergence;
    convergence.merge(validator.refits.convergence);
    let baseline = std::mem::take(&mut validator.baseline);
    Ok(SearchResult { table, best, fitted, baseline, convergence, calibration, thresholds })
}

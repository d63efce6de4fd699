//! Fits a full grid on all the rows, with a certificate for every model.

use std::sync::{Mutex, PoisonError};

use super::aggregated_scales::{AggregatedScales, NonScalarScales};
use super::batch::{Batch, PathSegment, PointIndex, WarmStarts};
use super::checks::check_point;
use super::grid::{Axis, Grid, GridRequest, RegularizationScales};
use super::local_scales::LocalScales;
use super::relax::run_batch;
use super::select::{find_lane_exclusion_reason, prepare_direct_solver};
use crate::data::{ALL_ROWS, Subproblem};
use crate::duality::Tolerance;
use crate::error::Result;
use crate::memory::{reserve_memory, size_of_array, size_of_vectors};
use crate::metrics::ArgmaxAccumulator;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{Problem, ProblemSet, WeightedSubset};
use crate::settings::{MAX_CONTINUATION_RATIO, MIN_WARM_START_BETA_RATIO};
use crate::solver::{AccuracyMode, Model, Options, Outcome};

#[derive(Default)]
pub struct GridModels {
    /// For each problem, its models in the order of the grid.
    pub paths: Vec<Vec<Model>>,
    /// For classes, this replaces the scores that `keep_scores` requests of a single model.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub argmax: Option<ArgmaxAccumulator>,
}

/// For each problem, its models in the order of the grid: all of the first `β`, then of the next.
///
/// Runs on the current rayon pool.
pub fn fit_paths(
    problems: &[Problem],
    grid: &Grid,
    options: &Options,
    monitor: &Monitor,
) -> Result<Vec<Vec<Model>>> {
    if problems.is_empty() {
        return options.validate().map(|()| Vec::new());
    }
    let subset = WeightedSubset::from_problems(problems);
    Ok(fit_grid(&ProblemSet::new_local(vec![&subset], monitor), grid, options, monitor)?.paths)
}

impl Grid {
    /// Ratios are relative to the maximum `β_max` and `α_max(β)` over `problems`. `alphas` has one
    /// row for each `β`, or one for all.
    pub fn new(
        problems: &[Problem],
        betas: Axis<Vec<f64>>,
        alphas: Axis<Vec<Vec<f64>>>,
    ) -> Result<Self> {
        let (beta_unit, betas) = betas.into_parts();
        let (alpha_unit, alphas) = alphas.into_parts();
        let request = GridRequest { betas, beta_unit, alphas, alpha_unit, reports_maxima: true };
        let subset = (!problems.is_empty()).then(|| WeightedSubset::from_problems(problems));
        LocalScales::with_subset(subset.as_ref(), false, &Monitor::default(), |scales| {
            Self::from_request(scales, &request)
        })
    }
}

/// Converts `request` to absolute penalties.
pub fn resolve_grid(
    problems: &ProblemSet,
    request: &GridRequest,
    monitor: &Monitor,
) -> Result<Grid> {
    let resolve_non_scalar = |one_vs_rest: &dyn RegularizationScales| {
        Grid::from_request(&NonScalarScales::new(problems, one_vs_rest, monitor), request)
    };
    match problems.subsets().first() {
        _ if !request.needs_scales() => LocalScales::with_subset(None, false, monitor, |scales| {
            Grid::from_request(scales, request)
        }),
        None => {
            let one_vs_rest = AggregatedScales::new(problems, false, monitor)?;
            match problems.objective.is_coupled() {
                true => resolve_non_scalar(&one_vs_rest),
                false => Grid::from_request(&one_vs_rest, request),
            }
        }
        Some(&full) => LocalScales::with_subset(
            Some(full),
            request.has_robust_unit(),
            monitor,
            |one_vs_rest| match problems.as_scalar() {
                Ok(_) => Grid::from_request(one_vs_rest, request),
                Err(_) => resolve_non_scalar(one_vs_rest),
            },
        ),
    }
}

pub fn fit_grid(
    problems: &ProblemSet,
    grid: &Grid,
    options: &Options,
    monitor: &Monitor,
) -> Result<GridModels> {
    fit_grid_from(problems, grid, options, None, monitor)
}

/// Like [`fit_grid`]. Any `warm_starts` are those that the last call left for the same `problems`, and
/// are replaced by the last models of this one.
pub fn fit_grid_from(
    problems: &ProblemSet,
    grid: &Grid,
    options: &Options,
    mut warm_starts: Option<&mut WarmStarts>,
    monitor: &Monitor,
) -> Result<GridModels> {
    options.validate()?;
    let (mut segments, grid_indices) = split_into_segments(grid);
    let n_points = grid_indices.iter().map(Vec::len).sum();
    let points: Vec<Regularization> =
        segments.iter().flat_map(|segment| segment.points.clone()).collect();
    let n_problems = problems.n_problems();
    let subset = problems.subsets().first().copied();
    // Reject unsolvable points before any work. The problem of a class is checked when it is built.
    if let Some(full) = problems.as_scalar().ok().filter(|full| !full.has_classes()) {
        for class in 0..n_problems {
            let problem = full.load_problem(class)?;
            points.iter().try_for_each(|at| check_point(&problem, at.alpha, at.beta, options))?;
        }
    }
    let n_rows = subset.map_or(0, |subset| subset.dataset.matrix.shape().0);
    let _reserved =
        reserve_memory(size_of_vectors(3, n_rows) + size_of_array::<Model>(n_problems * n_points))?;
    let argmax_subset = subset.filter(|subset| options.keep_scores && subset.has_classes());
    let weights =
        argmax_subset.map(|subset| subset.dataset.compute_row_weights()).unwrap_or_default();
    let argmax = Mutex::new(None);
    let models: Mutex<Vec<Vec<Option<Model>>>> = Mutex::new(vec![vec![None; n_points]; n_problems]);

    let on_outcome =
        |PointIndex { segment, point }, subproblem: Subproblem, outcomes: Vec<Outcome>| {
            for (class, Outcome { mut model, .. }) in subproblem.classes().zip(outcomes) {
                if let Some(subset) = argmax_subset.filter(|_| !model.scores.is_empty()) {
                    let scores = std::mem::take(&mut model.scores);
                    let targets = subset.build_class_labels(class);
                    let mut argmax = argmax.lock().unwrap_or_else(PoisonError::into_inner);
                    let argmax =
                        argmax.get_or_insert_with(|| ArgmaxAccumulator::new(n_rows, n_problems));
                    argmax.add_class(class, &scores, &targets, &weights, subset.is_absent(class));
                }
                models.lock().unwrap_or_else(PoisonError::into_inner)[class]
                    [grid_indices[segment][point]] = Some(model);
            }
            Ok(())
        };
    let scalar_reason = find_lane_exclusion_reason(problems, &points, options);
    let mut batch = Batch::new(
        problems,
        vec![ALL_ROWS],
        options,
        AccuracyMode::Certified,
        scalar_reason,
        monitor,
    )?;
    if n_points == 1 && problems.as_scalar().is_ok() {
        batch.inputs.direct_solver = prepare_direct_solver(problems, options, monitor)?;
    }
    if let Some(warm_starts) = &mut warm_starts {
        batch.warm_starts = std::mem::take(warm_starts);
        (0..).zip(&mut segments).for_each(|(id, segment)| segment.warm_start_id = Some(id));
    }
    run_batch(&mut batch, &segments, AccuracyMode::Certified, &on_outcome)?;
    if let Some(warm_starts) = warm_starts {
        *warm_starts = batch.warm_starts;
    }
    let by_problem = models.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(GridModels {
        paths: by_problem
            .into_iter()
            .map(|models| models.into_iter().flatten().collect())
            .collect(),
        argmax: argmax.into_inner().unwrap_or_else(PoisonError::into_inner),
    })
}

/// The training loss, summed over the problems, of inexact models at `at`. They start from
/// `warm_starts` and replace them, as in [`fit_grid_from`].
pub fn estimate_training_loss(
    problems: &ProblemSet,
    at: Regularization,
    options: &Options,
    warm_starts: &mut WarmStarts,
    monitor: &Monitor,
) -> Result<f64> {
    let mode =
        AccuracyMode::Ranking { tolerance: Tolerance::absolute(options.tol), keeps_coefs: false };
    let mut batch = Batch::new(problems, vec![ALL_ROWS], options, mode, None, monitor)?;
    batch.warm_starts = std::mem::take(warm_starts);
    let losses = Mutex::new(vec![0.0; problems.n_problems()]);
    let segment = PathSegment { warm_start_id: Some(0), points: vec![at] };
    run_batch(&mut batch, &[segment], mode, &|_, subproblem, outcomes| {
        let mut losses = losses.lock().unwrap_or_else(PoisonError::into_inner);
        subproblem
            .classes()
            .zip(outcomes)
            .for_each(|(class, outcome)| losses[class] = outcome.model.loss);
        Ok(())
    })?;
    *warm_starts = batch.warm_starts;
    Ok(losses.into_inner().unwrap_or_else(PoisonError::into_inner).iter().sum())
}

/// The path segments of `grid`, and for each of their points its index in the grid.
///
/// Each row is a segment of decreasing `α`. A row with one `α` instead continues the segment of the
/// previous row, if their penalties are close enough for a warm start.
fn split_into_segments(grid: &Grid) -> (Vec<PathSegment>, Vec<Vec<usize>>) {
    let Grid { betas, alphas, .. } = grid;
    let mut rows = Vec::from_iter(0..betas.len());
    rows.sort_by(|&a, &b| betas[b].total_cmp(&betas[a]));
    let continues_segment = |&previous_row: &usize, &row: &usize| {
        let (&[previous_alpha], &[alpha]) = (&alphas[previous_row][..], &alphas[row][..]) else {
            return false;
        };
        betas[row] >= MIN_WARM_START_BETA_RATIO * betas[previous_row]
            && MAX_CONTINUATION_RATIO * alpha >= previous_alpha
    };
    let list_row_points = |&row: &usize| {
        let offset: usize = alphas[..row].iter().map(Vec::len).sum();
        let build_point =
            |(k, &alpha): (usize, &f64)| (Regularization { alpha, beta: betas[row] }, offset + k);
        let mut points: Vec<(Regularization, usize)> =
            alphas[row].iter().enumerate().map(build_point).collect();
        points.sort_by(|(a, _), (b, _)| b.alpha.total_cmp(&a.alpha));
        points
    };
    let build_segment = |rows: &[usize]| {
        let (points, grid_indices) = rows.iter().flat_map(list_row_points).unzip();
        (PathSegment { warm_start_id: None, points }, grid_indices)
    };
    rows.chunk_by(continues_segment).map(build_segment).unzip()
}

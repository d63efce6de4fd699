//! A cache of the models that a search fits on the full data.

use super::convergence::Convergence;
use super::data::SearchData;
use super::fold_models::FoldModelCache;
use super::metadata::ProblemMetadata;
use super::point::GridPointResult;
use super::reducible_loss::estimate_reducible_loss_fraction;
use crate::data::ALL_ROWS;
use crate::error::Result;
use crate::fit::{Grid, GridModels, WarmStarts, estimate_training_loss, fit_grid, fit_grid_from};
use crate::loss::SampleLoss;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::solver::{Model, Options};

/// The iterations of a fit that estimates the minimum training loss. It need not converge, and
/// the first stage often decides.
const PROBE_ITERATIONS: [usize; 2] = [6, 34];

pub struct RefitCache<'a> {
    data: &'a dyn SearchData,
    options: &'a Options,
    metadata: ProblemMetadata,
    monitor: &'a Monitor,
    models: Vec<(Regularization, GridModels)>,
    feature_counts: Vec<(Regularization, usize)>,
    /// The last model whose features were counted. A bisection counts many that are close together.
    warm_starts: WarmStarts,
    pub fold_models: FoldModelCache,
    pub convergence: Convergence,
}

impl<'a> RefitCache<'a> {
    pub fn new(
        data: &'a dyn SearchData,
        options: &'a Options,
        metadata: ProblemMetadata,
        monitor: &'a Monitor,
    ) -> Self {
        let convergence = Convergence::default();
        Self {
            data,
            options,
            metadata,
            monitor,
            models: Vec::new(),
            feature_counts: Vec::new(),
            warm_starts: WarmStarts::new(),
            fold_models: FoldModelCache::default(),
            convergence,
        }
    }

    /// The starts for the full data, from a fold's models at or near `at`.
    fn build_warm_starts(&self, at: Regularization) -> WarmStarts {
        self.fold_models.build_warm_starts(at, self.data.problems().list_subproblems(ALL_ROWS))
    }

    /// The number of features that the certified model at a point selects.
    pub fn count_features(&mut self, regularization: Regularization) -> Result<usize> {
        if let Some(&(_, count)) =
            self.feature_counts.iter().find(|(cached, _)| *cached == regularization)
        {
            return Ok(count);
        }
        let grid = Grid::from_row(regularization.beta, vec![regularization.alpha]);
        let options = Options { relax: false, ..self.options.clone() };
        let fitted = fit_grid_from(
            self.data.problems(),
            &grid,
            &options,
            Some(&mut self.warm_starts),
            self.monitor,
        )?;
        let count = self.count_used_features(&fitted, 0);
        self.feature_counts.push((regularization, count));
        Ok(count)
    }

    /// The number of selected features for each of `alphas`, fitted along one path.
    pub fn count_features_in_row(&self, beta: f64, alphas: Vec<f64>) -> Result<Vec<usize>> {
        let point_count = alphas.len();
        let options = Options { relax: false, ..self.options.clone() };
        let fitted =
            fit_grid(self.data.problems(), &Grid::from_row(beta, alphas), &options, self.monitor)?;
        Ok((0..point_count).map(|point| self.count_used_features(&fitted, point)).collect())
    }

    /// The number of features that any problem uses at index `point` of `fitted`.
    pub fn count_used_features(&self, fitted: &GridModels, point: usize) -> usize {
        let scores_per_model = self.metadata.n_scores / self.metadata.n_problems;
        let mut features = Vec::new();
        for weights in fitted.paths.iter().map(|path| &path[point].weights) {
            let n_features = weights.dim() / scores_per_model;
            features.extend(weights.indices().iter().map(|&j| j as usize % n_features));
        }
        features.sort_unstable();
        features.dedup();
        features.len()
    }

    /// Removes the certified models of a point from the cache, or fits them.
    pub fn take_models(&mut self, point: &GridPointResult) -> Result<GridModels> {
        if let Some(index) = self
            .models
            .iter()
            .position(|(regularization, _)| *regularization == point.regularization)
        {
            return Ok(self.models.swap_remove(index).1);
        }
        let fraction = self.options.compute_tolerance(1.0).relative_gap
            * compute_loss_fraction(point, self.metadata);
        let options =
            Options { keep_scores: true, relative_gap: Some(fraction), ..self.options.clone() };
        let at = point.regularization;
        let grid = Grid::from_row(at.beta, vec![at.alpha]);
        let problems = self.data.problems();
        let mut starts = self.build_warm_starts(at);
        // A small problem starts cold, so that its polished model does not depend on the folds.
        let is_warm = !starts.is_empty() && {
            problems.load_statistics()?;
            !problems.statistics().is_small
        };
        let starts = is_warm.then_some(&mut starts);
        let fitted = fit_grid_from(problems, &grid, &options, starts, self.monitor)?;
        fitted.paths.iter().flatten().for_each(|model| self.convergence.add_model(model));
        Ok(fitted)
    }

    /// Estimates the training loss at `target`, whose `α` is negligible, from the model of `start`.
    /// It may return any loss above that minimum for which `is_sufficient` holds.
    pub fn estimate_min_loss(
        &mut self,
        start: &GridPointResult,
        target: Regularization,
        tol: f64,
        is_sufficient: impl Fn(f64) -> bool,
    ) -> Result<f64> {
        if let Ok(subset) = self.data.problems().as_scalar()
            && subset.covariances.get().is_none()
        {
            let fitted = self.take_models(start)?;
            let models: Vec<&Model> = fitted.paths.iter().map(|path| &path[0]).collect();
            let fraction = estimate_reducible_loss_fraction(
                subset,
                &models,
                start.regularization,
                target.beta,
                self.options,
                self.monitor,
            )?;
            let estimate = (1.0 - fraction) * models.iter().map(|model| model.loss).sum::<f64>();
            self.models.push((start.regularization, fitted));
            return Ok(estimate);
        }
        // The other solvers have the same cost per iteration at any α, so solve the
        // target inexactly.
        let problems = self.data.problems();
        let mut starts = self.build_warm_starts(start.regularization);
        let mut loss = f64::INFINITY;
        for max_iter in PROBE_ITERATIONS {
            let max_iter = max_iter.min(self.options.max_iter);
            let inexact = Options { tol, max_iter, ..self.options.clone() };
            loss = estimate_training_loss(problems, target, &inexact, &mut starts, self.monitor)?;
            if is_sufficient(loss) {
                break;
            }
        }
        Ok(loss)
    }
}

/// The factor that turns a tolerance relative to the objective into one relative to the validation
/// loss. In a regression with little noise the objective is nearly all penalty.
pub fn compute_loss_fraction(point: &GridPointResult, metadata: ProblemMetadata) -> f64 {
    match metadata.loss.is_regression() {
        true => (point.validation_loss() / point.objective).min(1.0),
        false => 1.0,
    }
}

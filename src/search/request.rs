//! The parameters of a search, including its scorer.

use crate::error::Result;
use crate::fit::{GridRequest, Unit};
use crate::metrics::Metric;
use crate::metrics::calibration::ProbabilityMap;
use crate::penalty::Regularization;
use crate::solver::{Model, Options};

/// The models of one fold, indexed by grid point and then by problem.
pub type FoldModels = Vec<Vec<Model>>;

pub struct SearchRequest<'a> {
    pub grid: GridRequest,
    pub options: Options,
    /// The duality gap tolerance of fold models. If `None`, the search chooses it.
    pub cv_tol: Option<f64>,
    pub n_folds: usize,
    pub scoring: Scoring<'a>,
    /// Whether the caller specified no scorer. The score is then weighted by any class weights, and
    /// R² is ranked by the validation loss.
    pub has_default_scoring: bool,
    pub one_standard_error: bool,
    pub max_features: Option<usize>,
    /// The number of columns of the caller's X, including empty columns that were dropped.
    pub n_features: usize,
    /// If not empty, the search uses these ratios `β/(α + β)` instead of `grid`.
    pub l1_ratios: &'a [f64],
    /// The factor on the penalties of fold models. It is 1 unless they must correspond to the same
    /// `C` as the final model.
    pub fold_factor: f64,
    pub calibrates: bool,
    pub tunes_thresholds: bool,
}

impl SearchRequest<'_> {
    /// Whether the search chooses at least one axis of the grid. A separate list of `α` for each
    /// `β` fixes both axes.
    pub fn is_adaptive(&self) -> bool {
        let grid = &self.grid;
        [grid.beta_unit, grid.alpha_unit].contains(&Unit::Robust) && grid.alphas.len() == 1
    }

    /// `max_features`, if X has more columns.
    pub fn get_binding_limit(&self) -> Option<usize> {
        self.max_features.filter(|&limit| limit < self.n_features)
    }

    pub fn can_choose_beta(&self) -> bool {
        self.is_adaptive() && self.grid.beta_unit == Unit::Robust && self.l1_ratios != [0.0]
    }
}

#[derive(Clone, Copy)]
pub enum Scoring<'a> {
    Named(Metric),
    Custom(&'a dyn Scorer),
}

impl Scoring<'_> {
    pub fn is_accuracy(self) -> bool {
        matches!(self, Self::Named(Metric::Accuracy))
    }

    /// Whether the score depends only on counts of right and wrong predictions.
    pub fn is_count_based(self) -> bool {
        matches!(self, Self::Named(metric) if metric.get_statistics_kind().is_none())
    }
}

/// A scorer that is implemented by the caller. It scores the most recently loaded set of folds.
pub trait Scorer: Sync {
    /// Returns the scores, indexed by fold and then by point. `calibrations` has one entry per
    /// point, or is empty if the search does not calibrate.
    fn score(
        &self,
        points: Vec<Regularization>,
        folds: Vec<FoldModels>,
        calibrations: Vec<ProbabilityMap>,
    ) -> Result<Vec<Vec<f64>>>;

    /// Returns the score of the constant model on each fold.
    fn score_constant(&self) -> Result<Vec<f64>>;
}

//! Summaries of the training rows, for solvers that otherwise see only sums over them.
//!
//! Invariant: the moments are those of all the rows. Each weighted subset has its own penalty scales.

use std::sync::OnceLock;

use super::samples::Samples;
use super::subset::WeightedSubset;
use crate::data::ALL_ROWS;
use crate::error::Result;
use crate::linalg::vector::{dot, gather};
use crate::loss::SampleLoss;
use crate::penalty::ElasticNet;

/// Statistics of each feature.
#[derive(Clone)]
pub struct Moments {
    /// The mean, or 0 if there is no intercept to absorb it.
    pub centers: Vec<f64>,
    /// The mean square about the center.
    pub variances: Vec<f64>,
    /// The fraction of the rows in which it is non-zero.
    pub densities: Vec<f64>,
}

/// A column whose mean is this many standard deviations from 0 needs double precision.
const MAX_F32_CENTER_RATIO: f64 = 100.0;
/// Products of columns whose variance is in this range neither overflow nor underflow in single
/// precision.
const F32_VARIANCES: std::ops::Range<f64> = 1e-16..1e16;

impl Moments {
    /// Whether centering leaves most digits of every column in single precision.
    pub fn is_nearly_centered(&self) -> bool {
        self.centers.iter().zip(&self.variances).all(|(center, variance)| {
            center * center <= MAX_F32_CENTER_RATIO * MAX_F32_CENTER_RATIO * variance
        })
    }

    fn fits_single_precision(&self) -> bool {
        let is_in_range = |variance: &f64| *variance == 0.0 || F32_VARIANCES.contains(variance);
        self.is_nearly_centered() && self.variances.iter().all(is_in_range)
    }
}

/// The summary of a subset's targets that determines its null models.
#[derive(Clone)]
pub enum Prior {
    /// The weighted fraction of positive labels in each problem.
    PositiveFractions(Vec<f64>),
    /// The optimal constant prediction for real targets.
    Constant(f64),
}

/// The cost model of a pass over the rows, in reads of one sparse entry.
#[derive(Clone, Copy)]
pub struct PassCost {
    /// The fixed cost of a pass, independent of what it computes.
    pub latency: f64,
    /// The maximum number of rows on one machine.
    pub n_rows: f64,
}

/// A low-rank approximation of the covariance, which [`Sketch::load`] computes.
#[derive(Clone, Default)]
pub struct Sketch {
    pub rank: usize,
    /// `U`, in row-major order with one row per feature.
    pub directions: Vec<f64>,
    /// For each feature, the variance that `U` does not explain.
    pub residual_variances: Vec<f64>,
    /// For each class of a joint loss: approximately the mean of the rows on which its score has
    /// curvature, minus the mean of all rows. Empty for other losses.
    pub class_centers: Vec<Vec<f64>>,
}

impl Sketch {
    /// The sketch of `features`, followed by an intercept.
    pub fn select_with_intercept(&self, features: &[u32]) -> Self {
        let rank = self.rank;
        let selected = features.iter().flat_map(|&j| &self.directions[j as usize * rank..][..rank]);
        let mut directions: Vec<f64> = selected.copied().collect();
        directions.resize(directions.len() + rank, 0.0);
        let class_centers =
            self.class_centers.iter().map(|center| gather(center, features)).collect();
        Self {
            rank,
            directions,
            residual_variances: [gather(&self.residual_variances, features), vec![1.0]].concat(),
            class_centers,
        }
    }
}

#[derive(Clone)]
pub struct Statistics {
    pub has_intercept: bool,
    pub moments: Moments,
    /// One per subset. A subset index past the end falls back to `ALL_ROWS`.
    pub penalties: Vec<ElasticNet>,
    /// One per subset, with the same fallback.
    pub priors: Vec<Prior>,
    /// The objective to which `tol` is relative.
    pub reference_objective: f64,
    /// The standard deviation of the targets without their outliers, or 1 for labels.
    pub robust_target_std_dev: f64,
    /// The standard deviation of the targets with their outliers.
    pub target_std_dev: f64,
    pub pass_cost: PassCost,
    /// Whether passes may use single precision.
    pub supports_f32_products: bool,
    /// Whether the cost of a pass is negligible.
    pub is_small: bool,
    pub sketch: OnceLock<Sketch>,
}

impl Statistics {
    pub(super) fn compute(subsets: &[&WeightedSubset]) -> Result<Self> {
        let full = subsets[ALL_ROWS];
        let dataset = full.dataset;
        let task = full.task;
        let first_problem = full.load_problem(0)?;
        let units = first_problem.units;
        let compute_prior = |subset: &&WeightedSubset| -> Result<Prior> {
            if subset.has_classes() {
                return Ok(Prior::PositiveFractions(subset.class_fractions().to_vec()));
            }
            let problem = subset.load_problem(0)?;
            let Samples { targets, weights, .. } = &problem.samples;
            Ok(match task.objective.loss.is_regression() {
                true => Prior::Constant(
                    problem.null_intercept * problem.units.score_scale
                        + problem.units.target_offset,
                ),
                false => Prior::PositiveFractions(vec![0.5 + 0.5 * dot(targets, weights)]),
            })
        };
        let n_rows = dataset.rows.len() as f64;
        let features = || 0..dataset.n_features();
        let moments = Moments {
            centers: features().map(|j| dataset.get_center(j)).collect(),
            variances: features().map(|j| dataset.get_centered_norm(j).powi(2)).collect(),
            densities: features().map(|j| dataset.get_nonzero_count(j) / n_rows).collect(),
        };
        let can_narrow = task.objective.has_joint_loss
            && dataset.matrix.is_dense()
            && !first_problem.is_small()
            && moments.fits_single_precision();
        Ok(Self {
            has_intercept: dataset.intercepts.is_shared(),
            moments,
            penalties: subsets.iter().map(|subset| subset.dataset.penalty.clone()).collect(),
            priors: subsets.iter().map(compute_prior).collect::<Result<_>>()?,
            reference_objective: first_problem.get_reference_objective(),
            robust_target_std_dev: units.score_scale,
            target_std_dev: first_problem.compute_target_std_dev(),
            pass_cost: PassCost { latency: 0.0, n_rows },
            // Real targets, and so their duals, may be beyond the range of single precision.
            supports_f32_products: (dataset.matrix.supports_f32_products() || can_narrow)
                && !task.objective.loss.is_regression(),
            is_small: first_problem.is_small(),
            sketch: OnceLock::new(),
        })
    }

    /// The statistics of `features`, which are sorted.
    pub fn select_features(&self, features: &[u32]) -> Self {
        let Moments { centers, variances, densities } = &self.moments;
        Self {
            moments: Moments {
                centers: gather(centers, features),
                variances: gather(variances, features),
                densities: gather(densities, features),
            },
            penalties: self
                .penalties
                .iter()
                .map(|penalty| penalty.select_features(features))
                .collect(),
            priors: self.priors.clone(),
            sketch: OnceLock::new(),
            ..*self
        }
    }
}

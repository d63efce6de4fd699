//! The description of a fit: its objective, and where its rows are. Every fit takes one, whether it
//! is of one model, of folds or of coupled classes, in memory or on a cluster.

use std::sync::OnceLock;

use super::intercepts::InterceptEquation;
use super::local_data::LocalData;
use super::samples::Samples;
use super::statistics::{Prior, Statistics};
use super::subset::WeightedSubset;
use super::task::Objective;
use crate::data::{ALL_ROWS, Data, Query, Subproblem, Sums};
use crate::error::Result;
use crate::linalg::vector::{list_indices, sum};
use crate::loss::{RowLoss, SampleLoss};
use crate::matrix::Arithmetic;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::monitor::Monitor;
use crate::penalty::{ElasticNet, Penalty};

/// Subproblems are evaluated in one pass up to this total number of coefficients.
const MAX_COEFS_PER_PASS: usize = 1 << 22;
/// Bounds on the resulting number of scores per pass.
const MIN_SCORES_PER_PASS: usize = 5;
const MAX_SCORES_PER_PASS: usize = 64;
/// The most coupled coefficients for which a Newton step on a small problem is negligible.
const MAX_CHEAP_UNKNOWNS: usize = 100;

pub struct ProblemSet<'a> {
    pub objective: Objective<'a>,
    storage: Storage<'a>,
}

enum Storage<'a> {
    Local {
        /// `subsets[ALL_ROWS]` has all the rows.
        subsets: Vec<&'a WeightedSubset<'a>>,
        cache: OnceLock<Box<LocalCache>>,
        monitor: &'a Monitor,
    },
    /// Rows that are available only through sums over them.
    External { data: &'a dyn Data, statistics: &'a Statistics },
}

/// Computed on demand, since a scalar fit needs neither field.
struct LocalCache {
    statistics: Statistics,
    /// For each subset, the weight of each row of the matrix.
    row_weights: Vec<Vec<f64>>,
}

impl<'a> ProblemSet<'a> {
    /// For rows in memory. `subsets[ALL_ROWS]` has all of them.
    pub fn new_local(subsets: Vec<&'a WeightedSubset<'a>>, monitor: &'a Monitor) -> Self {
        let objective = subsets[ALL_ROWS].task.objective;
        Self { objective, storage: Storage::Local { subsets, cache: OnceLock::new(), monitor } }
    }

    pub fn new_external(
        objective: Objective<'a>,
        data: &'a dyn Data,
        statistics: &'a Statistics,
    ) -> Self {
        Self { objective, storage: Storage::External { data, statistics } }
    }

    /// Empty unless the rows are in memory.
    pub fn subsets(&self) -> &[&'a WeightedSubset<'a>] {
        match &self.storage {
            Storage::Local { subsets, .. } => subsets,
            Storage::External { .. } => &[],
        }
    }

    /// The subset of all the rows, if each subproblem is a scalar [`Problem`](super::Problem).
    /// Otherwise the error names the reason, and solvers must work from [`Data`].
    pub fn as_scalar(&self) -> std::result::Result<&'a WeightedSubset<'a>, &'static str> {
        let full = self.subsets().first().ok_or("rows on a cluster")?;
        self.objective.find_non_scalar_option().map_or(Ok(full), Err)
    }

    /// Must be called before any method that reads the [statistics](Self::statistics).
    pub fn load_statistics(&self) -> Result<()> {
        let Storage::Local { subsets, cache, .. } = &self.storage else { return Ok(()) };
        if cache.get().is_none() {
            let row_count = subsets[ALL_ROWS].dataset.matrix.shape().0;
            let _reserved = reserve_memory(size_of_vectors(subsets.len(), row_count))?;
            let row_weights =
                subsets.iter().map(|subset| subset.dataset.compute_row_weights()).collect();
            let statistics = Statistics::compute(subsets)?;
            drop(cache.set(Box::new(LocalCache { statistics, row_weights })));
        }
        Ok(())
    }

    pub fn statistics(&self) -> &Statistics {
        match &self.storage {
            Storage::Local { cache, .. } => &cache.get().expect(NOT_LOADED_MESSAGE).statistics,
            Storage::External { statistics, .. } => statistics,
        }
    }

    /// The rows, if they are in memory.
    pub fn as_local(&self) -> Option<LocalData<'_>> {
        let Storage::Local { subsets, cache, monitor } = &self.storage else { return None };
        let row_weights = &cache.get().expect(NOT_LOADED_MESSAGE).row_weights;
        Some(LocalData::new(subsets[ALL_ROWS], row_weights, monitor))
    }

    fn with_data<T>(&self, body: impl FnOnce(&dyn Data) -> T) -> T {
        match self.storage {
            Storage::External { data, .. } => body(data),
            Storage::Local { .. } => body(&self.as_local().expect("the storage is local")),
        }
    }

    pub fn n_features(&self) -> usize {
        match self.storage {
            Storage::Local { ref subsets, .. } => subsets[ALL_ROWS].dataset.n_features(),
            Storage::External { statistics, .. } => statistics.moments.centers.len(),
        }
    }

    pub fn n_problems(&self) -> usize {
        if let Some(subset) = self.subsets().first() {
            return subset.len();
        }
        match &self.statistics().priors[ALL_ROWS] {
            Prior::PositiveFractions(fractions) => fractions.len(),
            Prior::Constant(_) => 1,
        }
    }

    /// The subproblems of `subset`: one per problem, or a single one if they are coupled.
    pub fn list_subproblems(&self, subset: usize) -> Vec<Subproblem> {
        let n_scores = if self.objective.is_coupled() { self.n_problems() } else { 1 };
        (0..self.n_problems())
            .step_by(n_scores)
            .map(|class| Subproblem { subset, class, n_scores })
            .collect()
    }

    /// The maximum number of subproblems, of `n_scores` scores each, to evaluate in one pass.
    pub fn compute_subproblems_per_pass(&self, n_scores: usize) -> usize {
        let score_count = (MAX_COEFS_PER_PASS / self.n_features())
            .clamp(MIN_SCORES_PER_PASS, MAX_SCORES_PER_PASS);
        (score_count / n_scores).max(1)
    }

    /// Whether each pass is a round of a cluster.
    pub fn has_latency(&self) -> bool {
        self.statistics().pass_cost.latency > 0.0
    }

    /// Whether exact models on `feature_count` features cost no more than inexact ones, since a Newton
    /// step is negligible.
    pub fn has_cheap_newton_steps(&self, feature_count: usize) -> bool {
        let score_count = if self.objective.is_coupled() { self.n_problems() } else { 1 };
        self.statistics().is_small
            && (score_count == 1 || score_count * feature_count <= MAX_CHEAP_UNKNOWNS)
    }

    /// The L1 and L2 penalty factors of each feature in `subset`.
    pub fn get_penalty_scales(&self, subset: usize) -> &ElasticNet {
        self.statistics().penalties.get(subset).unwrap_or(&self.statistics().penalties[ALL_ROWS])
    }

    /// The penalty of `subset` on the sorted `features`, followed by an intercept.
    pub fn build_penalty_on(&self, subset: usize, features: &[u32]) -> Box<dyn Penalty> {
        let scales = self.get_penalty_scales(subset).select_with_intercept(features);
        self.objective.penalty.build_penalty(scales, features)
    }

    /// The penalty of `subset` on all the features, followed by an intercept.
    pub fn build_penalty(&self, subset: usize) -> Box<dyn Penalty> {
        self.build_penalty_on(subset, &list_indices(self.n_features()))
    }

    pub fn get_row_loss(&self, subproblem: Subproblem) -> &dyn RowLoss {
        let Objective { loss, has_joint_loss, .. } = &self.objective;
        loss.as_joint_loss().filter(|_| *has_joint_loss && subproblem.n_scores > 1).unwrap_or(loss)
    }

    /// An a priori estimate of the mean curvature of the loss in one score.
    pub fn estimate_mean_curvature(&self, subproblem: Subproblem) -> f64 {
        // If the loss has a linear part, few samples have curvature, which offsets a small γ.
        let min_smoothing = if self.objective.loss.has_linear_part() {
            self.statistics().robust_target_std_dev
        } else {
            0.0
        };
        let coupled_count = if self.get_row_loss(subproblem).is_shift_invariant() {
            subproblem.n_scores
        } else {
            1
        };
        1.0 / (self.objective.loss.gamma().max(min_smoothing) * coupled_count as f64)
    }

    /// The work of a pass for `n_scores` scores, on features that have these `densities`.
    pub fn estimate_pass_work(&self, densities: &[f64], n_scores: usize) -> f64 {
        let work_per_row = sum([densities], |[density]| density) * (1.0 + n_scores as f64 / 8.0)
            + 8.0 * n_scores as f64;
        self.statistics().pass_cost.latency
            + self.statistics().pass_cost.n_rows * work_per_row
            + (20 * n_scores * densities.len()) as f64
    }

    /// The optimal intercepts of `subproblem` when all its coefficients are 0.
    pub fn compute_null_intercepts(&self, subproblem: Subproblem) -> Vec<f64> {
        let loss = self.objective.loss;
        let fractions = match self
            .statistics()
            .priors
            .get(subproblem.subset)
            .unwrap_or(&self.statistics().priors[ALL_ROWS])
        {
            Prior::Constant(intercept) => {
                return vec![if self.statistics().has_intercept { *intercept } else { 0.0 }];
            }
            Prior::PositiveFractions(fractions) => &fractions[subproblem.classes()],
        };
        let is_joint = self.get_row_loss(subproblem).is_shift_invariant();
        let compute_intercept = |&fraction: &f64| {
            if fraction == 0.0 || fraction == 1.0 {
                return (2.0 * fraction - 1.0) * loss.zero_loss_margin();
            }
            if !self.statistics().has_intercept {
                return 0.0;
            }
            if is_joint {
                return (fraction * fractions.len() as f64).ln();
            }
            // With a constant score, all the rows of a class act as one weighted row.
            let weights = vec![fraction, 1.0 - fraction];
            let samples =
                &Samples { loss, targets: vec![1.0, -1.0], weights, fixed_sums: [0.0; 2] };
            InterceptEquation { samples, scores: &[0.0; 2] }.find_optimum(0.0)
        };
        fractions.iter().map(compute_intercept).collect()
    }

    /// The minimum positive `variance/l2` over the features, or 1 if there is none.
    pub fn compute_min_variance(&self) -> f64 {
        let variances =
            self.statistics().moments.variances.iter().zip(&self.get_penalty_scales(ALL_ROWS).l2);
        let scaled = variances.map(|(variance, l2)| variance / l2);
        scaled.filter(|variance| variance.is_normal()).reduce(f64::min).unwrap_or(1.0)
    }
}

const NOT_LOADED_MESSAGE: &str = "load_statistics must be called first";

impl Data for ProblemSet<'_> {
    fn evaluate(&self, queries: Vec<Query>, arithmetic: Arithmetic) -> Result<Vec<Sums>> {
        self.with_data(|data| data.evaluate(queries, arithmetic))
    }

    fn select_columns(&self, features: &[u32]) -> Result<Box<dyn Data + '_>> {
        match self.storage {
            Storage::External { data, .. } => data.select_columns(features),
            Storage::Local { .. } => {
                Ok(Box::new(self.as_local().expect("the storage is local").copy_columns(features)?))
            }
        }
    }

    fn run_in_lockstep(&self, job_count: usize, run_job: &(dyn Fn() + Sync)) -> Result<()> {
        self.with_data(|data| data.run_in_lockstep(job_count, run_job))
    }

    fn compute_duals(&self, query: Query) -> Result<Vec<Vec<f64>>> {
        self.with_data(|data| data.compute_duals(query))
    }
}

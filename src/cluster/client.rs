//! The client of a cluster: it presents the workers' rows as a [`ProblemSet`] and as
//! [`SearchData`].

use std::cell::RefCell;
use std::sync::OnceLock;

use crate::data::{ALL_ROWS, Data, Query, Subproblem, Sums};
use crate::error::Result;
use crate::fit::{Grid, GridRequest, Unit, resolve_grid};
use crate::linalg::root::find_decreasing_root;
use crate::linalg::vector::SUM_ERROR;
use crate::loss::{Loss, SampleLoss};
use crate::matrix::Arithmetic;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::monitor::Monitor;
use crate::penalty::{ElasticNet, PenaltySpec};
use crate::problem::{
    MIN_REFERENCE_LOSS_FRACTION, Moments, Objective, PassCost, Prior, ProblemSet, Statistics,
    compute_std_dev,
};
use crate::search::{
    FoldSet, ProblemMetadata, RemoteTestSets, SearchData, TestRows, TestSets, get_loss_form,
};

/// The latency of one request to the workers, in units of work on one worker.
const LATENCY: f64 = 1e7;

/// The client's requests to the workers, in addition to those of [`Data`] and [`RemoteTestSets`].
pub trait Transport: Data + RemoteTestSets {
    /// [`Worker::compute_moment_sums`](super::Worker::compute_moment_sums), summed over the
    /// workers.
    fn compute_moment_sums(&self, subset: usize, means: Vec<f64>) -> Result<Vec<f64>>;

    /// Replaces the workers' folds with `set`. Returns their [`TestSets::priors`].
    fn load_folds(&self, set: FoldSet) -> Result<Vec<Vec<f64>>>;

    /// Resolves `request` on a sample of the rows. Returns `None` if the data has no outliers.
    fn resolve_on_sample(&self, request: GridRequest) -> Result<Option<Grid>>;
}

/// Statistics of regression targets.
#[derive(Clone, Copy)]
pub struct TargetSummary {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub std_dev: f64,
    /// The standard deviation without outliers.
    pub robust_std_dev: f64,
}

/// The objective, and the statistics of the targets that the caller has computed.
pub struct ClusterConfig {
    pub loss: Loss,
    pub has_joint_loss: bool,
    pub penalty: Box<dyn PenaltySpec>,
    pub has_offsets: bool,
    pub fit_intercept: bool,
    pub standardize: bool,
    /// One for each column.
    pub penalty_factor: Vec<f64>,
    /// In classification, the fraction of positive labels of each problem.
    pub positive_fractions: Vec<f64>,
    pub targets: Option<TargetSummary>,
    pub rows_per_worker: f64,
}

pub struct Client<'a> {
    config: &'a ClusterConfig,
    problems: ProblemSet<'a>,
    transport: &'a dyn Transport,
}

impl ClusterConfig {
    /// Computes the statistics that the solvers need, by passes over the workers' rows.
    pub fn compute_statistics(&self, transport: &dyn Transport) -> Result<Statistics> {
        let (moments, penalty) = self.compute_moments(ALL_ROWS, transport)?;
        let mut statistics = Statistics {
            has_intercept: self.fit_intercept,
            moments,
            penalties: vec![penalty],
            priors: vec![Prior::PositiveFractions(self.positive_fractions.clone())],
            reference_objective: 1.0,
            robust_target_std_dev: self.targets.map_or(1.0, |targets| targets.robust_std_dev),
            target_std_dev: self.targets.map_or(1.0, |targets| targets.std_dev),
            pass_cost: PassCost { latency: LATENCY, n_rows: self.rows_per_worker },
            supports_f32_products: false,
            is_small: false,
            sketch: OnceLock::new(),
        };
        if let Some(targets) = self.targets {
            let best = self.find_optimal_constant(targets, transport)?;
            statistics.priors = vec![Prior::Constant(best)];
            statistics.reference_objective =
                self.compute_reference_objective(targets, best, transport)?;
        }
        Ok(statistics)
    }

    /// The moments of a subset's features, and its penalty. It takes two passes: means, then
    /// variances.
    fn compute_moments(
        &self,
        subset: usize,
        transport: &dyn Transport,
    ) -> Result<(Moments, ElasticNet)> {
        let _reserved = reserve_memory(size_of_vectors(15, self.penalty_factor.len()))?;
        let sums = transport.compute_moment_sums(subset, Vec::new())?;
        let n_rows = sums[sums.len() - 1];
        let sums = sums.as_chunks::<3>().0;
        let means: Vec<f64> = sums.iter().map(|&[_, _, mean]| mean).collect();
        let mut variances = transport.compute_moment_sums(subset, means.clone())?;
        let mut penalty = ElasticNet::new(self.penalty_factor.clone());
        for (j, &[nonzero_count, weight, mean]) in sums.iter().enumerate() {
            let std_dev =
                compute_std_dev(n_rows as usize, [nonzero_count, weight, mean, variances[j]]);
            if let Some(std_dev) = std_dev.filter(|_| self.standardize) {
                penalty.standardize(j, std_dev);
            }
            let uncentered = if self.fit_intercept { 0.0 } else { mean };
            variances[j] = std_dev.unwrap_or(0.0).powi(2) + uncentered * uncentered;
        }
        let centers = if self.fit_intercept { means } else { vec![0.0; means.len()] };
        let densities = sums.iter().map(|&[nonzero_count, ..]| nonzero_count / n_rows).collect();
        Ok((Moments { centers, variances, densities }, penalty))
    }

    /// Evaluates the constant model with this `intercept`, in one pass.
    fn evaluate_constant(&self, intercept: f64, transport: &dyn Transport) -> Result<Sums> {
        let subproblem = Subproblem { subset: ALL_ROWS, class: 0, n_scores: 1 };
        let query = Query::new(subproblem, vec![0.0; self.penalty_factor.len()], vec![intercept]);
        Ok(transport
            .evaluate(vec![query.without_correlations()], Arithmetic::Exact)?
            .swap_remove(0))
    }

    /// The intercept at which the duals sum to 0.
    fn find_optimal_constant(
        &self,
        targets: TargetSummary,
        transport: &dyn Transport,
    ) -> Result<f64> {
        // The root finder cannot fail, so an error is kept here, and a value of 0 stops the search.
        let failure = RefCell::new(Ok(()));
        let compute_dual_sum = |intercept: f64| match self.evaluate_constant(intercept, transport) {
            Ok(sums) if sums.dual_sums[0].abs() <= SUM_ERROR * sums.dual_abs_sum => (0.0, 0.0),
            Ok(sums) => (sums.dual_sums[0], -sums.curvatures[0]),
            Err(error) => {
                *failure.borrow_mut() = Err(error);
                (0.0, 0.0)
            }
        };
        let best =
            find_decreasing_root(&compute_dual_sum, [targets.min, targets.max], targets.mean, 0.0);
        failure.into_inner().map(|()| best)
    }

    /// The objective that `tol` is relative to, given the optimal constant `best`.
    fn compute_reference_objective(
        &self,
        targets: TargetSummary,
        best: f64,
        transport: &dyn Transport,
    ) -> Result<f64> {
        let compute_loss =
            |intercept: f64| self.evaluate_constant(intercept, transport).map(|sums| sums.loss);
        // Without this limit, one outlying target would make every model meet the tolerance.
        let max_loss =
            if self.loss.has_linear_part() { targets.robust_std_dev } else { f64::INFINITY };
        let min_loss = if self.fit_intercept {
            0.0
        } else {
            MIN_REFERENCE_LOSS_FRACTION * compute_loss(0.0)?.min(max_loss.max(best.abs()))
        };
        Ok(compute_loss(best)?.min(max_loss).max(min_loss))
    }
}

impl<'a> Client<'a> {
    pub fn new(
        config: &'a ClusterConfig,
        statistics: &'a Statistics,
        transport: &'a dyn Transport,
    ) -> Self {
        let objective = Objective {
            loss: config.loss,
            has_joint_loss: config.has_joint_loss,
            penalty: &*config.penalty,
            has_offsets: config.has_offsets
                && !config.loss.target_domain().is_translation_invariant(),
        };
        Self {
            config,
            problems: ProblemSet::new_external(objective, transport, statistics),
            transport,
        }
    }

    /// If the data has outliers, replaces the default penalties with those of a sample of the rows.
    fn make_request_robust(&self, request: &GridRequest, monitor: &Monitor) -> Result<GridRequest> {
        let only_betas =
            GridRequest { alpha_unit: Unit::Absolute, reports_maxima: false, ..request.clone() };
        let Some(sample_grid) = self.transport.resolve_on_sample(only_betas.clone())? else {
            return Ok(request.clone());
        };
        let mut betas = resolve_grid(&self.problems, &only_betas, monitor)?.betas;
        if request.beta_unit.is_robust() {
            let pairs = betas.iter_mut().zip(sample_grid.betas).filter(|(_, robust)| *robust > 0.0);
            pairs.for_each(|(beta, robust)| *beta = beta.min(robust));
        }
        let request = GridRequest { betas, beta_unit: Unit::Absolute, ..request.clone() };
        if !request.alpha_unit.is_robust() {
            return Ok(request);
        }
        // For `β ≥ β_max` of the sample, its `α_max` is 0 and gives no scale for `α`.
        let has_scales = |grid: &Grid| {
            let mut pairs =
                grid.alphas.iter().flatten().zip(request.alphas.iter().cycle().flatten());
            pairs.all(|(&alpha, &ratio)| alpha > 0.0 || ratio == 0.0)
        };
        Ok(match self.transport.resolve_on_sample(request.clone())?.filter(has_scales) {
            Some(grid) => {
                GridRequest { alphas: grid.alphas, alpha_unit: Unit::Absolute, ..request }
            }
            None => request,
        })
    }
}

impl SearchData for Client<'_> {
    fn compute_metadata(&self) -> Result<ProblemMetadata> {
        let problems = &self.problems;
        Ok(ProblemMetadata {
            loss: problems.objective.loss,
            form: get_loss_form(problems),
            n_problems: problems.n_problems(),
            n_scores: problems.n_problems(),
            size: problems.n_features(),
            min_variance: problems.compute_min_variance(),
            target_std_dev: problems.statistics().target_std_dev,
        })
    }

    fn problems(&self) -> &ProblemSet<'_> {
        &self.problems
    }

    fn resolve_grid(&self, request: &GridRequest, monitor: &Monitor) -> Result<Grid> {
        match request.has_robust_unit() {
            true => {
                resolve_grid(&self.problems, &self.make_request_robust(request, monitor)?, monitor)
            }
            false => resolve_grid(&self.problems, request, monitor),
        }
    }

    fn with_folds(
        &self,
        set: FoldSet,
        _: &Monitor,
        body: &mut dyn FnMut(&ProblemSet, TestSets) -> Result<()>,
    ) -> Result<()> {
        let priors = self.transport.load_folds(set)?;
        let mut statistics = self.problems.statistics().clone();
        for subset in (1..=priors.len()).filter(|_| self.config.standardize) {
            let (_, penalty) = self.config.compute_moments(subset, self.transport)?;
            statistics.penalties.push(penalty);
        }
        let build_prior = |fractions: &Vec<f64>| match self.config.targets {
            Some(_) => self.problems.statistics().priors[ALL_ROWS].clone(),
            None => Prior::PositiveFractions(fractions.clone()),
        };
        statistics.priors.extend(priors.iter().map(build_prior));
        let rows =
            TestRows::Remote { tests: self.transport, n_features: self.problems.n_features() };
        let problems =
            ProblemSet::new_external(self.problems.objective, self.transport, &statistics);
        body(&problems, TestSets { priors, rows })
    }
}

//! `β_max` and `α_max`, as [`Problem`](crate::Problem) defines them, from sums over the rows: for a
//! cluster, and for objectives that only OWL-QN supports.
//!
//! Invariant: [`AggregatedScales`] agree with the values computed in memory, up to rounding. They
//! are not robust to outliers, as that would need quantiles of the rows.

use std::cell::OnceCell;

use super::checks::check_solvable;
use super::driver::{Driver, ModelRetention, PointRequest, SubproblemProgress};
use super::grid::RegularizationScales;
use crate::data::{ALL_ROWS, Data, DualProjection, Duals, Query, Subproblem};
use crate::duality::Tolerance;
use crate::error::Result;
use crate::linalg::vector::{SUM_ERROR, find_indices, list_indices, scale, update};
use crate::loss::SampleLoss;
use crate::matrix::Arithmetic;
use crate::monitor::Monitor;
use crate::penalty::{Penalty, Regularization};
use crate::problem::{Prior, ProblemSet, select_representatives};
use crate::solver::owlqn::{OwlQnSolver, ParameterSpace, RowSpaceCache};
use crate::solver::{AccuracyMode, Options, WarmStart};

/// The gap to which a null model that has unpenalized columns is solved.
const NULL_MODEL_TOLERANCE: f64 = 1e-14;
/// `α_max` needs the optimal coefficients at `α = 1` with no bounds but those at 0. At this `α`
/// they are too small for any other bound to clip, and a power of 2 scales them back exactly.
const LARGE_ALPHA: f64 = (1u128 << 100) as f64;

pub struct AggregatedScales<'a> {
    problems: &'a ProblemSet<'a>,
    monitor: &'a Monitor,
    frame: ParameterSpace,
    penalty: Box<dyn Penalty>,
    subproblems: Vec<Subproblem>,
    /// The correlations of the null models if they fit in one pass, and otherwise empty.
    correlations: Vec<Vec<f64>>,
    /// The `β_max` of each subproblem.
    beta_maxima: Vec<f64>,
    /// The `β_max` of the same null models under the elastic net without groups or bounds.
    entrywise_beta_max: f64,
}

impl<'a> AggregatedScales<'a> {
    /// Unless `is_coupled`, each class is a one-vs-rest subproblem, whatever the coupling of
    /// `problems`.
    pub fn new(
        problems: &'a ProblemSet<'a>,
        is_coupled: bool,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        problems.load_statistics()?;
        let build_one_vs_rest = |class| Subproblem { subset: ALL_ROWS, class, n_scores: 1 };
        let subproblems = match is_coupled {
            true => problems.list_subproblems(ALL_ROWS),
            false => (0..problems.n_problems()).map(build_one_vs_rest).collect(),
        };
        let mut scales = Self {
            problems,
            monitor,
            frame: ParameterSpace::new(problems, list_indices(problems.n_features()), None),
            penalty: problems.build_penalty(ALL_ROWS),
            subproblems,
            correlations: Vec::new(),
            beta_maxima: Vec::new(),
            entrywise_beta_max: 0.0,
        };
        for subproblems in scales.subproblems.clone().chunks(scales.compute_chunk_size()) {
            monitor.check_cancelled()?;
            let all_correlations = scales.compute_null_correlations(subproblems)?;
            for correlations in &all_correlations {
                let entrywise = scales.penalty.get_scales().compute_beta_max(correlations);
                scales.entrywise_beta_max = scales.entrywise_beta_max.max(entrywise);
                scales.beta_maxima.push(scales.penalty.compute_beta_max(correlations));
            }
            if subproblems.len() == scales.subproblems.len() {
                scales.correlations = all_correlations;
            }
        }
        Ok(scales)
    }

    pub fn get_beta_max(&self) -> f64 {
        self.beta_maxima.iter().copied().fold(0.0, f64::max)
    }

    fn compute_chunk_size(&self) -> usize {
        self.problems.compute_subproblems_per_pass(self.subproblems[0].n_scores)
    }

    /// The optimal models whose penalized coefficients are all 0.
    fn fit_null_models(&self, subproblems: &[Subproblem]) -> Result<Vec<WarmStart>> {
        let problems = self.problems;
        let has_shifted_intercept =
            problems.objective.has_offsets && problems.statistics().has_intercept;
        if self.frame.unpenalized.is_empty() && !has_shifted_intercept {
            let build_null = |&subproblem| WarmStart {
                intercepts: problems.compute_null_intercepts(subproblem),
                ..WarmStart::default()
            };
            return Ok(subproblems.iter().map(build_null).collect());
        }
        let tolerance =
            Tolerance::absolute(NULL_MODEL_TOLERANCE * problems.statistics().reference_objective);
        let mode = AccuracyMode::Ranking { tolerance, keeps_coefs: true };
        let options = Options::default();
        let row_space = RowSpaceCache::default();
        let solver = OwlQnSolver::new(
            (problems, &row_space),
            subproblems,
            &vec![None; subproblems.len()],
            mode,
            &options,
        )?;
        let mut driver = Driver::new(Box::new(solver.with_double_precision()));
        let request = PointRequest {
            is_ranking: false,
            // No penalized feature can exceed this threshold.
            at: Regularization { alpha: 1.0, beta: f64::MAX.sqrt() },
            point_count: 1,
            tolerance,
            polishes: false,
            retention: ModelRetention::None,
            monitor: self.monitor,
        };
        driver.solve_point(
            request,
            &mut Vec::from_iter(
                subproblems.iter().map(|_| SubproblemProgress::new(0, options.max_iter)),
            ),
        )?;
        Ok(driver.solver.export_warm_starts())
    }

    fn compute_null_correlations(&self, subproblems: &[Subproblem]) -> Result<Vec<Vec<f64>>> {
        if !self.correlations.is_empty() {
            let get_cached = |subproblem: &Subproblem| {
                self.correlations[subproblem.class / subproblem.n_scores].clone()
            };
            return Ok(subproblems.iter().map(get_cached).collect());
        }
        let frame = &self.frame;
        let queries = subproblems
            .iter()
            .zip(self.fit_null_models(subproblems)?)
            .map(|(&subproblem, null_model)| frame.build_query(subproblem, &null_model))
            .collect();
        let mut results = Vec::new();
        for mut sums in self.problems.evaluate(queries, Arithmetic::Exact)? {
            let mut correlations = frame.take_correlations(&mut sums);
            let relative_error = SUM_ERROR * sums.dual_abs_sum;
            for score_correlations in correlations.chunks_mut(frame.get_stride()) {
                // A sum below its rounding error is set to 0, or it would give a meaningless β_max.
                let feature_moments = [&frame.variances[..], &frame.centers];
                update(
                    &mut score_correlations[..frame.features.len()],
                    feature_moments,
                    move |v, [variance, center]| {
                        let rounding_error = relative_error * (variance.sqrt() + center.abs());
                        if variance == 0.0 || v.abs() <= rounding_error { 0.0 } else { v }
                    },
                );
            }
            results.push(correlations);
        }
        Ok(results)
    }

    /// For each of `betas`, the `α_max` of each of `subproblems`.
    fn compute_alpha_maxima(
        &self,
        betas: &[f64],
        subproblems: &[Subproblem],
    ) -> Result<Vec<Vec<f64>>> {
        let target_std_dev = self.problems.statistics().target_std_dev;
        let unit = self.problems.objective.loss.get_margin_unit(|| target_std_dev);
        let mut results = vec![Vec::new(); betas.len()];
        for subproblems in subproblems.chunks(self.compute_chunk_size()) {
            let correlations = self.compute_null_correlations(subproblems)?;
            let pairs: Vec<(usize, usize)> = (0..betas.len())
                .flat_map(|beta_index| (0..subproblems.len()).map(move |index| (beta_index, index)))
                .collect();
            for pairs in pairs.chunks(self.compute_chunk_size()) {
                let build_query = |&(beta_index, index): &(usize, usize)| {
                    let at = Regularization { alpha: LARGE_ALPHA, beta: betas[beta_index] };
                    let mut coefs = self.penalty.compute_optimal_coefs(at, &correlations[index]);
                    scale(&mut coefs, LARGE_ALPHA);
                    let duals = Duals::Projected(DualProjection::from_scale(0.0));
                    Query {
                        duals,
                        ..self
                            .frame
                            .build_point_query(subproblems[index], &coefs)
                            .without_correlations()
                    }
                };
                let all_sums = self
                    .problems
                    .evaluate(pairs.iter().map(build_query).collect(), Arithmetic::Exact)?;
                for (&(beta_index, _), sums) in pairs.iter().zip(all_sums) {
                    results[beta_index].push(sums.counts.max_margin / unit);
                }
            }
        }
        Ok(results)
    }

    fn select_representatives(&self) -> Vec<usize> {
        let fractions = match &self.problems.statistics().priors[ALL_ROWS] {
            Prior::PositiveFractions(fractions) => &fractions[..],
            Prior::Constant(_) => &[],
        };
        select_representatives(self.subproblems.len(), fractions)
    }
}

impl RegularizationScales for AggregatedScales<'_> {
    fn compute_beta_max(&self) -> Result<f64> {
        Ok(self.get_beta_max())
    }

    fn compute_alpha_max(&self, betas: &[f64]) -> Result<Vec<f64>> {
        let alpha_maxima = self.compute_alpha_maxima(betas, &self.subproblems)?;
        Ok(alpha_maxima.into_iter().map(|values| values.into_iter().fold(0.0, f64::max)).collect())
    }

    fn compute_robust_betas(&self) -> Result<Vec<f64>> {
        Ok(self.select_representatives().into_iter().map(|k| self.beta_maxima[k]).collect())
    }

    fn compute_robust_alphas(&self, betas: &[f64]) -> Result<Vec<Vec<f64>>> {
        let subproblems: Vec<Subproblem> =
            self.select_representatives().into_iter().map(|k| self.subproblems[k]).collect();
        self.compute_alpha_maxima(betas, &subproblems)
    }
}

/// The scales of problems with coupled classes, bounds or offsets. Their robust scales are those of
/// the scalar one-vs-rest problems, times the ratio of the exact `β_max` or `α_max` to the scalar
/// one. With bounds they are only limited to the exact value: a bound may exclude the very column
/// that the robust scale already ignores, so the ratio would discount it twice.
pub struct NonScalarScales<'a> {
    problems: &'a ProblemSet<'a>,
    one_vs_rest: &'a dyn RegularizationScales,
    monitor: &'a Monitor,
    exact: OnceCell<AggregatedScales<'a>>,
}

impl<'a> NonScalarScales<'a> {
    pub fn new(
        problems: &'a ProblemSet<'a>,
        one_vs_rest: &'a dyn RegularizationScales,
        monitor: &'a Monitor,
    ) -> Self {
        Self { problems, one_vs_rest, monitor, exact: OnceCell::new() }
    }

    fn load_exact(&self) -> Result<&AggregatedScales<'a>> {
        if let Some(exact) = self.exact.get() {
            return Ok(exact);
        }
        let exact = AggregatedScales::new(self.problems, true, self.monitor)?;
        Ok(self.exact.get_or_init(|| exact))
    }

    /// The ratio of a `β` of these problems to the corresponding `β` of the scalar ones.
    fn compute_beta_ratio(&self) -> Result<f64> {
        let scalar_value = match self.problems.objective.has_offsets {
            _ if self.problems.objective.penalty.has_constraints() => return Ok(1.0),
            true => self.one_vs_rest.compute_beta_max()?,
            false if !self.problems.objective.penalty.is_elastic_net() => {
                self.load_exact()?.entrywise_beta_max
            }
            false => return Ok(1.0),
        };
        Ok(compute_ratio(self.load_exact()?.get_beta_max(), scalar_value))
    }
}

/// `exact / scalar_value`, or 1 if that is 0 or not finite.
fn compute_ratio(exact: f64, scalar_value: f64) -> f64 {
    Some(exact / scalar_value).filter(|ratio| ratio.is_normal()).unwrap_or(1.0)
}

impl RegularizationScales for NonScalarScales<'_> {
    fn compute_beta_max(&self) -> Result<f64> {
        self.load_exact()?.compute_beta_max()
    }

    fn compute_alpha_max(&self, betas: &[f64]) -> Result<Vec<f64>> {
        self.load_exact()?.compute_alpha_max(betas)
    }

    fn compute_robust_betas(&self) -> Result<Vec<f64>> {
        let beta_ratio = self.compute_beta_ratio()?;
        let max_beta = match self.problems.objective.penalty.has_constraints() {
            true => Some(self.compute_beta_max()?).filter(|&beta| beta > 0.0),
            false => None,
        };
        let betas = self.one_vs_rest.compute_robust_betas()?.into_iter();
        Ok(betas.map(|beta| (beta * beta_ratio).min(max_beta.unwrap_or(f64::INFINITY))).collect())
    }

    fn compute_robust_alphas(&self, betas: &[f64]) -> Result<Vec<Vec<f64>>> {
        let beta_ratio = self.compute_beta_ratio()?;
        let scalar_betas: Vec<f64> = betas.iter().map(|beta| beta / beta_ratio).collect();
        let mut alphas = self.one_vs_rest.compute_robust_alphas(&scalar_betas)?;
        if self.problems.objective.penalty.has_constraints() {
            for (row, alpha_max) in alphas.iter_mut().zip(self.compute_alpha_max(betas)?) {
                update(
                    row,
                    [],
                    move |alpha, []| if alpha_max > 0.0 { alpha.min(alpha_max) } else { alpha },
                );
            }
        } else if self.problems.objective.has_offsets {
            let alpha_max_pairs = self
                .compute_alpha_max(betas)?
                .into_iter()
                .zip(self.one_vs_rest.compute_alpha_max(&scalar_betas)?);
            alphas.iter_mut().zip(alpha_max_pairs).for_each(|(row, (exact, scalar_value))| {
                scale(row, compute_ratio(exact, scalar_value));
            });
        }
        Ok(alphas)
    }
}

/// Returns `at` if it can be solved. For `β ≥ β_max`, a ratio of `α_max` gives `α = 0`, which cannot
/// be solved at `β = 0`. The null model is then optimal at every `α`, so `α = 1` is returned instead.
pub fn resolve_zero_alpha(
    problems: &ProblemSet,
    at: Regularization,
    monitor: &Monitor,
) -> Result<Regularization> {
    let scales = problems.get_penalty_scales(ALL_ROWS);
    check_solvable(scales, at, 1.0, &Options::default()).map(|()| at).or_else(|error| {
        let beta_max = AggregatedScales::new(problems, true, monitor)?.get_beta_max();
        let has_thresholds = find_indices([&scales.l1], |[l1]| l1 == 0.0) == scales.unpenalized;
        let is_null = at.alpha == 0.0 && beta_max <= at.beta && has_thresholds;
        if is_null { Ok(Regularization { alpha: 1.0, ..at }) } else { Err(error) }
    })
}

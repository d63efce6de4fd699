//! `β_max` and `α_max` of scalar problems in memory that share a grid.

use rayon::prelude::*;

use super::beta_max_estimate::estimate_beta_max;
use super::grid::RegularizationScales;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::problem::{Problem, RobustScale, WeightedSubset};

/// The scales of scalar problems in memory.
pub struct LocalScales<'a> {
    subset: Option<&'a WeightedSubset<'a>>,
    representatives: Vec<(&'a Problem<'a>, RobustScale<'a>)>,
    monitor: &'a Monitor,
}

impl LocalScales<'_> {
    /// Calls `body` with the scales of `subset`. The robust scales are empty unless
    /// `needs_robust_scales`.
    pub fn with_subset<T>(
        subset: Option<&WeightedSubset>,
        needs_robust_scales: bool,
        monitor: &Monitor,
        body: impl FnOnce(&dyn RegularizationScales) -> Result<T>,
    ) -> Result<T> {
        let selected = subset
            .filter(|_| needs_robust_scales)
            .map(|subset| subset.load_problems(&subset.select_representative_classes()));
        let problems = selected.transpose()?.unwrap_or_default();
        problems.iter().try_for_each(|problem| problem.load_null_statistics())?;
        let inliers = problems.first().map(|first| first.dataset.remove_outlier_rows());
        let inliers = inliers.transpose()?.flatten();
        let mut representatives = Vec::new();
        for problem in &problems {
            representatives.push((&**problem, RobustScale::new(problem, inliers.as_ref())?));
        }
        body(&LocalScales { subset, representatives, monitor })
    }

    /// For each `k` below `count`, the maximum of `compute_value(problem, k)` over the problems.
    fn compute_maxima(
        &self,
        count: usize,
        compute_value: impl Fn(&Problem, usize) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        let mut maxima = vec![0.0f64; count];
        let Some(subset) = self.subset else { return Ok(maxima) };
        for classes in subset.split_classes_into_chunks() {
            let problems = subset.load_problems(&classes)?;
            // The first runs serially, since it also fills the caches of the shared dataset.
            problems[0].load_null_statistics()?;
            problems.par_iter().try_for_each(|problem| problem.load_null_statistics())?;
            maxima.par_iter_mut().enumerate().try_for_each(|(k, max_value)| {
                problems.iter().try_for_each(|problem| -> Result<()> {
                    let _reserved = self
                        .monitor
                        .check_cancelled()
                        .and(problem.dataset.reserve_for_problem())?;
                    *max_value = max_value.max(compute_value(problem, k));
                    Ok(())
                })
            })?;
        }
        Ok(maxima)
    }
}

impl RegularizationScales for LocalScales<'_> {
    fn compute_beta_max(&self) -> Result<f64> {
        Ok(self.compute_maxima(1, |problem, _| problem.beta_max())?[0])
    }

    fn compute_alpha_max(&self, betas: &[f64]) -> Result<Vec<f64>> {
        self.compute_maxima(betas.len(), |problem, k| problem.alpha_max(betas[k]))
    }

    fn compute_robust_betas(&self) -> Result<Vec<f64>> {
        let compute_scale = |(problem, robust_scale): &(&Problem, RobustScale)| {
            estimate_beta_max(problem, robust_scale, self.monitor)
        };
        self.representatives.iter().map(compute_scale).collect()
    }

    fn compute_robust_alphas(&self, betas: &[f64]) -> Result<Vec<Vec<f64>>> {
        let representatives = &self.representatives;
        let monitor = self.monitor;
        let compute_scales_at = |&beta: &f64| {
            let compute_scale = |(problem, robust_scale): &(&Problem, RobustScale)| {
                let _reserved =
                    monitor.check_cancelled().and(problem.dataset.reserve_for_problem())?;
                Ok(robust_scale.compute_alpha_max(beta))
            };
            representatives.iter().map(compute_scale).collect()
        };
        betas.par_iter().map(compute_scales_at).collect()
    }
}

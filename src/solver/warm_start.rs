//! The state that one solver leaves to another: between grid points, between batches, and when a
//! solver is replaced.
//!
//! Invariant: a warm start only affects speed. No certificate depends on it.

use std::sync::Arc;

use sprs::CsVecI;

use crate::data::{Subproblem, Sums};
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::linalg::vector::{find_indices, gather, scale, update};
use crate::matrix::predict::Coefficients;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::penalty::{Penalty, Regularization};
use crate::problem::{Correlations, Dataset, Problem};

/// An iterate of one subproblem, in the caller's units.
#[derive(Clone, Default)]
pub struct WarmStart {
    /// The penalties for which it was computed, if they are known.
    pub at: Option<Regularization>,
    /// The features that any score uses. Those of the joint SVM include its intercept columns.
    pub features: Vec<u32>,
    /// Their coefficients, one score after another.
    pub coefs: Vec<f64>,
    /// Whether the other coefficients are the best response to `duals`, instead of 0. That avoids
    /// storing a dense model twice.
    pub has_implicit_coefs: bool,
    /// One for each score, or empty if they are unknown.
    pub intercepts: Vec<f64>,
    /// The signed duals of each sample (of each row of the matrix, if there are several scores), or
    /// empty if they are unknown.
    pub duals: Vec<f64>,
    /// The dual norm of each feature's correlations, or empty if they are unknown.
    pub dual_norms: Vec<f64>,
    /// The sums of a pass over all the features at this iterate. Kept on a cluster, to save a round.
    pub sums: Option<Arc<Sums>>,
}

impl WarmStart {
    /// From `coefs` on `features`, one score after another. Features with no coefficient are dropped.
    pub fn from_dense(coefs: &[f64], features: &[u32], intercepts: Vec<f64>) -> Self {
        let mut magnitudes = vec![0.0; features.len()];
        let by_score = || coefs.chunks(features.len().max(1));
        by_score().for_each(|coefs| update(&mut magnitudes, [coefs], |total, [w]| total + w.abs()));
        let used = find_indices([&magnitudes], |[magnitude]| magnitude != 0.0);
        Self {
            features: gather(features, &used),
            coefs: by_score().flat_map(|coefs| gather(coefs, &used)).collect(),
            intercepts,
            ..Self::default()
        }
    }

    /// From the caller's coefficients for each class, unless it gave none.
    pub fn from_caller(
        dataset: &Dataset,
        by_class: &[Coefficients],
        subproblem: Subproblem,
    ) -> Result<Option<Self>> {
        let Some(by_score) = by_class.get(subproblem.classes()) else { return Ok(None) };
        let width = dataset.n_features();
        let _reserved = reserve_memory(size_of_vectors(4 * by_score.len(), width))?;
        let intercept_columns =
            if dataset.is_joint() { &dataset.penalty.unpenalized[..] } else { &[] };
        let to_dense = |given: &Coefficients| {
            let mut coefs = given.to_dense(width - intercept_columns.len());
            intercept_columns.iter().for_each(|&j| coefs.insert(j as usize, 0.0));
            coefs
        };
        let coefs: Vec<f64> = by_score.iter().flat_map(to_dense).collect();
        Ok(Some(Self::from_dense(&coefs, &Vec::from_iter(0..width as u32), Vec::new())))
    }

    /// From one score's model in the solver's units.
    pub fn from_scalar(
        problem: &Problem,
        at: Regularization,
        (features, mut coefs): (Vec<u32>, Vec<f64>),
        intercept: f64,
        duals: Vec<f64>,
    ) -> Self {
        let units = problem.units;
        scale(&mut coefs, units.score_scale);
        let at = Some(Regularization { alpha: at.alpha / units.score_scale, ..at });
        let intercepts = vec![intercept * units.score_scale + units.target_offset];
        Self { at, features, coefs, intercepts, duals, ..Self::default() }
    }

    pub fn from_certificate(problem: &Problem, certificate: &CertifiedModel) -> Self {
        let CertifiedModel { regularization, support, coefs, intercept, correlations, .. } =
            certificate;
        let model = (support.clone(), gather(coefs, support));
        Self::from_scalar(problem, *regularization, model, *intercept, correlations.duals.clone())
    }

    pub fn get_coefs(&self, score: usize) -> &[f64] {
        &self.coefs[score * self.features.len()..][..self.features.len()]
    }

    /// The stored coefficients of each of `score_count` scores, on all `width` features.
    pub fn to_dense(&self, score_count: usize, width: usize) -> Vec<f64> {
        let mut dense = vec![0.0; score_count * width];
        for (score, dense) in dense.chunks_mut(width.max(1)).enumerate() {
            self.features
                .iter()
                .zip(self.get_coefs(score))
                .for_each(|(&j, &w)| dense[j as usize] = w);
        }
        dense
    }

    /// The non-zero coefficients of one score. `features` must be sorted.
    pub fn to_sparse(&self, score: usize, width: usize) -> CsVecI<f64, u32> {
        let coefs = self.get_coefs(score);
        let used = find_indices([coefs], |[w]| w != 0.0);
        CsVecI::new(width, gather(&self.features, &used), gather(coefs, &used))
    }

    /// All the coefficients of a scalar `problem`, in the solver's units.
    pub fn to_scalar_coefs(&self, problem: &Problem) -> Vec<f64> {
        let dataset = problem.dataset;
        let unit = problem.units.score_scale;
        let mut coefs = match self.at.filter(|_| self.has_implicit_coefs) {
            Some(at) => {
                let mut correlations = Correlations::zero(dataset);
                correlations.update(dataset, &self.duals);
                let at = Regularization { alpha: at.alpha * unit, ..at };
                dataset.penalty.compute_optimal_coefs(at, &correlations.values)
            }
            None => vec![0.0; dataset.n_features()],
        };
        self.features.iter().zip(&self.coefs).for_each(|(&j, w)| coefs[j as usize] = w / unit);
        coefs
    }

    /// The certificate of this iterate of a scalar `problem`, for `at` in the solver's units.
    pub fn certify(&self, problem: &Problem, at: Regularization) -> CertifiedModel {
        let coefs = self.to_scalar_coefs(problem);
        match self.duals.is_empty() {
            true => CertifiedModel::from_coefs(problem, at, coefs),
            false => CertifiedModel::from_projected_duals(problem, at, coefs, self.duals.clone()),
        }
    }
}

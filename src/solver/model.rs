//! The result of a solve.

use std::time::Duration;

use sprs::CsVecI;

use super::options::Options;
use crate::duality::CertifiedModel;
use crate::linalg::vector::{gather, sum};
use crate::matrix::predict::Coefficients;
use crate::penalty::Regularization;
use crate::problem::{Problem, Units};
use crate::screening::Trigger;

/// The model at one grid point, with its certificate and the solver's statistics.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model {
    /// The coefficients that are not 0, in the units of the matrix; class by class if joint.
    pub weights: CsVecI<f64, u32>,
    /// One intercept or, if joint, one for each class, which sum to 0. All 0 unless fitted.
    pub intercepts: Vec<f64>,
    /// The primal objective.
    pub objective: f64,
    /// The duality gap of the full problem: the objective is at most this far above its minimum.
    pub gap: f64,
    /// Whether the gap is within the tolerance.
    pub converged: bool,
    /// The feasible duals that certify the gap, if `keep_dual` is set: one for each row, signed in
    /// regression only. If joint, one for each class and row, in class-major order, with 0 at a
    /// row's true class.
    pub duals: Option<Vec<f64>>,
    /// Epochs of dual ascent, and Newton steps.
    pub iterations: usize,
    /// The number of features excluded from the reduced problem. The gap covers them too.
    pub screened_features: usize,
    /// The number of screened samples with a dual of 0.
    pub screened_zero: usize,
    /// The number of screened samples with a dual of ±1.
    pub screened_one: usize,
    /// The number of samples with a dual of 0 or ±1, screened or not.
    pub samples_at_bound: usize,
    /// The stored entries that were read for this model, which measures work without a clock.
    pub entries_read: usize,
    /// The SIFS rules in the order they ran; empty in other screening modes.
    pub triggers: Vec<Trigger>,
    /// Time spent on screening, on certificates and on copying the reduced problem.
    pub screening_time: Duration,
    /// Time spent in the inner solvers.
    pub solving_time: Duration,
    /// The objective without its penalty.
    pub(crate) loss: f64,
    /// `x·w + b` for each row with a positive weight, and 0 for the others. Empty unless
    /// `keep_scores` is set.
    pub(crate) scores: Vec<f64>,
}

/// A solved scalar problem, or one score of a coupled one, in the caller's units.
#[derive(Clone)]
pub(crate) struct Outcome {
    /// It may lack its coefficients if there is a `summary` and they were not requested.
    pub model: Model,
    pub summary: Option<HeldOutSummary>,
}

impl From<Model> for Outcome {
    fn from(model: Model) -> Self {
        Self { model, summary: None }
    }
}

/// The part of a model that a search needs. The lane solver computes it without forming the
/// coefficients.
#[derive(Clone)]
pub(crate) struct HeldOutSummary {
    /// For each score, its values on the test rows of the subset.
    pub scores: Vec<Vec<f64>>,
    /// A bit for each feature that has a coefficient.
    pub support: Vec<u8>,
}

impl Model {
    /// Converts an iterate of a scalar `problem` from the solver's units. Its `features` may be in any
    /// order, and `duals` are those that certify its `gap`.
    pub(super) fn from_iterate(
        problem: &Problem,
        at: Regularization,
        iterate: ScalarIterate,
        options: &Options,
    ) -> Self {
        let ScalarIterate { mut features, mut coefs, intercept, duals, scores, objective, gap } =
            iterate;
        if !features.is_sorted() {
            let mut entries: Vec<(u32, f64)> = features.into_iter().zip(coefs).collect();
            // The stable sort merges the dense and the sparse run in one pass.
            entries.sort_by_key(|&(j, _)| j);
            (features, coefs) = entries.into_iter().unzip();
        }
        let dataset = problem.dataset;
        let weights = CsVecI::new(dataset.n_features(), features, coefs);
        let loss = (objective - dataset.penalty.compute_sparse_value(at, &weights)).max(0.0);
        let mut model = Self { loss, ..Self::new(weights, intercept, objective, gap) };
        if options.keep_scores && !dataset.is_joint() {
            model.scores = match scores {
                Some(scores) => scores.to_vec(),
                None => dataset.matrix.compute_scores(&dataset.rows, &model.to_dense_weights()),
            };
        }
        model.samples_at_bound = duals.len() - problem.samples.find_free_indices(duals).len();
        model.duals = options.keep_dual.then(|| problem.export_duals(duals));
        model.into_caller_units(problem)
    }

    pub(super) fn from_certificate(
        problem: &Problem,
        certificate: &CertifiedModel,
        options: &Options,
    ) -> Self {
        let CertifiedModel { regularization, intercept, objective, gap, .. } = *certificate;
        let iterate = ScalarIterate {
            features: certificate.support.clone(),
            coefs: gather(&certificate.coefs, &certificate.support),
            intercept,
            duals: &certificate.correlations.duals,
            scores: Some(&certificate.scores),
            objective,
            gap,
        };
        Self::from_iterate(problem, regularization, iterate, options)
    }

    pub(crate) fn new(weights: CsVecI<f64, u32>, intercept: f64, objective: f64, gap: f64) -> Self {
        Self {
            weights,
            intercepts: vec![intercept],
            objective,
            gap,
            converged: false,
            duals: None,
            iterations: 0,
            screened_features: 0,
            screened_zero: 0,
            screened_one: 0,
            samples_at_bound: 0,
            entries_read: 0,
            triggers: Vec::new(),
            screening_time: Duration::ZERO,
            solving_time: Duration::ZERO,
            loss: objective,
            scores: Vec::new(),
        }
    }

    pub(crate) fn to_dense_weights(&self) -> Vec<f64> {
        Coefficients::Sparse(self.weights.indices(), self.weights.data())
            .to_dense(self.weights.dim())
    }

    pub(crate) fn is_finite(&self) -> bool {
        let values = self.weights.data().iter().chain(&self.intercepts);
        values.chain([&self.objective, &self.gap]).all(|value| value.is_finite())
    }

    /// Converts the model to the caller's units and layout.
    fn into_caller_units(mut self, problem: &Problem) -> Self {
        let Units { score_scale, target_offset, objective_scale, .. } = problem.units;
        self.weights.map_inplace(|w| w * score_scale);
        if !self.scores.is_empty() {
            let scores =
                self.scores.iter().map(|z| (z + self.intercepts[0]) * score_scale + target_offset);
            self.scores = problem.dataset.scatter_to_rows(scores, 0.0);
        }
        self.objective *= objective_scale;
        self.loss *= objective_scale;
        self.gap *= objective_scale;
        (self.weights, self.intercepts) = problem
            .dataset
            .split_intercepts(self.weights, self.intercepts[0] * score_scale + target_offset);
        self
    }

    /// Records `feature_count` features as screened, and all samples but the `unscreened`.
    pub(super) fn set_screened_counts(
        &mut self,
        feature_count: usize,
        duals: &[f64],
        unscreened: &[u32],
    ) {
        let zero_count = sum([duals], |[u]| f64::from(u == 0.0)) as usize
            - unscreened.iter().filter(|&&i| duals[i as usize] == 0.0).count();
        self.screened_features = feature_count;
        self.screened_zero = zero_count;
        self.screened_one = duals.len() - unscreened.len() - zero_count;
    }
}

/// The arguments of [`Model::from_iterate`].
pub(super) struct ScalarIterate<'a> {
    pub features: Vec<u32>,
    pub coefs: Vec<f64>,
    pub intercept: f64,
    pub duals: &'a [f64],
    /// `x_i·w` for every sample, if that is known.
    pub scores: Option<&'a [f64]>,
    pub objective: f64,
    pub gap: f64,
}

//! Continuation: the start of a path of decreasing `α` at one `β`, and its intermediate values of
//! `α`.
//!
//! Invariant: an intermediate model is only a warm start for the next, so it may be inexact.

use super::history::{ModelHistory, PathModel};
use crate::duality::CertifiedModel;
use crate::loss::SampleLoss;
use crate::penalty::Regularization;
use crate::problem::{Correlations, Problem};
use crate::settings::{
    FINAL_CONTINUATION_ALPHA_RATIO, MAX_CONTINUATION_RATIO, MAX_IN_PLACE_EPOCHS,
};
use crate::solver::cost::estimate_gram_epochs;
use crate::solver::methods::MethodRunner;
use crate::solver::options::{Options, Screening, Solver};
use crate::solver::proximal_point::ProximalPoint;
use crate::solver::warm_start::WarmStart;

const MAX_CONTINUATION_STEPS: f64 = 20.0;

/// The initial state of a block solver.
pub struct PathStart<'a> {
    pub problem: &'a Problem<'a>,
    /// `α_max` and `β`.
    pub at_alpha_max: Regularization,
    /// The initial model, if it is not the null model at `α_max`.
    pub initial_model: Option<CertifiedModel>,
    /// Whether Newton methods solve a distant first point from the null model, without
    /// continuation.
    pub is_cold: bool,
    /// Whether the first model is at `α = 0`, with no continuation to find its features first.
    pub starts_at_zero_alpha: bool,
}

impl<'a> PathStart<'a> {
    /// For a path whose first point is `first`, in the caller's units.
    pub fn new(
        problem: &'a Problem<'a>,
        first: Regularization,
        start: Option<&WarmStart>,
        options: &Options,
    ) -> Self {
        let first = Regularization { alpha: first.alpha * problem.units.score_scale, ..first };
        let alpha_max = problem.alpha_max(first.beta) * problem.units.score_scale;
        let alpha = if first.alpha > 0.0 {
            first.alpha
        } else {
            FINAL_CONTINUATION_ALPHA_RATIO * alpha_max
        };
        let at = Regularization { alpha, ..first };
        let mut model =
            start.map(|start| start.certify(problem, at)).filter(|model| model.gap.is_finite());
        let is_cold = model.is_none()
            && !list_intermediate_alphas(problem, alpha_max, alpha_max, first.alpha).is_empty()
            && prefers_cold_newton(problem, first, options);
        if is_cold {
            model = Some(CertifiedModel {
                regularization: at,
                ..CertifiedModel::from_null_model(problem, first.beta)
            });
        }
        let starts_at_zero_alpha =
            first.alpha == 0.0 && ProximalPoint::needs_no_continuation(problem);
        let at_alpha_max = Regularization { alpha: alpha_max, ..first };
        Self { problem, at_alpha_max, initial_model: model, is_cold, starts_at_zero_alpha }
    }

    /// The `α` at which continuation starts.
    pub fn get_alpha(&self) -> f64 {
        self.initial_model.as_ref().map_or(self.at_alpha_max, |model| model.regularization).alpha
    }

    pub fn get_correlations(&self) -> &Correlations {
        self.initial_model
            .as_ref()
            .map_or(self.problem.get_null_correlations(), |model| &model.correlations)
    }

    pub fn build_solver(&self, options: &Options) -> ProximalPoint {
        let mut runner =
            MethodRunner::new(options.solver == Solver::DualCoordinateAscent, options.seed);
        if self.is_cold {
            runner.configure_cold_start(self.problem.samples.loss.has_linear_part());
        }
        ProximalPoint::new(self.problem, self.at_alpha_max.alpha, runner)
    }

    pub fn build_history(&self) -> ModelHistory {
        let mut history = ModelHistory::default();
        self.initial_model.iter().for_each(|model| history.push(PathModel::from(model)));
        history
    }
}

/// Whether Newton steps from zero coefficients are faster than a continuation in `α`.
pub fn prefers_cold_newton(problem: &Problem, at: Regularization, options: &Options) -> bool {
    let is_allowed = options.solver == Solver::Auto
        && matches!(options.screening, Screening::Auto | Screening::None)
        && !problem.dataset.is_joint();
    let n = problem.samples.len();
    let p = problem.dataset.n_features();
    let is_smooth_ridge = at.beta == 0.0 && !problem.samples.loss.has_linear_part();
    let has_cheap_gram = p < n && estimate_gram_epochs(problem) < MAX_IN_PLACE_EPOCHS as f64;
    let has_ill_conditioned_dual = || {
        at.is_strongly_convex()
            && problem.dataset.has_ill_conditioned_dual(problem.samples.loss, p, at.alpha)
    };
    is_allowed && (is_smooth_ridge || has_cheap_gram || has_ill_conditioned_dual())
}

/// The steps of a continuation from `current_alpha` to `at`. Only `at` and the result are in the
/// caller's units.
pub fn list_continuation_alphas(
    problem: &Problem,
    alpha_max: f64,
    current_alpha: f64,
    at: Regularization,
) -> Vec<f64> {
    let score_scale = problem.units.score_scale;
    let alphas = list_intermediate_alphas(
        problem,
        alpha_max,
        current_alpha.min(alpha_max),
        at.alpha * score_scale,
    );
    alphas.into_iter().map(|alpha| alpha / score_scale).collect()
}

/// The values of `α` strictly between `from` and `to` that a continuation solves.
fn list_intermediate_alphas(problem: &Problem, alpha_max: f64, from: f64, to: f64) -> Vec<f64> {
    let last_alpha = FINAL_CONTINUATION_ALPHA_RATIO * alpha_max;
    if to > 0.0 {
        list_geometric_steps(from, to)
    } else if ProximalPoint::needs_no_continuation(problem) || from <= last_alpha {
        Vec::new()
    } else {
        [list_geometric_steps(from, last_alpha), vec![last_alpha]].concat()
    }
}

/// A geometric sequence strictly between `from` and `to`. Its ratio exceeds
/// `MAX_CONTINUATION_RATIO` only if that would take more than `MAX_CONTINUATION_STEPS` steps.
fn list_geometric_steps(from: f64, to: f64) -> Vec<f64> {
    let log_ratio = from.ln() - to.ln();
    let step_count = (log_ratio / MAX_CONTINUATION_RATIO.ln()).ceil().min(MAX_CONTINUATION_STEPS);
    (1..step_count as usize)
        .map(|k| (from.ln() - log_ratio * k as f64 / step_count).exp())
        .collect()
}

//! The descent of one subproblem on a working set. Each pass evaluates a trial point from a
//! quasi-Newton or a Newton step, and a backtracking line search accepts or rejects it.
//!
//! The duals are optimal for the scores, so the rows add nothing to the gap. With `V` the
//! correlations and `c_k` the mean curvature in score `k`, the gap is estimated by
//!
//! ```text
//! gap bound = the penalty's term of the gap  +  Σ_k Σ_{free j} V_jk² / (2·c_k·variance_j)
//! ```
//!
//! where the free coordinates are the intercept and the unpenalized features.
//! Invariant: the objective never rises by more than rounding, and a rejected trial costs one pass.
//! The bound is loose at a weak `α`, and is not a certificate.

use super::iterate::{DirectionContext, PrimalIterate};
use super::lbfgs::LbfgsHistory;
use super::newton::{self, NewtonPolicy};
use super::parameter_space::ParameterSpace;
use crate::data::{HessianRequest, Query, Subproblem, Sums};
use crate::duality::scale_to_feasible;
use crate::linalg::line_search::ArmijoTest;
use crate::linalg::vector::{SUM_ERROR, add_scaled, clip, dot, sum};
use crate::matrix::Arithmetic;
use crate::penalty::{Penalty, Regularization};
use crate::problem::ProblemSet;

/// Damping adds a multiple of the typical curvature to the true one, as in Levenberg–Marquardt.
/// These are the limits of that multiple.
const MIN_DAMPING: f64 = 1e-12;
const MAX_DAMPING: f64 = 30.0;
/// The initial damping of a warm start. A cold start has 1.
const WARM_START_DAMPING: f64 = 0.03;
/// The minimum damping with which a descent begins another grid point.
const MIN_RESUMED_DAMPING: f64 = 1e-3;
/// Factor by which the damping falls after a full step.
const DAMPING_DECAY: f64 = 0.09;
/// The line search abandons a direction at this step length.
const MIN_STEP_LENGTH: f64 = 1e-12;
/// After this many passes without progress, a descent has reached the limit of its precision.
const MAX_STALLED_PASSES_F32: usize = 15;
const MAX_STALLED_PASSES_F64: usize = 40;
/// The relative rounding error of an objective in single precision.
const F32_RELATIVE_ERROR: f64 = 1e-6;
/// With `uses_step_estimate`, the gap is estimated as this multiple of the next step's predicted
/// decrease.
const PREDICTION_FACTOR: f64 = 2.0;
/// That estimate is used only after this many passes.
const MIN_PASSES_FOR_STEP_ESTIMATE: usize = 2;
/// It is never below this fraction of the gap bound.
const MIN_GAP_BOUND_FRACTION: f64 = 0.02;
/// A start that already meets the tolerance gets this many passes to take one step.
const MAX_PASSES_FOR_FIRST_STEP: usize = 4;

struct SearchDirection {
    vector: Vec<f64>,
    length: f64,
    /// Whether a coefficient stops at a kink instead of crossing it.
    is_orthant_constrained: bool,
}

/// The model that the current pass evaluates.
#[derive(Default)]
struct Trial {
    point: Vec<f64>,
    newton_request: Option<HessianRequest>,
}

pub struct PrimalDescent {
    pub subproblem: Subproblem,
    pub penalty: Box<dyn Penalty>,
    pub regularization: Regularization,
    /// `None` until the `trial` has been evaluated.
    pub iterate: Option<PrimalIterate>,
    /// The formula at the top of this file.
    pub gap_bound: f64,
    /// The estimated suboptimality of the objective.
    pub estimated_gap: f64,
    trial: Trial,
    direction: Option<SearchDirection>,
    history: LbfgsHistory,
    damping: f64,
    /// The number of passes at this grid point.
    pass_count: usize,
    /// Whether a step has been accepted at this grid point.
    has_stepped: bool,
    /// The number of passes since the objective last decreased or the estimated gap last halved.
    stalled_pass_count: usize,
    /// The estimated gap at that time.
    reference_gap: f64,
}

impl PrimalDescent {
    pub fn new(
        problems: &ProblemSet,
        space: &ParameterSpace,
        start: &Query,
        regularization: Regularization,
    ) -> Self {
        let is_cold = start.coefs.iter().all(|&w| w == 0.0);
        let penalty = problems.build_penalty_on(start.subproblem.subset, &space.features);
        let unprojected = space.extract_point(start);
        let mut point = unprojected.clone();
        penalty.project_onto_bounds(&unprojected, &mut point);
        Self {
            subproblem: start.subproblem,
            penalty,
            regularization,
            iterate: None,
            gap_bound: f64::INFINITY,
            estimated_gap: f64::INFINITY,
            trial: Trial { point, newton_request: None },
            direction: None,
            history: LbfgsHistory::default(),
            damping: if is_cold { 1.0 } else { WARM_START_DAMPING },
            pass_count: 0,
            has_stepped: false,
            stalled_pass_count: 0,
            reference_gap: f64::INFINITY,
        }
    }

    /// The last accepted model, or else the start.
    pub fn get_point(&self) -> &[f64] {
        self.iterate.as_ref().map_or(&self.trial.point, |iterate| &iterate.point)
    }

    /// Begins another grid point. The sums do not depend on the penalty, so this takes no pass.
    pub fn begin_point(&mut self, regularization: Regularization, space: &ParameterSpace) {
        self.history.add_ridge(
            regularization.alpha - self.regularization.alpha,
            &self.penalty.get_scales().l2,
        );
        self.regularization = regularization;
        self.direction = None;
        self.pass_count = 0;
        self.has_stepped = false;
        self.damping = self.damping.max(MIN_RESUMED_DAMPING);
        self.reference_gap = f64::INFINITY;
        if let Some(PrimalIterate { point, correlations, sums, newton_request, .. }) =
            self.iterate.take()
        {
            let objective = sums.loss + self.penalty.compute_value(regularization, &point);
            self.set_iterate(Trial { point, newton_request }, correlations, sums, objective, space);
        }
    }

    /// Makes the next pass evaluate the current model again.
    pub fn discard_sums(&mut self) {
        if let Some(PrimalIterate { point, .. }) = self.iterate.take() {
            self.trial = Trial { point, newton_request: None };
        }
        self.direction = None;
        self.stalled_pass_count = 0;
        self.reference_gap = f64::INFINITY;
    }

    /// Whether rounding in this `arithmetic` prevents further progress.
    pub fn is_stalled(&self, arithmetic: Arithmetic) -> bool {
        let limit = match arithmetic {
            Arithmetic::Fast => MAX_STALLED_PASSES_F32,
            Arithmetic::Exact => MAX_STALLED_PASSES_F64,
        };
        self.stalled_pass_count > limit
    }

    /// Whether the model is still a start from another point. That can meet a loose tolerance with
    /// small coefficients that the L1 term should remove, and which would change its predictions.
    pub fn has_stale_support(&self) -> bool {
        self.regularization.beta > 0.0
            && !self.has_stepped
            && self.pass_count < MAX_PASSES_FOR_FIRST_STEP
    }

    pub fn get_method_name(&self) -> &'static str {
        let has_hessian =
            self.iterate.as_ref().is_some_and(|iterate| iterate.newton_request.is_some());
        if has_hessian { "newton_gram" } else { "quasi_newton" }
    }

    fn build_context<'a>(
        &'a self,
        problems: &ProblemSet,
        space: &'a ParameterSpace,
    ) -> Option<DirectionContext<'a>> {
        let damping = self.damping * problems.estimate_mean_curvature(self.subproblem);
        let iterate = self.iterate.as_ref()?;
        Some(DirectionContext {
            space,
            penalty: &*self.penalty,
            regularization: self.regularization,
            iterate,
            damping,
        })
    }

    /// Finds the next direction, unless a line search is under way or no point has been evaluated.
    fn update_direction(&mut self, problems: &ProblemSet, space: &ParameterSpace) {
        let Some(context) =
            self.build_context(problems, space).filter(|_| self.direction.is_none())
        else {
            return;
        };
        let newton_direction = newton::compute_direction(context);
        let is_orthant_constrained = newton_direction.is_none();
        let vector = newton_direction.unwrap_or_else(|| self.history.compute_direction(context));
        self.direction = Some(SearchDirection { vector, length: 1.0, is_orthant_constrained });
    }

    /// Lowers the estimated gap towards the predicted decrease of the next step. That is not a
    /// bound, but is accurate enough to rank models.
    pub fn estimate_gap_from_step(&mut self, problems: &ProblemSet, space: &ParameterSpace) {
        self.update_direction(problems, space);
        let (Some(direction), Some(iterate)) = (&self.direction, &self.iterate) else { return };
        if self.pass_count >= MIN_PASSES_FOR_STEP_ESTIMATE && direction.length == 1.0 {
            let predicted_decrease = 0.5 * dot(&iterate.steepest_descent, &direction.vector).abs();
            let estimate = (PREDICTION_FACTOR * predicted_decrease)
                .max(MIN_GAP_BOUND_FRACTION * self.gap_bound);
            self.estimated_gap = self.estimated_gap.min(estimate);
        }
    }

    /// The query of the next pass.
    pub fn propose_trial(
        &mut self,
        problems: &ProblemSet,
        space: &ParameterSpace,
        policy: NewtonPolicy,
    ) -> Query {
        self.update_direction(problems, space);
        if let (Some(context), Some(direction)) =
            (self.build_context(problems, space), &self.direction)
        {
            let iterate = context.iterate;
            let mut point = iterate.point.clone();
            add_scaled(&mut point, direction.length, &direction.vector);
            if direction.is_orthant_constrained {
                self.penalty.project_onto_orthant(
                    self.regularization,
                    &iterate.point,
                    &iterate.steepest_descent,
                    &mut point,
                );
            }
            self.penalty.project_onto_bounds(&iterate.point, &mut point);
            let newton_request =
                newton::request_hessian(problems, context, &point, self.pass_count, policy);
            self.trial = Trial { point, newton_request };
        }
        Query {
            hessian_request: self.trial.newton_request.clone(),
            ..space.build_point_query(self.subproblem, &self.trial.point)
        }
    }

    /// Accepts or rejects the proposed model, given the sums of its pass.
    pub fn accept_or_reject_trial(
        &mut self,
        mut sums: Sums,
        space: &ParameterSpace,
        arithmetic: Arithmetic,
    ) {
        let correlations = space.take_correlations(&mut sums);
        let trial = std::mem::take(&mut self.trial);
        let objective = sums.loss + self.penalty.compute_value(self.regularization, &trial.point);
        self.pass_count += 1;
        self.stalled_pass_count += 1;
        if let (Some(from), Some(mut direction)) = (&self.iterate, self.direction.take()) {
            let mut armijo = self.build_armijo_test(
                from,
                &trial.point,
                objective,
                &sums,
                direction.is_orthant_constrained,
                space,
            );
            if arithmetic == Arithmetic::Fast
                && armijo.actual_change.abs() <= F32_RELATIVE_ERROR * from.objective
            {
                // The difference of two losses is mostly rounding here, so integrate the gradient
                // along the step instead, by the trapezium rule.
                let by_coef = [&trial.point[..], &from.point, &correlations, &from.correlations];
                let loss_change =
                    sum(by_coef, |[to, from, new, old]| 0.5 * (from - to) * (new + old));
                armijo.actual_change += loss_change - (sums.loss - from.sums.loss);
            } else if armijo.has_decreased() {
                self.stalled_pass_count = 0;
            }
            if !armijo.is_accepted() {
                direction.length *= armijo.compute_backtracking_factor();
                return self.backtrack(direction);
            }
            self.has_stepped = true;
            // Levenberg and Marquardt: a step that needed backtracking was not damped enough.
            let factor =
                if direction.length == 1.0 { DAMPING_DECAY } else { direction.length.recip() };
            // Where classes separate, their curvature falls far below its typical value.
            let curvature_fraction = match self.subproblem.n_scores {
                1 => 1.0,
                _ => clip(sum([&sums.curvatures], |[c]| c), MIN_DAMPING, 1.0),
            };
            self.damping =
                clip(factor * self.damping, curvature_fraction * MIN_DAMPING, MAX_DAMPING);
            self.history.push_pair(
                &*self.penalty,
                self.regularization,
                from,
                &trial.point,
                &correlations,
            );
        }
        self.set_iterate(trial, correlations, sums, objective, space);
    }

    /// The predicted and the actual change in the objective, between an iterate and a trial.
    fn build_armijo_test(
        &self,
        from: &PrimalIterate,
        to: &[f64],
        objective: f64,
        sums: &Sums,
        is_orthant_constrained: bool,
        space: &ParameterSpace,
    ) -> ArmijoTest {
        let actual_change = objective - from.objective;
        let compute_linear_change =
            |slopes: &[f64]| sum([to, &from.point, slopes], |[to, from, v]| (from - to) * v);
        let predicted_change = match is_orthant_constrained {
            true => compute_linear_change(&from.steepest_descent),
            false => {
                compute_linear_change(&from.correlations) + actual_change
                    - (sums.loss - from.sums.loss)
            }
        };
        let intercepts =
            from.point.chunks(space.get_stride()).map(|point| point[space.get_stride() - 1].abs());
        let rounding_error =
            SUM_ERROR * (from.objective + from.sums.dual_abs_sum * intercepts.fold(0.0, f64::max));
        ArmijoTest { predicted_change, actual_change, rounding_error }
    }

    /// Keeps the shortened direction for the next pass or, if it is too short, discards all the
    /// curvature information.
    fn backtrack(&mut self, direction: SearchDirection) {
        if direction.length > MIN_STEP_LENGTH {
            self.direction = Some(direction);
            return;
        }
        self.history = LbfgsHistory::default();
        self.damping = 1.0;
        self.iterate.iter_mut().for_each(|iterate| iterate.newton_request = None);
    }

    /// Makes an evaluated trial the current iterate, and updates the gap estimates.
    fn set_iterate(
        &mut self,
        trial: Trial,
        correlations: Vec<f64>,
        sums: Sums,
        objective: f64,
        space: &ParameterSpace,
    ) {
        let Trial { point, newton_request } = trial;
        let steepest_descent =
            self.penalty.compute_steepest_descent(self.regularization, &point, &correlations);
        let iterate = PrimalIterate {
            point,
            correlations,
            steepest_descent,
            objective,
            sums,
            newton_request,
        };
        self.gap_bound = compute_gap_bound(&*self.penalty, self.regularization, &iterate, space);
        // The objective is the gap for duals of 0.
        self.estimated_gap = self.gap_bound.min(objective);
        if self.estimated_gap < 0.5 * self.reference_gap {
            self.stalled_pass_count = 0;
        }
        if self.stalled_pass_count == 0 {
            self.reference_gap = self.estimated_gap;
        }
        self.iterate = Some(iterate);
    }
}

/// The formula at the top of this file. At `α = 0` the duals are scaled down to be feasible, which
/// adds a fraction of the loss.
pub fn compute_gap_bound(
    penalty: &dyn Penalty,
    regularization: Regularization,
    iterate: &PrimalIterate,
    space: &ParameterSpace,
) -> f64 {
    let mut gap = 0.0;
    for (correlations, curvature) in
        iterate.correlations.chunks(space.get_stride()).zip(&iterate.sums.curvatures)
    {
        for local_index in space.iter_free_indices() {
            let squared = correlations[local_index].powi(2) / space.variances[local_index];
            if squared > (SUM_ERROR * iterate.sums.dual_abs_sum).powi(2) {
                gap += squared / (2.0 * curvature);
            }
        }
    }
    let mut scaled = iterate.correlations.clone();
    let dual_scale = scale_to_feasible(penalty, regularization, &mut scaled);
    gap + (penalty.compute_gap(regularization, &iterate.point, &scaled)
        + (1.0 - dual_scale) * iterate.sums.loss)
}

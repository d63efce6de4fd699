//! The gap of the full problem: an estimate to rank models, or a certificate. The certificate's
//! duals are the optimal ones for the model's scores, [projected](super::dual_projection) and, at
//! `α = 0`, scaled to be feasible.
//!
//! Its gap `G` also gives the Gap Safe rule (Ndiaye, Fercoq, Gramfort and Salmon, JMLR 2017):
//!
//! ```text
//! dual_norm_j + sqrt(2G/γ)·‖x_j‖ < threshold_j    ⇒    w_j = 0 at the optimum
//! ```
//!
//! Invariant: a certificate is summed in double precision over all rows and all features. If the
//! same sums do not show that the duals meet their equality constraints, duals of 0 are used
//! instead.

use super::descent::{PrimalDescent, compute_gap_bound};
use super::dual_projection::{
    SolvedProjection, meets_equality_constraints, solve_projection, solve_projection_iteratively,
};
use super::iterate::PrimalIterate;
use super::parameter_space::ParameterSpace;
use super::state::OwlQnState;
use crate::data::{Counts, Data, DualProjection, Duals, Hessian, Query, Sums};
use crate::duality::{Certificate, SampleTerms, scale_to_feasible};
use crate::error::Result;
use crate::linalg::vector::{add_scaled, find_indices};
use crate::matrix::Arithmetic;
use crate::screening::screen_features_by_gap;
use crate::solver::interface::GapReport;

/// The maximum relative residual at which the duals meet their equality constraints.
const FEASIBILITY_TOLERANCE: f64 = 1e-9;
/// Above this relative residual, the projection gets one step of iterative refinement.
const REFINEMENT_TOLERANCE: f64 = 1e-13;

/// The result of a pass over all the features, for one model.
#[derive(Clone, Default)]
pub struct Measurement {
    pub report: GapReport,
    pub loss: f64,
    pub counts: Counts,
    /// If the gap is a certificate, the projection that gives its duals.
    pub projection: Option<DualProjection>,
}

impl OwlQnState<'_> {
    /// Extends each descent's estimate to all the features, which is enough to rank models.
    pub(super) fn estimate_gaps(&mut self, pending: &[usize]) -> Result<Vec<Measurement>> {
        let queries = pending.iter().map(|&k| self.build_query(k, &self.full_space));
        let mut all_sums = match self.reduced_data {
            Some(_) => self.problems.evaluate(queries.collect(), self.arithmetic)?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let mut measurements = Vec::new();
        for &k in pending {
            let full_sums = all_sums.next().inspect(|sums| self.store_sums(k, sums));
            let descent = &self.descents[k];
            let Some(iterate) = &descent.iterate else {
                unreachable!("a pending subproblem has no evaluated iterate")
            };
            let objective = iterate.objective;
            let loss = iterate.sums.loss;
            let mut gap = descent.estimated_gap;
            let penalty = self.problems.build_penalty(descent.subproblem.subset);
            let mut dual_norms = descent.penalty.compute_dual_norms(&iterate.correlations);
            if let Some(mut sums) = full_sums {
                let correlations = self.full_space.take_correlations(&mut sums);
                let point = self.full_space.extract_point(&self.build_query(k, &self.full_space));
                dual_norms = penalty.compute_dual_norms(&correlations);
                let iterate = PrimalIterate {
                    point,
                    correlations,
                    steepest_descent: Vec::new(),
                    objective,
                    sums,
                    newton_request: None,
                };
                let full_gap_bound = compute_gap_bound(
                    &*penalty,
                    descent.regularization,
                    &iterate,
                    &self.full_space,
                );
                gap = (gap + (full_gap_bound - descent.gap_bound).max(0.0)).min(objective);
            }
            let has_violations = self.has_kkt_violations(k, &dual_norms);
            let reduced_gap = descent.estimated_gap;
            let report =
                GapReport { objective, gap, reduced_gap, has_violations, screened: Vec::new() };
            measurements.push(Measurement { report, loss, ..Measurement::default() });
            self.latest_models[k].dual_norms = dual_norms;
        }
        Ok(measurements)
    }

    /// Certifies the gap of each of the `pending` subproblems.
    pub(super) fn certify(&mut self, pending: &[usize]) -> Result<Vec<Measurement>> {
        let mut projections = self.solve_projections(pending)?;
        let all_sums = self.sum_with_refinement(pending, &mut projections)?;
        let mut results = Vec::new();
        for ((&k, solved), projected) in pending.iter().zip(projections).zip(all_sums) {
            results.push(self.scale_duals(k, solved.projection, projected));
        }
        self.sum_scaled_duals(pending, &mut results)?;
        Ok(pending
            .iter()
            .zip(results)
            .map(|(&k, feasible)| self.build_measurement(k, feasible))
            .collect())
    }

    /// The sums for the projected duals. Scores on all the features round differently from those on
    /// a working set, so the `projections` may need one step of iterative refinement.
    fn sum_with_refinement(
        &self,
        pending: &[usize],
        projections: &mut [SolvedProjection],
    ) -> Result<Vec<ProjectedSums>> {
        let all_sums = self.sum_projected_duals(pending, projections)?;
        if all_sums.iter().all(|projected| {
            meets_equality_constraints(
                &self.full_space,
                &projected.correlations,
                &projected.sums,
                REFINEMENT_TOLERANCE,
            )
        }) {
            return Ok(all_sums);
        }
        for (solved, projected) in projections.iter_mut().zip(&all_sums) {
            let correction = solve_projection(
                &self.full_space,
                &solved.system,
                &projected.sums,
                &projected.correlations,
            );
            add_scaled(&mut solved.projection.shifts, 1.0, &correction.shifts);
        }
        self.sum_projected_duals(pending, projections)
    }

    /// Records the dual norms of subproblem `k`, and scales its duals into the domain of the
    /// penalty's conjugate.
    fn scale_duals(
        &mut self,
        k: usize,
        mut projection: DualProjection,
        projected: ProjectedSums,
    ) -> FeasibleDuals {
        let ProjectedSums { sums, mut correlations } = projected;
        let penalty = self.problems.build_penalty(self.descents[k].subproblem.subset);
        let dual_norms = penalty.compute_dual_norms(&correlations);
        let has_violations = self.has_kkt_violations(k, &dual_norms);
        self.latest_models[k].dual_norms = dual_norms;
        // Duals of 0 meet every constraint.
        projection.scale = match meets_equality_constraints(
            &self.full_space,
            &correlations,
            &sums,
            FEASIBILITY_TOLERANCE,
        ) {
            true => {
                scale_to_feasible(&*penalty, self.descents[k].regularization, &mut correlations)
            }
            false => {
                correlations.fill(0.0);
                0.0
            }
        };
        FeasibleDuals { projection, sums, correlations, has_violations }
    }

    /// Takes one pass over all the features, for the projected duals.
    fn sum_projected_duals(
        &self,
        pending: &[usize],
        projections: &[SolvedProjection],
    ) -> Result<Vec<ProjectedSums>> {
        let build_query = |(&k, solved): (&usize, &SolvedProjection)| {
            self.build_projected_query(k, &self.full_space, solved.projection.clone())
        };
        let all_sums = self.problems.evaluate(
            pending.iter().zip(projections).map(build_query).collect(),
            Arithmetic::Exact,
        )?;
        let split_correlations = |mut sums: Sums| {
            let correlations = self.full_space.take_correlations(&mut sums);
            ProjectedSums { sums, correlations }
        };
        Ok(all_sums.into_iter().map(split_correlations).collect())
    }

    /// Sums the rows' contribution to the gap again, for the subproblems whose duals were scaled
    /// down.
    fn sum_scaled_duals(&self, pending: &[usize], results: &mut [FeasibleDuals]) -> Result<()> {
        let scaled =
            pending.iter().zip(results).filter(|(_, feasible)| feasible.projection.scale < 1.0);
        let (indices, scaled): (Vec<usize>, Vec<&mut FeasibleDuals>) = scaled.unzip();
        if indices.is_empty() {
            return Ok(());
        }
        let build_query = |(&k, feasible): (&usize, &&mut FeasibleDuals)| {
            self.build_projected_query(k, &self.working_space, feasible.projection.clone())
                .without_correlations()
        };
        let all_sums = self
            .get_working_data()
            .evaluate(indices.iter().zip(&scaled).map(build_query).collect(), Arithmetic::Exact)?;
        scaled.into_iter().zip(all_sums).for_each(|(feasible, sums)| feasible.sums = sums);
        Ok(())
    }

    fn build_measurement(&self, k: usize, feasible: FeasibleDuals) -> Measurement {
        let FeasibleDuals { projection, sums, correlations, has_violations } = feasible;
        let PrimalDescent { subproblem, regularization, .. } = self.descents[k];
        let penalty = self.problems.build_penalty(subproblem.subset);
        let point = self.full_space.extract_point(&self.build_query(k, &self.full_space));
        let samples = SampleTerms { loss: sums.loss, gap: sums.gap };
        let Certificate { objective, gap } =
            Certificate::new(&*penalty, regularization, &point, &correlations, samples);
        let screened = screen_features_by_gap(
            &*penalty,
            regularization,
            &correlations,
            &self.full_space.variances,
            gap / self.problems.get_row_loss(subproblem).get_strong_concavity(),
        );
        let report = GapReport {
            objective,
            gap,
            reduced_gap: self.descents[k].estimated_gap,
            has_violations,
            screened,
        };
        Measurement { report, loss: sums.loss, counts: sums.counts, projection: Some(projection) }
    }

    /// Solves for the dual projection of each of the `pending` subproblems. It takes a pass, unless
    /// the descents have summed the system already.
    fn solve_projections(&self, pending: &[usize]) -> Result<Vec<SolvedProjection>> {
        let Some(request) = self.working_space.build_projection_request() else {
            let identity = |_| SolvedProjection {
                projection: DualProjection::from_scale(1.0),
                system: Hessian::default(),
            };
            return Ok(pending.iter().map(identity).collect());
        };
        let lacks_system = |&k: &usize| {
            self.descents[k]
                .iterate
                .as_ref()
                .is_none_or(|iterate| iterate.sums.projection_system.blocks.is_empty())
        };
        let build_query = |&k: &usize| Query {
            projection_request: Some(request.clone()),
            needs_correlations: !request.features.is_empty(),
            ..self
                .working_space
                .build_point_query(self.descents[k].subproblem, self.descents[k].get_point())
        };
        let queries: Vec<Query> =
            pending.iter().filter(|k| lacks_system(k)).map(build_query).collect();
        let mut new_sums = match queries.is_empty() {
            true => Vec::new().into_iter(),
            false => self.get_working_data().evaluate(queries, Arithmetic::Exact)?.into_iter(),
        };
        let solve_from_sums = |k: usize, sums: &Sums, correlations: &[f64]| {
            let (space, system) = (&self.working_space, &sums.projection_system);
            let subproblem = self.descents[k].subproblem;
            let is_coupled = self.problems.get_row_loss(subproblem).is_shift_invariant();
            let sum_projected = |projection| {
                let query = self.build_projected_query(k, space, projection);
                let mut sums = self
                    .get_working_data()
                    .evaluate(vec![query], Arithmetic::Exact)?
                    .swap_remove(0);
                let correlations = space.take_correlations(&mut sums);
                Ok((sums, correlations))
            };
            let projection = match is_coupled && request.is_too_large_to_couple(subproblem.n_scores)
            {
                true => solve_projection_iteratively(space, system, sum_projected)?,
                false => solve_projection(space, system, sums, correlations),
            };
            Ok(SolvedProjection { projection, system: system.clone() })
        };
        let solve = |&k: &usize| match &self.descents[k].iterate {
            Some(iterate) if !lacks_system(&k) => {
                solve_from_sums(k, &iterate.sums, &iterate.correlations)
            }
            _ => {
                let mut sums = new_sums.next().unwrap_or_default();
                let correlations = self.working_space.take_correlations(&mut sums);
                solve_from_sums(k, &sums, &correlations)
            }
        };
        pending.iter().map(solve).collect()
    }

    /// A query on `space` for the projected duals of subproblem `k`. The projection acts on the
    /// unpenalized features of `space`.
    pub(super) fn build_projected_query(
        &self,
        k: usize,
        space: &ParameterSpace,
        projection: DualProjection,
    ) -> Query {
        let features =
            if projection.shifts.is_empty() { Vec::new() } else { space.unpenalized.clone() };
        Query {
            duals: Duals::Projected(DualProjection { features, ..projection }),
            ..self.build_query(k, space)
        }
    }

    /// Whether the `dual_norms` of all the features show a KKT violation outside the working set.
    fn has_kkt_violations(&self, k: usize, dual_norms: &[f64]) -> bool {
        let PrimalDescent { subproblem, regularization, .. } = self.descents[k];
        let l1 = &self.problems.get_penalty_scales(subproblem.subset).l1;
        let violating = find_indices([l1, dual_norms], move |[l1, dual_norm]| {
            regularization.exceeds_threshold(dual_norm, l1)
        });
        self.reduced_data.is_some()
            && violating.iter().any(|j| self.working_space.features.binary_search(j).is_err())
    }
}

/// The sums of a pass over all the features, with the correlations in the full parameter space.
struct ProjectedSums {
    sums: Sums,
    correlations: Vec<f64>,
}

/// Feasible duals, with their sums and their correlations on all the columns.
struct FeasibleDuals {
    projection: DualProjection,
    sums: Sums,
    correlations: Vec<f64>,
    has_violations: bool,
}

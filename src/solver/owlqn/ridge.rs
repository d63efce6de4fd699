//! Faster methods at `β = 0`, for wide data in memory: solving in the span of the rows, and dual
//! coordinate ascent.
//!
//! Invariant: they only improve the starts. The descents then evaluate those, and continue if
//! necessary.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::dual_ascent::DualAscent;
use super::row_space::RowSpace;
use super::state::{DescentTarget, OwlQnState};
use crate::duality::Tolerance;
use crate::error::Result;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::problem::{LocalData, ProblemSet, RowSpan};
use crate::settings::MAX_POLISHING_ITERATIONS;
use crate::solver::criteria::StoppingCriteria;
use crate::solver::warm_start::WarmStart;
use crate::trace;

/// The ascent aims for this fraction of the tolerance. The descent evaluates its model with the
/// optimal duals for the scores, whose gap is larger than that of the ascent's own.
const ASCENT_TARGET_FRACTION: f64 = 0.1;
/// The same for the descent in the span, since the true gap is a little above its estimate.
const SPAN_TARGET_FRACTION: f64 = 0.5;

/// Computed on first use, and shared by the solvers of a batch.
#[derive(Default)]
pub struct RowSpaceCache(OnceLock<Option<RowSpace>>);

pub struct RidgeSolver<'a> {
    row_space: &'a RowSpaceCache,
    /// For each subproblem, once the ascent has been tried.
    ascents: Vec<Option<DualAscent>>,
}

impl<'a> RidgeSolver<'a> {
    pub fn new(row_space: &'a RowSpaceCache, subproblem_count: usize) -> Self {
        Self { row_space, ascents: vec![None; subproblem_count] }
    }

    /// The duals of the ascent for subproblem `index`, or an empty slice.
    pub fn get_duals(&self, index: usize) -> &[f64] {
        self.ascents[index].as_ref().map_or(&[], DualAscent::get_duals)
    }

    /// Moves the latest models of `state` near their optimum, if either method is applicable.
    pub fn improve(&mut self, state: &mut OwlQnState, criteria: StoppingCriteria) -> Result<()> {
        let problems = state.problems;
        let first = state.subproblems[0];
        match problems.as_local().filter(|_| !problems.objective.penalty.has_constraints()) {
            Some(local) if RowSpan::is_applicable(local.dataset(), first.n_scores) => {
                self.solve_in_row_space(state, &local, criteria)
            }
            Some(local) if DualAscent::is_applicable(problems, &local, first) => {
                self.solve_dual(state, &local, criteria)
            }
            _ => Ok(()),
        }
    }

    fn solve_dual(
        &mut self,
        state: &mut OwlQnState,
        local: &LocalData,
        criteria: StoppingCriteria,
    ) -> Result<()> {
        let OwlQnState { problems, at, .. } = *state;
        let (row_count, width) = local.dataset().matrix.shape();
        let score_count = state.subproblems[0].n_scores;
        let _reserved = reserve_memory(size_of_vectors(
            state.latest_models.len() * (score_count + 4),
            row_count + 2 * width,
        ))?;
        let tolerance = Tolerance {
            absolute_gap: ASCENT_TARGET_FRACTION * criteria.tol,
            relative_gap: ASCENT_TARGET_FRACTION * criteria.objective_fraction,
        };
        let run_ascent = |ascent: &mut Option<DualAscent>, start: &WarmStart, subproblem| {
            // A ridge model with no duals is one that the ascent failed to find.
            let has_failed_before =
                start.duals.is_empty() && start.at.is_some_and(|last| last.beta == 0.0);
            if ascent.is_none() && !has_failed_before {
                *ascent = Some(match start.duals.is_empty() {
                    true => DualAscent::new(problems, local, subproblem),
                    false => DualAscent::resume(problems, local, subproblem, start),
                });
            }
            match ascent.as_mut().filter(|ascent| !ascent.has_failed) {
                Some(ascent) => ascent.solve(
                    problems,
                    local,
                    at.alpha,
                    tolerance,
                    criteria.max_iterations,
                    criteria.monitor,
                ),
                None => Ok(None),
            }
        };
        let inputs = self.ascents.par_iter_mut().zip(&state.latest_models).zip(&state.subproblems);
        let results: Vec<_> = inputs
            .map(|((ascent, start), &subproblem)| {
                trace::count_reads(|| run_ascent(ascent, start, subproblem))
            })
            .collect();
        for (latest, (result, entries_read)) in state.latest_models.iter_mut().zip(results) {
            trace::record_reads(entries_read);
            if let Some(model) = result? {
                *latest = model;
                state.descents.clear();
            }
        }
        Ok(())
    }

    fn solve_in_row_space(
        &self,
        state: &mut OwlQnState,
        local: &LocalData,
        criteria: StoppingCriteria,
    ) -> Result<()> {
        let OwlQnState { problems, at, .. } = *state;
        let dataset = local.dataset();
        if self.row_space.0.get().is_none() {
            // This work is attributed to no model, since which one requests it first depends on the
            // threads.
            let (row_space, _) =
                trace::count_reads(|| RowSpace::new(dataset, problems.statistics()));
            drop(self.row_space.0.set(row_space?));
        }
        let Some(Some(row_space)) = self.row_space.0.get() else { return Ok(()) };
        let data = local.with_matrix(row_space.span.matrix.borrow_with_pairs(None));
        let projected_problems =
            ProblemSet::new_external(problems.objective, &data, &row_space.statistics);
        let project =
            |(&subproblem, start)| Some(row_space.project(dataset, problems, subproblem, start));
        let starts: Vec<_> =
            state.subproblems.iter().zip(&state.latest_models).map(project).collect();
        let mut projected = OwlQnState::new(&projected_problems, &state.subproblems, &starts, at);
        projected.load_features(None)?;
        // The second descent meets the tolerance that is relative to the objective, once that is
        // known.
        for max_iterations in
            [criteria.max_iterations, criteria.max_iterations.min(MAX_POLISHING_ITERATIONS)]
        {
            let build_target = |subproblem: usize| {
                let iterate =
                    projected.descents.get(subproblem).and_then(|descent| descent.iterate.as_ref());
                let tol = criteria
                    .get_tolerance()
                    .compute_max_gap(iterate.map_or(f64::INFINITY, |iterate| iterate.objective));
                DescentTarget {
                    subproblem,
                    estimated_gap: SPAN_TARGET_FRACTION * tol,
                    max_iterations,
                }
            };
            let targets: Vec<DescentTarget> = (0..starts.len()).map(build_target).collect();
            projected.run_descents(&targets, usize::MAX, criteria.monitor)?;
        }
        let expand = |(&subproblem, model)| row_space.expand(dataset, problems, subproblem, model);
        state.latest_models =
            state.subproblems.iter().zip(&projected.latest_models).map(expand).collect();
        state.descents.clear();
        Ok(())
    }
}

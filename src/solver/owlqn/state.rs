//! The descents of several subproblems on one working set. They advance together, so that one pass
//! over the rows serves them all.
//!
//! Invariant: a descent that stalls in single precision continues in double.

use std::sync::Arc;

use rayon::prelude::*;

use super::descent::PrimalDescent;
use super::newton::NewtonPolicy;
use super::parameter_space::ParameterSpace;
use crate::data::{Data, Query, Subproblem, Sums};
use crate::error::Result;
use crate::linalg::vector::{dot, gather, list_indices};
use crate::matrix::Arithmetic;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{ProblemSet, Sketch};
use crate::solver::warm_start::WarmStart;

pub struct OwlQnState<'a> {
    pub problems: &'a ProblemSet<'a>,
    pub subproblems: Vec<Subproblem>,
    pub at: Regularization,
    pub arithmetic: Arithmetic,
    pub newton_policy: NewtonPolicy,
    /// Whether a descent may estimate its gap from the predicted decrease of its next step.
    pub uses_step_estimate: bool,
    /// Whether each pass also sums the system that projects the duals.
    pub sums_projection_system: bool,
    /// The model of each subproblem, as of the end of its last descent.
    pub latest_models: Vec<WarmStart>,
    /// The parameter space of all the features.
    pub full_space: ParameterSpace,
    /// The parameter space of the working set.
    pub working_space: ParameterSpace,
    /// A copy of the rows on the working set, unless that has all the features.
    pub reduced_data: Option<Box<dyn Data + 'a>>,
    /// One for each subproblem, or none if they must restart from `latest_models`.
    pub descents: Vec<PrimalDescent>,
}

/// When the descent of one subproblem stops.
#[derive(Clone, Copy)]
pub struct DescentTarget {
    pub subproblem: usize,
    pub estimated_gap: f64,
    pub max_iterations: usize,
}

impl<'a> OwlQnState<'a> {
    /// A subproblem with no start starts from its null model.
    pub fn new(
        problems: &'a ProblemSet<'a>,
        subproblems: &[Subproblem],
        starts: &[Option<WarmStart>],
        at: Regularization,
    ) -> Self {
        let width = problems.n_features();
        let complete_start = |(&subproblem, start): (&Subproblem, &Option<WarmStart>)| {
            let mut start = start.clone().unwrap_or_default();
            if start.intercepts.is_empty() {
                let centers = &problems.statistics().moments.centers;
                let centers = gather(centers, &start.features);
                let null_intercepts =
                    problems.compute_null_intercepts(subproblem).into_iter().enumerate();
                start.intercepts = null_intercepts
                    .map(|(score, b)| b - dot(start.get_coefs(score), &centers))
                    .collect();
            }
            start
        };
        let has_fast_products = problems.statistics().supports_f32_products;
        Self {
            problems,
            subproblems: subproblems.to_vec(),
            at,
            arithmetic: if has_fast_products { Arithmetic::Fast } else { Arithmetic::Exact },
            newton_policy: NewtonPolicy::WhenCheaper,
            uses_step_estimate: false,
            sums_projection_system: false,
            latest_models: subproblems.iter().zip(starts).map(complete_start).collect(),
            full_space: ParameterSpace::new(problems, list_indices(width), None),
            working_space: ParameterSpace::new(problems, list_indices(width), None),
            reduced_data: None,
            descents: Vec::new(),
        }
    }

    pub fn get_working_data(&self) -> &dyn Data {
        self.reduced_data.as_deref().unwrap_or(self.problems)
    }

    /// A query on `space` for the latest model of subproblem `index`.
    pub fn build_query(&self, index: usize, space: &ParameterSpace) -> Query {
        space.build_query(self.subproblems[index], &self.latest_models[index])
    }

    /// Copies the sorted `features`, or else uses all of them.
    pub fn load_features(&mut self, features: Option<&[u32]>) -> Result<()> {
        let problems = self.problems;
        self.descents.clear();
        self.reduced_data = None;
        self.reduced_data =
            features.map(|features| problems.select_columns(features)).transpose()?;
        let features =
            features.map_or_else(|| list_indices(problems.n_features()), <[u32]>::to_vec);
        self.working_space = ParameterSpace::new(problems, features, Some(Sketch::load(problems)?));
        Ok(())
    }

    /// Sums in single precision are discarded, as they cannot be compared with the new ones.
    pub fn use_double_precision(&mut self) {
        if std::mem::replace(&mut self.arithmetic, Arithmetic::Exact) == Arithmetic::Fast {
            self.descents.iter_mut().for_each(PrimalDescent::discard_sums);
        }
    }

    /// Takes up to `max_passes` passes. Returns the iterations for each of `targets`, and whether
    /// any needs more.
    pub fn run_descents(
        &mut self,
        targets: &[DescentTarget],
        max_passes: usize,
        monitor: &Monitor,
    ) -> Result<(Vec<usize>, bool)> {
        if self.descents.is_empty() {
            let start_descent = |index| {
                let space = &self.working_space;
                let mut descent = PrimalDescent::new(
                    self.problems,
                    space,
                    &self.build_query(index, space),
                    self.at,
                );
                if let Some(sums) = &self.latest_models[index].sums {
                    descent.accept_or_reject_trial(
                        sums.select_features(&space.features),
                        space,
                        self.arithmetic,
                    );
                }
                descent
            };
            self.descents = (0..self.latest_models.len()).map(start_descent).collect();
        }
        let mut iterations = vec![0; targets.len()];
        let mut is_unfinished = false;
        for pass_count in 0.. {
            if targets
                .iter()
                .any(|target| self.descents[target.subproblem].is_stalled(Arithmetic::Fast))
            {
                self.use_double_precision();
            }
            let needs_pass = |&k: &usize| {
                let descent = &self.descents[targets[k].subproblem];
                let can_continue = iterations[k] < targets[k].max_iterations
                    && !descent.is_stalled(Arithmetic::Exact);
                let meets_target = descent.estimated_gap <= targets[k].estimated_gap
                    && !(self.uses_step_estimate && descent.has_stale_support());
                (can_continue && !meets_target) || descent.iterate.is_none()
            };
            let active: Vec<usize> = (0..targets.len()).filter(needs_pass).collect();
            is_unfinished = !active.is_empty();
            if !is_unfinished || pass_count == max_passes {
                break;
            }
            self.take_pass(
                &Vec::from_iter(active.iter().map(|&k| targets[k].subproblem)),
                monitor,
            )?;
            active.into_iter().for_each(|k| iterations[k] += 1);
        }
        targets.iter().for_each(|target| self.update_latest(target.subproblem));
        Ok((iterations, is_unfinished))
    }

    /// Whether a model keeps its sums on all the features, which saves its next descent a round. With
    /// bounds, a descent may not start at that very model.
    fn keeps_sums(&self) -> bool {
        self.problems.has_latency() && !self.problems.objective.penalty.has_constraints()
    }

    /// Stores the `sums` of the latest model of subproblem `index`, if it keeps any.
    pub fn store_sums(&mut self, index: usize, sums: &Sums) {
        self.latest_models[index].sums = self.keeps_sums().then(|| Arc::new(sums.clone()));
    }

    /// Stores the model of a descent, with its dual norms on the working set.
    fn update_latest(&mut self, index: usize) {
        let descent = &self.descents[index];
        let Query { coefs, intercepts, .. } =
            self.working_space.build_point_query(descent.subproblem, descent.get_point());
        let mut dual_norms = std::mem::take(&mut self.latest_models[index].dual_norms);
        if let Some(iterate) = descent.iterate.as_ref().filter(|_| !dual_norms.is_empty()) {
            let updated = self
                .working_space
                .features
                .iter()
                .zip(descent.penalty.compute_dual_norms(&iterate.correlations));
            updated.for_each(|(&j, dual_norm)| dual_norms[j as usize] = dual_norm);
        }
        let model = WarmStart::from_dense(&coefs, &self.working_space.features, intercepts);
        self.latest_models[index] = WarmStart { at: Some(self.at), dual_norms, ..model };
        if let Some(iterate) =
            descent.iterate.as_ref().filter(|_| self.reduced_data.is_none() && self.keeps_sums())
        {
            let correlations =
                self.working_space.restore_correlations(&iterate.correlations, &iterate.sums);
            self.latest_models[index].sums =
                Some(Arc::new(Sums { correlations, ..iterate.sums.clone() }));
        }
    }

    /// Each of the `active` subproblems proposes a model, and accepts or rejects it.
    fn take_pass(&mut self, active: &[usize], monitor: &Monitor) -> Result<()> {
        monitor.check_cancelled()?;
        let Self {
            problems,
            arithmetic,
            newton_policy,
            uses_step_estimate,
            sums_projection_system,
            ..
        } = *self;
        let space = &self.working_space;
        let data = self.reduced_data.as_deref().unwrap_or(problems);
        let select_active = |(index, descent)| active.contains(&index).then_some(descent);
        let mut descents: Vec<&mut PrimalDescent> =
            self.descents.iter_mut().enumerate().filter_map(select_active).collect();
        let build_trial_query = |descent: &mut &mut PrimalDescent| Query {
            projection_request: space
                .build_projection_request()
                .filter(|_| sums_projection_system && descent.subproblem.n_scores == 1),
            ..descent.propose_trial(problems, space, newton_policy)
        };
        let sums =
            data.evaluate(descents.par_iter_mut().map(build_trial_query).collect(), arithmetic)?;
        descents.par_iter_mut().zip(sums).for_each(|(descent, sums)| {
            descent.accept_or_reject_trial(sums, space, arithmetic);
            if uses_step_estimate {
                descent.estimate_gap_from_step(problems, space);
            }
        });
        for descent in descents {
            monitor.log(2, || {
                let method = descent.get_method_name();
                let feature_count = space.features.len();
                format!(
                    "  round: solver={method} working_set={feature_count} gap={:.2e}",
                    descent.estimated_gap
                )
            });
        }
        Ok(())
    }
}

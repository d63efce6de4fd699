//! The relaxed fit (Meinshausen, 2007): a refit on the features that a model has selected, at the
//! same `α` and without the L1 term.
//!
//! Invariant: the features of a subset are selected and refitted on its rows only. Every problem of
//! a subset is refitted on the union of the features that they selected.

use std::sync::{Mutex, PoisonError};

use sprs::CsVecI;

use super::batch::{Batch, OutcomeCallback, PathSegment, PointIndex};
use super::select::find_lane_exclusion_reason;
use crate::data::{ALL_ROWS, Data, Subproblem};
use crate::error::{Result, ensure};
use crate::matrix::build_column_map;
use crate::penalty::{ElasticNetSpec, Regularization};
use crate::problem::{Objective, ProblemSet, WeightedSubset};
use crate::schedule::{MemoryEstimate, schedule};
use crate::solver::{AccuracyMode, Options, Outcome};

/// The models of one subset at one grid point.
struct SubsetModels {
    point_index: PointIndex,
    subset: usize,
    /// In the order of the classes.
    subproblems: Vec<(Subproblem, Vec<Outcome>)>,
}

/// Solves every subproblem of `batch` at every point of `segments`, and refits each model if
/// `options.relax` is set.
pub fn run_batch(
    batch: &mut Batch,
    segments: &[PathSegment],
    mode: AccuracyMode,
    on_outcome: OutcomeCallback,
) -> Result<()> {
    match batch.inputs.options.relax {
        true => batch.solve_relaxed(segments, mode, on_outcome),
        false => batch.solve(segments, mode, on_outcome),
    }
}

impl Batch<'_> {
    fn solve_relaxed(
        &mut self,
        segments: &[PathSegment],
        mode: AccuracyMode,
        on_outcome: OutcomeCallback,
    ) -> Result<()> {
        let mode = mode.with_coefs();
        let results = Mutex::new(Vec::new());
        self.solve(segments, mode, &|point_index, subproblem, outcomes| {
            if segments[point_index.segment].points[point_index.point].beta == 0.0 {
                return on_outcome(point_index, subproblem, outcomes);
            }
            results.lock().unwrap_or_else(PoisonError::into_inner).push((
                point_index,
                subproblem,
                outcomes,
            ));
            Ok(())
        })?;
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|(point_index, subproblem, _)| {
            (point_index.segment, point_index.point, subproblem.subset, subproblem.class)
        });
        let mut groups: Vec<SubsetModels> = Vec::new();
        for (point_index, subproblem, outcomes) in results {
            if subproblem.class == 0 {
                groups.push(SubsetModels {
                    point_index,
                    subset: subproblem.subset,
                    subproblems: Vec::new(),
                });
            }
            if let Some(group) = groups.last_mut() {
                group.subproblems.push((subproblem, outcomes));
            }
        }
        let matrix_bytes = self.get_matrix_bytes();
        // Jobs on a cluster run in turn, since its workers hold a copy for each.
        let job_bytes =
            if self.inputs.problems.subsets().is_empty() { usize::MAX } else { 2 * matrix_bytes };
        let relax = |selected: SubsetModels| {
            let alpha =
                segments[selected.point_index.segment].points[selected.point_index.point].alpha;
            self.relax_models(selected, alpha, mode, on_outcome)
        };
        schedule(groups, matrix_bytes, |_, _: MemoryEstimate| Ok(job_bytes), relax).map(drop)
    }

    fn relax_models(
        &self,
        selected: SubsetModels,
        alpha: f64,
        mode: AccuracyMode,
        on_outcome: OutcomeCallback,
    ) -> Result<()> {
        let SubsetModels { point_index, subset, mut subproblems } = selected;
        let problems = self.inputs.problems;
        let penalty = match problems.subsets().get(subset) {
            Some(local) => &local.dataset.get_base().penalty,
            None => problems.get_penalty_scales(subset),
        };
        let n_features = penalty.n_features();
        let outcomes = subproblems.iter().flat_map(|(_, outcomes)| outcomes);
        let indices = outcomes.flat_map(|outcome| outcome.model.weights.indices());
        let mut features: Vec<u32> = indices.map(|j| j % n_features as u32).collect();
        features.extend(&penalty.unpenalized);
        features.sort_unstable();
        features.dedup();
        if features.len() > penalty.unpenalized.len() {
            ensure!(
                alpha > 0.0,
                "relax=True refits without the L1 term, so it requires alpha above 0, got {alpha}"
            );
            let relaxed = self.fit_ridge(subset, &features, alpha, mode)?;
            let outcomes = subproblems.iter_mut().flat_map(|(_, outcomes)| outcomes);
            for (outcome, Outcome { mut model, .. }) in outcomes.zip(relaxed) {
                model.weights = expand_to_all_features(model.weights, &features, n_features);
                model.gap = model.gap.max(outcome.model.gap);
                model.converged &= outcome.model.converged;
                model.iterations += outcome.model.iterations;
                model.entries_read += outcome.model.entries_read;
                model.solving_time += outcome.model.solving_time;
                model.screening_time += outcome.model.screening_time;
                *outcome = model.into();
            }
        }
        subproblems
            .into_iter()
            .try_for_each(|(subproblem, outcomes)| on_outcome(point_index, subproblem, outcomes))
    }

    /// The ridge models of `subset` on the sorted `features`, in the order of the classes.
    fn fit_ridge(
        &self,
        subset: usize,
        features: &[u32],
        alpha: f64,
        mode: AccuracyMode,
    ) -> Result<Vec<Outcome>> {
        let options = &Options { relax: false, ..self.inputs.options.clone() };
        let segment = [PathSegment {
            warm_start_id: None,
            points: vec![Regularization { alpha, beta: 0.0 }],
        }];
        let fit = |problems: &ProblemSet, subset: usize| {
            let results = Mutex::new(Vec::new());
            let scalar_reason = find_lane_exclusion_reason(problems, &segment[0].points, options);
            let mut batch =
                Batch::new(problems, vec![subset], options, mode, scalar_reason, self.monitor)?;
            batch.solve(&segment, mode, &|_, subproblem, outcomes| {
                results
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push((subproblem.class, outcomes));
                Ok(())
            })?;
            let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
            results.sort_by_key(|(class, _)| *class);
            Ok(results.into_iter().flat_map(|(_, outcomes)| outcomes).collect())
        };
        let problems = self.inputs.problems;
        let penalty = problems.objective.penalty.select_features(features);
        let objective = Objective { penalty: &*penalty, ..problems.objective };
        let Some(&&WeightedSubset { dataset, task, .. }) = problems.subsets().get(subset) else {
            let data = problems.select_columns(features)?;
            let statistics = problems.statistics().select_features(features);
            return fit(&ProblemSet::new_external(objective, &*data, &statistics), subset);
        };
        let base = dataset.get_base();
        let _reserved = base.reserve_for_copy(features)?;
        let matrix = base
            .matrix
            .select_columns(&build_column_map(features, base.n_features()), features.len());
        let dataset = dataset.select_columns(&matrix, features)?;
        // At `β = 0`, only its constraints distinguish a penalty from the elastic net.
        let task =
            task.with_penalty(if penalty.has_constraints() { &*penalty } else { &ElasticNetSpec });
        fit(
            &ProblemSet::new_local(vec![&WeightedSubset::new(&dataset, task, &[])?], self.monitor),
            ALL_ROWS,
        )
    }
}

/// Maps class-major `weights` on `features` to class-major weights on all `n_features`.
fn expand_to_all_features(
    weights: CsVecI<f64, u32>,
    features: &[u32],
    n_features: usize,
) -> CsVecI<f64, u32> {
    let selected_count = features.len();
    let n_scores = weights.dim() / selected_count;
    let (local_indices, coefs) = weights.into_raw_storage();
    let to_full_index = |local_index: u32| {
        (local_index as usize / selected_count * n_features) as u32
            + features[local_index as usize % selected_count]
    };
    CsVecI::new(
        n_scores * n_features,
        local_indices.into_iter().map(to_full_index).collect(),
        coefs,
    )
}

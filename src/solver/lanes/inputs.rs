//! The inputs of a lane solver: those that a batch shares, and its own subproblems.

use std::sync::{Arc, Mutex, PoisonError};

use super::layout::{LaneDatasets, Layout};
use crate::data::{ALL_ROWS, Subproblem};
use crate::error::Result;
use crate::linalg::lanes::Lanes;
use crate::linalg::vector::gather;
use crate::memory::size_of_array;
use crate::penalty::Regularization;
use crate::problem::{Dataset, Problem, WeightedSubset};
use crate::settings::{MAX_IN_PLACE_EPOCHS, MAX_WORKING_SET_WORK_RATIO};
use crate::solver::cost::estimate_gram_epochs;
use crate::solver::options::{AccuracyMode, Options};

/// After the work of this many full epochs, it is faster to solve each subproblem separately.
const DEFAULT_EPOCH_BUDGET: usize = 60;
/// The budget for certified classes if a Gram matrix is expensive, since each class would need as
/// many epochs in a scalar solver.
const CERTIFIED_EPOCH_BUDGET: usize = 300;
/// The maximum number of cached [`LaneDatasets`]. More are needed only if some folds lack a class.
const MAX_CACHE_ENTRIES: usize = 8;

/// The inputs that all the jobs of a batch share.
pub struct LaneInputs {
    pub(super) layout: Layout,
    dataset_cache: Mutex<Vec<CacheEntry>>,
    pub(super) epoch_budget: usize,
    pub(super) has_cheap_gram: bool,
}

/// The weights and scales for one assignment of subsets to lanes.
struct CacheEntry {
    subsets: Vec<usize>,
    datasets: Arc<LaneDatasets>,
}

impl LaneInputs {
    /// The inner error says why single precision cannot hold these `subsets`.
    pub fn new(
        first_problem: &Problem,
        subsets: &[&WeightedSubset],
        options: &Options,
        mode: AccuracyMode,
    ) -> Result<std::result::Result<Self, &'static str>> {
        let datasets: Vec<&Dataset> = subsets.iter().map(|subset| subset.dataset).collect();
        let has_cheap_gram = estimate_gram_epochs(first_problem) < MAX_IN_PLACE_EPOCHS as f64;
        let is_fallback_slow = matches!(mode, AccuracyMode::Certified) && !has_cheap_gram;
        let epoch_budget =
            if is_fallback_slow { CERTIFIED_EPOCH_BUDGET } else { DEFAULT_EPOCH_BUDGET };
        let layout = Layout::new(first_problem, &datasets, options)?;
        Ok(layout.map(|layout| Self {
            layout,
            dataset_cache: Mutex::default(),
            epoch_budget,
            has_cheap_gram,
        }))
    }

    /// Estimates the peak memory of one job at `beta`, including any copy of a working set.
    pub fn estimate_bytes(&self, beta: f64, mode: AccuracyMode) -> usize {
        let copy_bytes = if beta > 0.0 {
            MAX_WORKING_SET_WORK_RATIO * self.layout.matrix.estimate_bytes() as f64
        } else {
            0.0
        };
        self.estimate_vector_bytes(mode) + copy_bytes as usize
    }

    pub(super) fn estimate_vector_bytes(&self, mode: AccuracyMode) -> usize {
        let row_count = self.layout.rows.len();
        let feature_count = self.layout.column_indices.len();
        match mode {
            AccuracyMode::Certified => size_of_array::<Lanes>(20 * row_count + 11 * feature_count),
            AccuracyMode::Ranking { .. } => {
                size_of_array::<Lanes>(11 * row_count + 4 * feature_count)
            }
        }
    }

    pub(super) fn get_or_build_datasets(
        &self,
        subsets: &[&WeightedSubset],
        subproblems: &[Subproblem],
    ) -> Arc<LaneDatasets> {
        let key: Vec<usize> = subproblems.iter().map(|subproblem| subproblem.subset).collect();
        let lock_cache = || self.dataset_cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = lock_cache().iter().find(|cached| cached.subsets == key) {
            return cached.datasets.clone();
        }
        let datasets: Vec<&Dataset> = key.iter().map(|&subset| subsets[subset].dataset).collect();
        let lane_datasets = Arc::new(LaneDatasets::new(&self.layout, &datasets));
        if lock_cache().len() < MAX_CACHE_ENTRIES {
            lock_cache().push(CacheEntry { subsets: key, datasets: lane_datasets.clone() });
        }
        lane_datasets
    }
}

/// The subproblems of one solver, in the order of its lanes.
#[derive(Clone, Copy)]
pub struct LaneJob<'a> {
    pub inputs: &'a LaneInputs,
    pub subsets: &'a [&'a WeightedSubset<'a>],
    pub subproblems: &'a [Subproblem],
    /// For each subproblem, the problem of its class on all the rows.
    pub problems: &'a [&'a Problem<'a>],
    pub options: &'a Options,
    pub mode: AccuracyMode,
}

impl LaneJob<'_> {
    /// For each row of the layout, its target in each lane.
    pub(super) fn build_targets(&self) -> Vec<Lanes> {
        let layout = &self.inputs.layout;
        let full = self.subsets[ALL_ROWS];
        if !full.has_classes() {
            let Problem { dataset, samples, .. } = self.problems[0];
            let by_row = dataset.scatter_to_rows(samples.targets.iter().map(|&y| y as f32), 1.0);
            return gather(&by_row, &layout.rows).into_iter().map(Lanes::splat).collect();
        }
        let mut targets = vec![Lanes::splat(-1.0); layout.rows.len()];
        for (lane, subproblem) in self.subproblems.iter().enumerate() {
            for &row in full.get_class_rows(subproblem.class) {
                targets[layout.row_indices[row as usize] as usize].0[lane] = 1.0;
            }
        }
        targets
    }

    /// Lists an initial working set for a cold start, which has no correlations to select one from.
    pub(super) fn list_likely_features(&self, at: Regularization) -> Vec<u32> {
        let full = self.subsets[ALL_ROWS];
        let mut classes: Vec<_> =
            self.subproblems.iter().map(|subproblem| subproblem.class).zip(self.problems).collect();
        classes.dedup_by_key(|(class, _)| *class);
        classes
            .into_iter()
            .flat_map(|(class, problem)| full.find_candidate_features(class, problem, at))
            .collect()
    }
}

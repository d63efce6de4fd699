//! The fold models from which fits on the full data start.
//!
//! Invariant: no fold starts from these, so none sees its validation rows.

use super::point::GridPointResult;
use crate::data::Subproblem;
use crate::fit::{WarmStarts, compute_penalty_distance};
use crate::penalty::Regularization;
use crate::solver::{Model, WarmStart};

/// The number of points whose models are kept. The selected point is nearly always among them.
const MAX_POINTS: usize = 3;

/// One fold's model of each class, at the points that have the best scores.
#[derive(Default)]
pub struct FoldModelCache {
    /// In order of decreasing score.
    entries: Vec<CacheEntry>,
}

struct CacheEntry {
    regularization: Regularization,
    score: f64,
    models: Vec<Model>,
}

impl FoldModelCache {
    pub fn insert(&mut self, result: &GridPointResult, models: Vec<Model>) {
        if models.is_empty() {
            return;
        }
        let regularization = result.regularization;
        let score = result.mean_score();
        self.entries.retain(|entry| entry.regularization != regularization);
        let index = self.entries.partition_point(|entry| entry.score > score);
        self.entries.insert(index, CacheEntry { regularization, score, models });
        self.entries.truncate(MAX_POINTS);
    }

    /// The starts of `subproblems` of the full data, from the nearest point that has the same kind
    /// of penalty as `at`. Empty if there is none.
    pub fn build_warm_starts(
        &self,
        at: Regularization,
        subproblems: Vec<Subproblem>,
    ) -> WarmStarts {
        let candidates = self
            .entries
            .iter()
            .map(|entry| (compute_penalty_distance(entry.regularization, at), entry));
        let nearest = candidates
            .filter(|(distance, _)| distance.is_finite())
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, entry)) = nearest else { return WarmStarts::new() };
        let build_entry = |subproblem: Subproblem| {
            ((0, subproblem), build_warm_start(&entry.models[subproblem.classes()]))
        };
        subproblems.into_iter().map(build_entry).collect()
    }
}

/// From the model of each score.
fn build_warm_start(models: &[Model]) -> WarmStart {
    let mut features: Vec<u32> =
        models.iter().flat_map(|model| model.weights.indices()).copied().collect();
    features.sort();
    features.dedup();
    let mut coefs = vec![0.0; models.len() * features.len()];
    for (coefs, Model { weights, .. }) in coefs.chunks_mut(features.len().max(1)).zip(models) {
        let mut index = 0;
        for (&feature, &w) in weights.indices().iter().zip(weights.data()) {
            index += features[index..].iter().take_while(|&&other| other < feature).count();
            coefs[index] = w;
        }
    }
    let intercepts = models.iter().map(|model| model.intercepts[0]).collect();
    WarmStart { features, coefs, intercepts, ..WarmStart::default() }
}

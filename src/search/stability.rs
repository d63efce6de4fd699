//! Stability selection (Meinshausen and Bühlmann, 2010) on complementary pairs of subsamples (Shah
//! and Samworth, 2013): how often each feature is among the first `q` on a path down `β`.
//!
//! Invariant: a subsample shares the matrix, and gives half of the groups a weight of 0. It never
//! selects more than `q` features, which the bound on false selections requires.

use std::collections::HashMap;

use super::convergence::Convergence;
use crate::data::ALL_ROWS;
use crate::error::Result;
use crate::fit::{Batch, GridRequest, PathFitter, Unit, resolve_grid};
use crate::loss::SampleLoss;
use crate::memory::{reserve_memory, size_of_array, size_of_vectors};
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{Dataset, DatasetOptions, ProblemSet, WeightedSubset};
use crate::schedule::{MemoryEstimate, schedule};
use crate::solver::{AccuracyMode, Model, Options};

/// `β` decreases by this factor until a model has too many features. The last step is then bisected
/// until the ratio of its ends reaches `BISECTION_STOP_RATIO`.
const BETA_DECAY: f64 = 0.7;
const BISECTION_STOP_RATIO: f64 = 0.97;
/// A path ends at this fraction of the `β` at which it last gained a feature.
const MIN_BETA_FRACTION: f64 = 1e-3;
/// A relative decrease of the objective below this may be rounding error.
const OBJECTIVE_TOLERANCE: f64 = 1e-9;
/// Coefficients are compared after rounding their logarithms to multiples of this.
const TIE_RESOLUTION: f64 = 0.05;

pub struct StabilitySelection<'a> {
    pub dataset_options: DatasetOptions<'a>,
    pub options: Options,
    pub alpha: f64,
    pub n_features: usize,
    pub n_subsamples: usize,
    /// The group index of each row, from 0. All rows of a group are in the same half.
    pub groups: &'a [u32],
    /// The stratum of each group. Groups are sorted by stratum, and assigned to the two halves
    /// alternately.
    pub strata: &'a [u32],
}

/// The result of one subsample.
struct SubsampleResult {
    features: Vec<usize>,
    convergence: Convergence,
}

impl StabilitySelection<'_> {
    /// Counts the subsamples that select each feature. Features with no L1 penalty are not counted.
    pub fn count_selections(
        &self,
        full: &WeightedSubset,
        monitor: &Monitor,
    ) -> Result<(Vec<u32>, Convergence)> {
        let n_columns = full.dataset.get_base().n_features();
        let _reserved = reserve_memory(
            size_of_array::<u32>(n_columns)
                + size_of_vectors(self.n_subsamples, 13 + self.n_features.min(n_columns)),
        )?;
        let problems = ProblemSet::new_local(vec![full], monitor);
        let batch = self.build_batch(&problems, monitor)?;
        let estimate_bytes = |_: &usize, estimate| match estimate {
            MemoryEstimate::UpperBound => batch.estimate_fitter_bytes(1.0, estimate),
            MemoryEstimate::Detailed => {
                batch.estimate_fitter_bytes(BETA_DECAY * full.load_problem(0)?.beta_max(), estimate)
            }
        };
        let matrix_bytes = full.dataset.matrix.estimate_csr_bytes();
        let subsamples = Vec::from_iter(0..self.n_subsamples);
        let mut counts = vec![0; n_columns];
        let mut convergence = Convergence::default();
        for result in schedule(subsamples, matrix_bytes, estimate_bytes, |k| {
            self.fit_subsample(full, k, monitor)
        })? {
            result.features.iter().for_each(|&j| counts[j] += 1);
            convergence.merge(result.convergence);
        }
        Ok((counts, convergence))
    }

    fn build_batch<'b>(
        &'b self,
        problems: &'b ProblemSet<'b>,
        monitor: &'b Monitor,
    ) -> Result<Batch<'b>> {
        let unbatched_reason = Some("each subsample chooses its own points");
        Batch::new(
            problems,
            vec![ALL_ROWS],
            &self.options,
            AccuracyMode::Certified,
            unbatched_reason,
            monitor,
        )
    }

    /// The weights of subsample `k`, which is the complement of subsample `k ^ 1`.
    fn build_weights(&self, full: &Dataset, k: usize) -> Vec<f64> {
        let full = full.get_base();
        let get_group = |row: u32| self.groups[row as usize] as usize;
        let mut is_seen = vec![false; self.strata.len()];
        let mut order: Vec<usize> = full.rows.iter().map(|&row| get_group(row)).collect();
        order.retain(|&group| !std::mem::replace(&mut is_seen[group], true));
        let pair_seed = self.options.seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ (k / 2) as u64;
        fastrand::Rng::with_seed(pair_seed).shuffle(&mut order);
        order.sort_by_key(|&group| self.strata[group]);

        let mut is_in_half = vec![false; self.strata.len()];
        order.into_iter().skip(k % 2).step_by(2).for_each(|group| is_in_half[group] = true);
        let mut weights = vec![0.0; self.groups.len()];
        for (&row, &weight) in full.rows.iter().zip(&full.weights) {
            if is_in_half[get_group(row)] {
                weights[row as usize] = weight;
            }
        }
        weights
    }

    fn fit_subsample(
        &self,
        full: &WeightedSubset,
        k: usize,
        monitor: &Monitor,
    ) -> Result<SubsampleResult> {
        let _reserved =
            monitor.check_cancelled().and(reserve_memory(size_of_vectors(3, self.groups.len())))?;
        let matrix = full.dataset.get_base().matrix.borrow_with_pairs(None);
        let weights = self.build_weights(full.dataset, k);
        let options = DatasetOptions {
            sample_weight: Some(&weights),
            monitor: Some(monitor),
            ..self.dataset_options
        };
        let dataset =
            Dataset::from_targets(&matrix, options, full.task.targets, full.dataset.is_joint())?;
        let subset = WeightedSubset::new(&dataset, full.task, &[])?;
        let problems = ProblemSet::new_local(vec![&subset], monitor);
        let request = GridRequest { alpha_unit: Unit::Absolute, ..GridRequest::at_null_model() };
        let beta_max = resolve_grid(&problems, &request, monitor)?.beta_max;
        self.build_batch(&problems, monitor)?.with_fitters(|fitters| {
            let l1 = &dataset.get_base().penalty.l1;
            let mut path = SubsamplePath {
                fitters,
                monitor,
                l1,
                alpha: self.alpha,
                objective_thresholds: Vec::new(),
                convergence: Convergence::default(),
            };
            let features =
                self.select_features(&mut path, beta_max, full.task.objective.loss.is_smooth())?;
            Ok(SubsampleResult { features, convergence: path.convergence })
        })
    }

    /// The features of the last model on the path that uses at most `n_features`, over all classes.
    ///
    /// A path can jump from no features to dozens, if columns are copies or the loss is not smooth.
    /// The result is then completed with the largest coefficients of the model after the jump.
    fn select_features(
        &self,
        path: &mut SubsamplePath,
        beta_max: f64,
        is_smooth: bool,
    ) -> Result<Vec<usize>> {
        let max_features = self.n_features.min(path.l1.iter().filter(|&&l1| l1 > 0.0).count());
        if !is_smooth && beta_max > 0.0 {
            path.objective_thresholds = path
                .fit_models(beta_max)?
                .iter()
                .map(|null| (1.0 - OBJECTIVE_TOLERANCE) * null.objective)
                .collect();
        }
        let mut upper_beta = beta_max;
        let mut lower_beta = 0.0;
        let mut last_gain_beta = upper_beta;
        let mut selected = Vec::new();
        let mut excess = Vec::new();
        while selected.len() < max_features
            && upper_beta > MIN_BETA_FRACTION * last_gain_beta
            && lower_beta < BISECTION_STOP_RATIO * upper_beta
        {
            let beta = if lower_beta > 0.0 {
                (lower_beta * upper_beta).sqrt()
            } else {
                BETA_DECAY * upper_beta
            };
            let features = path.rank_features(beta)?;
            if features.len() > max_features {
                lower_beta = beta;
                excess = features;
            } else {
                last_gain_beta =
                    if features.len() > selected.len() { beta } else { last_gain_beta };
                upper_beta = beta;
                selected = features;
            }
        }
        excess.retain(|feature| !selected.contains(feature));
        excess.truncate(max_features - selected.len());
        selected.extend(excess);
        Ok(selected)
    }
}

/// One subsample's path for all its problems.
struct SubsamplePath<'a, 'e> {
    fitters: &'a mut [PathFitter<'e>],
    monitor: &'a Monitor,
    l1: &'a [f64],
    alpha: f64,
    /// For each problem, the objective below which a model's coefficients count as selected. Empty
    /// for a smooth loss.
    ///
    /// Where the loss is not smooth, `β_max` is only a bound. The null model stays optimal some way
    /// below it, and a solver finds it there with tiny weights on any features.
    objective_thresholds: Vec<f64>,
    convergence: Convergence,
}

impl SubsamplePath<'_, '_> {
    fn fit_models(&mut self, beta: f64) -> Result<Vec<Model>> {
        let mut models = Vec::new();
        for fitter in self.fitters.iter_mut() {
            for attempt in
                fitter.fit_point(Regularization { alpha: self.alpha, beta }, None, self.monitor)?
            {
                models.extend(attempt.into_outcomes().into_iter().map(|outcome| outcome.model));
            }
        }
        Ok(models)
    }

    /// The penalized features that any class uses at `beta`, from the largest L1 term down.
    fn rank_features(&mut self, beta: f64) -> Result<Vec<usize>> {
        let l1 = self.l1;
        let mut terms: HashMap<usize, f64> = HashMap::new();
        for (k, model) in self.fit_models(beta)?.iter().enumerate() {
            self.convergence.add_model(model);
            if self
                .objective_thresholds
                .get(k)
                .is_some_and(|&threshold| model.objective >= threshold)
            {
                continue;
            }
            for (&index, weight) in model.weights.indices().iter().zip(model.weights.data()) {
                let feature = index as usize % l1.len();
                *terms.entry(feature).or_default() += l1[feature] * weight.abs();
            }
        }
        let mut features: Vec<usize> = terms.keys().copied().filter(|&j| l1[j] > 0.0).collect();
        // Duplicate columns tie up to the solver's error, and every subsample must select the same
        // ones.
        let round_magnitude = |feature: &usize| (terms[feature].ln() / TIE_RESOLUTION).round();
        features.sort_by(|a, b| round_magnitude(b).total_cmp(&round_magnitude(a)).then(a.cmp(b)));
        Ok(features)
    }
}

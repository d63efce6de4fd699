//! The decision threshold of each score that maximizes a classification metric.
//!
//! Invariant: a threshold moves from 0 only for a strict improvement, and then lies halfway between
//! two scores or beyond all of them. Each fold is scored at the thresholds tuned on the other
//! folds, if there are any, so tuning does not inflate its score.

use super::metric::{Average, Metric};
use super::statistics::{ClassCounts, MetricStatistics, sum_counts};
use super::targets::{TargetData, TestTargets};

/// A micro average couples the labels, so their thresholds take this many coordinate sweeps.
const MICRO_SWEEPS: usize = 3;
/// A smaller improvement is rounding error.
const MIN_IMPROVEMENT: f64 = 1e-12;
/// With no signal, a label's F1 is highest if every row is predicted positive. So a multilabel
/// threshold moves only where its precision is this many times the label's prevalence, or at least
/// 0.5.
const MIN_LIFT: f64 = 2.0;

/// The candidate thresholds of one label, with the counts at each.
struct ThresholdCandidates {
    /// The first is 0.
    thresholds: Vec<f64>,
    /// For each threshold in turn: the counts of each fold, followed by their total.
    counts: Vec<ClassCounts>,
}

/// Tunes thresholds on the held-out scores of a binary or multilabel problem.
pub struct ThresholdTuner {
    metric: Metric,
    by_label: Vec<ThresholdCandidates>,
    /// The weight of each fold, followed by their total.
    weights: Vec<f64>,
    is_multilabel: bool,
}

/// A fold's test rows, and their scores for each label.
pub type FoldScores<'a> = (&'a TestTargets, &'a [Vec<f64>]);

impl ThresholdTuner {
    pub fn new(metric: Metric, folds: &[FoldScores]) -> Self {
        let mut weights: Vec<f64> =
            folds.iter().map(|(test, _)| test.weights.iter().sum()).collect();
        weights.push(weights.iter().sum());
        let (first, scores) = folds[0];
        Self {
            metric,
            by_label: (0..scores.len())
                .map(|label| ThresholdCandidates::new(folds, label))
                .collect(),
            weights,
            is_multilabel: matches!(first.targets, TargetData::Multilabel { .. }),
        }
    }

    /// The optimal thresholds for all the folds together.
    pub fn find_thresholds(&self) -> Vec<f64> {
        self.by_label
            .iter()
            .zip(self.find_optimal_indices(None))
            .map(|(candidates, index)| candidates.thresholds[index])
            .collect()
    }

    /// The counts of a fold at the thresholds tuned on the other folds, or on itself if it is the
    /// only fold.
    pub fn compute_fold_counts(&self, fold: usize) -> Vec<ClassCounts> {
        let indices = self.find_optimal_indices((self.weights.len() > 2).then_some(fold));
        let get_label_counts = |(candidates, index): (&ThresholdCandidates, usize)| {
            candidates.counts[index * self.weights.len() + fold]
        };
        let counts: Vec<ClassCounts> =
            self.by_label.iter().zip(indices).map(get_label_counts).collect();
        if self.is_multilabel {
            counts
        } else {
            vec![compute_negative_counts(counts[0], self.weights[fold]), counts[0]]
        }
    }

    /// For each label, the index of its optimal threshold on all folds except `left_out`.
    fn find_optimal_indices(&self, left_out: Option<usize>) -> Vec<usize> {
        let stride = self.weights.len();
        let get_counts = |label: usize, index: usize| {
            let by_fold = &self.by_label[label].counts[index * stride..][..stride];
            let excluded = left_out.map(|fold| by_fold[fold]).unwrap_or_default();
            let total = by_fold[stride - 1];
            ClassCounts {
                true_positives: total.true_positives - excluded.true_positives,
                predicted_positives: total.predicted_positives - excluded.predicted_positives,
                actual_positives: total.actual_positives - excluded.actual_positives,
            }
        };
        let weight = self.weights[stride - 1] - left_out.map_or(0.0, |fold| self.weights[fold]);
        let is_micro = self.is_multilabel
            && matches!(self.metric, Metric::FScore { average: Average::Micro, .. });
        let mut statistics = MetricStatistics {
            weight,
            by_class: vec![ClassCounts::default(); 2],
            ..MetricStatistics::default()
        };
        let mut chosen = vec![0; self.by_label.len()];
        for label in
            (0..chosen.len()).cycle().take(chosen.len() * if is_micro { MICRO_SWEEPS } else { 1 })
        {
            let others = (0..chosen.len()).filter(|&other| is_micro && other != label);
            let other_counts =
                sum_counts(&Vec::from_iter(others.map(|other| get_counts(other, chosen[other]))));
            let mut compute_score = |index: usize| {
                let counts = get_counts(label, index);
                statistics.by_class[0] = if self.is_multilabel {
                    other_counts
                } else {
                    compute_negative_counts(counts, weight)
                };
                statistics.by_class[1] = counts;
                self.metric.compute_score(&mut statistics)
            };
            let mut best_score = compute_score(chosen[label]);
            for index in 0..self.by_label[label].thresholds.len() {
                let score = compute_score(index);
                if score > best_score + MIN_IMPROVEMENT
                    && self.is_admissible(get_counts(label, index), weight)
                {
                    best_score = score;
                    chosen[label] = index;
                }
            }
        }
        chosen
    }

    /// Whether a threshold with these `counts`, among rows of this total `weight`, may be chosen.
    fn is_admissible(&self, counts: ClassCounts, weight: f64) -> bool {
        let is_f1 = matches!(self.metric, Metric::FScore { precision_weight: 0.5, .. });
        let min_precision = (MIN_LIFT * counts.actual_positives / weight).min(0.5);
        !(self.is_multilabel && is_f1)
            || counts.true_positives >= min_precision * counts.predicted_positives
    }
}

/// The counts of the negative class, from those of the positive class and the total `weight`.
fn compute_negative_counts(positives: ClassCounts, weight: f64) -> ClassCounts {
    ClassCounts {
        true_positives: weight
            - positives.actual_positives
            - (positives.predicted_positives - positives.true_positives),
        predicted_positives: weight - positives.predicted_positives,
        actual_positives: weight - positives.actual_positives,
    }
}

#[derive(Clone, Copy)]
struct ScoredRow {
    score: f64,
    fold: u32,
    /// Its index among the fold's test rows.
    index: u32,
}

impl ThresholdCandidates {
    /// The threshold 0, and then those that can be optimal: one above all scores, and one below
    /// each run of positive rows.
    fn new(folds: &[FoldScores], label: usize) -> Self {
        let targets: Vec<Vec<f64>> =
            folds.iter().map(|(test, _)| test.get_score_targets(label)).collect();
        let is_positive = |row: &ScoredRow| targets[row.fold as usize][row.index as usize] > 0.0;
        let predict_positive = |counts: &mut [ClassCounts], row: &ScoredRow| {
            let weight = folds[row.fold as usize].0.weights[row.index as usize];
            for fold in [row.fold as usize, folds.len()] {
                counts[fold].predicted_positives += weight;
                counts[fold].true_positives += f64::from(is_positive(row)) * weight;
            }
        };
        let mut rows = Vec::new();
        for (fold, (_, scores)) in (0..).zip(folds) {
            rows.extend((0..).zip(&scores[label]).map(|(index, &score)| ScoredRow {
                score,
                fold,
                index,
            }));
        }
        // Predicting exactly the positive rows gives each fold's actual positives.
        let mut counts = vec![ClassCounts::default(); folds.len() + 1];
        rows.iter()
            .filter(|row| is_positive(row))
            .for_each(|row| predict_positive(&mut counts, row));
        counts.iter_mut().for_each(|counts| {
            *counts = ClassCounts { actual_positives: counts.true_positives, ..Default::default() }
        });
        let mut result = Self { thresholds: vec![0.0], counts: counts.clone() };
        rows.iter()
            .filter(|row| row.score > 0.0)
            .for_each(|row| predict_positive(&mut result.counts, row));

        // Below the minimum positive score, only the maximum score matters.
        let Some(min_positive_score) =
            rows.iter().filter(|row| is_positive(row)).map(|row| row.score).reduce(f64::min)
        else {
            return result;
        };
        let next_lower_score = rows
            .iter()
            .map(|row| row.score)
            .filter(|&score| score < min_positive_score)
            .reduce(f64::max);
        rows.retain(|row| row.score >= min_positive_score);
        rows.sort_unstable_by(|a, b| b.score.total_cmp(&a.score));
        result.add_threshold(rows[0].score + 1.0, &counts);
        let mut runs = rows.chunk_by(|a, b| a.score == b.score).peekable();
        while let Some(run) = runs.next() {
            run.iter().for_each(|row| predict_positive(&mut counts, row));
            let next = runs.peek();
            if run.iter().any(is_positive) && !next.is_some_and(|next| next.iter().all(is_positive))
            {
                let next_score = next
                    .map(|next| next[0].score)
                    .or(next_lower_score)
                    .unwrap_or(min_positive_score - 2.0);
                result.add_threshold(0.5 * (run[0].score + next_score), &counts);
            }
        }
        result
    }

    fn add_threshold(&mut self, threshold: f64, counts: &[ClassCounts]) {
        self.thresholds.push(threshold);
        self.counts.extend_from_slice(counts);
    }
}

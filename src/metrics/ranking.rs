//! Metrics that depend only on the order of the scores. They sort their input.

use super::statistics::{RankedRow, divide_or_zero};

/// The weights of the positive and of the negative rows that share one score.
struct TieGroup {
    positive: f64,
    negative: f64,
}

/// Each run of equal scores, in descending order.
fn group_ties(rows: &mut [RankedRow]) -> impl Iterator<Item = TieGroup> {
    rows.sort_unstable_by(|a, b| b.score.total_cmp(&a.score));
    rows.chunk_by(|a, b| a.score == b.score).map(|run| {
        let sum_weights =
            |sign: f64| run.iter().map(|row| (sign * row.signed_weight).max(0.0)).sum();
        TieGroup { positive: sum_weights(1.0), negative: sum_weights(-1.0) }
    })
}

pub fn compute_roc_auc(rows: &mut [RankedRow]) -> f64 {
    let mut area = 0.0;
    let mut positives = 0.0;
    let mut negatives = 0.0;
    for TieGroup { positive, negative } in group_ties(rows) {
        area += negative * (positives + 0.5 * positive);
        positives += positive;
        negatives += negative;
    }
    area / (positives * negatives)
}

pub fn compute_average_precision(rows: &mut [RankedRow]) -> f64 {
    let mut area = 0.0;
    let mut positives = 0.0;
    let mut predicted_positives = 0.0;
    for TieGroup { positive, negative } in group_ties(rows) {
        positives += positive;
        predicted_positives += positive + negative;
        area += positive * divide_or_zero(positives, predicted_positives);
    }
    divide_or_zero(area, positives)
}

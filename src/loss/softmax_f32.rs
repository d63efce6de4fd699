//! The [softmax](super::softmax) loss and its duals in single precision. It transposes a tile of rows
//! at a time, so that its loops are vectorized for any number of classes.
//!
//! Invariant: the loss is summed in double precision, and `1 − p_y` from the other classes.

use super::{RowMajorBatch, RowMajorSums};
use crate::linalg::elementary::{exp_f32, ln_1p};
use crate::linalg::vector::{run_vectorized, sum};

const TILE_ROWS: usize = 32;
/// Logit differences are clipped to this value, whose probability is below any rounding error.
const MIN_LOGIT: f32 = -30.0;
/// A row of smaller weight gets duals of 0, since their products would be subnormal and slow.
const MIN_WEIGHT: f64 = 1e-18;

/// A value for each row of a tile.
type Tile = [f32; TILE_ROWS];

#[inline(always)]
fn max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// For each row: the odds of its true class and of all the others, relative to its maximum logit,
/// and how far its true logit is below that.
struct TileOdds {
    true_odds: Tile,
    other_odds: Tile,
    deficits: Tile,
}

/// Replaces the logits of each class by its odds.
#[inline(always)]
fn compute_odds(by_class: &mut [Tile], classes: &[u32; TILE_ROWS]) -> TileOdds {
    let mut max_logits = by_class[0];
    for logits in &by_class[1..] {
        for i in 0..TILE_ROWS {
            max_logits[i] = max(max_logits[i], logits[i]);
        }
    }
    let [mut true_odds, mut other_odds, mut deficits] = [[0.0; TILE_ROWS]; 3];
    for (class, values) in (0..).zip(by_class) {
        for i in 0..TILE_ROWS {
            let logit = values[i] - max_logits[i];
            let odds = exp_f32(max(logit, MIN_LOGIT));
            let is_true = classes[i] == class;
            values[i] = odds;
            true_odds[i] += if is_true { odds } else { 0.0 };
            other_odds[i] += if is_true { 0.0 } else { odds };
            deficits[i] -= if is_true { logit } else { 0.0 };
        }
    }
    TileOdds { true_odds, other_odds, deficits }
}

/// A [`RowMajorKernel`](super::RowMajorKernel).
pub fn replace_scores_by_duals(batch: RowMajorBatch) -> RowMajorSums {
    let RowMajorBatch { scores, stride, intercepts, classes, weights } = batch;
    let mut by_class = vec![[0.0; TILE_ROWS]; intercepts.len()];
    let mut dual_sums = by_class.clone();
    let mut curvatures = by_class.clone();
    // For each row: `1/p_y − 1` relative to the maximum logit, the deficit, and `1 − p_y`.
    let mut by_row: [Vec<f64>; 3] = Default::default();
    let tiles = scores.chunks_mut(TILE_ROWS * stride).zip(classes.chunks(TILE_ROWS));
    for ((scores, classes), weights) in tiles.zip(weights.chunks(TILE_ROWS)) {
        let mut tile_classes = [0; TILE_ROWS];
        tile_classes[..classes.len()].copy_from_slice(classes);
        let mut tile_weights = [0.0; TILE_ROWS];
        for (i, (row, &weight)) in (0..TILE_ROWS).zip(scores.chunks(stride).zip(weights)) {
            tile_weights[i] = if weight < MIN_WEIGHT { 0.0 } else { weight as f32 };
            by_class.iter_mut().zip(row).for_each(|(logits, &z)| logits[i] = z);
        }
        run_vectorized(
            #[inline(always)]
            || {
                for (logits, &b) in by_class.iter_mut().zip(intercepts) {
                    // A row of weight 0 may be an outlier whose score overflows.
                    for i in 0..TILE_ROWS {
                        logits[i] = if tile_weights[i] > 0.0 { logits[i] + b as f32 } else { 0.0 };
                    }
                }
                let TileOdds { true_odds, other_odds, deficits } =
                    compute_odds(&mut by_class, &tile_classes);
                let inverses: Tile = std::array::from_fn(|i| 1.0 / (true_odds[i] + other_odds[i]));
                let sums = dual_sums.iter_mut().zip(&mut curvatures);
                for ((class, values), (dual_sums, curvatures)) in (0..).zip(&mut by_class).zip(sums)
                {
                    let mut duals = *values;
                    for i in 0..TILE_ROWS {
                        let is_true = tile_classes[i] == class;
                        duals[i] = inverses[i] * if is_true { other_odds[i] } else { -duals[i] };
                    }
                    *values = std::array::from_fn(|i| tile_weights[i] * duals[i]);
                    *dual_sums = std::array::from_fn(|i| dual_sums[i] + values[i]);
                    *curvatures = std::array::from_fn(|i| {
                        curvatures[i] + values[i].abs() * max(1.0 - duals[i].abs(), 0.0)
                    });
                }
                let rows = || 0..TILE_ROWS;
                by_row[0].extend(
                    rows().map(|i| f64::from(other_odds[i]) + (f64::from(true_odds[i]) - 1.0)),
                );
                by_row[1].extend(deficits.map(f64::from));
                by_row[2].extend(rows().map(|i| f64::from(other_odds[i] * inverses[i])));
            },
        );
        for (i, row) in (0..TILE_ROWS).zip(scores.chunks_mut(stride)) {
            row.iter_mut().zip(&by_class).for_each(|(u, duals)| *u = duals[i]);
        }
    }
    let [excess_odds, deficits, true_duals] = &by_row;
    let add_rows =
        |tiles: Vec<Tile>| tiles.iter().map(|tile| f64::from(tile.iter().sum::<f32>())).collect();
    RowMajorSums {
        loss: sum(
            [weights, excess_odds, deficits],
            #[inline(always)]
            |[s, odds, deficit]| s * (ln_1p(odds) + deficit),
        ),
        dual_abs_sum: sum([weights, true_duals], |[s, u]| 2.0 * s * u),
        dual_sums: add_rows(dual_sums),
        curvatures: add_rows(curvatures),
    }
}

#[cfg(test)]
mod tests {
    use super::super::softmax::Softmax;
    use super::super::{RowBatch, RowLoss};
    use super::*;

    #[test]
    fn sums_and_duals_match_double_precision() {
        const ROW_COUNT: usize = TILE_ROWS + 5;
        let mut rng = fastrand::Rng::with_seed(0);
        for (class_count, spread) in [(3, 1.0), (11, 10.0), (40, 200.0)] {
            // The last score of each row belongs to another query.
            let stride = class_count + 1;
            let original = Vec::from_iter((0..ROW_COUNT * stride).map(|_| spread * rng.f32()));
            let intercepts = &Vec::from_iter((0..class_count).map(|k| 0.25 * k as f64));
            let classes = &Vec::from_iter((0..ROW_COUNT).map(|_| rng.u32(..class_count as u32)));
            let weights =
                &Vec::from_iter((0..ROW_COUNT).map(|i| (i % 3) as f64 / ROW_COUNT as f64));
            let mut actual = original.clone();
            let sums = replace_scores_by_duals(RowMajorBatch {
                scores: &mut actual,
                stride,
                intercepts,
                classes,
                weights,
            });

            let pairs = || (0..class_count).flat_map(|k| (0..ROW_COUNT).map(move |i| (k, i)));
            let targets = &Vec::from_iter(
                pairs().map(|(k, i)| if classes[i] as usize == k { 1.0 } else { -1.0 }),
            );
            let scores = &Vec::from_iter(
                pairs().map(|(k, i)| f64::from(original[i * stride + k]) + intercepts[k]),
            );
            let mut duals = vec![0.0; scores.len()];
            let loss =
                Softmax.compute_loss_and_duals(RowBatch { targets, scores, weights }, &mut duals);
            assert!((sums.loss - loss).abs() < 1e-6 * loss);
            for ((k, i), u) in pairs().zip(&duals) {
                assert!((f64::from(actual[i * stride + k]) - weights[i] * u).abs() < 1e-6);
                assert_eq!(actual[i * stride + class_count], original[i * stride + class_count]);
            }
            for (k, duals) in duals.chunks(ROW_COUNT).enumerate() {
                let curvature = sum([weights, duals], |[s, u]| s * u.abs() * (1.0 - u.abs()));
                assert!((sums.dual_sums[k] - sum([weights, duals], |[s, u]| s * u)).abs() < 1e-6);
                assert!((sums.curvatures[k] - curvature).abs() < 1e-6);
            }
        }
    }
}

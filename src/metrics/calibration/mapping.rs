//! A fitted map from scores to probabilities.

use crate::linalg::elementary::{exp, ln_1p};
use crate::linalg::vector::{add_scaled, clip, find_max, sum, update};
use crate::loss::SampleLoss;
use crate::loss::logistic::Logistic;
use crate::loss::softmax::MAX_LOGIT;

/// The rows that are converted at a time, so that they stay in the cache.
const ROWS_PER_TILE: usize = 64;
const MIN_EXPONENT: f64 = -700.0;

/// `slope·score + offset` is the logit.
#[derive(Clone, Copy, Debug)]
pub struct AffineMap {
    pub slope: f64,
    pub offset: f64,
}

/// Maps each score to a logit, and the logits to probabilities.
#[derive(Clone)]
pub struct ProbabilityMap {
    /// One for each score, or empty if the scores are the logits.
    pub affine_maps: Vec<AffineMap>,
    /// If false, a sigmoid is applied to each logit, and multiclass results are then normalized.
    pub is_softmax: bool,
}

impl ProbabilityMap {
    pub fn identity(is_softmax: bool) -> Self {
        Self { affine_maps: Vec::new(), is_softmax }
    }

    fn get_affine_map(&self, score_index: usize) -> AffineMap {
        self.affine_maps.get(score_index).copied().unwrap_or(AffineMap { slope: 1.0, offset: 0.0 })
    }

    /// The probability that a label's sigmoid assigns to each of `signs`, which are ±1.
    pub fn compute_label_probabilities(
        &self,
        label: usize,
        scores: &[f64],
        signs: &[f64],
    ) -> Vec<f64> {
        let AffineMap { slope, offset } = self.get_affine_map(label);
        let mut probabilities = scores.to_vec();
        update(&mut probabilities, [signs], move |z, [y]| {
            Logistic.compute_optimal_dual(1.0, -y * (slope * z + offset))
        });
        probabilities
    }

    /// For each class, its probability on each row. Two classes have one score.
    pub fn compute_class_probabilities(&self, scores: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let n_rows = scores[0].len();
        if let [binary_scores] = scores {
            return [-1.0, 1.0]
                .map(|sign| self.compute_label_probabilities(0, binary_scores, &vec![sign; n_rows]))
                .to_vec();
        }
        let mut max_logits = vec![f64::NEG_INFINITY; n_rows];
        for (class, scores) in scores.iter().enumerate().filter(|_| self.is_softmax) {
            let AffineMap { slope, offset } = self.get_affine_map(class);
            update(&mut max_logits, [scores], move |max_logit, [z]| {
                max_logit.max(slope * z + offset)
            });
        }
        let ones = vec![1.0; n_rows];
        let compute_odds = |(class, scores): (usize, &Vec<f64>)| {
            if !self.is_softmax {
                return self.compute_label_probabilities(class, scores, &ones);
            }
            let AffineMap { slope, offset } = self.get_affine_map(class);
            let mut odds = scores.clone();
            update(&mut odds, [&max_logits], move |z, [max_logit]| {
                exp(clip(slope * z + offset - max_logit, -MAX_LOGIT, 0.0))
            });
            odds
        };
        let mut odds: Vec<Vec<f64>> = scores.iter().enumerate().map(compute_odds).collect();
        let mut totals = vec![0.0; n_rows];
        odds.iter().for_each(|class_odds| add_scaled(&mut totals, 1.0, class_odds));
        odds.iter_mut()
            .for_each(|class_odds| update(class_odds, [&totals], |odds, [total]| odds / total));
        odds
    }
}

impl ProbabilityMap {
    /// The probabilities, or their logarithms, of rows with `affine_maps.len()` scores each. Input and
    /// output are in row-major order. One score gives two classes.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub fn compute_row_probabilities(
        &self,
        scores: &[f64],
        is_multilabel: bool,
        is_log: bool,
    ) -> Vec<f64> {
        let score_count = self.affine_maps.len();
        let class_count = score_count.max(2);
        let maps = || self.affine_maps.iter().cycle().take(score_count * ROWS_PER_TILE);
        let slopes = Vec::from_iter(maps().map(|map| map.slope));
        let offsets = Vec::from_iter(maps().map(|map| map.offset));
        let mut output = Vec::with_capacity(scores.len() / score_count * class_count);
        for tile in scores.chunks(slopes.len()) {
            let mut logits = tile.to_vec();
            let maps = [&slopes[..tile.len()], &offsets[..tile.len()]];
            update(&mut logits, maps, |z, [slope, offset]| slope * z + offset);
            if score_count == 1 {
                logits = logits.iter().flat_map(|&z| [-z, z]).collect();
            }
            if !self.is_softmax || score_count == 1 {
                update(&mut logits, [], |z, []| z.min(0.0) - ln_1p(exp_or_zero(-z.abs())));
            }
            if score_count > 1 && !is_multilabel {
                normalize_rows(&mut logits, class_count, is_log);
            } else if !is_log {
                update(&mut logits, [], |z, []| exp_or_zero(z));
            }
            output.extend(logits);
        }
        output
    }
}

/// Replaces each row of `logits` by its softmax, or by the logarithm of that.
fn normalize_rows(logits: &mut [f64], class_count: usize, is_log: bool) {
    for row in logits.chunks_mut(class_count) {
        let max_logit = find_max(row.iter().copied());
        row.iter_mut().for_each(|z| *z -= max_logit);
    }
    let mut odds = logits.to_vec();
    update(&mut odds, [], |z, []| exp_or_zero(z));
    for (row, odds) in logits.chunks_mut(class_count).zip(odds.chunks(class_count)) {
        if is_log {
            // The largest term is 1, and adding it would round the others away.
            let tie_count = row.iter().filter(|&&z| z == 0.0).count() as f64;
            let others: f64 =
                odds.iter().zip(&*row).filter(|(_, z)| **z != 0.0).map(|(p, _)| p).sum();
            let log_total = (others + (tie_count - 1.0)).ln_1p();
            row.iter_mut().for_each(|z| *z -= log_total);
        } else {
            let factor = sum([odds], |[p]| p).recip();
            row.iter_mut().zip(odds).for_each(|(output, p)| *output = factor * p);
        }
    }
}

/// `e^x` for `x ≤ 0`, which is 0 where it would be about to underflow.
#[inline(always)]
fn exp_or_zero(x: f64) -> f64 {
    if x < MIN_EXPONENT { 0.0 } else { exp(x) }
}

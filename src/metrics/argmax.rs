//! A running argmax over the classes, with per-class counts, so that the scores need not be stored.
//!
//! Invariant: the classes may be added in any order, with the same result.

use crate::linalg::vector::sum;

pub struct ArgmaxAccumulator {
    /// Each row's maximum score.
    max_scores: Vec<f64>,
    /// The first class that has that score.
    pub predicted_classes: Vec<u32>,
    /// For each row, whether its margin is below 1 for any class.
    pub has_loss: Vec<bool>,
    /// For each class: the weight of its true positives, and of all its predicted positives.
    pub by_class: Vec<[f64; 2]>,
}

impl ArgmaxAccumulator {
    pub fn new(n_rows: usize, n_classes: usize) -> Self {
        Self {
            max_scores: vec![f64::NEG_INFINITY; n_rows],
            predicted_classes: vec![0; n_rows],
            has_loss: vec![false; n_rows],
            by_class: vec![[0.0; 2]; n_classes],
        }
    }

    /// Adds the `scores` of a class, with its `targets` of ±1. A class that `is_absent` from the
    /// training rows is never predicted.
    pub fn add_class(
        &mut self,
        class: usize,
        scores: &[f64],
        targets: &[f64],
        weights: &[f64],
        is_absent: bool,
    ) {
        self.by_class[class] = [
            sum(
                [scores, targets, weights],
                |[z, y, s]| if (z > 0.0) & (y > 0.0) { s } else { 0.0 },
            ),
            sum([scores, weights], |[z, s]| if z > 0.0 { s } else { 0.0 }),
        ];
        for ((has_loss, z), y) in self.has_loss.iter_mut().zip(scores).zip(targets) {
            *has_loss |= y * z < 1.0;
        }
        if is_absent {
            return;
        }
        let class = class as u32;
        for ((max_score, predicted), &z) in
            self.max_scores.iter_mut().zip(&mut self.predicted_classes).zip(scores)
        {
            let is_new_max = (z > *max_score) | ((z == *max_score) & (class < *predicted));
            // Unconditional stores let this loop be vectorized.
            *max_score = if is_new_max { z } else { *max_score };
            *predicted = if is_new_max { class } else { *predicted };
        }
    }
}

//! Probability calibration on held-out scores: a sigmoid for a binary problem or for each label,
//! and a softmax for a multiclass problem.
//!
//! A weight of 1 counts as one row against the priors, so the caller must scale weights that way.
//! Invariant: no slope is negative, so a probability is non-decreasing in its score.

mod mapping;
mod sigmoid;
mod softmax;
#[cfg(test)]
mod tests;

pub use mapping::{AffineMap, ProbabilityMap};
pub use sigmoid::fit_sigmoids;
pub use softmax::fit_softmax;

/// If the held-out scores show no signal, the logits still get this standard deviation, so that
/// probabilities rank the rows as the scores do.
const MIN_LOGIT_STD_DEV: f64 = 1e-3;
const MAX_NEWTON_ITERATIONS: usize = 100;
const MAX_LINE_SEARCH_TRIALS: i32 = 40;

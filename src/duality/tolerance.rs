//! The stopping criterion on the duality gap:
//!
//! ```text
//! gap ≤ min(absolute_gap, relative_gap · objective)
//! ```
//!
//! The relative term matters when the loss is small: for nearly noiseless targets, a rare class, or
//! separable classes.
//! Invariant: the maximum gap is positive unless `absolute_gap` is 0.

/// The maximum gap is at least this fraction of `absolute_gap`, since a tiny objective may be only
/// rounding error.
const MIN_GAP_RATIO: f64 = 1e-12;

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub absolute_gap: f64,
    pub relative_gap: f64,
}

impl Tolerance {
    pub fn absolute(gap: f64) -> Self {
        Self { absolute_gap: gap, relative_gap: f64::INFINITY }
    }

    /// The gap at which a model with this `objective` needs no more iterations.
    pub fn compute_max_gap(self, objective: f64) -> f64 {
        // Infinity times an objective of 0 is NaN, which `min` ignores.
        (self.relative_gap * objective)
            .min(self.absolute_gap)
            .max(MIN_GAP_RATIO * self.absolute_gap)
    }
}

//! High-variance columns: a few columns whose variance is so far above the rest that they would
//! shorten every dual step, such as a document length beside TF-IDF features.
//!
//! ```text
//! step_i = 1 / (γ + s_i·Σ_j x_ij²/(α·l2_j))
//! ```
//!
//! Dual coordinate descent treats them like the intercept. Each gets a proximal term that
//! multiplies its `l2_j` by a factor, and is recentered on its coefficient after every epoch:
//!
//! ```text
//! (α/2)·l2_j·(factor_j − 1)·(w_j − center_j)²,      factor_j = variance_j / variance_limit
//! ```
//!
//! Invariant: the term and its gradient vanish at a fixed point, so it changes the speed and not
//! the optimum.

use crate::loss::{Loss, SampleLoss};

/// The maximum number of damped columns. Each adds a row and a column to a small dense system.
const MAX_DAMPED_COLUMNS: usize = 32;
/// The fraction of a step's curvature that a column contributes after damping.
const DAMPED_CURVATURE_FRACTION: f64 = 0.05;
/// Damping slows an epoch down, so it must lengthen the steps by at least this factor.
const MIN_STEP_GAIN: f64 = 3.0;
/// A lower bound on `γ`, so that damped coefficients can still change under a barely smooth loss.
const MIN_GAMMA: f64 = 0.05;
/// The minimum number of rows for each damped column.
const MIN_ROWS_PER_COLUMN: usize = 5;

#[derive(Clone, Copy, Debug)]
struct CandidateColumn {
    column: u32,
    variance: f64,
    /// The total variance of all columns with a smaller variance.
    tail_variance: f64,
}

/// The candidates for damping, in order of decreasing variance.
#[derive(Debug, Default)]
pub struct HighVarianceColumns {
    candidates: Vec<CandidateColumn>,
    /// The sum of the variances of all columns.
    total_variance: f64,
}

/// The damping of the high-variance columns at one `α`.
pub struct Damping {
    /// Sorted by column index.
    pub columns: Vec<DampedColumn>,
    /// The variance of each column after damping.
    pub variance_limit: f64,
    /// The mean squared norm of a row after damping.
    pub squared_norm: f64,
}

impl Damping {
    /// Whether `n_rows` active rows are enough to determine the damped columns. With fewer, those
    /// converge very slowly.
    pub fn has_enough_rows(&self, n_rows: usize) -> bool {
        n_rows >= MIN_ROWS_PER_COLUMN * self.columns.len()
    }
}

#[derive(Clone, Copy)]
pub struct DampedColumn {
    pub column: u32,
    /// The factor on its `l2`.
    pub factor: f64,
}

impl HighVarianceColumns {
    /// `variances` has each column's variance divided by its `l2`.
    pub fn new(variances: impl Iterator<Item = f64>) -> Self {
        let candidate =
            |(column, variance)| CandidateColumn { column, variance, tail_variance: 0.0 };
        let mut columns: Vec<CandidateColumn> = (0..).zip(variances).map(candidate).collect();
        let count = MAX_DAMPED_COLUMNS.min(columns.len() / 2);
        let total_variance = columns.iter().map(|column| column.variance).sum();
        if count == 0 {
            return Self { candidates: Vec::new(), total_variance };
        }
        let by_descending_variance =
            |a: &CandidateColumn, b: &CandidateColumn| b.variance.total_cmp(&a.variance);
        columns.select_nth_unstable_by(count, by_descending_variance);
        let mut tail_variance: f64 = columns.drain(count..).map(|column| column.variance).sum();
        columns.shrink_to_fit();
        columns.sort_by(by_descending_variance);
        for candidate in columns.iter_mut().rev() {
            candidate.tail_variance = tail_variance;
            tail_variance += candidate.variance;
        }
        Self { candidates: columns, total_variance }
    }

    /// The sorted indices of all columns that may be damped at some `α`.
    pub fn get_candidate_indices(&self) -> Vec<u32> {
        let mut columns: Vec<u32> =
            self.candidates.iter().map(|candidate| candidate.column).collect();
        columns.sort_unstable();
        columns
    }

    /// The approximate mean squared norm of a row, with each candidate's variance clipped to the
    /// smallest candidate's.
    pub fn estimate_robust_squared_norm(&self) -> Option<f64> {
        let smallest = self.candidates.last()?;
        let clipped = smallest.tail_variance + self.candidates.len() as f64 * smallest.variance;
        (clipped > 0.0).then_some(clipped)
    }

    /// A damping of no columns, with the `variance_limit` and `squared_norm` that one additional
    /// damped column would give.
    pub fn compute_empty_damping(&self, loss: Loss, n_rows: usize, alpha: f64) -> Damping {
        let variance_limit = DAMPED_CURVATURE_FRACTION
            * (compute_loss_curvature(loss, n_rows, alpha) + self.total_variance);
        Damping {
            columns: Vec::new(),
            variance_limit,
            squared_norm: self.total_variance + variance_limit,
        }
    }

    /// The damping that gives the longest steps, or `None` if it gains less than [`MIN_STEP_GAIN`].
    pub fn choose_damping(&self, loss: Loss, n_rows: usize, alpha: f64) -> Option<Damping> {
        let largest = self.candidates.first()?;
        let loss_term = compute_loss_curvature(loss, n_rows, alpha);
        // Both are for damping the candidates up to and including `last`.
        let limit_with = |last: usize| {
            DAMPED_CURVATURE_FRACTION * (loss_term + self.candidates[last].tail_variance)
        };
        let curvature_with = |last: usize| {
            loss_term + self.candidates[last].tail_variance + (last + 1) as f64 * limit_with(last)
        };
        let last = (0..self.candidates.len())
            .filter(|&last| self.candidates[last].variance > limit_with(last))
            .min_by(|&a, &b| curvature_with(a).total_cmp(&curvature_with(b)))?;
        if MIN_STEP_GAIN * curvature_with(last)
            > loss_term + largest.variance + largest.tail_variance
        {
            return None;
        }
        let variance_limit = limit_with(last);
        let damped = |candidate: &CandidateColumn| DampedColumn {
            column: candidate.column,
            factor: candidate.variance / variance_limit,
        };
        let mut columns: Vec<DampedColumn> = self.candidates[..=last].iter().map(damped).collect();
        columns.sort_unstable_by_key(|damped| damped.column);
        Some(Damping { columns, variance_limit, squared_norm: curvature_with(last) - loss_term })
    }
}

/// The loss's term of a step's curvature, in the units of a row's squared norm.
fn compute_loss_curvature(loss: Loss, n_rows: usize, alpha: f64) -> f64 {
    loss.gamma().max(MIN_GAMMA) * n_rows as f64 * alpha
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_damped_columns(variances: &[f64], alpha: f64) -> Vec<u32> {
        let columns = HighVarianceColumns::new(variances.iter().copied());
        let damping = columns.choose_damping(Loss::squared_hinge(), 1000, alpha);
        damping.iter().flat_map(|damping| &damping.columns).map(|damped| damped.column).collect()
    }

    #[test]
    fn only_columns_that_shorten_the_steps_are_damped() {
        let mut variances = vec![0.001; 1000];
        assert!(find_damped_columns(&variances, 1e-4).is_empty());
        variances[700] = 1e4;
        variances[3] = 50.0;
        assert_eq!(find_damped_columns(&variances, 1e-4), [3, 700]);
        // Under a strong penalty the loss's curvature dominates.
        assert!(find_damped_columns(&variances, 1e3).is_empty());
    }
}

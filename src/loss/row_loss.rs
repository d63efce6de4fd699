//! A loss over the `K` scores of a row, evaluated on a batch of rows. With signed duals
//! `u = −∂loss/∂z`, its Hessian in one row's scores is
//!
//! ```text
//! H_kk = curvature(y_k, u_k) of the marginal loss          H_kl = −c_k·c_l,  for the coupling c
//! ```
//!
//! Invariant: every array is score-major: all the rows of one score, then those of the next. The
//! exception is a [`RowMajorBatch`].

use super::Loss;

/// A batch of rows. The targets of a class are 1 on the rows of that class and −1 on the others.
#[derive(Clone, Copy)]
pub struct RowBatch<'a> {
    pub targets: &'a [f64],
    pub scores: &'a [f64],
    /// One for each row.
    pub weights: &'a [f64],
}

impl<'a> RowBatch<'a> {
    /// The rows' targets and scores, for each of the `K` scores.
    pub fn split_by_score(self) -> impl Iterator<Item = (&'a [f64], &'a [f64])> {
        self.targets.chunks(self.weights.len()).zip(self.scores.chunks(self.weights.len()))
    }
}

/// A row's loss and its term of the gap, before a dual step.
pub struct RowEvaluation {
    pub loss: f64,
    pub gap: f64,
}

/// `step(class, scores, q, duals)` moves a row's duals `u` to the `u′` that maximizes
/// `dual_value(u′) − u′·z − q‖u′ − u‖²/2`. It overwrites `scores`.
pub type DualStep = fn(usize, &mut [f64], f64, &mut [f64]) -> RowEvaluation;

/// A batch of rows in single precision.
pub struct RowMajorBatch<'a> {
    /// The scores of a row, without their intercepts, begin at each multiple of `stride`.
    pub scores: &'a mut [f32],
    pub stride: usize,
    pub intercepts: &'a [f64],
    /// One for each row, as are the `weights`.
    pub classes: &'a [u32],
    pub weights: &'a [f64],
}

/// The weighted sums of a [`RowMajorBatch`]. The vectors have an entry for each score.
pub struct RowMajorSums {
    pub loss: f64,
    pub dual_abs_sum: f64,
    pub dual_sums: Vec<f64>,
    pub curvatures: Vec<f64>,
}

/// Replaces each score by its optimal dual, times the weight of its row.
pub type RowMajorKernel = fn(RowMajorBatch) -> RowMajorSums;

pub trait RowLoss: Send + Sync {
    /// The scalar loss that has the same dual bounds, and the same curvature at each dual.
    fn get_marginal_loss(&self) -> Loss;

    /// The `γ` for which the dual objective is `γ`-strongly concave.
    fn get_strong_concavity(&self) -> f64;

    /// Writes the optimal duals for the scores, and returns `Σ s·loss`.
    fn compute_loss_and_duals(&self, batch: RowBatch, duals: &mut [f64]) -> f64;

    /// The batch's contribution to the gap, for feasible duals.
    fn compute_batch_gap(&self, batch: RowBatch, duals: &[f64]) -> f64;

    /// The vector `c` of the Hessian at these optimal duals, or `None` if the scores are not
    /// coupled.
    fn compute_coupling(&self, _targets: &[f64], _duals: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// The dual ascent step on one row, if the loss has one.
    fn get_dual_step(&self) -> Option<DualStep> {
        None
    }

    /// The single-precision form of [`Self::compute_loss_and_duals`], if the loss has one.
    fn get_row_major_kernel(&self) -> Option<RowMajorKernel> {
        None
    }

    /// Whether adding a constant to all the scores of a row leaves its loss unchanged.
    fn is_shift_invariant(&self) -> bool {
        false
    }
}

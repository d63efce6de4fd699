//! The loss and the penalties of one grid point, in lanes.

use super::layout::{LaneDatasets, Layout, MAX_MAGNITUDE};
use crate::linalg::lanes::Lanes;
use crate::loss::SampleLoss;
use crate::loss::in_lanes::LaneLoss;
use crate::matrix::LaneRows;
use crate::penalty::Regularization;
use crate::penalty::in_lanes::LanePenalty;
use crate::problem::Problem;

/// Evaluates `$body` with the CPU's SIMD instructions, and with the constant `$kind` set to the
/// kind of `$point`'s penalty. So a loop is compiled for each kind.
macro_rules! with_penalty_kind {
    ($point:expr, $simd:ident, $kind:ident => $body:expr) => {{
        use $crate::linalg::simd::{Target as _, with_simd};
        use $crate::penalty::in_lanes::{RIDGE, SCALED, UNIFORM};
        with_simd!($simd => match $point.penalty.get_kind() {
            SCALED => {
                const $kind: u8 = SCALED;
                $simd.run(#[inline(always)] || $body)
            }
            UNIFORM => {
                const $kind: u8 = UNIFORM;
                $simd.run(#[inline(always)] || $body)
            }
            _ => {
                const $kind: u8 = RIDGE;
                $simd.run(#[inline(always)] || $body)
            }
        })
    }};
}
pub(super) use with_penalty_kind;

/// The proximal terms of one grid point.
pub struct ProximalTerms {
    /// The penalty's `l1` and `1/l2`, with the terms' weight in `l2`. Empty if all are 1.
    pub scales: Vec<[Lanes; 2]>,
    /// For each column of the layout, the term's fraction of its total L2 weight.
    pub weight_fractions: Vec<f32>,
    /// For each column of the layout, the term's weight divided by the column's `l2`.
    pub weights: Vec<f32>,
    /// The high-variance and the unpenalized columns, sorted.
    pub damped_columns: Vec<u32>,
    /// Their `α·Σ/variance_limit + α·l2`, where `Σ` is their covariance.
    pub curvature: Vec<f64>,
    /// The mean squared norm of a row, once the high-variance columns are damped.
    pub squared_norm: f32,
    pub is_lasso: bool,
}

#[derive(Clone, Copy)]
pub struct LanePoint<'a> {
    pub matrix: &'a LaneRows,
    pub penalty: LanePenalty<'a>,
    pub weights: &'a [Lanes],
    pub targets: &'a [Lanes],
    pub gamma: f32,
    /// The loss's [`smoothing_width`](SampleLoss::smoothing_width).
    pub smoothing_width: f32,
    pub loss: LaneLoss,
    pub inverse_alpha: f32,
    pub has_intercept: bool,
    /// Any proximal terms. `penalty` already includes their weight.
    pub proximal: Option<&'a ProximalTerms>,
}

impl<'a> LanePoint<'a> {
    /// Takes the regularization in the solver's units. Returns `None` if it is outside the range of
    /// single precision, or if the loss has no implementation in lanes.
    pub fn new(
        layout: &'a Layout,
        datasets: &'a LaneDatasets,
        targets: &'a [Lanes],
        problem: &Problem,
        Regularization { alpha, beta }: Regularization,
    ) -> Option<Self> {
        let loss = problem.samples.loss;
        let lane_loss = LaneLoss::new(loss)?;
        ((1.0 / MAX_MAGNITUDE..MAX_MAGNITUDE).contains(&alpha) && beta < MAX_MAGNITUDE).then(|| {
            Self {
                matrix: &layout.matrix,
                penalty: LanePenalty { scales: &datasets.scales, beta: beta as f32 },
                weights: &datasets.weights,
                targets,
                gamma: loss.gamma() as f32,
                smoothing_width: loss.smoothing_width() as f32,
                loss: lane_loss,
                inverse_alpha: alpha.recip() as f32,
                has_intercept: problem.dataset.intercepts.is_shared(),
                proximal: None,
            }
        })
    }

    pub fn get_alpha(&self) -> f64 {
        f64::from(self.inverse_alpha).recip()
    }
}

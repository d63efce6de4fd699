//! The iterate of each lane, and the running statistics that set its step sizes.

use crate::linalg::lanes::Lanes;

pub struct LaneState {
    pub duals: Vec<Lanes>,
    pub correlations: Vec<Lanes>,
    pub intercepts: Lanes,
    /// The rows that are not shrunk in every lane, in order.
    pub active: Vec<u32>,
    /// `Σ s·u`, which is 0 at the optimal intercept.
    pub(super) dual_sum: Lanes,
    pub(super) shifts: Shifts,
    /// The root mean square of the last epoch's steps.
    pub(super) rms_step: Lanes,
    /// The mean `q` over those steps.
    pub(super) mean_squared_norm: Lanes,
    /// The reciprocal of their mean `s`.
    pub(super) inverse_weight: Lanes,
}

impl LaneState {
    /// Creates a state whose duals are all 0. `mean_squared_norm` is that of the rows.
    pub fn new(row_count: usize, width: usize, intercepts: Lanes, mean_squared_norm: f32) -> Self {
        Self {
            duals: vec![Lanes::ZERO; row_count],
            correlations: vec![Lanes::ZERO; width],
            intercepts,
            active: (0..row_count as u32).collect(),
            dual_sum: Lanes::ZERO,
            shifts: Shifts::default(),
            rms_step: Lanes::splat(1.0),
            mean_squared_norm: Lanes::splat(mean_squared_norm),
            inverse_weight: Lanes::splat(row_count as f32),
        }
    }
}

/// The shifts that proximal terms add to the correlations, and the weights of those terms. Both
/// have an entry for each column of the layout, or are empty.
#[derive(Default)]
pub struct Shifts {
    pub values: Vec<Lanes>,
    pub weights: Vec<f32>,
}

impl Shifts {
    /// The columns that have a shift in any lane.
    pub fn iter_shifted_columns(&self) -> impl Iterator<Item = u32> {
        (0..)
            .zip(&self.values)
            .filter(|(_, shift)| shift.get_nonzero_mask() != 0)
            .map(|(column, _)| column)
    }
}

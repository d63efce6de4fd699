//! The columns that epochs read: those near their threshold in any lane, or else all.
//!
//! Invariant: the choice only affects speed, since the gap includes the contribution of every other
//! column: `Σ_j soft_threshold(v_j)²/(2α·l2_j)`.

use super::layout::Layout;
use super::point::{LanePoint, with_penalty_kind};
use super::state::LaneState;
use crate::linalg::lanes::Lanes;
use crate::linalg::simd::{Target, with_simd};
use crate::linalg::vector::gather;
use crate::matrix::LaneRows;
use crate::memory::reserve_memory;
use crate::penalty::Regularization;
use crate::penalty::in_lanes::LanePenalty;
use crate::settings::{LOOP_OVERHEAD, MAX_WORKING_SET_WORK_RATIO};

/// The size of an index and a value, in a vector whose capacity may be twice its length.
const BYTES_PER_ENTRY: usize = 16;
/// The size of a row's padding.
const BYTES_PER_ROW: usize = 80;

/// A subset of the layout's columns. While it is loaded, the state has only their correlations.
pub struct LaneWorkingSet {
    pub columns: Vec<u32>,
    matrix: LaneRows,
    scales: Vec<[Lanes; 2]>,
    /// The correlations of all the layout's columns, as of the last KKT check.
    correlations: Vec<Lanes>,
}

impl LaneWorkingSet {
    /// Copies `columns`, unless that saves too little work. The state's correlations must be on all
    /// the columns.
    pub fn new(
        columns: Vec<u32>,
        state: &mut LaneState,
        layout: &Layout,
        full: LanePoint,
    ) -> Option<Self> {
        if estimate_pass_cost(layout, Some(&columns))
            > MAX_WORKING_SET_WORK_RATIO * estimate_pass_cost(layout, None)
        {
            return None;
        }
        // A working set only saves time, so it is skipped if its memory is unavailable.
        let entry_count: usize = columns.iter().map(|&j| layout.lengths[j as usize] as usize).sum();
        let _reserved =
            reserve_memory(BYTES_PER_ENTRY * entry_count + BYTES_PER_ROW * layout.rows.len())
                .ok()?;
        let selected = gather_with_padding(&state.correlations, &columns);
        Some(Self {
            matrix: full.matrix.select_columns(&columns),
            scales: gather_with_padding(full.penalty.scales, &columns),
            correlations: std::mem::replace(&mut state.correlations, selected),
            columns,
        })
    }

    /// Restores the state's correlations on all the columns. No dual may have changed since the
    /// last KKT check.
    pub fn unload(mut self, state: &mut LaneState) {
        // The KKT check omits the shifts of any proximal terms, which the state's correlations
        // include.
        for (local_index, &column) in
            self.columns.iter().enumerate().filter(|_| !state.shifts.values.is_empty())
        {
            self.correlations[column as usize] = state.correlations[local_index];
        }
        state.correlations = self.correlations;
    }

    /// Copies the scales of a new point, which proximal terms may have changed.
    pub fn update_scales(&mut self, full: LanePoint) {
        self.scales = gather_with_padding(full.penalty.scales, &self.columns);
    }

    pub fn correlations(&self) -> &[Lanes] {
        &self.correlations
    }

    pub fn restrict_point<'a>(&'a self, full: LanePoint<'a>) -> LanePoint<'a> {
        let penalty = LanePenalty { scales: &self.scales, ..full.penalty };
        LanePoint { matrix: &self.matrix, penalty, ..full }
    }

    /// The KKT check: updates the correlations of all the columns, and returns the gap contribution
    /// of those outside the working set.
    pub fn compute_excluded_gaps(
        &mut self,
        state: &LaneState,
        layout: &Layout,
        full: LanePoint,
    ) -> Lanes {
        compute_correlations(layout, &state.duals, full.weights, &mut self.correlations);
        let mut included = self.columns.iter().peekable();
        with_penalty_kind!(full, simd, KIND => {
            let mut total = Lanes::ZERO.with_simd(simd);
            for (j, v) in self.correlations.iter().enumerate() {
                let coefficient = full.penalty.compute_coefficient::<KIND, _>(simd, j, v.with_simd(simd));
                if included.next_if(|&&column| column as usize == j).is_none() {
                    total = total + coefficient.coef * coefficient.thresholded;
                }
            }
            (total * (0.5 * full.inverse_alpha)).to_portable()
        })
    }
}

/// The work of a pass over some `columns` of the layout, or over all of them.
pub fn estimate_pass_cost(layout: &Layout, columns: Option<&[u32]>) -> f64 {
    let entry_count: usize = match columns {
        Some(columns) => columns.iter().map(|&j| layout.lengths[j as usize] as usize).sum(),
        None => layout.lengths.iter().map(|&length| length as usize).sum(),
    };
    (entry_count + LOOP_OVERHEAD * layout.rows.len()) as f64
}

/// The entries of some `columns`, followed by those of the padding columns. An empty slice stays
/// empty.
fn gather_with_padding<T: Copy>(by_column: &[T], columns: &[u32]) -> Vec<T> {
    let Some(padding_start) = by_column.len().checked_sub(LaneRows::PADDING_COLUMNS) else {
        return Vec::new();
    };
    let mut selected = gather(by_column, columns);
    selected.extend_from_slice(&by_column[padding_start..]);
    selected
}

/// `correlations = Σ_i s_i·u_i·x_i`.
pub fn compute_correlations(
    layout: &Layout,
    duals: &[Lanes],
    weights: &[Lanes],
    correlations: &mut [Lanes],
) {
    let factors = duals.iter().zip(weights);
    layout.matrix.record_pass(duals.len());
    with_simd!(simd => simd.run(#[inline(always)] || if let Some(columns) = layout.get_transposed() {
        let mut row_factors = vec![Lanes::ZERO; columns.width()];
        row_factors.iter_mut().zip(factors).for_each(|(factor, (&u, &s))| *factor = u * s);
        for (j, v) in correlations.iter_mut().enumerate() {
            *v = columns.sum_row_products(simd, j, &row_factors, #[inline(always)] |_, factor, _| [factor])[0].to_portable();
        }
    } else {
        correlations.fill(Lanes::ZERO);
        for (i, (u, s)) in factors.enumerate() {
            if u.with_simd(simd).get_nonzero_mask() != 0 {
                layout.matrix.add_scaled_row(simd, i, u.with_simd(simd) * s.with_simd(simd), correlations);
            }
        }
    }));
}

/// The columns of `point` whose dual norm is near or past its threshold in some lane.
pub fn find_near_threshold(correlations: &[Lanes], point: LanePoint) -> Vec<u32> {
    let beta =
        Regularization::lasso(f64::from(point.penalty.beta)).with_lowered_threshold().beta as f32;
    let point = LanePoint { penalty: LanePenalty { beta, ..point.penalty }, ..point };
    let mut columns = vec![0; correlations.len()];
    let mut count = 0;
    with_penalty_kind!(point, simd, KIND => {
        for (j, v) in correlations[..correlations.len() - LaneRows::PADDING_COLUMNS].iter().enumerate() {
            columns[count] = j as u32;
            count += usize::from(point.penalty.compute_coefficient::<KIND, _>(simd, j, v.with_simd(simd)).coef.get_nonzero_mask() != 0);
        }
    });
    columns.truncate(count);
    columns
}

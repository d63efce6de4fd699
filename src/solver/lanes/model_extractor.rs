//! Extracts each lane's model from a state, in the caller's units.

use sprs::CsVecI;

use super::layout::Layout;
use super::measurement::LaneMeasurement;
use super::point::{LanePoint, with_penalty_kind};
use super::state::LaneState;
use crate::linalg::lanes::Lanes;
use crate::matrix::LaneRows;
use crate::penalty::Regularization;
use crate::problem::{Problem, Units, WeightedSubset};
use crate::solver::model::{HeldOutSummary, Model, Outcome};
use crate::solver::warm_start::WarmStart;

/// A feature whose coefficient is non-zero in some lane.
struct SupportEntry {
    feature: u32,
    center: f64,
    coef: Lanes,
}

pub struct ModelExtractor<'a> {
    layout: &'a Layout,
    state: &'a LaneState,
    units: Units,
    feature_count: usize,
    /// For each feature, a bit for each lane in which its coefficient is non-zero.
    lane_masks: Vec<u8>,
    /// Sorted by feature. It has only the columns of the layout for which `keeps_coef` holds.
    support: Vec<SupportEntry>,
}

impl<'a> ModelExtractor<'a> {
    /// `columns` are the layout's columns in the working set, if there is one.
    pub fn new(
        layout: &'a Layout,
        state: &'a LaneState,
        point: LanePoint,
        columns: Option<&[u32]>,
        problem: &Problem,
        keeps_coef: impl Fn(usize) -> bool,
    ) -> Self {
        let feature_count = problem.dataset.n_features();
        let mut lane_masks = vec![0u8; feature_count.next_multiple_of(8)];
        let mut support = Vec::new();
        let correlations = &state.correlations[..point.matrix.width() - LaneRows::PADDING_COLUMNS];
        with_penalty_kind!(point, simd, KIND => for (k, v) in correlations.iter().enumerate() {
            let coef = point.penalty.compute_coefficient::<KIND, _>(simd, k, v.with_simd(simd)).coef;
            let column = columns.map_or(k, |columns| columns[k] as usize);
            let feature = layout.features[column];
            lane_masks[feature as usize] = coef.get_nonzero_mask();
            if keeps_coef(column) && coef.get_nonzero_mask() != 0 {
                let center = layout.centers.get(column).copied().unwrap_or(0.0);
                support.push(SupportEntry { feature, center, coef: (coef * point.inverse_alpha).to_portable() });
            }
        });
        support.sort_unstable_by_key(|entry| entry.feature);
        Self { layout, state, units: problem.units, feature_count, lane_masks, support }
    }

    /// One lane's value, in the caller's units of a score.
    fn extract_lane(&self, lanes: &Lanes, lane: usize) -> f64 {
        f64::from(lanes.0[lane]) * self.units.score_scale
    }

    fn extract_coefs(&self, lane: usize) -> CsVecI<f64, u32> {
        let entries =
            self.support.iter().map(|entry| (entry.feature, self.extract_lane(&entry.coef, lane)));
        let (features, coefs) = entries.filter(|&(_, coef)| coef != 0.0).unzip();
        CsVecI::new(self.feature_count, features, coefs)
    }

    /// The intercept for the uncentered columns. It is correct only if `keeps_coef` held for every
    /// centered column.
    fn compute_intercept(&self, lane: usize) -> f64 {
        let compute_shift =
            |entry: &SupportEntry| self.extract_lane(&entry.coef, lane) * entry.center;
        let total_shift: f64 = self.support.iter().map(compute_shift).sum();
        self.extract_lane(&self.state.intercepts, lane) + self.units.target_offset - total_shift
    }

    pub fn build_outcome(
        &self,
        lane: usize,
        subset: &WeightedSubset,
        measurement: &LaneMeasurement,
    ) -> Outcome {
        let get_row_index = |&row: &u32| self.layout.row_indices[row as usize] as usize;
        let get_score = |row: &u32| {
            self.extract_lane(&measurement.scores[get_row_index(row)], lane)
                + self.units.target_offset
        };
        // Packs this lane's bit of eight features into a byte: the multiplication moves them all to
        // the highest byte.
        let pack_bits = |&bytes: &[u8; 8]| {
            let lane_bits = (u64::from_le_bytes(bytes) >> lane) & 0x0101_0101_0101_0101;
            (lane_bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        };
        let summary = HeldOutSummary {
            scores: vec![subset.test_rows.iter().map(get_score).collect()],
            support: self.lane_masks.as_chunks().0.iter().map(pack_bits).collect(),
        };
        let objective = measurement.objectives[lane] * self.units.objective_scale;
        let gap = measurement.gaps[lane] * self.units.objective_scale;
        let loss = measurement.losses[lane] * self.units.objective_scale;
        let model =
            Model::new(self.extract_coefs(lane), self.compute_intercept(lane), objective, gap);
        Outcome { model: Model { loss, ..model }, summary: Some(summary) }
    }

    /// A lane's iterate at `at`, with the duals of the samples of its `subset`.
    pub fn build_warm_start(
        &self,
        lane: usize,
        subset: &WeightedSubset,
        at: Regularization,
    ) -> WarmStart {
        let (features, coefs) = self.extract_coefs(lane).into_raw_storage();
        let get_dual = |&row: &u32| {
            f64::from(self.state.duals[self.layout.row_indices[row as usize] as usize].0[lane])
        };
        WarmStart {
            sums: None,
            at: Some(at),
            features,
            coefs,
            has_implicit_coefs: at.is_strongly_convex(),
            intercepts: vec![self.compute_intercept(lane)],
            duals: subset.dataset.rows.iter().map(get_dual).collect(),
            dual_norms: Vec::new(),
        }
    }
}

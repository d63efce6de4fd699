//! Proximal terms in lanes, for the columns whose own L2 term is too weak for a dual step:
//! [high-variance](crate::problem::HighVarianceColumns) ones, unpenalized ones, and at `α = 0` all
//! of them.
//!
//! A term is an extra L2 penalty about a center, which adds a shift to its column's correlation.
//! Let `f` be the term's fraction of the column's total L2 weight. After each epoch, the center
//! moves to the current coefficient:
//!
//! ```text
//! shift ← f·soft_threshold(v + shift)
//! ```
//!
//! The change `r` in the shifts is a subgradient of the problem without the terms, and gives their
//! contribution to the gap:
//!
//! ```text
//! damped columns, of covariance Σ:    rᵀ(α·Σ/variance_limit + α·l2)⁻¹r/2
//! the other columns at α = 0:         ‖r‖·(their distance from the optimum)
//! ```
//!
//! Invariant: the first estimate accounts for correlated columns, so slow progress along them is
//! not mistaken for convergence.

use super::layout::Layout;
use super::point::{LanePoint, ProximalTerms, with_penalty_kind};
use super::state::{LaneState, Shifts};
use crate::linalg::lanes::{LANE_COUNT, Lanes};
use crate::linalg::quadratic::solve_positive_definite;
use crate::linalg::vector::dot;
use crate::loss::SampleLoss;
use crate::penalty::in_lanes::LanePenalty;
use crate::problem::{DampedColumn, Problem};

/// At `α = 0`: the proximal weight, as a fraction of the weight at which a dual step would be
/// halved. A larger one slows the coefficients, and a smaller one the duals.
const LASSO_WEIGHT_FRACTION: f64 = 0.3;
/// At `α = 0`: the assumed distance of the coefficients from the optimum, as a fraction of their
/// norm.
const LASSO_DISTANCE_FRACTION: f32 = 0.3;

/// The inputs, for each lane, to the estimate of the terms' contribution to the gap.
#[derive(Clone, Copy)]
pub struct Residuals {
    damped_gaps: [f64; LANE_COUNT],
    lasso: Option<LassoNorms>,
}

/// The squared norms, at `α = 0`, over the columns that are not damped, in the metric of the terms.
#[derive(Clone, Copy)]
struct LassoNorms {
    /// `‖r‖²/(2α)`.
    residual: Lanes,
    /// `α‖w‖²/2`.
    coefs: Lanes,
}

impl Residuals {
    pub const NONE: Self = Self { damped_gaps: [0.0; LANE_COUNT], lasso: None };

    /// Estimates the terms' contribution to the gap, including `excluded_gaps`, which is that of
    /// the columns outside the working set.
    pub fn estimate_gaps(self, excluded_gaps: Lanes) -> [f64; LANE_COUNT] {
        let other_gaps = self.lasso.map_or(excluded_gaps, |norms| {
            let residual = norms.residual + excluded_gaps;
            (residual * (norms.coefs + residual)).sqrt() * (2.0 * LASSO_DISTANCE_FRACTION)
        });
        std::array::from_fn(|lane| self.damped_gaps[lane] + f64::from(other_gaps.0[lane]))
    }
}

/// Returns the `α` that replaces `α = 0`. `likely_features` is a prediction of the support.
pub fn choose_lasso_proximal_weight(
    layout: &Layout,
    problem: &Problem,
    likely_features: &[u32],
) -> f64 {
    let loss = problem.samples.loss;
    let likely_variance: f64 =
        likely_features.iter().map(|&j| problem.dataset.get_variance(j as usize)).sum();
    let robust_squared_norm = layout
        .high_variance
        .estimate_robust_squared_norm()
        .unwrap_or(f64::from(layout.mean_squared_row_norm));
    let squared_norm = if likely_variance > 0.0 {
        likely_variance.min(robust_squared_norm)
    } else {
        robust_squared_norm
    };
    LASSO_WEIGHT_FRACTION * squared_norm
        / (layout.rows.len() as f64 * loss.gamma().max(loss.smoothing_width()))
}

impl ProximalTerms {
    /// Returns `None` if no column needs a term. With `is_lasso`, the point's `α` is the proximal
    /// weight that replaces 0.
    pub fn new(
        layout: &Layout,
        problem: &Problem,
        point: LanePoint,
        is_lasso: bool,
    ) -> Option<Self> {
        let alpha = point.get_alpha();
        let loss = problem.samples.loss;
        let row_count = layout.rows.len();
        let high_variance_damping = layout.high_variance.choose_damping(loss, row_count, alpha);
        if high_variance_damping.is_none() && layout.unpenalized.is_empty() && !is_lasso {
            return None;
        }
        let damping = high_variance_damping
            .unwrap_or_else(|| layout.high_variance.compute_empty_damping(loss, row_count, alpha));
        let get_variance =
            |column: u32| problem.dataset.get_variance(layout.features[column as usize] as usize);
        // Together, the unpenalized columns are left with the variance of one damped high-variance
        // column.
        let count = layout.unpenalized.len() as f64;
        let build_damped_column = |&column: &u32| DampedColumn {
            column,
            factor: count * get_variance(column) / damping.variance_limit,
        };
        let mut columns: Vec<DampedColumn> =
            layout.unpenalized.iter().map(build_damped_column).collect();
        columns.extend(&damping.columns);
        columns.sort_unstable_by_key(|damped| damped.column);

        let width = layout.matrix.width();
        let damped_columns: Vec<u32> = columns.iter().map(|damped| damped.column).collect();
        let mut terms = Self {
            scales: point.penalty.scales.to_vec(),
            weight_fractions: vec![f32::from(is_lasso); width],
            weights: vec![if is_lasso { alpha as f32 } else { 0.0 }; width],
            curvature: layout.compute_covariance(problem.dataset, &damped_columns),
            damped_columns,
            squared_norm: damping.squared_norm as f32,
            is_lasso,
        };
        for (k, &DampedColumn { column, factor }) in columns.iter().enumerate() {
            let j = column as usize;
            let has_no_l2 = is_lasso || layout.unpenalized.contains(&column);
            let fraction = if has_no_l2 { 1.0 } else { 1.0 - factor.recip() };
            terms.scales.resize(width, [Lanes::splat(1.0); 2]);
            terms.scales[j][1] = terms.scales[j][1] * factor.recip() as f32;
            terms.weight_fractions[j] = fraction as f32;
            terms.weights[j] = (alpha * factor * fraction) as f32;
            let row = &mut terms.curvature[k * columns.len()..][..columns.len()];
            row.iter_mut().for_each(|entry| *entry *= alpha / damping.variance_limit);
            row[k] += alpha * problem.dataset.penalty.l2[layout.features[j] as usize];
        }
        Some(terms)
    }

    /// The point with these terms.
    pub fn apply_to<'a>(&'a self, point: LanePoint<'a>) -> LanePoint<'a> {
        let penalty = LanePenalty { scales: &self.scales, ..point.penalty };
        LanePoint { penalty, proximal: Some(self), ..point }
    }

    /// For each term in a working set: its index in the state's correlations, and its column of the
    /// layout.
    fn list_term_indices(&self, working_set: Option<&[u32]>) -> Vec<(usize, usize)> {
        match working_set {
            _ if !self.is_lasso => {
                let find_indices =
                    |&column: &u32| Some((find_local_index(column, working_set)?, column as usize));
                self.damped_columns.iter().filter_map(find_indices).collect()
            }
            Some(columns) => columns.iter().map(|&column| column as usize).enumerate().collect(),
            None => (0..self.weight_fractions.len()).enumerate().collect(),
        }
    }
}

/// The index of a layout's column in the state's correlations, unless it is outside the working
/// set.
fn find_local_index(column: u32, working_set: Option<&[u32]>) -> Option<usize> {
    working_set.map_or(Some(column as usize), |columns| columns.binary_search(&column).ok())
}

impl LaneState {
    /// Switches to the terms of a new grid point. A column that already had a term keeps its
    /// center.
    pub fn set_proximal_terms(&mut self, point: LanePoint, working_set: Option<&[u32]>) {
        let previous = std::mem::take(&mut self.shifts);
        if let Some(terms) = point.proximal {
            self.shifts = Shifts {
                values: vec![Lanes::ZERO; terms.weight_fractions.len()],
                weights: terms.weights.clone(),
            };
            self.mean_squared_norm =
                self.mean_squared_norm.clip(Lanes::ZERO, Lanes::splat(terms.squared_norm));
        }
        for column in previous.iter_shifted_columns() {
            let Some(local_index) = find_local_index(column, working_set) else { continue };
            let j = column as usize;
            let ratio =
                self.shifts.weights.get(j).map_or(0.0, |weight| weight / previous.weights[j]);
            self.correlations[local_index] =
                self.correlations[local_index] + previous.values[j] * (ratio - 1.0);
            if let Some(shift) = self.shifts.values.get_mut(j) {
                *shift = previous.values[j] * ratio;
            }
        }
    }

    /// Centers each term on its coefficient.
    pub fn recenter(&mut self, point: LanePoint, working_set: Option<&[u32]>) {
        let Some(terms) = point.proximal else { return };
        let term_indices = terms.list_term_indices(working_set);
        with_penalty_kind!(point, simd, KIND => for &(local_index, j) in &term_indices {
            let v = self.correlations[local_index].with_simd(simd);
            let shift = point.penalty.compute_coefficient::<KIND, _>(simd, local_index, v).thresholded * terms.weight_fractions[j];
            self.correlations[local_index] = (v + (shift - self.shifts.values[j].with_simd(simd))).to_portable();
            self.shifts.values[j] = shift.to_portable();
        });
    }

    /// Measures the change that [`Self::recenter`] would make to the shifts.
    pub fn compute_residuals(&self, point: LanePoint, working_set: Option<&[u32]>) -> Residuals {
        let Some(terms) = point.proximal else { return Residuals::NONE };
        let term_indices = terms.list_term_indices(working_set);
        let mut damped_residuals = vec![Lanes::ZERO; terms.damped_columns.len()];
        let [residual, coefs] = with_penalty_kind!(point, simd, KIND => {
            let mut squared_residuals = Lanes::ZERO.with_simd(simd);
            let mut squared_coefs = squared_residuals;
            for &(local_index, j) in &term_indices {
                let coefficient = point.penalty.compute_coefficient::<KIND, _>(simd, local_index, self.correlations[local_index].with_simd(simd));
                let residual = coefficient.thresholded * terms.weight_fractions[j] - self.shifts.values[j].with_simd(simd);
                match terms.damped_columns.binary_search(&(j as u32)) {
                    Ok(k) => damped_residuals[k] = residual.to_portable(),
                    Err(_) => {
                        squared_residuals = squared_residuals + residual * residual * coefficient.inverse_l2;
                        squared_coefs = squared_coefs + coefficient.thresholded * coefficient.coef;
                    }
                }
            }
            [squared_residuals, squared_coefs].map(|total| (total * (0.5 * point.inverse_alpha)).to_portable())
        });
        let compute_damped_gap = |lane: usize| {
            let residuals: Vec<f64> =
                damped_residuals.iter().map(|r| f64::from(r.0[lane])).collect();
            if residuals.is_empty() {
                0.0
            } else {
                0.5 * dot(&residuals, &solve_positive_definite(&terms.curvature, &residuals))
            }
        };
        Residuals {
            damped_gaps: std::array::from_fn(compute_damped_gap),
            lasso: terms.is_lasso.then_some(LassoNorms { residual, coefs }),
        }
    }
}

//! The elastic net for eight problems at once, in single-precision SIMD lanes.
//!
//! Invariant: single precision only guides the solver. No certificate is computed from it.

use crate::linalg::lanes::Lanes;
use crate::linalg::simd::Simd;

// The kinds of mapping from correlations to coefficients. Loops are monomorphized over the kind,
// which is an integer because an enum cannot be a const parameter.

/// No threshold, and every scale is 1.
pub const RIDGE: u8 = 0;
/// One threshold for all columns, and every scale is 1.
pub const UNIFORM: u8 = 1;
/// Each column has its own scales.
pub const SCALED: u8 = 2;

#[derive(Clone, Copy)]
pub struct LanePenalty<'a> {
    /// `l1` and `1/l2` for each column; empty if all are 1.
    pub scales: &'a [[Lanes; 2]],
    pub beta: f32,
}

/// A column's optimal coefficient for a correlation, with its intermediate terms.
#[derive(Clone, Copy)]
pub struct LaneCoefficient<S> {
    /// The part of the correlation that exceeds the threshold.
    pub thresholded: Lanes<S>,
    /// `α·w`.
    pub coef: Lanes<S>,
    pub threshold: Lanes<S>,
    /// `1/l2`.
    pub inverse_l2: Lanes<S>,
}

impl LanePenalty<'_> {
    pub fn get_kind(&self) -> u8 {
        match self.scales {
            [] if self.beta == 0.0 => RIDGE,
            [] => UNIFORM,
            _ => SCALED,
        }
    }

    /// The optimal coefficient of column `j` at the correlation `v`.
    #[inline(always)]
    pub fn compute_coefficient<const KIND: u8, S: Simd>(
        &self,
        simd: S,
        j: usize,
        v: Lanes<S>,
    ) -> LaneCoefficient<S> {
        let beta = v.splat_like(self.beta);
        if KIND == SCALED {
            let [l1, stored_inverse_l2] = &self.scales[j];
            let threshold = l1.with_simd(simd) * beta;
            let inverse_l2 = stored_inverse_l2.with_simd(simd);
            let thresholded = v.soft_threshold(threshold);
            return LaneCoefficient {
                thresholded,
                coef: thresholded * inverse_l2,
                threshold,
                inverse_l2,
            };
        }
        let thresholded = if KIND == RIDGE { v } else { v.soft_threshold(beta) };
        LaneCoefficient {
            thresholded,
            coef: thresholded,
            threshold: beta,
            inverse_l2: v.splat_like(1.0),
        }
    }
}

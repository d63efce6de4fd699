//! The Hessian of a loss in the coefficients of a few columns, for all `K` scores. With `a_i` a row
//! on those columns and on a last one of ones, its block for the scores `k` and `l` is
//!
//! ```text
//! Σ s_i·h_ik·a_i a_iᵀ   if k = l,          −Σ s_i·c_ik·c_il·a_i a_iᵀ   if not
//! ```
//!
//! Invariant: only lower triangles are summed, and a block on the diagonal is not computed as a
//! difference of two sums, which would cancel where the classes separate.

use crate::linalg::vector::{add_scaled, find_indices, sum};
use crate::matrix::gram::add_outer_products;
use crate::settings::DENSE_SPEEDUP;

/// Beyond this size, summing a coupled projection system costs more than solving it iteratively.
const MAX_COUPLED_UNKNOWNS: usize = 600;

/// The sorted features of a Hessian, and the center to subtract from each.
#[derive(Clone)]
pub struct HessianRequest {
    pub features: Vec<u32>,
    pub centers: Vec<f64>,
}

impl HessianRequest {
    /// The number of unknowns of one score: the features and the intercept.
    pub fn count_unknowns(&self) -> usize {
        self.features.len() + 1
    }

    /// Whether a projection system omits the coupling of `score_count` scores, whose cost is
    /// quadratic in their number. With only intercepts, it costs less than a pass.
    pub fn is_too_large_to_couple(&self, score_count: usize) -> bool {
        !self.features.is_empty() && score_count * self.count_unknowns() > MAX_COUPLED_UNKNOWNS
    }

    /// Turns row-major `values` on these features into the rows `a_i`: centered, with a 1 appended.
    pub fn build_design_rows(&self, values: &[f64], row_count: usize) -> Vec<f64> {
        let feature_count = self.features.len();
        let mut rows = vec![1.0; row_count * self.count_unknowns()];
        for (row, values) in
            rows.chunks_mut(self.count_unknowns()).zip(values.chunks(feature_count.max(1)))
        {
            row[..feature_count].copy_from_slice(values);
            add_scaled(&mut row[..feature_count], -1.0, &self.centers);
        }
        rows
    }
}

#[derive(Clone, Default)]
pub struct Hessian {
    /// The diagonal block of each score, concatenated.
    pub blocks: Vec<f64>,
    /// `Σ s·(c ⊗ a)(c ⊗ a)ᵀ`, whose negative gives the other blocks. Empty if the scores are not
    /// coupled.
    pub coupling: Vec<f64>,
}

impl Hessian {
    pub fn zeros(request: Option<&HessianRequest>, score_count: usize, is_coupled: bool) -> Self {
        let block_size = request.map_or(0, HessianRequest::count_unknowns);
        let coupling_size = if is_coupled { score_count * block_size } else { 0 };
        Self {
            blocks: vec![0.0; score_count * block_size * block_size],
            coupling: vec![0.0; coupling_size * coupling_size],
        }
    }

    pub fn add(&mut self, other: &Self) {
        add_scaled(&mut self.blocks, 1.0, &other.blocks);
        add_scaled(&mut self.coupling, 1.0, &other.coupling);
    }

    /// Adds some `rows` that have these `weights`. Their `h` and `c` are one score after another.
    pub fn add_rows(&mut self, rows: &[f64], weights: &[f64], h: &[f64], c: Option<&[f64]>) {
        let row_count = weights.len();
        let block_size = rows.len() / row_count;
        let nonzero_count = sum([rows], |[a]| f64::from(a != 0.0)) as usize;
        let is_sparse = DENSE_SPEEDUP * nonzero_count < rows.len();
        for (block, h) in self.blocks.chunks_mut(block_size * block_size).zip(h.chunks(row_count)) {
            let curved_rows = find_indices([weights, h], |[s, h]| s * h > 0.0);
            let mut scaled = Vec::with_capacity(curved_rows.len() * block_size);
            for i in curved_rows.into_iter().map(|i| i as usize) {
                let sqrt_weight = (weights[i] * h[i]).sqrt();
                scaled.extend(rows[i * block_size..][..block_size].iter().map(|a| sqrt_weight * a));
            }
            add_outer_products(block, block_size, &scaled, is_sparse);
        }
        let Some(c) = c.filter(|_| !self.coupling.is_empty()) else { return };
        let size = block_size * c.len() / row_count;
        let mut scaled = Vec::with_capacity(row_count * size);
        for (i, row) in rows.chunks(block_size).enumerate() {
            let sqrt_weight = weights[i].sqrt();
            for c in c[i..].iter().step_by(row_count) {
                scaled.extend(row.iter().map(|a| sqrt_weight * c * a));
            }
        }
        add_outer_products(&mut self.coupling, size, &scaled, false);
    }

    /// The Hessian as full symmetric matrices: one for each score, or one for all if the scores are
    /// coupled or `is_combined` is set.
    pub fn build_matrices(&self, block_size: usize, is_combined: bool) -> Vec<Vec<f64>> {
        let get_entry =
            |matrix: &[f64], size: usize, r: usize, c: usize| matrix[r.max(c) * size + r.min(c)];
        let blocks: Vec<&[f64]> = self.blocks.chunks(block_size * block_size).collect();
        if self.coupling.is_empty() && !is_combined {
            let symmetrize = |block: &&[f64]| {
                (0..block_size * block_size)
                    .map(|k| get_entry(block, block_size, k / block_size, k % block_size))
                    .collect()
            };
            return blocks.iter().map(symmetrize).collect();
        }
        let size = blocks.len() * block_size;
        let get_combined_entry = |r: usize, c: usize| match r / block_size == c / block_size {
            true => get_entry(blocks[r / block_size], block_size, r % block_size, c % block_size),
            false if self.coupling.is_empty() => 0.0,
            false => -get_entry(&self.coupling, size, r, c),
        };
        vec![(0..size * size).map(|k| get_combined_entry(k / size, k % size)).collect()]
    }
}

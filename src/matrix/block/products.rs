//! Matrix-vector products of a [`Block`], over a subset of its rows.

use super::storage::{Block, with_rows};
use crate::linalg::parallel;
use crate::settings::LOOP_OVERHEAD;

impl Block {
    /// Whether a pass over the sorted `rows` skips too many rows for the hardware prefetcher.
    fn is_scattered(&self, rows: &[u32]) -> bool {
        10 * rows.len() < 7 * self.n_rows && self.estimate_work(1) > 2 * LOOP_OVERHEAD
    }

    /// `x_i·coefficients` for each of `rows`.
    pub fn compute_scores(&self, rows: &[u32], coefs: &[f64]) -> Vec<f64> {
        let is_scattered = self.is_scattered(rows);
        with_rows!(self, simd, x => parallel::map(simd, rows.len(), self.record_passes(rows.len(), 1), #[inline(always)] move |k| {
            if is_scattered {
                x.prefetch_ahead(rows.len(), k, |k| rows[k]);
            }
            x.dot(rows[k] as usize, coefs)
        }))
    }

    /// `Σ_j scales_j·x_ij²` for every row.
    pub fn compute_squared_norms(&self, scales: &[f64]) -> Vec<f64> {
        let work = self.record_passes(self.n_rows, 1);
        with_rows!(self, simd, x => parallel::map(simd, self.n_rows, work, #[inline(always)] move |row| x.compute_squared_norm(row, scales)))
    }

    /// `total_j += Σ_k factors[k]·x_j^POWER` over `rows[k]`.
    fn add_powers<const POWER: u8>(&self, rows: &[u32], factors: &[f64], total: &mut [f64]) {
        let is_scattered = self.is_scattered(rows);
        let work = self.record_passes(rows.len(), 1);
        with_rows!(self, simd, x => parallel::accumulate(simd, rows.len(), work, total, #[inline(always)] move |k, total| {
            if is_scattered {
                x.prefetch_ahead(rows.len(), k, |k| rows[k]);
            }
            x.add_row::<POWER>(rows[k] as usize, factors[k], total);
        }));
    }

    /// `total += Σ_k factors[k]·x_{rows[k]}`.
    pub fn add_rows(&self, rows: &[u32], factors: &[f64], total: &mut [f64]) {
        self.add_powers::<1>(rows, factors, total);
    }

    /// `total_j += Σ_k factors[k]·x_{rows[k], j}²`.
    pub fn add_squares(&self, rows: &[u32], factors: &[f64], total: &mut [f64]) {
        self.add_powers::<2>(rows, factors, total);
    }

    /// `total += Σ_k factors[k]·(x·direction)·x` with `x = x_{rows[k]}`, reading each row once.
    pub fn add_hessian_product(
        &self,
        rows: &[u32],
        factors: &[f64],
        direction: &[f64],
        total: &mut [f64],
    ) {
        let is_scattered = self.is_scattered(rows);
        let work = 2 * self.record_passes(rows.len(), 2);
        with_rows!(self, simd, x => parallel::accumulate(simd, rows.len(), work, total, #[inline(always)] move |k, total| {
            if is_scattered {
                x.prefetch_ahead(rows.len(), k, |k| rows[k]);
            }
            let factor = factors[k] * x.dot(rows[k] as usize, direction);
            x.add_row::<1>(rows[k] as usize, factor, total);
        }));
    }
}

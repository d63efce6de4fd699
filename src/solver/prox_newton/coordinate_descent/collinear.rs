//! Block coordinate steps on pairs of nearly collinear columns.
//!
//! The model has almost no curvature along the difference of such columns, and its minimum usually
//! has one of the two coefficients at 0. Single steps need millions of passes to reach it; one
//! joint step is exact. Pairs are found by random projections, which are nearly equal for collinear
//! columns.
//! Invariant: a step is exact for any two columns, so a wrong match costs only time.

use super::lasso::LassoSubproblem;
use crate::linalg::quadratic::{Variable, minimize_quadratic};
use crate::linalg::vector::dot;

/// The number of random vectors that each column is projected onto.
const SKETCH_SIZE: usize = 4;
/// A column is compared with this many successors in the order of the first projection.
const MAX_NEIGHBOURS: usize = 16;
/// Two columns of unit norm form a pair if their distance is below this.
const MAX_PAIR_DISTANCE: f64 = 0.05;

pub struct CollinearPair {
    columns: [usize; 2],
    /// The Hessian entry of the two columns.
    off_diagonal: f64,
}

struct ColumnSketch {
    column: usize,
    /// The projections of the column scaled to unit norm, with the sign that makes the first
    /// positive.
    products: [f64; SKETCH_SIZE],
}

impl ColumnSketch {
    fn estimate_distance(&self, other: &Self) -> f64 {
        let squares = self.products.iter().zip(&other.products).map(|(a, b)| (a - b).powi(2));
        (squares.sum::<f64>() / SKETCH_SIZE as f64).sqrt()
    }
}

impl LassoSubproblem {
    /// Pairs each column with its nearest neighbour within [`MAX_PAIR_DISTANCE`], if any.
    pub(super) fn find_collinear_pairs(&mut self) -> Vec<CollinearPair> {
        let sketches = self.compute_sketches();
        let mut scratch = vec![0.0; self.sqrt_curvatures.len()];
        let mut pairs = Vec::new();
        for (index, sketch) in sketches.iter().enumerate() {
            let nearest = (sketches[index + 1..].iter().take(MAX_NEIGHBOURS))
                .min_by(|a, b| sketch.estimate_distance(a).total_cmp(&sketch.estimate_distance(b)));
            let Some(partner) =
                nearest.filter(|other| sketch.estimate_distance(other) < MAX_PAIR_DISTANCE)
            else {
                continue;
            };
            self.add_column(sketch.column, 1.0, &mut scratch);
            let mean_term = self.column_sums[sketch.column]
                * self.column_sums[partner.column]
                * self.inverse_total_curvature;
            let off_diagonal = self.dot_column(partner.column, &scratch) - mean_term;
            self.add_column(sketch.column, -1.0, &mut scratch);
            pairs.push(CollinearPair { columns: [sketch.column, partner.column], off_diagonal });
        }
        pairs
    }

    /// The sketches of the columns, sorted by their first projection.
    fn compute_sketches(&mut self) -> Vec<ColumnSketch> {
        let products: [Vec<f64>; SKETCH_SIZE] = std::array::from_fn(|_| {
            let draw_unit_variance = |_| (self.rng.f64() - 0.5) * 12f64.sqrt();
            let random: Vec<f64> =
                (0..self.sqrt_curvatures.len()).map(draw_unit_variance).collect();
            self.compute_correlations(&random)
        });
        let sketch = |column: usize| {
            let norm = (self.diagonal[column] - self.model.l2_weights[column]).sqrt();
            let scale = norm.copysign(products[0][column]).recip();
            let products =
                products.each_ref().map(|column_products| scale * column_products[column]);
            scale.is_finite().then_some(ColumnSketch { column, products })
        };
        let mut sketches: Vec<ColumnSketch> = (0..self.coefs.len()).filter_map(sketch).collect();
        sketches.sort_by(|a, b| a.products[0].total_cmp(&b.products[0]));
        sketches
    }

    /// Moves each pair to the minimum of the model over its two coefficients.
    pub(super) fn step_on_pairs(&mut self, pairs: &[CollinearPair]) {
        let mut residual = std::mem::take(&mut self.residual);
        let mut mean = dot(&self.sqrt_curvatures, &residual) * self.inverse_total_curvature;
        for &CollinearPair { columns, off_diagonal } in pairs {
            if columns.iter().all(|&j| self.coefs[j] == 0.0) {
                continue;
            }
            let mut variables = columns.map(|j| {
                let start = self.model.variables[j];
                let separable_slope =
                    start.gradient + self.model.l2_weights[j] * (self.coefs[j] - start.value);
                let gradient =
                    separable_slope + self.dot_column(j, &residual) - self.column_sums[j] * mean;
                Variable { value: self.coefs[j], gradient, ..start }
            });
            let hessian =
                [self.diagonal[columns[0]], off_diagonal, off_diagonal, self.diagonal[columns[1]]];
            minimize_quadratic(&hessian, &mut variables, None, f64::INFINITY);
            for (j, variable) in columns.into_iter().zip(variables) {
                let change = variable.value - self.coefs[j];
                self.add_column(j, change, &mut residual);
                mean += change * self.column_sums[j] * self.inverse_total_curvature;
                self.coefs[j] = variable.value;
            }
        }
        self.residual = residual;
    }

    /// The block that holds column `j`, and its row in that block.
    fn locate_column(&self, j: usize) -> (usize, u32) {
        let n_dense = self.columns[0].n_rows();
        if j < n_dense { (0, j as u32) } else { (1, (j - n_dense) as u32) }
    }

    fn add_column(&self, j: usize, factor: f64, total: &mut [f64]) {
        let (block, row) = self.locate_column(j);
        self.columns[block].add_rows(&[row], &[factor], total);
    }

    fn dot_column(&self, j: usize, vector: &[f64]) -> f64 {
        let (block, row) = self.locate_column(j);
        self.columns[block].compute_scores(&[row], vector)[0]
    }
}

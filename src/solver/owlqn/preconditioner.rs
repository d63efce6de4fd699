//! The initial inverse Hessian of L-BFGS. With `c` the mean curvature of the loss, and
//! `U·Uᵀ + rest` the [sketch](Sketch) of the covariance, Woodbury's identity gives for each score
//!
//! ```text
//! (α·l2 + c·(U·Uᵀ + rest))⁻¹ = G − G·U·(1/c + Uᵀ·G·U)⁻¹·Uᵀ·G,          G = (α·l2 + c·rest)⁻¹
//! ```
//!
//! Invariant: it is symmetric, and is 0 on the coefficients that are fixed.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::iterate::DirectionContext;
use crate::linalg::quadratic::solve_positive_definite;
use crate::linalg::vector::{add_scaled, dot, find_indices, sum, update};
use crate::problem::Sketch;

/// A vector's coordinates along the sketch, one score after another.
struct SketchProjection {
    /// `Uᵀ·vector`.
    projected: Vec<f64>,
    /// `(1/c + Uᵀ·G·U)⁻¹·Uᵀ·vector`.
    solved: Vec<f64>,
}

pub struct Preconditioner<'a> {
    sketch: &'a Sketch,
    context: DirectionContext<'a>,
    /// The diagonal `G`, which is 0 for a coefficient that is fixed.
    inverse_diagonal: Vec<f64>,
    /// For each score, the capacitance matrix `1/c + Uᵀ·G·U`. Empty if the sketch has rank 0.
    capacitance_matrices: Vec<Vec<f64>>,
    /// Whether recentering must preserve each feature's sum over the classes. Only the L2 term acts
    /// on that sum, so it would be slow to return to 0.
    preserves_class_sums: bool,
}

impl<'a> Preconditioner<'a> {
    pub fn new(context: DirectionContext<'a>) -> Self {
        let DirectionContext { space, penalty, regularization, iterate, damping } = context;
        let sketch = &space.sketch;
        let stride = space.get_stride();
        let curvatures = &iterate.sums.curvatures;
        // The scores share one curvature. Otherwise steps would shift all the scores together, to
        // which a joint loss is invariant.
        let curvature = sum([curvatures], |[c]| c) / curvatures.len() as f64 + damping;
        let mut unmasked_inverse = sketch.residual_variances.clone();
        update(&mut unmasked_inverse, [&penalty.get_scales().l2], move |rest, [l2]| {
            let diagonal = curvature * rest + regularization.alpha * l2;
            if diagonal > 0.0 { 1.0 / diagonal } else { 0.0 }
        });
        let mut inverse_diagonal = iterate.steepest_descent.clone();
        let mut capacitance_matrices: Vec<Vec<f64>> = Vec::new();
        for (inverse_diagonal, score_curvature) in
            inverse_diagonal.chunks_mut(stride).zip(curvatures)
        {
            update(inverse_diagonal, [&unmasked_inverse], |descent, [inverse]| {
                if descent != 0.0 { inverse } else { 0.0 }
            });
            inverse_diagonal[stride - 1] = if space.has_intercept {
                1.0 / (score_curvature + damping).max(0.1 * curvature)
            } else {
                0.0
            };
        }
        let get_feature_diagonal = |k: usize| &inverse_diagonal[k * stride..][..stride - 1];
        for k in (0..curvatures.len()).filter(|_| sketch.rank > 0) {
            let equals_previous = k > 0 && get_feature_diagonal(k) == get_feature_diagonal(k - 1);
            capacitance_matrices.push(if equals_previous {
                capacitance_matrices[k - 1].clone()
            } else {
                build_capacitance_matrix(sketch, get_feature_diagonal(k), curvature)
            });
        }
        Self {
            sketch,
            context,
            inverse_diagonal,
            capacitance_matrices,
            preserves_class_sums: (regularization.beta == 0.0 || !penalty.is_separable())
                && !sketch.class_centers.is_empty(),
        }
    }

    fn get_stride(&self) -> usize {
        self.sketch.residual_variances.len()
    }

    fn project(&self, scaled: &[f64]) -> SketchProjection {
        let rank = self.sketch.rank;
        let mut projected = vec![0.0; rank * self.capacitance_matrices.len()];
        matmul(
            MatMut::from_column_major_slice_mut(
                &mut projected,
                rank,
                self.capacitance_matrices.len(),
            ),
            Accum::Replace,
            MatRef::from_column_major_slice(&self.sketch.directions, rank, self.get_stride()),
            MatRef::from_column_major_slice(
                scaled,
                self.get_stride(),
                self.capacitance_matrices.len(),
            ),
            1.0,
            Par::Seq,
        );
        let solve = |(capacitance, projected): (&Vec<f64>, &[f64])| {
            solve_positive_definite(capacitance, projected)
        };
        let solved =
            self.capacitance_matrices.iter().zip(projected.chunks(rank)).flat_map(solve).collect();
        SketchProjection { projected, solved }
    }

    /// Changes a gradient to coordinates in which each class's intercept is its score at its own
    /// center. There, intercepts and coefficients are less correlated.
    fn recenter(&self, gradient: &mut [f64]) {
        let intercept_index = self.get_stride() - 1;
        for (block, center) in
            gradient.chunks_mut(self.get_stride()).zip(&self.sketch.class_centers)
        {
            let intercept_gradient = block[intercept_index];
            add_scaled(&mut block[..intercept_index], -intercept_gradient, center);
        }
        if self.preserves_class_sums {
            let mut mean = vec![0.0; intercept_index];
            let class_count = self.sketch.class_centers.len() as f64;
            for (block, center) in
                gradient.chunks(self.get_stride()).zip(&self.sketch.class_centers)
            {
                add_scaled(&mut mean, block[intercept_index] / class_count, center);
            }
            gradient
                .chunks_mut(self.get_stride())
                .for_each(|block| add_scaled(&mut block[..intercept_index], 1.0, &mean));
        }
    }

    /// Multiplies `vector` by the preconditioner.
    pub fn apply(&self, vector: &mut [f64]) {
        self.recenter(vector);
        self.apply_group_curvature(vector);
        self.apply_woodbury_inverse(vector);
        self.apply_group_curvature(vector);
        self.restore_centers(vector);
    }

    /// The transpose of [`Self::recenter`], which takes a step back to the parameter space.
    fn restore_centers(&self, vector: &mut [f64]) {
        let intercept_index = self.get_stride() - 1;
        let mut mean = vec![0.0; intercept_index];
        let fraction = self.get_stride() as f64 / vector.len() as f64;
        vector
            .chunks(self.get_stride())
            .filter(|_| self.preserves_class_sums)
            .for_each(|block| add_scaled(&mut mean, fraction, block));
        for (block, center) in vector.chunks_mut(self.get_stride()).zip(&self.sketch.class_centers)
        {
            block[intercept_index] -= dot(center, block) - dot(center, &mean);
        }
    }

    fn apply_group_curvature(&self, vector: &mut [f64]) {
        let DirectionContext { penalty, regularization, iterate, .. } = self.context;
        if regularization.beta > 0.0 {
            penalty.apply_group_curvature(
                regularization,
                &iterate.point,
                &self.inverse_diagonal[..self.get_stride()],
                vector,
            );
        }
    }

    /// The formula at the top of this file.
    fn apply_woodbury_inverse(&self, vector: &mut [f64]) {
        update(vector, [&self.inverse_diagonal], |x, [inverse]| inverse * x);
        if self.capacitance_matrices.is_empty() {
            return;
        }
        let solved = self.project(vector).solved;
        let mut correction = vec![0.0; vector.len()];
        matmul(
            MatMut::from_column_major_slice_mut(
                &mut correction,
                self.get_stride(),
                self.capacitance_matrices.len(),
            ),
            Accum::Replace,
            MatRef::from_row_major_slice(
                &self.sketch.directions,
                self.get_stride(),
                self.sketch.rank,
            ),
            MatRef::from_column_major_slice(
                &solved,
                self.sketch.rank,
                self.capacitance_matrices.len(),
            ),
            1.0,
            Par::Seq,
        );
        update(vector, [&self.inverse_diagonal, &correction], |x, [inverse, correction]| {
            x - inverse * correction
        });
    }

    /// `vectorᵀ·preconditioner·vector`.
    pub fn compute_squared_norm(&self, vector: &[f64]) -> f64 {
        let compute_diagonal_norm =
            |vector: &[f64]| sum([vector, &self.inverse_diagonal], |[x, inverse]| inverse * x * x);
        if self.capacitance_matrices.is_empty() && self.context.penalty.is_separable() {
            return compute_diagonal_norm(vector);
        }
        let mut scaled = vector.to_vec();
        self.recenter(&mut scaled);
        self.apply_group_curvature(&mut scaled);
        let diagonal_term = compute_diagonal_norm(&scaled);
        if self.capacitance_matrices.is_empty() {
            return diagonal_term;
        }
        update(&mut scaled, [&self.inverse_diagonal], |x, [inverse]| inverse * x);
        let SketchProjection { projected, solved } = self.project(&scaled);
        (diagonal_term - dot(&projected, &solved)).max(0.0)
    }
}

/// `1/c + Uᵀ·G·U`.
fn build_capacitance_matrix(sketch: &Sketch, inverse_diagonal: &[f64], curvature: f64) -> Vec<f64> {
    let rank = sketch.rank;
    let free_indices = find_indices([inverse_diagonal], |[inverse]| inverse > 0.0);
    let mut scaled = Vec::with_capacity(free_indices.len() * rank);
    for j in free_indices.iter().map(|&j| j as usize) {
        let sqrt_inverse = inverse_diagonal[j].sqrt();
        scaled.extend(sketch.directions[j * rank..][..rank].iter().map(|u| sqrt_inverse * u));
    }
    let scaled = MatRef::from_column_major_slice(&scaled, rank, free_indices.len());
    let mut capacitance = vec![0.0; rank * rank];
    capacitance.iter_mut().step_by(rank + 1).for_each(|entry| *entry = curvature.recip());
    let target = MatMut::from_column_major_slice_mut(&mut capacitance, rank, rank);
    matmul(target, Accum::Add, scaled, scaled.transpose(), 1.0, Par::Seq);
    capacitance
}

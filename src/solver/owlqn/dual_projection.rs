//! The projection of the duals onto their equality constraints. A free coordinate, which is an
//! intercept or an unpenalized feature, requires its correlation to be exactly 0. With `a_i` a row
//! on those coordinates and `M_i` the scaling matrix of a [`DualProjection`], the shifts solve
//!
//! ```text
//! Σ s_i·a_i·(u_i − M_i·shiftsᵀ·a_i)ᵀ = 0
//! ```
//!
//! Invariant: the solution may be inaccurate, so the certificate checks it with
//! [`meets_equality_constraints`].

use std::cell::RefCell;

use super::parameter_space::ParameterSpace;
use crate::data::{DualProjection, Hessian, Sums};
use crate::error::Result;
use crate::linalg::conjugate_gradient::solve_conjugate_gradient;
use crate::linalg::quadratic::{decouple_unknown, solve_positive_definite};
use crate::linalg::vector::{dot, find_max, gather, scale, sum, update};

/// The fraction of its diagonal that is added to the system, which a joint loss makes singular.
const DIAGONAL_LOADING: f64 = 1e-10;
/// The correlations are linear in the shifts until a dual is clipped, so a product with the system
/// is measured at shifts of this typical size.
const PROBE_SHIFT: f64 = 1e-3;
/// The relative residual at which conjugate gradients stop, and their maximum number of products.
const ITERATIVE_TOLERANCE: f64 = 1e-13;
const MAX_PRODUCTS: usize = 300;

/// A dual projection, and the linear system that it solves.
pub struct SolvedProjection {
    pub projection: DualProjection,
    pub system: Hessian,
}

/// Solves the `system` for the shifts. The `correlations` are read only for unpenalized features.
pub fn solve_projection(
    space: &ParameterSpace,
    system: &Hessian,
    sums: &Sums,
    correlations: &[f64],
) -> DualProjection {
    build_projection(
        space,
        solve_system(space, system, &gather_residuals(space, sums, correlations)),
    )
}

/// Solves a coupled system by conjugate gradients, preconditioned by its diagonal `blocks`. Each
/// product is one call of `sum_projected`, which returns the sums and the correlations in `space`
/// for a projection. So the cost is linear in the number of scores.
pub fn solve_projection_iteratively(
    space: &ParameterSpace,
    blocks: &Hessian,
    sum_projected: impl Fn(DualProjection) -> Result<(Sums, Vec<f64>)>,
) -> Result<DualProjection> {
    let block_size = space.unpenalized.len() + 1;
    let (sums, correlations) = sum_projected(DualProjection::from_scale(1.0))?;
    let residuals = gather_residuals(space, &sums, &correlations);
    let std_devs: Vec<f64> = space
        .unpenalized
        .iter()
        .map(|&j| space.variances[j as usize].sqrt())
        .chain([1.0])
        .collect();
    // A product cannot fail, so an error is kept here, and a product of 0 stops the iterations.
    let failure = RefCell::new(Ok(()));
    let multiply = |direction: &[f64]| {
        let magnitudes = direction
            .chunks(block_size)
            .map(|shifts| sum([shifts, &std_devs], |[d, std_dev]| d.abs() * std_dev));
        let step = PROBE_SHIFT / find_max(magnitudes);
        let mut product = direction.to_vec();
        scale(&mut product, step);
        let shifted = match sum_projected(build_projection(space, product.clone())) {
            Ok((sums, correlations)) => gather_residuals(space, &sums, &correlations),
            Err(error) => {
                *failure.borrow_mut() = Err(error);
                residuals.clone()
            }
        };
        update(&mut product, [&residuals, &shifted], move |_, [old, new]| (old - new) / step);
        product
    };
    let precondition =
        |vector: &mut [f64]| vector.copy_from_slice(&solve_system(space, blocks, vector));
    let should_continue = |product_count: usize, _: &[f64], remaining: &[f64]| {
        let mut pairs = remaining.iter().zip(std_devs.iter().cycle());
        let max_residual = ITERATIVE_TOLERANCE * sums.dual_abs_sum;
        Ok(product_count < MAX_PRODUCTS
            && pairs.any(|(residual, std_dev)| {
                *std_dev > 0.0 && residual.abs() > max_residual * std_dev
            }))
    };
    let (shifts, _) =
        solve_conjugate_gradient(&multiply, residuals.clone(), &precondition, should_continue)?;
    failure.into_inner().map(|()| build_projection(space, shifts))
}

/// For each score, the correlations of the unpenalized features and then of the intercept.
fn gather_residuals(space: &ParameterSpace, sums: &Sums, correlations: &[f64]) -> Vec<f64> {
    let mut residuals = Vec::new();
    for (k, &dual_sum) in sums.dual_sums.iter().enumerate() {
        residuals.extend(
            space
                .unpenalized
                .iter()
                .map(|&local_index| correlations[k * space.get_stride() + local_index as usize]),
        );
        residuals.push(if space.has_intercept { dual_sum } else { 0.0 });
    }
    residuals
}

fn solve_system(space: &ParameterSpace, system: &Hessian, residuals: &[f64]) -> Vec<f64> {
    let block_size = space.unpenalized.len() + 1;
    let mut shifts = Vec::new();
    for mut system in system.build_matrices(block_size, false) {
        let size = system.len().isqrt();
        regularize_system(&mut system, block_size, space.has_intercept);
        shifts.extend(solve_positive_definite(&system, &residuals[shifts.len()..][..size]));
    }
    shifts
}

/// From `shifts` for the centered features.
fn build_projection(space: &ParameterSpace, mut shifts: Vec<f64>) -> DualProjection {
    let feature_count = space.unpenalized.len();
    let centers = gather(&space.centers, &space.unpenalized);
    shifts
        .chunks_mut(feature_count + 1)
        .for_each(|model| model[feature_count] -= dot(&centers, model));
    DualProjection { features: Vec::new(), shifts, scale: 1.0 }
}

/// Whether every free coordinate's correlation is at most `tolerance`, relative to the magnitude of
/// its terms.
pub fn meets_equality_constraints(
    space: &ParameterSpace,
    correlations: &[f64],
    sums: &Sums,
    tolerance: f64,
) -> bool {
    let is_score_feasible = |correlations: &[f64]| {
        space.iter_free_indices().all(|j| {
            correlations[j].abs() <= tolerance * sums.dual_abs_sum * space.variances[j].sqrt()
        })
    };
    correlations.chunks(space.get_stride()).all(is_score_feasible)
}

/// Makes a system positive definite. An absent intercept, or an unknown that moves no dual, is
/// decoupled and given the maximum diagonal entry, which fixes it at 0.
fn regularize_system(system: &mut [f64], block_size: usize, has_intercept: bool) {
    let size = system.len().isqrt();
    for k in 0..size {
        let diagonal = system[k * size + k];
        let is_fixed =
            (k % block_size == block_size - 1 && !has_intercept) || !diagonal.is_normal();
        match is_fixed {
            true => decouple_unknown(system, k, f64::MAX),
            false => system[k * size + k] *= 1.0 + DIAGONAL_LOADING,
        }
    }
}

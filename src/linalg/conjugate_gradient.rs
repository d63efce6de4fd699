//! Preconditioned conjugate gradients (Hestenes and Stiefel, 1952) for `H·d = r`.
//!
//! Invariant: every iterate lowers `dᵀHd/2 − r·d`, so the loop may stop at any time.

use super::vector::{add_scaled, dot, update};
use crate::error::Result;

/// Iterates while `should_continue(product_count, d, residual)`, where `multiply` applies `H`.
/// Entries that `precondition` sets to 0 stay 0. Returns `d` and the number of products.
pub fn solve_conjugate_gradient(
    multiply: &dyn Fn(&[f64]) -> Vec<f64>,
    mut residual: Vec<f64>,
    precondition: &dyn Fn(&mut [f64]),
    should_continue: impl Fn(usize, &[f64], &[f64]) -> Result<bool>,
) -> Result<(Vec<f64>, usize)> {
    let mut solution = vec![0.0; residual.len()];
    let mut search_direction = vec![0.0; residual.len()];
    let mut preconditioned = residual.clone();
    let mut product_count = 0;
    let mut previous_squared_norm = f64::INFINITY;
    while should_continue(product_count, &solution, &residual)? {
        preconditioned.copy_from_slice(&residual);
        precondition(&mut preconditioned);
        let squared_norm = dot(&residual, &preconditioned);
        let momentum = squared_norm / std::mem::replace(&mut previous_squared_norm, squared_norm);
        update(&mut search_direction, [&preconditioned], move |p, [z]| z + momentum * p);
        let product = multiply(&search_direction);
        product_count += 1;
        let step_size = squared_norm / dot(&search_direction, &product);
        if !(step_size.is_finite() && step_size > 0.0) {
            break;
        }
        add_scaled(&mut solution, step_size, &search_direction);
        add_scaled(&mut residual, -step_size, &product);
    }
    Ok((solution, product_count))
}

//! Proximal Newton on the coefficients (Lee, Sun and Saunders, 2014), with the intercept always
//! optimal for them. A step minimizes the penalty plus a quadratic model of the loss:
//!
//! ```text
//! H = α·diag(l2) + Σ_Q c_i·(x_i − x̄)(x_i − x̄)ᵀ,      x̄ = the mean under c, or 0 with no intercept
//! ```
//!
//! over the free samples `Q`, at which the loss has curvature `c`. For a piecewise quadratic loss,
//! an exact step that preserves `Q` reaches the optimum. Each public submodule computes the step by
//! a different method.
//! Invariant: an Armijo line search keeps the objective from rising.

pub mod conjugate_gradient;
pub mod coordinate_descent;
pub mod gram;
mod line_search;
mod model;

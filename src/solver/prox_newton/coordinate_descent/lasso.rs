//! The lasso subproblem of one Newton step, in the notation of the [parent module](super).
//!
//! Invariant: during the passes `residual` equals `r`, the intercept is optimal, and the value of
//! the model never increases.

use crate::duality::Iterate;
use crate::error::Result;
use crate::linalg::conjugate_gradient::solve_conjugate_gradient;
use crate::linalg::simd::Target;
use crate::linalg::vector::{add_scaled, dot, find_indices, gather, list_indices, sum, update};
use crate::matrix::{Block, RowGram, with_rows};
use crate::settings::MAX_DENSE_WORK;
use crate::solver::StoppingCriteria;
use crate::solver::newton_step::NewtonStep;
use crate::solver::prox_newton::model::{FreeSamples, QuadraticModel};

/// The maximum number of Hessian-vector products for one run of conjugate gradients.
const MAX_PRODUCTS: usize = 40;
/// The preconditioner keeps at least this fraction of a column's curvature after centering.
const MIN_DIAGONAL_FRACTION: f64 = 0.03;
/// Conjugate gradients stop once this fraction of their step's squared norm lies beyond a sign
/// change, since that part is clipped.
const MAX_OVERSHOOT: f64 = 0.003;
/// The step lengths that are tried in order, until one decreases the model.
const STEP_LENGTHS: [f64; 4] = [1.0, 0.3, 0.1, 0.02];

/// The quadratic model on the selected columns, and the current point of coordinate descent.
pub struct LassoSubproblem {
    /// Its variables hold `w0`, `g` and `β_j`.
    pub model: QuadraticModel,
    /// The dense `a_j`, and then the sparse, each as a row.
    pub columns: [Block; 2],
    /// The square root of each sample's curvature, which is `a_j` for a column of ones.
    pub sqrt_curvatures: Vec<f64>,
    /// As in [`FreeSamples`].
    pub inverse_total_curvature: f64,
    /// `a_j·sqrt_curvatures`.
    pub column_sums: Vec<f64>,
    /// `h_j`.
    pub diagonal: Vec<f64>,
    pub coefs: Vec<f64>,
    pub residual: Vec<f64>,
    pub rng: fastrand::Rng,
}

impl LassoSubproblem {
    pub fn new(iterate: &Iterate, free_samples: &FreeSamples, selected: &[u32]) -> Self {
        let model = QuadraticModel::new(iterate, selected);
        let inverse_total_curvature = free_samples.inverse_total_curvature;
        let sqrt_curvatures: Vec<f64> = free_samples.curvatures.iter().map(|c| c.sqrt()).collect();
        let columns = iterate.reduced.as_columns().transpose_submatrix(
            selected,
            &free_samples.rows,
            &sqrt_curvatures,
        );
        let column_sums = if inverse_total_curvature > 0.0 {
            multiply_columns(&columns, &sqrt_curvatures)
        } else {
            vec![0.0; selected.len()]
        };
        let ones = vec![1.0; sqrt_curvatures.len()];
        let mut diagonal: Vec<f64> =
            columns.iter().flat_map(|a| a.compute_squared_norms(&ones)).collect();
        update(
            &mut diagonal,
            [&column_sums, &model.l2_weights],
            move |squares, [sum, l2_weight]| {
                (squares - sum * sum * inverse_total_curvature).max(0.0) + l2_weight
            },
        );
        let coefs = model.variables.iter().map(|variable| variable.value).collect();
        let residual = vec![0.0; sqrt_curvatures.len()];
        let rng = fastrand::Rng::with_seed(0);
        Self {
            model,
            columns,
            sqrt_curvatures,
            inverse_total_curvature,
            column_sums,
            diagonal,
            coefs,
            residual,
            rng,
        }
    }

    /// Takes one step for each feature. Returns the maximum KKT violation, relative to its
    /// threshold.
    pub fn run_pass(&mut self) -> f64 {
        let Self {
            model,
            columns,
            sqrt_curvatures,
            inverse_total_curvature,
            column_sums,
            diagonal,
            coefs,
            residual,
            rng,
        } = self;
        // The change in the intercept is `−mean`.
        let mut mean = dot(sqrt_curvatures, residual) * *inverse_total_curvature;
        let mut max_violation = 0.0;
        let mut offset = 0;
        for block in columns {
            let mut order: Vec<usize> = (0..block.n_rows()).collect();
            rng.shuffle(&mut order);
            block.record_passes(order.len(), 2);
            with_rows!(block, simd, a => simd.run(#[inline(always)] || for &k in &order {
                let j = offset + k;
                let start = model.variables[offset + k];
                let separable_slope =
                    start.gradient + model.l2_weights[j] * (coefs[j] - start.value);
                let slope = separable_slope + a.dot(k, residual) - column_sums[j] * mean;
                let new = start.compute_minimizer(coefs[j], slope, diagonal[j]);
                let change = new - std::mem::replace(&mut coefs[j], new);
                if change != 0.0 {
                    a.add_row::<1>(k, change, residual);
                    mean += change * column_sums[j] * *inverse_total_curvature;
                    if start.l1_weight > 0.0 {
                        let violation = change.abs() * diagonal[j] / start.l1_weight;
                        max_violation = violation.max(max_violation);
                    }
                }
            }), _ => ());
            offset += block.n_rows();
        }
        max_violation
    }

    /// `total += Σ_j factors[j]·a_j`.
    fn add_columns(&self, factors: &[f64], total: &mut [f64]) {
        let (dense_factors, sparse_factors) = factors.split_at(self.columns[0].n_rows());
        for (block, factors) in self.columns.iter().zip([dense_factors, sparse_factors]) {
            let nonzero = find_indices([factors], |[factor]| factor != 0.0);
            block.add_rows(&nonzero, &gather(factors, &nonzero), total);
        }
    }

    /// `a_j·residual` for every column, minus the component that the intercept absorbs.
    pub fn compute_correlations(&self, residual: &[f64]) -> Vec<f64> {
        let mut correlations = multiply_columns(&self.columns, residual);
        add_scaled(
            &mut correlations,
            -dot(&self.sqrt_curvatures, residual) * self.inverse_total_curvature,
            &self.column_sums,
        );
        correlations
    }

    /// The model's value at `coefs`, whose `r` is `residual`, minus its value at `w0`.
    fn evaluate_model(&self, coefs: &[f64], residual: &[f64]) -> f64 {
        let feature_term = |(j, w): (usize, &f64)| {
            let start = self.model.variables[j];
            let change = w - self.model.variables[j].value;
            change * (start.gradient + 0.5 * self.model.l2_weights[j] * change)
                + start.l1_weight * (w.abs() - start.value.abs())
        };
        let quadratic_term = dot(residual, residual)
            - dot(&self.sqrt_curvatures, residual).powi(2) * self.inverse_total_curvature;
        0.5 * quadratic_term + coefs.iter().enumerate().map(feature_term).sum::<f64>()
    }

    /// The gradient of the model's smooth part.
    fn compute_gradient(&self) -> Vec<f64> {
        let mut gradient = self.compute_correlations(&self.residual);
        for (j, start) in self.model.variables.iter().enumerate() {
            gradient[j] +=
                start.gradient + self.model.l2_weights[j] * (self.coefs[j] - start.value);
        }
        gradient
    }

    /// Applies the inverse of `D + s·sᵀ/t` on the support (Sherman and Morrison), for a diagonal
    /// `D`, the columns' sums `s` and the total curvature `t`. The rank-one term is the large
    /// eigenvalue that the columns' means give the Hessian. An intercept removes it, and then `s`
    /// is 0.
    fn build_preconditioner(&self) -> impl Fn(&mut [f64]) + use<> {
        let total = dot(&self.sqrt_curvatures, &self.sqrt_curvatures).max(f64::MIN_POSITIVE);
        let column_sums = match self.inverse_total_curvature > 0.0 {
            true => vec![0.0; self.coefs.len()],
            false => multiply_columns(&self.columns, &self.sqrt_curvatures),
        };
        let mut inverse = self.diagonal.clone();
        let mut mean_direction = column_sums.clone();
        // A constant column would leave nothing on the diagonal.
        update(&mut inverse, [&self.coefs, &column_sums], move |h, [w, s]| {
            if w != 0.0 { 1.0 / (h - s * s / total).max(MIN_DIAGONAL_FRACTION * h) } else { 0.0 }
        });
        update(&mut mean_direction, [&inverse], |s, [m]| s * m);
        let denominator = total + dot(&mean_direction, &column_sums);
        move |residual| {
            let mean_component = dot(&mean_direction, residual) / denominator;
            update(residual, [&inverse, &mean_direction], move |r, [m, q]| {
                m * r - mean_component * q
            });
        }
    }

    /// Conjugate gradients on the support with its signs fixed, until no KKT violation is above
    /// half the `tolerance`, or signs change. Returns the work done, in passes.
    pub fn step_on_support(&mut self, tolerance: f64, criteria: StoppingCriteria) -> Result<usize> {
        let thresholds: Vec<f64> =
            self.model.variables.iter().map(|variable| variable.l1_weight).collect();
        let mut descent = self.compute_gradient();
        let precondition = self.build_preconditioner();
        update(&mut descent, [&self.coefs, &thresholds], |slope, [w, threshold]| {
            -slope - threshold.copysign(w)
        });
        let apply_hessian = |vector: &[f64]| {
            let mut residual_change = vec![0.0; self.sqrt_curvatures.len()];
            self.add_columns(vector, &mut residual_change);
            let mut product = self.compute_correlations(&residual_change);
            update(&mut product, [&self.model.l2_weights, vector], |loss_term, [l2_weight, x]| {
                loss_term + l2_weight * x
            });
            product
        };
        let is_violated = move |[r, threshold, w]: [f64; 3]| {
            f64::from(w != 0.0 && r.abs() > 0.5 * tolerance * threshold)
        };
        let squared_overshoot =
            |[d, w, h]: [f64; 3]| if (w + d) * w < 0.0 { h * (w + d).powi(2) } else { 0.0 };
        let should_continue = |n_products: usize, direction: &[f64], residual: &[f64]| {
            criteria.monitor.check_cancelled()?;
            let squared_step = sum([direction, &self.diagonal], |[d, h]| h * d * d);
            Ok(n_products < MAX_PRODUCTS
                && sum([direction, &self.coefs, &self.diagonal], squared_overshoot)
                    <= MAX_OVERSHOOT * squared_step
                && sum([residual, &thresholds, &self.coefs], is_violated) > 0.0)
        };
        let (direction, n_products) =
            solve_conjugate_gradient(&apply_hessian, descent, &precondition, should_continue)?;
        self.search_along(&direction);
        Ok(n_products + 2)
    }

    /// Takes the longest of [`STEP_LENGTHS`] that decreases the model, if any does. A coefficient
    /// stops at 0 instead of changing sign.
    fn search_along(&mut self, direction: &[f64]) {
        let initial_value = self.evaluate_model(&self.coefs, &self.residual);
        for step_length in STEP_LENGTHS {
            let mut change = direction.to_vec();
            let mut residual = self.residual.clone();
            update(&mut change, [&self.coefs], move |d, [w]| {
                if (w + step_length * d) * w > 0.0 { step_length * d } else { -w }
            });
            self.add_columns(&change, &mut residual);
            let mut coefs = change;
            add_scaled(&mut coefs, 1.0, &self.coefs);
            if self.evaluate_model(&coefs, &residual) < initial_value {
                self.coefs = coefs;
                self.residual = residual;
                return;
            }
        }
    }

    /// Minimizes the model from the current point with a Gram matrix. Only `coefs` is valid
    /// afterwards.
    pub fn solve_with_gram(
        &mut self,
        iterate: &Iterate,
        free_samples: &FreeSamples,
        selected: &[u32],
    ) {
        let reduced = &iterate.reduced;
        let Some(block) = reduced.block.select_submatrix(&free_samples.rows, selected) else {
            return;
        };
        let mut gram = RowGram::new(&block);
        gram.update_factors(&block, free_samples.curvatures.clone());
        let mut correlations = self.compute_gradient();
        update(&mut correlations, [&self.model.l2_weights, &self.coefs], |slope, [l2, w]| {
            l2 * w - slope
        });
        let step = NewtonStep {
            penalty: &reduced.penalty,
            at: iterate.regularization,
            features: selected,
            coefs: std::mem::take(&mut self.coefs),
            correlations,
            hessian: free_samples.build_hessian(&gram, &list_indices(selected.len())),
        };
        (self.coefs, _) = step.solve(|_| 0.0, MAX_DENSE_WORK);
    }
}

/// `a_j·vector` for every column.
fn multiply_columns(columns: &[Block; 2], vector: &[f64]) -> Vec<f64> {
    columns.iter().flat_map(|a| a.compute_scores(&list_indices(a.n_rows()), vector)).collect()
}

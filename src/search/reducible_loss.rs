//! Estimates the fraction of a model's training loss that a weaker penalty could remove.
//!
//! This is a score test: the decrease from one Newton step with no L2 term. The absolute value of a
//! row's dual replaces its curvature, since the curvature of a hinge is 0 almost everywhere.
//!
//! ```text
//! T = rᵀ·H⁻¹·r,      H = Σ_i s_i·|u_i|·(x_i − x̄)(x_i − x̄)ᵀ,      r = soft_threshold(v, β·l1)
//! ```
//!
//! `T` is at most `Σ s·|u|`, and the ratio of the two approximates the reducible fraction.
//! Invariant: at `β = 0`, `T` does not depend on the scale or basis of the columns. So it detects a
//! signal that the penalty suppresses in a low-variance column, or in a small difference between
//! columns.

use crate::data::{ALL_ROWS, Subproblem};
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::fit::PathFitter;
use crate::linalg::conjugate_gradient::solve_conjugate_gradient;
use crate::linalg::quadratic::{estimate_cholesky_work, solve_positive_definite};
use crate::linalg::vector::{add_scaled, dot, find_indices, gather, list_indices, sum, update};
use crate::loss::SampleLoss;
use crate::matrix::predict::Coefficients;
use crate::matrix::{Block, RowGram, build_column_map};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{Problem, WeightedSubset};
use crate::settings::MAX_GRAM_SIZE;
use crate::solver::{Model, Options, WarmStart};

/// The maximum number of conjugate gradient iterations. A Gram matrix is used if it costs less than
/// that many.
const MAX_CG_ITERATIONS: usize = 100;
/// Conjugate gradients stop once the fraction reaches this value, which already justifies a weaker
/// penalty.
const SUFFICIENT_FRACTION: f64 = 0.5;
/// The fraction of its diagonal that is added to `H`, since columns may be collinear.
const RIDGE: f64 = 1e-12;

/// Estimates the fraction of the loss of `models`, fitted on `subset` at `regularization`, that a
/// fit at `target_beta` and `α = 0` would remove. With many classes, it averages over a
/// representative sample.
pub fn estimate_reducible_loss_fraction(
    subset: &WeightedSubset,
    models: &[&Model],
    regularization: Regularization,
    target_beta: f64,
    options: &Options,
    monitor: &Monitor,
) -> Result<f64> {
    let starts: Vec<Coefficients> = models
        .iter()
        .map(|model| Coefficients::Sparse(model.weights.indices(), model.weights.data()))
        .collect();
    let classes = subset.select_representative_classes();
    let mut total = 0.0;
    for &class in &classes {
        let problem = subset.load_problem(class)?;
        let subproblem = Subproblem::new_scalar(ALL_ROWS, class);
        let start =
            WarmStart::from_caller(subset.dataset, &starts, subproblem)?.unwrap_or_default();
        let duals = compute_duals(&problem, start, regularization, options, monitor)?;
        total += ScoreTest::new(&problem, &duals, target_beta)?
            .map_or(Ok(0.0), |test| test.compute_fraction(monitor))?;
    }
    Ok(total / classes.len().max(1) as f64)
}

fn compute_duals(
    problem: &Problem,
    start: WarmStart,
    regularization: Regularization,
    options: &Options,
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let _reserved = problem.dataset.reserve_for_problem()?;
    let coefs = start.to_scalar_coefs(problem);
    if !problem.samples.loss.is_smooth() {
        // At a non-differentiable point, a score does not determine its dual.
        let mut fitter = PathFitter::new_scalar(problem, options.clone(), Some(start));
        fitter.fit_without_logging(regularization, monitor)?;
        if let Some(latest) =
            fitter.into_warm_starts().remove(0).filter(|latest| !latest.duals.is_empty())
        {
            return Ok(latest.duals);
        }
    }
    Ok(CertifiedModel::compute_optimal_duals(problem, coefs))
}

/// The rows with a non-zero dual, and the sums over them.
struct ScoreTest {
    block: Block,
    /// `s·|u|` for each of its rows.
    curvatures: Vec<f64>,
    /// `Σ s·|u|·x`, and 1 over `Σ s·|u|` if there is an intercept.
    sums: Vec<f64>,
    inverse_total: f64,
    gradient: Vec<f64>,
    /// The upper bound on the statistic, `Σ s·|u|`.
    max_statistic: f64,
}

impl ScoreTest {
    /// Returns `None` if no row has a loss.
    fn new(problem: &Problem, duals: &[f64], beta: f64) -> Result<Option<Self>> {
        let dataset = problem.dataset;
        let support = find_indices([duals], |[u]| u != 0.0);
        let weights = gather(&dataset.weights, &support);
        let duals = gather(duals, &support);
        let total = sum([&weights, &duals], |[s, u]| s * u.abs());
        if !total.is_normal() {
            return Ok(None);
        }
        let _reserved = reserve_memory(
            dataset.matrix.estimate_csr_bytes() + size_of_vectors(13, dataset.n_features()),
        )?;
        let (features, centers) = dataset.order_block_columns(&list_indices(dataset.n_features()));
        let local_indices = build_column_map(&features, features.len());
        let rows = gather(&dataset.rows, &support);
        let block =
            Block::from_matrix(&dataset.matrix, &rows, &local_indices, features.len(), centers);

        let mut factors = weights.clone();
        update(&mut factors, [&duals], |s, [u]| s * u);
        let mut gradient = vec![0.0; features.len()];
        block.add_rows(&list_indices(support.len()), &factors, &mut gradient);
        let l1 = gather(&dataset.penalty.l1, &features);
        update(&mut gradient, [&l1], move |v, [l1]| {
            Regularization::lasso(beta).apply_threshold(v, l1)
        });

        let mut curvatures = factors;
        update(&mut curvatures, [], |factor, []| factor.abs());
        let mut sums = vec![0.0; features.len()];
        block.add_rows(&list_indices(support.len()), &curvatures, &mut sums);
        let inverse_total = if dataset.intercepts.is_shared() { total.recip() } else { 0.0 };
        Ok(Some(Self { block, curvatures, sums, inverse_total, gradient, max_statistic: total }))
    }

    fn compute_fraction(&self, monitor: &Monitor) -> Result<f64> {
        let n_rows = self.block.n_rows();
        let n_columns = self.block.n_columns();
        let gram_work = n_rows as f64 * RowGram::estimate_work_per_row(&self.block)
            + estimate_cholesky_work(n_columns as f64);
        let cg_work = (2 * MAX_CG_ITERATIONS * self.block.estimate_work(n_rows)) as f64;
        let step = if n_columns <= MAX_GRAM_SIZE && gram_work < cg_work {
            let _reserved = reserve_memory(4 * size_of_vectors(n_columns, n_columns))?;
            self.solve_by_cholesky()
        } else {
            self.solve_by_conjugate_gradient(monitor)?
        };
        Ok((dot(&step, &self.gradient) / self.max_statistic).clamp(0.0, 1.0))
    }

    fn solve_by_cholesky(&self) -> Vec<f64> {
        let n_columns = self.block.n_columns();
        let mut gram = RowGram::new(&self.block);
        gram.update_factors(&self.block, self.curvatures.clone());
        let mut hessian = gram.extract_submatrix(&list_indices(n_columns));
        for (j, row) in hessian.chunks_mut(n_columns).enumerate() {
            // A column that is empty on these rows has a gradient of 0, so any positive diagonal
            // works.
            let ridge = if row[j] > 0.0 { RIDGE * row[j] } else { 1.0 };
            add_scaled(row, -self.sums[j] * self.inverse_total, &self.sums);
            row[j] = row[j].max(0.0) + ridge;
        }
        solve_positive_definite(&hessian, &self.gradient)
    }

    /// Each iteration increases the statistic, so stopping early only underestimates it.
    fn solve_by_conjugate_gradient(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let rows = list_indices(self.block.n_rows());
        let mut diagonal = vec![0.0; self.block.n_columns()];
        self.block.add_squares(&rows, &self.curvatures, &mut diagonal);
        let multiply_hessian = |vector: &[f64]| {
            let mean_component = dot(&self.sums, vector) * self.inverse_total;
            let mut product = vector.to_vec();
            update(&mut product, [&diagonal, &self.sums], move |x, [square, sum]| {
                RIDGE * square * x - mean_component * sum
            });
            self.block.add_hessian_product(&rows, &self.curvatures, vector, &mut product);
            product
        };
        let precondition = |residual: &mut [f64]| {
            update(
                residual,
                [&diagonal],
                |r, [square]| if square > 0.0 { r / square } else { 0.0 },
            );
        };
        let should_continue = |iteration_count: usize, step: &[f64], _: &[f64]| {
            monitor.check_cancelled()?;
            Ok(iteration_count < MAX_CG_ITERATIONS
                && dot(step, &self.gradient) < SUFFICIENT_FRACTION * self.max_statistic)
        };
        Ok(solve_conjugate_gradient(
            &multiply_hessian,
            self.gradient.clone(),
            &precondition,
            should_continue,
        )?
        .0)
    }
}

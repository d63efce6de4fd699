//! The leading directions of the columns' covariance `C`, by Nyström's method (as a preconditioner:
//! Frangella, Tropp and Udell, 2023). With `Q` a basis of `C·(random vectors)`,
//!
//! ```text
//! C ⪅ U·Uᵀ + diag(residuals),          U·Uᵀ = C·Q·(Qᵀ·C·Q)⁻¹·Qᵀ·C
//! ```
//!
//! Dense columns have a few dominant directions in common, which slow a quasi-Newton method.
//! Invariant: the sketch only preconditions steps, and does not depend on which job computes it.

use super::set::ProblemSet;
use super::statistics::{Prior, Sketch};
use crate::data::{ALL_ROWS, Data, Duals, Query, Subproblem};
use crate::error::Result;
use crate::linalg::vector::{add_scaled, dot, scale, sum, update};
use crate::matrix::Arithmetic;

/// Below this rank, only the diagonal is used.
const MIN_RANK: usize = 4;
const MAX_RANK: usize = 16;
/// The mean number of entries per column that each direction needs to repay its cost.
const ENTRIES_PER_RANK: f64 = 16.0;
/// The minimum residual, as a fraction of a column's variance, since the loss weights rows
/// unevenly.
const MIN_RESIDUAL_FRACTION: f64 = 0.01;
/// A vector is linearly dependent if orthogonalization leaves at most this fraction of it.
const DEPENDENCE_TOLERANCE: f64 = 1e-5;
/// A score has curvature on the rows of its class and of neighbouring classes. Their mean is
/// estimated by interpolating between the overall mean and the class mean, with this weight.
const CLASS_MEAN_WEIGHT: f64 = 0.7;

impl Sketch {
    /// Computes the sketch of `problems` on first use.
    pub fn load<'a>(problems: &'a ProblemSet) -> Result<&'a Self> {
        if let Some(sketch) = problems.statistics().sketch.get() {
            return Ok(sketch);
        }
        // These reads are counted for no model, since the first caller depends on thread
        // scheduling.
        let (sketch, _) = crate::trace::count_reads(|| Self::new(problems, problems));
        let sketch = sketch?;
        Ok(problems.statistics().sketch.get_or_init(|| sketch))
    }

    fn new(problems: &ProblemSet, data: &dyn Data) -> Result<Self> {
        let n_features = problems.n_features();
        let variances = &problems.statistics().moments.variances;
        let entry_count = problems.statistics().pass_cost.n_rows
            * sum([&problems.statistics().moments.densities], |[density]| density);
        let rank = ((entry_count / n_features as f64 / ENTRIES_PER_RANK) as usize).min(MAX_RANK);
        if rank < MIN_RANK {
            return Ok(Self { residual_variances: variances.clone(), ..Self::default() });
        }
        let column_scales = compute_column_scales(problems);
        let mut rng = fastrand::Rng::with_seed(0);
        let random: Vec<f64> =
            (0..rank.min(n_features) * n_features).map(|_| rng.f64() - 0.5).collect();
        let basis = orthonormalize(
            multiply_by_covariance(problems, data, &column_scales, random)?,
            n_features,
        );
        let mut products = multiply_by_covariance(problems, data, &column_scales, basis.clone())?;
        let factor = compute_nystrom_factor(&basis, &mut products, n_features);

        let gather_loadings =
            |j: usize| factor.iter().map(|vector| vector[j] * column_scales[j]).collect::<Vec<_>>();
        let directions: Vec<f64> = (0..n_features).flat_map(gather_loadings).collect();
        let rank = factor.len();
        let compute_residual = |(j, &variance): (usize, &f64)| {
            let loadings = &directions[j * rank..][..rank];
            (variance - dot(loadings, loadings)).max(MIN_RESIDUAL_FRACTION * variance)
        };
        let mut residuals: Vec<f64> = variances.iter().enumerate().map(compute_residual).collect();
        // The residual is not diagonal: its largest eigenvalue is about the smallest one in the
        // sketch. So the diagonal is scaled up to that value.
        let min_eigenvalue =
            factor.iter().map(|vector| dot(vector, vector)).reduce(f64::min).unwrap_or(0.0);
        let mean_residual = sum([&residuals, &column_scales], |[residual, column_scale]| {
            residual / (column_scale * column_scale)
        }) / n_features as f64;
        if rank < n_features && mean_residual > 0.0 {
            scale(&mut residuals, (min_eigenvalue / mean_residual).max(1.0));
        }
        Ok(Self {
            rank,
            residual_variances: residuals,
            directions,
            class_centers: compute_class_centers(problems, data)?,
        })
    }
}

/// The divisor of each column before sketching. Columns of large variance get about the same
/// standard deviation. Those of small variance stay small, since the L2 term dominates their
/// curvature.
fn compute_column_scales(problems: &ProblemSet) -> Vec<f64> {
    let variances = &problems.statistics().moments.variances;
    let l2 = &problems.get_penalty_scales(ALL_ROWS).l2;
    let mut scaled: Vec<f64> = variances.iter().zip(l2).map(|(v, l2)| v / l2).collect();
    let upper_quartile =
        *scaled.select_nth_unstable_by(3 * problems.n_features() / 4, f64::total_cmp).1;
    let compute_scale = |(variance, l2): (&f64, &f64)| {
        (variance + upper_quartile * l2).max(f64::MIN_POSITIVE).sqrt()
    };
    variances.iter().zip(l2).map(compute_scale).collect()
}

/// Turns the `products` `C·Q` into the columns of `U`, by a Cholesky factorization of `Qᵀ·C·Q` that
/// skips dependent vectors.
fn compute_nystrom_factor<'a>(
    basis: &[f64],
    products: &'a mut [f64],
    n_features: usize,
) -> Vec<&'a [f64]> {
    let mut factor_columns: Vec<&[f64]> = Vec::new();
    for (vector, product) in basis.chunks(n_features).zip(products.chunks_mut(n_features)) {
        let diagonal = dot(vector, product);
        factor_columns
            .iter()
            .for_each(|previous| add_scaled(product, -dot(vector, previous), previous));
        let pivot = dot(vector, product);
        if pivot > DEPENDENCE_TOLERANCE * diagonal && pivot.is_normal() {
            scale(product, pivot.sqrt().recip());
            factor_columns.push(product);
        }
    }
    factor_columns
}

/// Takes one pass: at the null model, the correlations of a class are its fraction of the rows
/// times its centered mean.
fn compute_class_centers(problems: &ProblemSet, data: &dyn Data) -> Result<Vec<Vec<f64>>> {
    let subproblem = problems.list_subproblems(ALL_ROWS)[0];
    let Prior::PositiveFractions(fractions) = &problems.statistics().priors[ALL_ROWS] else {
        return Ok(Vec::new());
    };
    if !(problems.statistics().has_intercept
        && problems.get_row_loss(subproblem).is_shift_invariant())
    {
        return Ok(Vec::new());
    }
    let null_query = Query::new(
        subproblem,
        vec![0.0; fractions.len() * problems.n_features()],
        problems.compute_null_intercepts(subproblem),
    );
    let sums = data.evaluate(vec![null_query], select_arithmetic(problems))?.swap_remove(0);
    let compute_center = |(correlations, &fraction): (&[f64], &f64)| {
        let factor = if fraction > 0.0 { CLASS_MEAN_WEIGHT / fraction } else { 0.0 };
        correlations.iter().map(|v| factor * v).collect()
    };
    Ok(sums.correlations.chunks(problems.n_features()).zip(fractions).map(compute_center).collect())
}

/// Single precision, unless centering some column would cancel too many digits.
fn select_arithmetic(problems: &ProblemSet) -> Arithmetic {
    if problems.statistics().moments.is_nearly_centered() {
        Arithmetic::Fast
    } else {
        Arithmetic::Exact
    }
}

/// Multiplies each of `vectors` by the covariance of the columns divided by `column_scales`.
fn multiply_by_covariance(
    problems: &ProblemSet,
    data: &dyn Data,
    column_scales: &[f64],
    mut vectors: Vec<f64>,
) -> Result<Vec<f64>> {
    let divide_by_scales = |vectors: &mut [f64]| {
        vectors.chunks_mut(column_scales.len()).for_each(|vector| {
            update(vector, [column_scales], |x, [column_scale]| x / column_scale)
        });
    };
    if vectors.is_empty() {
        return Ok(vectors);
    }
    divide_by_scales(&mut vectors);
    let centers = &problems.statistics().moments.centers;
    let intercepts: Vec<f64> =
        vectors.chunks(column_scales.len()).map(|w| -dot(w, centers)).collect();
    let subproblem = Subproblem { subset: ALL_ROWS, class: 0, n_scores: intercepts.len() };
    let query = Query { duals: Duals::Scores, ..Query::new(subproblem, vectors, intercepts) };
    let mut products =
        data.evaluate(vec![query], select_arithmetic(problems))?.swap_remove(0).correlations;
    divide_by_scales(&mut products);
    Ok(products)
}

/// An orthonormal basis of `vectors`, by Gram–Schmidt.
fn orthonormalize(mut vectors: Vec<f64>, n_features: usize) -> Vec<f64> {
    let mut basis = Vec::with_capacity(vectors.len());
    for vector in vectors.chunks_mut(n_features) {
        let norm = dot(vector, vector).sqrt();
        for previous in basis.chunks(n_features) {
            add_scaled(vector, -dot(vector, previous), previous);
        }
        let residual_norm = dot(vector, vector).sqrt();
        if residual_norm > DEPENDENCE_TOLERANCE * norm && residual_norm.is_normal() {
            basis.extend(vector.iter().map(|x| x / residual_norm));
        }
    }
    basis
}

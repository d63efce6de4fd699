//! Checks that a grid point can be solved and certified.

use crate::error::{Result, ensure};
use crate::penalty::{ElasticNet, Regularization};
use crate::problem::Problem;
use crate::screening::check_sifs_support;
use crate::solver::{Options, Screening, Solver};

/// Outside this range, the coefficients or their squares overflow or underflow `f64`.
const ALPHA_RANGE: [f64; 2] = [1e-150, 1e150];

/// Fails if `(alpha, beta)` cannot be solved or certified, unless the null model is its optimum.
pub fn check_point(problem: &Problem, alpha: f64, beta: f64, options: &Options) -> Result<()> {
    for (name, value) in [("alpha", alpha), ("beta", beta)] {
        ensure!(value >= 0.0, "{name} must not be negative or NaN, got {value}");
    }
    ensure!(beta.is_finite(), "beta must be finite, got {beta}");
    if !matches!(options.screening, Screening::Auto | Screening::None) {
        check_sifs_support(problem)?;
    }
    let penalty = &problem.dataset.penalty;
    let regularization = Regularization { alpha, beta };
    check_solvable(penalty, regularization, problem.units.score_scale, options).or_else(|error| {
        problem.load_null_statistics()?;
        if problem.alpha_max(beta) == 0.0 { Ok(()) } else { Err(error) }
    })
}

/// Fails if the penalties cannot be solved or certified. `score_scale` is the unit of the scores.
pub fn check_solvable(
    penalty: &ElasticNet,
    Regularization { alpha, beta }: Regularization,
    score_scale: f64,
    options: &Options,
) -> Result<()> {
    if alpha == 0.0 {
        return check_pure_l1(penalty, beta, options);
    }
    let [low, high] = ALPHA_RANGE.map(|bound| bound / score_scale);
    ensure!(
        (low..=high).contains(&alpha),
        "alpha={alpha:e} is outside the supported range {low:e} to {high:e}: change the grid or rescale X"
    );
    Ok(())
}

fn check_pure_l1(penalty: &ElasticNet, beta: f64, options: &Options) -> Result<()> {
    let reason = "the duality gap cannot certify a coefficient that has neither penalty";
    ensure!(beta > 0.0, "alpha and beta cannot both be 0: {reason}");
    ensure!(
        penalty
            .l1
            .iter()
            .filter(|&&l1| Regularization::lasso(beta).get_threshold(l1) == 0.0)
            .count()
            == penalty.unpenalized.len(),
        "alpha cannot be 0 while a penalty_factor is 0: {reason}"
    );
    ensure!(
        options.solver != Solver::DualCoordinateAscent,
        "alpha cannot be 0 with solver='dual_cd', whose steps divide by alpha: use solver='auto'"
    );
    Ok(())
}

//! The public [`screen`] function, which applies the SIFS rules at one grid point without solving.

use super::alternation::{Rule, Trigger};
use super::cache::ScreeningCache;
use super::gap_safe::check_sifs_support;
use super::sifs::SifsScreener;
use crate::duality::CertifiedModel;
use crate::error::{Result, ensure};
use crate::linalg::vector::{gather, update};
use crate::loss::SampleLoss;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::penalty::Regularization;
use crate::problem::Problem;

/// A solution, of any accuracy, at another `α` and the same `β`.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    alpha: f64,
    coefs: &'a [f64],
    duals: &'a [f64],
}

impl<'a> Reference<'a> {
    /// The solution at `alpha`: a coefficient for each column, and a dual for each row in the
    /// format of [`Model::duals`](crate::Model::duals). Infeasible duals are projected onto the
    /// feasible set.
    pub fn new(alpha: f64, coefs: &'a [f64], duals: &'a [f64]) -> Self {
        Self { alpha, coefs, duals }
    }
}

/// What [`screen`] proved of the optimum. A row of weight 0 is in neither set of samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Screened {
    /// For each column, whether its coefficient is 0.
    pub zero_features: Vec<bool>,
    /// For each row, whether its dual is 0.
    pub zero_samples: Vec<bool>,
    /// For each row, whether its dual is 1 or, in regression, −1.
    pub one_samples: Vec<bool>,
    /// The rules in the order they ran.
    pub triggers: Vec<Trigger>,
}

/// Runs the rules of SIFS for the problem at `alpha` and `beta`, without solving it.
///
/// With no `reference` they start from the closed form or, with an intercept, from the null model.
/// A joint problem is screened only along a path.
pub fn screen(
    problem: &Problem,
    alpha: f64,
    beta: f64,
    reference: Option<Reference>,
    first: Rule,
) -> Result<Screened> {
    ensure!(alpha.is_normal() && alpha > 0.0, "alpha must be positive and finite, got {alpha}");
    ensure!(beta.is_finite() && beta >= 0.0, "beta must be finite and not negative, got {beta}");
    ensure!(!problem.dataset.is_joint(), "screen does not support the joint problem");
    check_sifs_support(problem)?;
    problem.load_null_statistics()?;
    let (n_rows, n_columns) = problem.dataset.matrix.shape();
    let accumulator_bytes = problem.dataset.matrix.estimate_pass_bytes(2);
    let _reserved = reserve_memory(
        size_of_vectors(25, n_rows) + size_of_vectors(13, n_columns) + accumulator_bytes,
    )?;
    let score_scale = problem.units.score_scale;
    let regularization = Regularization { alpha: alpha * score_scale, beta };
    let reference = match reference {
        Some(reference) => certify_reference(problem, reference, beta)?,
        None => CertifiedModel::from_closed_form(
            problem,
            regularization,
            problem.alpha_max(beta) * score_scale,
        ),
    };
    let mut cache = ScreeningCache::new(problem.dataset, false);
    let mut screener = SifsScreener::new(problem, reference, regularization, &mut cache);
    let triggers = screener.alternate_rules(first);

    let mut zero_features = vec![true; problem.dataset.n_features()];
    screener.get_unscreened_features().iter().for_each(|&j| zero_features[j as usize] = false);
    let mut duals = screener.correlations().duals.clone();
    screener.get_unscreened_samples().iter().for_each(|&i| duals[i as usize] = f64::NAN);
    let rows_with_dual =
        |theta: f64| problem.dataset.scatter_to_rows(duals.iter().map(|u| u.abs() == theta), false);
    Ok(Screened {
        zero_features,
        zero_samples: rows_with_dual(0.0),
        one_samples: rows_with_dual(1.0),
        triggers,
    })
}

/// Checks `reference`, converts it to solver units and computes its gap.
pub(super) fn certify_reference(
    problem: &Problem,
    reference: Reference,
    beta: f64,
) -> Result<CertifiedModel> {
    let Reference { alpha, coefs, duals } = reference;
    let dataset = problem.dataset;
    let samples = &problem.samples;
    let (n_rows, n_columns) = dataset.matrix.shape();
    ensure!(
        alpha.is_normal() && alpha > 0.0,
        "the reference's alpha must be positive, got {alpha}"
    );
    for (name, values, expected) in [("coef", coefs, n_columns), ("dual", duals, n_rows)] {
        let actual = values.len();
        ensure!(
            actual == expected,
            "the reference's {name} has {actual} entries, expected {expected}"
        );
        ensure!(values.iter().all(|x| x.is_finite()), "the reference's {name} has NaN or infinity");
    }
    let mut signed_duals = gather(duals, &dataset.rows);
    if !samples.loss.is_regression() {
        update(&mut signed_duals, [&samples.targets], |theta, [y]| y * theta);
    }
    let score_scale = problem.units.score_scale;
    let coefs = coefs.iter().map(|w| w / score_scale).collect();
    let certified = CertifiedModel::from_projected_duals(
        problem,
        Regularization { alpha: alpha * score_scale, beta },
        coefs,
        signed_duals,
    );
    ensure!(
        certified.gap.is_finite(),
        "the reference's coef is too large: its duality gap overflows"
    );
    Ok(certified)
}

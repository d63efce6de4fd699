//! The options of a solve, and the accuracy that its models need.

use crate::duality::Tolerance;
use crate::error::{Result, ensure};
use crate::screening::Rule;

/// How features and samples are excluded from the reduced problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Screening {
    /// The fastest strategy: a heuristic working set, with a gap that covers the excluded features.
    Auto,
    /// SIFS: both safe rules in alternation, starting with this one.
    Sifs(Rule),
    /// One of the SIFS rules alone.
    Only(Rule),
    /// The solver gets the full problem.
    None,
}

/// How a reduced problem is solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Solver {
    /// Dual ascent or a Newton method, chosen from shape, density and progress.
    Auto,
    /// Dual coordinate ascent alone.
    DualCoordinateAscent,
}

/// The options of a solve. Start from [`Options::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Default: [`Screening::Auto`].
    pub screening: Screening,
    /// Default: [`Solver::Auto`].
    pub solver: Solver,
    /// The duality gap at which a model has converged; in regression, as a fraction of the
    /// objective of the intercept-only model. Default: 1e-6.
    pub tol: f64,
    /// The maximum number of iterations for one model. Default: 10,000.
    pub max_iter: usize,
    /// Whether models keep their duals. Default: `false`.
    pub keep_dual: bool,
    /// Seeds the order in which dual ascent visits samples. Default: 0.
    pub seed: u64,
    /// Whether to continue past `tol`: to the optimum if the problem is small, since a few Newton
    /// steps reach it, and in any case to a gap that is small relative to the model's objective.
    pub(crate) polish: bool,
    /// The maximum ratio of the gap to the objective. Overrides [`DEFAULT_POLISHING_RELATIVE_GAP`].
    pub(crate) relative_gap: Option<f64>,
    /// Whether models keep the scores of their rows, unless they are joint.
    pub(crate) keep_scores: bool,
    /// Whether a batch refits each model on its selected features, without the L1 term.
    pub(crate) relax: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            screening: Screening::Auto,
            solver: Solver::Auto,
            tol: 1e-6,
            max_iter: 10_000,
            keep_dual: false,
            seed: 0,
            polish: false,
            relative_gap: None,
            keep_scores: false,
            relax: false,
        }
    }
}

/// Nearly noiseless targets have so small a loss that `tol` alone would leave the model's error
/// several times too large.
const DEFAULT_POLISHING_RELATIVE_GAP: f64 = 0.01;

impl Options {
    /// The tolerance for a problem on which `tol = 1` means a gap of `reference_objective`.
    pub(crate) fn compute_tolerance(&self, reference_objective: f64) -> Tolerance {
        let default_relative_gap =
            if self.polish { DEFAULT_POLISHING_RELATIVE_GAP } else { f64::INFINITY };
        Tolerance {
            absolute_gap: self.tol * reference_objective,
            relative_gap: self.relative_gap.unwrap_or(default_relative_gap),
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            self.tol.is_finite() && self.tol > 0.0,
            "tol must be positive and finite, got {}",
            self.tol
        );
        ensure!(self.max_iter > 0, "max_iter must be at least 1, got 0");
        Ok(())
    }
}

/// The accuracy that the models of a fit need.
#[derive(Clone, Copy)]
pub(crate) enum AccuracyMode {
    /// The models are returned, so the gap of the full problem must be within `tol`.
    Certified,
    /// The models only rank grid points, for which an estimated gap suffices.
    Ranking { tolerance: Tolerance, keeps_coefs: bool },
}

impl AccuracyMode {
    pub fn is_certified(self) -> bool {
        matches!(self, Self::Certified)
    }

    /// The same mode, but the models must have their coefficients.
    pub fn with_coefs(self) -> Self {
        match self {
            Self::Certified => self,
            Self::Ranking { tolerance, .. } => Self::Ranking { tolerance, keeps_coefs: true },
        }
    }
}

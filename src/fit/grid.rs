//! The grid of penalties: the request, and its conversion to absolute values.

use crate::error::{Result, ensure};

/// `β_max`, `α_max` and their robust estimates, to which the ratios of a grid are relative.
pub(crate) trait RegularizationScales {
    /// The maximum `β_max` over the problems.
    fn compute_beta_max(&self) -> Result<f64>;

    /// The maximum `α_max(β)` over the problems, for each of `betas`.
    fn compute_alpha_max(&self, betas: &[f64]) -> Result<Vec<f64>>;

    /// The robust scale of `β` for each representative problem. The rarest class is last.
    fn compute_robust_betas(&self) -> Result<Vec<f64>>;

    /// For each of `betas`, the robust scale of `α` for each representative problem.
    fn compute_robust_alphas(&self, betas: &[f64]) -> Result<Vec<Vec<f64>>>;
}

/// The values along one axis of a grid.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Axis<T> {
    /// The penalties themselves.
    Absolute(T),
    /// Fractions of `β_max`, or of `α_max(β)`.
    Ratios(T),
}

impl<T> Axis<T> {
    pub(super) fn into_parts(self) -> (Unit, T) {
        match self {
            Self::Absolute(values) => (Unit::Absolute, values),
            Self::Ratios(values) => (Unit::Max, values),
        }
    }
}

/// The unit of the values along one axis of a grid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Absolute,
    /// `β_max` or `α_max(β)`.
    Max,
    /// `β_max` or `α_max(β)` of the data without its outliers.
    Robust,
    /// Like `Robust`, but the penalty is limited so that the rarest class keeps some non-zero
    /// coefficients.
    RobustLimited,
}

/// The fraction of its robust scale at which the rarest class still gets a useful model.
const MAX_RAREST_SCALE_FRACTION: f64 = 0.1;

impl Unit {
    pub fn is_robust(self) -> bool {
        matches!(self, Self::Robust | Self::RobustLimited)
    }

    /// Converts `value` to a penalty. `max_value` is `β_max` or `α_max(β)`, and `robust_scales` are
    /// those of the representative problems.
    fn to_absolute(self, value: f64, max_value: f64, robust_scales: &[f64]) -> f64 {
        let max_scale = robust_scales.iter().copied().fold(0.0, f64::max);
        let rarest_scale = robust_scales.last();
        match self {
            Self::Absolute => value,
            Self::RobustLimited if rarest_scale > Some(&0.0) => (value * max_scale)
                .min(MAX_RAREST_SCALE_FRACTION * rarest_scale.unwrap_or(&max_scale)),
            Self::Robust | Self::RobustLimited if max_scale > 0.0 => value * max_scale,
            _ => value * max_value,
        }
    }
}

/// Absolute penalties: one row of `α` for each `β`.
#[derive(Clone, Debug)]
pub struct Grid {
    pub(crate) betas: Vec<f64>,
    pub(crate) alphas: Vec<Vec<f64>>,
    pub(crate) beta_max: f64,
    pub(crate) alpha_max: Vec<f64>,
}

/// A grid whose values may still be ratios.
#[derive(Clone)]
pub(crate) struct GridRequest {
    pub betas: Vec<f64>,
    pub beta_unit: Unit,
    /// One row for each `β`, or one for all.
    pub alphas: Vec<Vec<f64>>,
    pub alpha_unit: Unit,
    /// Whether to compute `beta_max` and `alpha_max` even if the units do not need them. Otherwise
    /// they are NaN.
    pub reports_maxima: bool,
}

impl GridRequest {
    /// The point `(α_max, β_max)`, at which every penalized coefficient is 0.
    pub fn at_null_model() -> Self {
        Self {
            betas: vec![1.0],
            beta_unit: Unit::Max,
            alphas: vec![vec![1.0]],
            alpha_unit: Unit::Max,
            reports_maxima: false,
        }
    }

    pub fn needs_scales(&self) -> bool {
        self.reports_maxima || self.beta_unit != Unit::Absolute || self.alpha_unit != Unit::Absolute
    }

    pub fn has_robust_unit(&self) -> bool {
        self.beta_unit.is_robust() || self.alpha_unit.is_robust()
    }
}

impl Grid {
    /// A grid of `alphas` at one `beta`, with `beta_max` and `alpha_max` set to NaN.
    pub(crate) fn from_row(beta: f64, alphas: Vec<f64>) -> Self {
        Self {
            betas: vec![beta],
            alphas: vec![alphas],
            beta_max: f64::NAN,
            alpha_max: vec![f64::NAN],
        }
    }

    pub(crate) fn from_request(
        scales: &dyn RegularizationScales,
        request: &GridRequest,
    ) -> Result<Self> {
        let &GridRequest { ref betas, beta_unit, alphas: ref rows, alpha_unit, .. } = request;
        // Other classes may have non-zero coefficients where the representative ones have none.
        let needs_max = |unit: Unit, robust_scales: &[f64]| {
            let is_all_zero = unit.is_robust() && robust_scales.iter().all(|&scale| scale == 0.0);
            request.reports_maxima || unit == Unit::Max || is_all_zero
        };

        let robust_scales =
            if beta_unit.is_robust() { scales.compute_robust_betas()? } else { Vec::new() };
        let mut beta_max = f64::NAN;
        if needs_max(beta_unit, &robust_scales) {
            beta_max = scales.compute_beta_max()?;
        }
        let name = if beta_unit == Unit::Absolute { "betas" } else { "beta_ratios" };
        let to_absolute = |&beta: &f64| beta_unit.to_absolute(beta, beta_max, &robust_scales);
        ensure!(!betas.is_empty(), "{name} is empty");
        for beta in betas {
            ensure!(
                *beta >= 0.0 && beta.is_finite() && to_absolute(beta).is_finite(),
                "{name} must be finite and not negative, got {beta}"
            );
        }
        let betas: Vec<f64> = betas.iter().map(to_absolute).collect();

        let name = if alpha_unit == Unit::Absolute { "alphas" } else { "alpha_ratios" };
        let row_count = rows.len();
        let beta_count = betas.len();
        ensure!(
            row_count == 1 || row_count == beta_count,
            "{name} has {row_count} rows, but there are {beta_count} values of beta"
        );
        ensure!(rows.iter().all(|row| !row.is_empty()), "{name} is empty");
        for alpha in rows.iter().flatten() {
            ensure!(
                alpha.is_finite() && *alpha >= 0.0,
                "{name} must be finite and not negative, got {alpha}"
            );
        }
        let robust_scales = match alpha_unit.is_robust() {
            true => scales.compute_robust_alphas(&betas)?,
            false => vec![Vec::new(); betas.len()],
        };
        let mut alpha_max = vec![f64::NAN; betas.len()];
        if robust_scales.iter().any(|robust_scales| needs_max(alpha_unit, robust_scales)) {
            alpha_max = scales.compute_alpha_max(&betas)?;
        }
        let convert_row = |(k, row): (usize, &Vec<f64>)| {
            row.iter()
                .map(|&alpha| alpha_unit.to_absolute(alpha, alpha_max[k], &robust_scales[k]))
                .collect()
        };
        let alphas = (0..betas.len()).zip(rows.iter().cycle()).map(convert_row).collect();
        Ok(Self { betas, alphas, beta_max, alpha_max })
    }

    /// The values of `β`.
    pub fn betas(&self) -> &[f64] {
        &self.betas
    }

    /// The values of `α` for each `β`. Ratios give 0 for `β ≥ β_max`, where `α` has no effect.
    pub fn alphas(&self) -> &[Vec<f64>] {
        &self.alphas
    }

    /// `β_max`, to which ratios of `β` are relative.
    pub fn beta_max(&self) -> f64 {
        self.beta_max
    }

    /// `α_max(β)` for each `β`, to which ratios of `α` are relative.
    pub fn alpha_max(&self) -> &[f64] {
        &self.alpha_max
    }
}

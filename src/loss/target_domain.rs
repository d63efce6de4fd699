//! The set of targets on which a loss is defined.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code)] // No registered loss has a log link.
pub enum TargetDomain {
    /// 1 or −1.
    Labels,
    /// Any real number. The loss is a function of the residual `y − z`.
    Real,
    /// `y ≥ 0`, as for the Poisson deviance. The score is the logarithm of the mean.
    NonNegative,
    /// `y > 0`, as for the gamma deviance. The score is the logarithm of the mean.
    Positive,
}

impl TargetDomain {
    pub fn contains(self, y: f64) -> bool {
        match self {
            Self::Labels => y.abs() == 1.0,
            Self::Real => y.is_finite(),
            Self::NonNegative => y.is_finite() && y >= 0.0,
            Self::Positive => y.is_finite() && y > 0.0,
        }
    }

    /// Whether the loss depends only on `y − z`. Only then may the targets be centered and scaled,
    /// or an offset be subtracted from `y` instead of added to `z`.
    pub fn is_translation_invariant(self) -> bool {
        self == Self::Real
    }
}

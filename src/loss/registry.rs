//! The registry of losses by name, and the macro that generates it with the dispatch code.

use super::{LOSS_ENTRIES, Loss, SampleLoss, TargetDomain};
use crate::error::{Error, Result};

/// The parameters that a user can pass to a loss. Each loss ignores those that it does not have.
#[derive(Clone, Copy, Debug)]
pub struct LossParameters {
    pub gamma: f64,
    pub epsilon: f64,
}

impl Default for LossParameters {
    /// Values that are valid for every loss.
    fn default() -> Self {
        Self { gamma: 0.5, epsilon: 0.0 }
    }
}

/// A value of the `loss` option. One type can have several, as the exact and smoothed hinge do.
#[derive(Clone, Copy)]
pub struct LossEntry {
    pub name: &'static str,
    /// The names that scikit-learn uses for the same loss.
    pub aliases: &'static [&'static str],
    /// Whether the smoothing width is taken from [`LossParameters::gamma`].
    pub has_gamma_parameter: bool,
    /// Validates the parameters and constructs the loss.
    pub build: fn(LossParameters) -> Result<Loss>,
}

/// The properties of a [`LossEntry`] that do not depend on its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossDescription {
    pub target_domain: TargetDomain,
    pub is_smooth: bool,
    /// The smoothing width, unless it is a parameter. It is 0 for a loss that has none.
    pub fixed_gamma: Option<f64>,
}

impl LossEntry {
    /// An entry with no alias and no `gamma` parameter.
    pub const fn new(name: &'static str, build: fn(LossParameters) -> Result<Loss>) -> Self {
        Self { name, aliases: &[], has_gamma_parameter: false, build }
    }

    pub const fn with_gamma_parameter(self) -> Self {
        Self { has_gamma_parameter: true, ..self }
    }

    pub const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn describe_loss(&self) -> Result<LossDescription> {
        let loss = (self.build)(LossParameters::default())?;
        let gamma = loss.as_quadratic_dual().map_or(0.0, |dual| dual.gamma);
        Ok(LossDescription {
            target_domain: loss.target_domain(),
            is_smooth: loss.is_smooth(),
            fixed_gamma: (!self.has_gamma_parameter).then_some(gamma),
        })
    }
}

/// All entries, in order of registration.
pub fn list_losses() -> impl Iterator<Item = &'static LossEntry> {
    LOSS_ENTRIES.iter().copied().flatten()
}

/// Constructs the loss that has this `name` or alias.
pub fn build_loss(name: &str, parameters: LossParameters) -> Result<Loss> {
    let entry = list_losses().find(|entry| entry.name == name || entry.aliases.contains(&name));
    let entry = entry.ok_or_else(|| {
        let names: Vec<&str> = list_losses().map(|entry| entry.name).collect();
        Error::Invalid(format!("loss must be one of {names:?}, got {name:?}"))
    })?;
    (entry.build)(parameters)
}

/// Generates all code that enumerates the losses.
///
/// Each of `losses` is `module::Type`, and the module exports `ENTRIES: &[LossEntry]`.
/// `lane_kernels` lists the types that implement [`LaneKernel`](super::in_lanes::LaneKernel).
/// `joint_losses` maps a type to the [`RowLoss`](super::RowLoss) whose two-class case it is.
macro_rules! register_losses {
    (
        losses: [$($module:ident::$name:ident),* $(,)?],
        lane_kernels: [$($kernel_module:ident::$kernel_name:ident),* $(,)?],
        joint_losses: [$($marginal_name:ident => $joint_loss:path),* $(,)?] $(,)?
    ) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum LossKind {
            $($name($module::$name),)*
        }

        const LOSS_ENTRIES: &[&[registry::LossEntry]] = &[$($module::ENTRIES),*];

        /// Evaluates `$body` with `$each` bound to the loss as its concrete type, so that a loop in
        /// `$body` is monomorphized and can be vectorized.
        macro_rules! with_loss {
            ($loss:expr, $each:pat => $body:expr) => {
                match $loss {
                    $($crate::loss::Loss($crate::loss::LossKind::$name($each)) => $body,)*
                }
            };
        }
        pub(crate) use with_loss;

        impl Loss {
            /// The multiclass loss whose two-class case this is.
            pub(crate) fn as_joint_loss(self) -> Option<&'static dyn RowLoss> {
                match self.0 {
                    $(LossKind::$marginal_name(_) => Some(&$joint_loss),)*
                    _ => None,
                }
            }
        }

        /// A loss that implements its own SIMD kernel.
        #[derive(Clone, Copy)]
        pub(crate) enum CustomKernel {
            $($kernel_name($kernel_module::$kernel_name),)*
        }

        impl CustomKernel {
            fn new(loss: Loss) -> Option<Self> {
                match loss.0 {
                    $(LossKind::$kernel_name(loss) => Some(Self::$kernel_name(loss)),)*
                    _ => None,
                }
            }
        }

        /// The equivalent of `with_loss!` for a [`CustomKernel`].
        macro_rules! with_kernel {
            ($kernel:expr, $each:pat => $body:expr) => {
                match $kernel {
                    $($crate::loss::CustomKernel::$kernel_name($each) => $body,)*
                }
            };
        }
        use with_kernel;
    };
}
pub(super) use register_losses;

//! The specification of a fit on a dataset: the targets, the loss and the constraints.

use super::{Dataset, DatasetOptions};
use crate::error::Result;
use crate::loss::{Loss, SampleLoss};
use crate::matrix::Matrix;
use crate::memory::{reserve_memory, size_of_array};
use crate::penalty::{ElasticNetSpec, PenaltySpec};

#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// Labels of ±1, or real numbers. The joint problem has its classes in its dataset.
    Single(&'a [f64]),
    /// Class `k` has the sorted row indices `rows[offsets[k]..offsets[k + 1]]`.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    Classes { offsets: &'a [usize], rows: &'a [u32] },
}

impl<'a> Dataset<'a> {
    /// The base dataset or, if `is_joint`, the joint one, for which `targets` holds class indices.
    pub(crate) fn from_targets(
        matrix: &'a Matrix<'a>,
        options: DatasetOptions,
        targets: Targets,
        is_joint: bool,
    ) -> Result<Self> {
        let classes = match targets {
            Targets::Single(classes) if is_joint => classes,
            _ => return Self::new(matrix, options),
        };
        drop(reserve_memory(size_of_array::<u32>(classes.len()))?);
        Self::joint(matrix, &classes.iter().map(|&class| class as u32).collect::<Vec<_>>(), options)
    }
}

/// The loss, the form of the penalty and the constraints. They are the same for every subproblem of
/// a fit, wherever its rows are.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub loss: Loss,
    /// Whether the loss is used in its [joint form](Loss::as_joint_loss).
    pub has_joint_loss: bool,
    pub penalty: &'a dyn PenaltySpec,
    /// Whether each row has an offset that the solver must add to its scores.
    pub has_offsets: bool,
}

impl Objective<'_> {
    /// The option, if any, that a [`Problem`](super::Problem) cannot express.
    pub fn find_non_scalar_option(&self) -> Option<&'static str> {
        let loss = self.has_joint_loss.then_some("the multinomial loss");
        let offset = self.has_offsets.then_some("a classifier's offset");
        loss.or(self.penalty.get_option_name()).or(offset)
    }

    /// Whether the classes form one subproblem.
    pub fn is_coupled(&self) -> bool {
        self.has_joint_loss || self.penalty.couples_scores()
    }
}

/// An objective with the targets and offsets of rows in memory.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub objective: Objective<'a>,
    pub targets: Targets<'a>,
    /// Added to the score of each row. In regression they are already subtracted from the targets.
    pub offsets: Option<&'a [f64]>,
}

impl<'a> Task<'a> {
    pub fn new(
        targets: Targets<'a>,
        loss: Loss,
        has_joint_loss: bool,
        offsets: Option<&'a [f64]>,
    ) -> Self {
        let has_offsets = offsets.is_some() && !loss.target_domain().is_translation_invariant();
        Self {
            objective: Objective { loss, has_joint_loss, penalty: &ElasticNetSpec, has_offsets },
            targets,
            offsets,
        }
    }

    pub fn with_penalty(self, penalty: &'a dyn PenaltySpec) -> Self {
        Self { objective: Objective { penalty, ..self.objective }, ..self }
    }
}

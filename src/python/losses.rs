//! The registry of losses, for Python.

use pyo3::prelude::*;

use crate::loss::TargetDomain;
use crate::loss::registry::{self, LossEntry};

#[derive(IntoPyObject)]
pub struct LossInfo {
    name: &'static str,
    aliases: Vec<&'static str>,
    is_classification: bool,
    is_smooth: bool,
    /// `None` if the smoothing width is a parameter.
    fixed_gamma: Option<f64>,
}

/// Every value of the `loss` option, with its properties.
#[pyfunction]
pub fn list_losses() -> PyResult<Vec<LossInfo>> {
    let describe_entry = |entry: &LossEntry| {
        let description = entry.describe_loss()?;
        Ok(LossInfo {
            name: entry.name,
            aliases: entry.aliases.to_vec(),
            is_classification: description.target_domain == TargetDomain::Labels,
            is_smooth: description.is_smooth,
            fixed_gamma: description.fixed_gamma,
        })
    };
    registry::list_losses().map(describe_entry).collect()
}

//! What is to be minimized. A [`ProblemSet`] describes a whole fit, wherever its rows are. In memory,
//! it has a [`WeightedSubset`] for each fold, which makes a scalar [`Problem`] for each class.

mod block_layout;
mod correlations;
mod covariances;
mod dataset;
mod high_variance;
mod intercepts;
mod joint;
mod local_data;
pub(crate) mod quantile;
pub(crate) mod robust_scale;
mod row_span;
mod samples;
mod scalar;
mod second_moments;
mod set;
mod sketch;
mod statistics;
mod subset;
mod targets;
mod task;
mod unpenalized;
mod variances;

pub(crate) use correlations::Correlations;
pub(crate) use covariances::Covariances;
pub(crate) use dataset::compute_std_dev;
pub use dataset::{Dataset, DatasetOptions};
pub(crate) use high_variance::{DampedColumn, Damping, HighVarianceColumns};
use intercepts::Covariates;
pub(crate) use intercepts::{InterceptEquation, Intercepts};
pub(crate) use local_data::LocalData;
pub(crate) use robust_scale::RobustScale;
pub(crate) use row_span::RowSpan;
pub(crate) use samples::Samples;
pub use scalar::Problem;
pub(crate) use set::ProblemSet;
pub(crate) use statistics::{Moments, PassCost, Prior, Sketch, Statistics};
pub(crate) use subset::{WeightedSubset, select_representatives};
pub(crate) use targets::{MIN_REFERENCE_LOSS_FRACTION, Units};
pub(crate) use task::{Objective, Targets, Task};

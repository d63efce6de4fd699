//! The functions that a Dask worker runs on its rows. Sums are returned as a
//! [message](super::messages) of two arrays.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::input::{CouplingSpec, LossSpec, MatrixSpec, Vector, borrow_optional};
use super::job;
use super::messages::{Message, MessageReader, read_query, write_statistics, write_sums};
use super::output::Array;
use crate::Error;
use crate::cluster::Worker;
use crate::data::Query;
use crate::matrix::Arithmetic;
use crate::metrics::{LossForm, Metric, MetricConfig};

#[derive(FromPyObject)]
pub struct ShardSpec<'py> {
    blocks: Vec<MatrixSpec<'py>>,
    labels: Vector<'py>,
    weights: Vector<'py>,
    offsets: Option<Vector<'py>>,
    counts: PyReadonlyArray1<'py, u8>,
    factors: Vec<Vec<f64>>,
    classes: Vec<usize>,
    loss: LossSpec,
    coupling: CouplingSpec,
}

/// The header and the body of a message.
pub type MessageArrays<T> = [T; 2];

pub fn convert_message(
    py: Python<'_>,
    Message { header, body }: Message,
) -> MessageArrays<Array<'_>> {
    [header, body].map(|values| values.into_pyarray(py))
}

pub fn read_message<T>(
    [header, body]: &MessageArrays<Vector>,
    read_item: fn(&mut MessageReader) -> Option<T>,
) -> PyResult<Vec<T>> {
    let items =
        MessageReader { header: header.as_slice()?, body: body.as_slice()? }.read_all(read_item);
    Ok(items.ok_or_else(|| {
        Error::Invalid(
            "invalid message: the client and the workers must have the same version of sifs-rs"
                .into(),
        )
    })?)
}

impl ShardSpec<'_> {
    fn with_worker<T: Send>(
        &self,
        body: impl FnOnce(&Worker) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let blocks = self.blocks.iter().map(|block| Ok(block.borrow()?.into_validated_matrix()));
        let worker = Worker {
            blocks: blocks.collect::<PyResult<_>>()?,
            labels: self.labels.as_slice()?,
            weights: self.weights.as_slice()?,
            offsets: borrow_optional(&self.offsets)?,
            train_counts: self.counts.as_slice()?,
            weight_factors: self.factors.clone(),
            classes: self.classes.clone(),
            loss: self.loss.parse()?,
            has_joint_loss: self.coupling.has_joint_loss,
        };
        job::run_in_pool(self.labels.py(), 1, Default::default(), |_, _| body(&worker))
    }
}

#[pyfunction]
pub fn evaluate_shard<'py>(
    py: Python<'py>,
    shard: ShardSpec<'py>,
    queries: MessageArrays<Vector<'py>>,
) -> PyResult<MessageArrays<Array<'py>>> {
    let queries: Vec<Query> = read_message(&queries, read_query)?;
    let sums =
        shard.with_worker(|worker| worker.as_shard().evaluate(&queries, Arithmetic::Exact))?;
    Ok(convert_message(py, Message::from_items(&sums, write_sums)))
}

#[pyfunction]
pub fn compute_shard_moments<'py>(
    py: Python<'py>,
    shard: ShardSpec<'py>,
    subset: usize,
    means: Vector<'py>,
) -> PyResult<MessageArrays<Array<'py>>> {
    let means = means.as_slice()?;
    let body = shard.with_worker(|worker| worker.compute_moment_sums(subset, means))?;
    Ok(convert_message(py, Message { header: Vec::new(), body }))
}

/// For each score of one query, the dual of each row.
#[pyfunction]
pub fn compute_shard_duals<'py>(
    py: Python<'py>,
    shard: ShardSpec<'py>,
    query: MessageArrays<Vector<'py>>,
) -> PyResult<Vec<Array<'py>>> {
    let queries: Vec<Query> = read_message(&query, read_query)?;
    let duals: Vec<Vec<f64>> = shard.with_worker(|worker| {
        Ok(queries.iter().flat_map(|query| worker.as_shard().compute_duals(query)).collect())
    })?;
    Ok(duals.into_iter().map(|duals| duals.into_pyarray(py)).collect())
}

/// A serialized [`MetricConfig`]: whether the loss is joint, the name in [`SUMMED_METRICS`] of the
/// statistics that its metric needs, and whether the score uses class weights.
#[derive(FromPyObject, IntoPyObject)]
pub struct MetricConfigSpec(bool, Option<String>, bool);

const SUMMED_METRICS: [(&str, Metric); 5] = [
    ("absolute", Metric::AbsoluteError),
    ("squared", Metric::SquaredError),
    ("log_loss", Metric::LogLoss),
    ("brier", Metric::Brier),
    ("ranked", Metric::RocAuc),
];

impl From<MetricConfig> for MetricConfigSpec {
    fn from(config: MetricConfig) -> Self {
        let summed = config.metric.and_then(Metric::get_statistics_kind);
        let name = SUMMED_METRICS.iter().find(|(_, metric)| Some(*metric) == summed);
        Self(
            config.form == LossForm::Joint,
            name.map(|(name, _)| name.to_string()),
            config.uses_class_weights,
        )
    }
}

/// The metric statistics of each model on the rows where `test_mask` is true.
#[pyfunction]
pub fn compute_shard_metrics<'py>(
    py: Python<'py>,
    shard: ShardSpec<'py>,
    test_mask: PyReadonlyArray1<'py, bool>,
    coefs: MatrixSpec<'py>,
    intercepts: Vector<'py>,
    metric_config: MetricConfigSpec,
) -> PyResult<MessageArrays<Array<'py>>> {
    let MetricConfigSpec(is_joint, name, uses_class_weights) = metric_config;
    let config = MetricConfig {
        loss: shard.loss.parse()?,
        form: if is_joint { LossForm::Joint } else { LossForm::Separate },
        metric: SUMMED_METRICS
            .iter()
            .find(|(candidate, _)| Some(*candidate) == name.as_deref())
            .map(|&(_, metric)| metric),
        keeps_scores: false,
        uses_class_weights,
    };
    let test_mask = test_mask.as_slice()?;
    let intercepts = intercepts.as_slice()?;
    let coefs = coefs.borrow()?;
    let coefs = coefs.borrow_models()?;
    let statistics = shard
        .with_worker(|worker| worker.compute_statistics(test_mask, &coefs, intercepts, config))?;
    Ok(convert_message(py, Message::from_items(&statistics, write_statistics)))
}

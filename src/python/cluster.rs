//! The bindings of the cluster client. Each request is a call to Python's `DaskBackend` on the
//! calling thread, so both Ctrl-C and a worker's error stop the fit there.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;

use super::input::{
    BoundsSpec, CouplingSpec, GridSpec, LossSpec, OptionsSpec, Vector, parse_penalty,
};
use super::job::{self, CallbackChannel, ProgressOptions};
use super::messages::{Message, read_statistics, read_sums, write_query};
use super::output;
use super::search::{SearchSpec, load_folds};
use super::shard::{MessageArrays, MetricConfigSpec, convert_message, read_message};
use crate::cluster::{Client, ClusterConfig, Lockstep, TargetSummary, Transport};
use crate::data::{Data, Query, Sums};
use crate::fit::{GridRequest, fit_grid};
use crate::matrix::Arithmetic;
use crate::metrics::{MetricConfig, MetricStatistics};
use crate::problem::Statistics;
use crate::search::{FoldModels, FoldSet, RemoteTestSets, SearchData};
use crate::{Error, Grid, Result};

#[derive(FromPyObject)]
struct TargetsSpec {
    min: f64,
    max: f64,
    mean: f64,
    std_dev: f64,
    robust_std_dev: f64,
}

#[derive(FromPyObject)]
pub struct SetupSpec<'py> {
    loss: LossSpec,
    coupling: CouplingSpec,
    bounds: Option<BoundsSpec<'py>>,
    has_offsets: bool,
    fit_intercept: bool,
    standardize: bool,
    penalty_factor: Vector<'py>,
    positive_fractions: Vec<f64>,
    targets: Option<TargetsSpec>,
    rows_per_worker: f64,
}

impl SetupSpec<'_> {
    fn parse(self) -> PyResult<ClusterConfig> {
        let build_summary = |TargetsSpec { min, max, mean, std_dev, robust_std_dev }| {
            TargetSummary { min, max, mean, std_dev, robust_std_dev }
        };
        Ok(ClusterConfig {
            loss: self.loss.parse()?,
            has_joint_loss: self.coupling.has_joint_loss,
            penalty: parse_penalty(self.coupling, self.bounds.as_ref())?,
            has_offsets: self.has_offsets,
            fit_intercept: self.fit_intercept,
            standardize: self.standardize,
            penalty_factor: self.penalty_factor.to_vec()?,
            positive_fractions: self.positive_fractions,
            targets: self.targets.map(build_summary),
            rows_per_worker: self.rows_per_worker,
        })
    }
}

/// The futures of the workers' copy of a working set, or `None` for all the columns.
type WorkingSet = Option<Arc<Py<PyAny>>>;

/// Joins the queries of concurrent jobs into one call of `Shards.evaluate`.
type Rounds<'c> = Lockstep<'c, (Message, WorkingSet), Vec<Sums>>;

/// The core's [`Transport`], which passes each request to Python on the caller's thread.
#[derive(Clone)]
struct PythonTransport<'a, 'c> {
    task: &'a Py<PyAny>,
    folds: Option<&'a Py<PyAny>>,
    caller: &'c CallbackChannel<'a>,
    rounds: Arc<Rounds<'c>>,
    working_set: WorkingSet,
}

impl<'a, 'c> PythonTransport<'a, 'c> {
    fn new(task: &'a Py<PyAny>, caller: &'c CallbackChannel<'a>) -> Self {
        let exchange = move |requests| {
            caller.run_callback(move |py| evaluate_requests(task.bind(py), requests))
        };
        Self {
            task,
            folds: None,
            caller,
            rounds: Arc::new(Lockstep::new(exchange)),
            working_set: None,
        }
    }

    fn call_shards<T: Send + 'a>(
        &self,
        body: impl FnOnce(&Bound<PyAny>) -> PyResult<T> + Send + 'a,
    ) -> Result<T> {
        let task = self.task;
        self.caller.run_callback(move |py| body(&task.bind(py).getattr("shards")?))
    }
}

/// Takes one round, and returns the sums of each request.
fn evaluate_requests(
    task: &Bound<PyAny>,
    requests: Vec<(Message, WorkingSet)>,
) -> PyResult<Vec<Vec<Sums>>> {
    let py = task.py();
    let convert_request = |(message, working_set): (Message, WorkingSet)| {
        (convert_message(py, message), working_set.map(|futures| futures.clone_ref(py)))
    };
    let requests: Vec<_> = requests.into_iter().map(convert_request).collect();
    let responses: Vec<MessageArrays<Vector>> =
        task.getattr("shards")?.call_method1("evaluate", (requests,))?.extract()?;
    responses.iter().map(|message| read_message(message, read_sums)).collect()
}

impl Data for PythonTransport<'_, '_> {
    fn evaluate(&self, queries: Vec<Query>, _: Arithmetic) -> Result<Vec<Sums>> {
        let message = Message::from_items(&queries, write_query);
        drop(queries);
        self.rounds.send_request((message, self.working_set.clone()))
    }

    fn select_columns(&self, features: &[u32]) -> Result<Box<dyn Data + '_>> {
        let features = features.to_vec();
        let futures = self.call_shards(move |shards| {
            shards
                .call_method1("select_columns", (features.into_pyarray(shards.py()),))
                .map(Bound::unbind)
        })?;
        Ok(Box::new(Self { working_set: Some(Arc::new(futures)), ..self.clone() }))
    }

    fn run_in_lockstep(&self, job_count: usize, run_job: &(dyn Fn() + Sync)) -> Result<()> {
        self.rounds.run_jobs(job_count, run_job)
    }

    fn compute_duals(&self, query: Query) -> Result<Vec<Vec<f64>>> {
        let message = Message::from_items(&[query], write_query);
        let working_set = self.working_set.clone();
        self.call_shards(move |shards| {
            let arguments = (convert_message(shards.py(), message), working_set.as_deref());
            let by_score: Vec<Vector> =
                shards.call_method1("compute_duals", arguments)?.extract()?;
            by_score.iter().map(|duals| Ok(duals.to_vec()?)).collect()
        })
    }
}

impl RemoteTestSets for PythonTransport<'_, '_> {
    fn compute_statistics(
        &self,
        folds: Vec<FoldModels>,
        metric_config: MetricConfig,
    ) -> Result<Vec<Vec<MetricStatistics>>> {
        let task = self.task;
        self.caller.run_callback(move |py| {
            let arguments =
                (output::convert_fold_models(py, folds)?, MetricConfigSpec::from(metric_config));
            let by_fold: Vec<Vec<MessageArrays<Vector>>> =
                task.bind(py).call_method1("compute_metric_statistics", arguments)?.extract()?;
            let merge_shards = |by_shard: &Vec<MessageArrays<Vector>>| {
                let mut totals: Vec<MetricStatistics> = Vec::new();
                for message in by_shard {
                    let by_model = read_message(message, read_statistics)?;
                    totals.resize_with(by_model.len(), MetricStatistics::default);
                    totals
                        .iter_mut()
                        .zip(by_model)
                        .for_each(|(total, statistics)| total.merge(statistics));
                }
                Ok(totals)
            };
            by_fold.iter().map(merge_shards).collect()
        })
    }
}

impl Transport for PythonTransport<'_, '_> {
    fn compute_moment_sums(&self, subset: usize, means: Vec<f64>) -> Result<Vec<f64>> {
        self.call_shards(move |shards| {
            let sums = shards
                .call_method1("compute_moments", (subset, means.into_pyarray(shards.py())))?;
            Ok(sums.extract::<Vector>()?.to_vec()?)
        })
    }

    fn load_folds(&self, set: FoldSet) -> Result<Vec<Vec<f64>>> {
        let folds = self.folds.ok_or_else(|| Error::Invalid("only a search has folds".into()))?;
        self.caller.run_callback(move |py| load_folds(folds.bind(py), set)?.extract())
    }

    fn resolve_on_sample(&self, request: GridRequest) -> Result<Option<Grid>> {
        let task = self.task;
        self.caller.run_callback(move |py| {
            let result = task.call_method1(py, "resolve_on_sample", (GridSpec::from(request),))?;
            let penalties: Option<(Vec<f64>, Vec<Vec<f64>>)> = result.extract(py)?;
            Ok(penalties.map(|(betas, alphas)| Grid {
                betas,
                alphas,
                beta_max: f64::NAN,
                alpha_max: Vec::new(),
            }))
        })
    }
}

/// The statistics of a cluster's rows. Each method takes the `task` that gives access to those
/// rows.
#[pyclass(frozen, module = "sifs_rs._core")]
pub struct ClusterSession {
    setup: ClusterConfig,
    statistics: Statistics,
    n_threads: usize,
}

impl ClusterSession {
    fn build_client<'a>(&'a self, transport: &'a dyn Transport) -> Client<'a> {
        Client::new(&self.setup, &self.statistics, transport)
    }
}

#[pymethods]
impl ClusterSession {
    #[new]
    fn new(
        py: Python<'_>,
        task: Py<PyAny>,
        setup: SetupSpec<'_>,
        n_threads: usize,
    ) -> PyResult<Self> {
        let setup = setup.parse()?;
        let statistics = job::run_in_pool(py, 1, ProgressOptions::default(), |_, caller| {
            setup.compute_statistics(&PythonTransport::new(&task, caller))
        })?;
        Ok(Self { setup, statistics, n_threads })
    }

    /// The module's `fit_paths`, for rows on a cluster.
    fn fit_paths<'py>(
        &self,
        py: Python<'py>,
        task: Py<PyAny>,
        grid: GridSpec,
        options: OptionsSpec,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<(output::GridArrays<'py>, output::PathArrays<'py>)> {
        let progress_options = ProgressOptions { on_progress, verbose: options.verbose };
        let options = options.parse()?;
        let (grid, fitted) =
            job::run_in_pool(py, self.n_threads, progress_options, |monitor, caller| {
                let transport = PythonTransport::new(&task, caller);
                let client = self.build_client(&transport);
                let grid = client.resolve_grid(&grid.to_request(), monitor)?;
                let fitted = fit_grid(client.problems(), &grid, &options, monitor)?;
                Ok((grid, fitted))
            })?;
        output::convert_paths(py, &grid, fitted)
    }

    /// The module's `search`, for rows on a cluster.
    fn search<'py>(
        &self,
        py: Python<'py>,
        task: Py<PyAny>,
        spec: SearchSpec,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<output::SearchArrays<'py>> {
        let options = spec.parse_options()?;
        let result = job::run_in_pool(
            py,
            self.n_threads,
            spec.get_progress_options(on_progress),
            |monitor, caller| {
                let transport = PythonTransport {
                    folds: Some(&spec.folds),
                    ..PythonTransport::new(&task, caller)
                };
                spec.run_search(&self.build_client(&transport), options, monitor, caller)
            },
        )?;
        output::convert_search_result(py, result)
    }
}

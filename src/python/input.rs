//! The arguments of the bindings, read from the named tuples of `sifs_rs._specs`.

use numpy::{PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::fit::{GridRequest, Unit};
use crate::loss::registry::{LossParameters, build_loss};
use crate::matrix::predict::Coefficients;
use crate::penalty::{Bounds, ElasticNetSpec, PenaltySpec, group};
use crate::problem::{Targets, Task, WeightedSubset};
use crate::{
    Dataset, DatasetOptions, Error, Loss, Matrix, Monitor, Options, Result, Rule, Screening,
    Solver, Values,
};

pub type Vector<'py> = PyReadonlyArray1<'py, f64>;

#[derive(FromPyObject)]
enum ValuesSpec<'py> {
    F64(Vector<'py>),
    F32(PyReadonlyArray1<'py, f32>),
}

#[derive(FromPyObject)]
pub struct MatrixSpec<'py> {
    layout: String,
    shape: (usize, usize),
    offsets: PyReadonlyArray1<'py, usize>,
    indices: PyReadonlyArray1<'py, u32>,
    values: ValuesSpec<'py>,
}

#[derive(FromPyObject)]
pub struct ProblemsSpec<'py> {
    matrix: MatrixSpec<'py>,
    targets: Vector<'py>,
    /// With multiple problems: the offsets and the positive rows of each, in CSR format.
    class_rows: Option<(PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>)>,
    joint: bool,
    warm_starts: Option<MatrixSpec<'py>>,
    sample_weight: Option<Vector<'py>>,
    penalty_factor: Option<Vector<'py>>,
    fit_intercept: bool,
    standardize: bool,
    unpenalized: Vec<u32>,
    loss: LossSpec,
    coupling: CouplingSpec,
    bounds: Option<BoundsSpec<'py>>,
    offsets: Option<Vector<'py>>,
}

#[derive(FromPyObject)]
pub struct BoundsSpec<'py> {
    lower: Vector<'py>,
    upper: Vector<'py>,
}

#[derive(Clone, Copy, FromPyObject)]
pub struct CouplingSpec {
    pub has_joint_loss: bool,
    shares_features: bool,
}

/// The registry of penalties: one arm for each.
pub fn parse_penalty(
    coupling: CouplingSpec,
    bounds: Option<&BoundsSpec>,
) -> PyResult<Box<dyn PenaltySpec>> {
    Ok(match bounds {
        Some(BoundsSpec { lower, upper }) => {
            Box::new(Bounds { lower: lower.to_vec()?, upper: upper.to_vec()? })
        }
        None if coupling.shares_features => Box::new(group::SharedFeatures),
        None => Box::new(ElasticNetSpec),
    })
}

#[derive(FromPyObject)]
pub struct LossSpec {
    name: String,
    gamma: f64,
    epsilon: f64,
}

impl LossSpec {
    pub fn parse(&self) -> Result<Loss> {
        build_loss(&self.name, LossParameters { gamma: self.gamma, epsilon: self.epsilon })
    }
}

/// A [`MatrixSpec`] as plain slices, which may cross to other threads.
pub struct BorrowedMatrix<'a> {
    layout: &'a str,
    shape: (usize, usize),
    offsets: &'a [usize],
    indices: &'a [u32],
    values: Values<'a>,
}

impl MatrixSpec<'_> {
    pub fn borrow(&self) -> PyResult<BorrowedMatrix<'_>> {
        let values = match &self.values {
            ValuesSpec::F64(values) => values.as_slice()?.into(),
            ValuesSpec::F32(values) => values.as_slice()?.into(),
        };
        let offsets = self.offsets.as_slice()?;
        let indices = self.indices.as_slice()?;
        Ok(BorrowedMatrix { layout: &self.layout, shape: self.shape, offsets, indices, values })
    }
}

impl<'a> BorrowedMatrix<'a> {
    /// The work of one pass over the matrix.
    pub fn estimate_work(&self) -> usize {
        let dense = if self.offsets.is_empty() { self.shape.0 * self.shape.1 } else { 0 };
        dense + self.indices.len() + self.offsets.len() + 4 * self.shape.0
    }

    /// Borrows each row as the coefficients of a model. The entries are not validated here.
    pub fn borrow_models(&self) -> Result<Vec<Coefficients<'_>>> {
        let malformed =
            || Error::Invalid("coefficients must be a float64 dense or valid CSR matrix".into());
        let Values::F64(values) = &self.values else { return Err(malformed()) };
        if self.layout == "dense" {
            return Ok(values.chunks(self.shape.1.max(1)).map(Coefficients::Dense).collect());
        }
        let model = |&[start, end]: &[usize; 2]| {
            Some(Coefficients::Sparse(self.indices.get(start..end)?, values.get(start..end)?))
        };
        self.offsets.array_windows().map(|span| model(span).ok_or_else(malformed)).collect()
    }

    /// Skips validation. The rows must be CSR or dense, sorted, and validated before.
    pub fn into_validated_matrix(self) -> Matrix<'a> {
        let pattern = (self.layout == "csr").then_some((self.offsets, self.indices));
        Matrix::from_validated(self.shape, pattern, self.values)
    }

    /// See [`Matrix::from_valid_offsets`].
    pub fn to_unvalidated_matrix(&self) -> Option<Matrix<'a>> {
        let pattern = (self.layout == "csr").then_some((self.offsets, self.indices));
        let is_by_rows = matches!(self.layout, "csr" | "dense");
        Matrix::from_valid_offsets(self.shape, pattern, self.values.clone()).filter(|_| is_by_rows)
    }

    pub fn into_matrix(self) -> Result<Matrix<'a>> {
        match self.layout {
            "csr" => Matrix::csr(self.shape, self.offsets, self.indices, self.values),
            "csc" => Matrix::csc(self.shape, self.offsets, self.indices, self.values),
            "dense_by_columns" => Matrix::dense_by_columns(self.shape, self.values),
            _ => Matrix::dense(self.shape, self.values),
        }
    }
}

/// A [`ProblemsSpec`] as plain slices.
pub struct BorrowedProblems<'a> {
    arrays: BorrowedMatrix<'a>,
    task: Task<'a>,
    penalty: Box<dyn PenaltySpec>,
    joint: bool,
    warm_starts: Option<BorrowedMatrix<'a>>,
    pub options: DatasetOptions<'a>,
}

pub fn borrow_optional<'a>(vector: &'a Option<Vector<'_>>) -> PyResult<Option<&'a [f64]>> {
    Ok(vector.as_ref().map(|vector| vector.as_slice()).transpose()?)
}

impl ProblemsSpec<'_> {
    pub fn borrow(&self) -> PyResult<BorrowedProblems<'_>> {
        let targets = match &self.class_rows {
            Some((offsets, rows)) => {
                Targets::Classes { offsets: offsets.as_slice()?, rows: rows.as_slice()? }
            }
            None => Targets::Single(self.targets.as_slice()?),
        };
        Ok(BorrowedProblems {
            arrays: self.matrix.borrow()?,
            task: Task::new(
                targets,
                self.loss.parse()?,
                self.coupling.has_joint_loss,
                borrow_optional(&self.offsets)?,
            ),
            penalty: parse_penalty(self.coupling, self.bounds.as_ref())?,
            joint: self.joint,
            warm_starts: self.warm_starts.as_ref().map(MatrixSpec::borrow).transpose()?,
            options: DatasetOptions {
                sample_weight: borrow_optional(&self.sample_weight)?,
                penalty_factor: borrow_optional(&self.penalty_factor)?,
                fit_intercept: self.fit_intercept,
                standardize: self.standardize,
                unpenalized: &self.unpenalized,
                monitor: None,
            },
        })
    }
}

impl BorrowedProblems<'_> {
    /// Validates the matrix, and calls `body` with the subset of all its rows.
    pub fn with_subset<T>(
        self,
        monitor: &Monitor,
        body: impl FnOnce(&WeightedSubset) -> Result<T>,
    ) -> Result<T> {
        let matrix = self.arrays.into_matrix()?;
        let options = DatasetOptions { monitor: Some(monitor), ..self.options };
        let dataset = Dataset::from_targets(&matrix, options, self.task.targets, self.joint)?;
        let starts = self
            .warm_starts
            .as_ref()
            .map(BorrowedMatrix::borrow_models)
            .transpose()?
            .unwrap_or_default();
        body(&WeightedSubset::new(&dataset, self.task.with_penalty(&*self.penalty), &starts)?)
    }
}

#[derive(FromPyObject, IntoPyObject)]
pub struct GridSpec {
    betas: Vec<f64>,
    beta_unit: String,
    alphas: Vec<Vec<f64>>,
    alpha_unit: String,
    reports_maxima: bool,
}

const UNITS: [(&str, Unit); 4] = [
    ("absolute", Unit::Absolute),
    ("max", Unit::Max),
    ("robust", Unit::Robust),
    ("robust_limited", Unit::RobustLimited),
];

impl GridSpec {
    pub fn to_request(&self) -> GridRequest {
        let unit = |name: &str| {
            UNITS
                .iter()
                .find(|(candidate, _)| *candidate == name)
                .map_or(Unit::Absolute, |&(_, unit)| unit)
        };
        GridRequest {
            betas: self.betas.clone(),
            beta_unit: unit(&self.beta_unit),
            alphas: self.alphas.clone(),
            alpha_unit: unit(&self.alpha_unit),
            reports_maxima: self.reports_maxima,
        }
    }
}

impl From<GridRequest> for GridSpec {
    fn from(
        GridRequest { betas, beta_unit, alphas, alpha_unit, reports_maxima }: GridRequest,
    ) -> Self {
        let name = |unit: Unit| {
            UNITS
                .iter()
                .filter(|(_, candidate)| *candidate == unit)
                .map(|(name, _)| *name)
                .collect()
        };
        Self {
            betas,
            beta_unit: name(beta_unit),
            alphas,
            alpha_unit: name(alpha_unit),
            reports_maxima,
        }
    }
}

#[derive(FromPyObject)]
pub struct OptionsSpec {
    screening: String,
    first: String,
    solver: String,
    tol: f64,
    max_iter: usize,
    keep_dual: bool,
    seed: u64,
    polish: bool,
    keep_scores: bool,
    relax: bool,
    pub verbose: u8,
}

impl OptionsSpec {
    pub fn parse(&self) -> PyResult<Options> {
        let screenings = [
            ("auto", Screening::Auto),
            ("sifs", Screening::Sifs(parse_rule(&self.first)?)),
            ("features", Screening::Only(Rule::Features)),
            ("samples", Screening::Only(Rule::Samples)),
            ("none", Screening::None),
        ];
        let solvers = [("auto", Solver::Auto), ("dual_cd", Solver::DualCoordinateAscent)];
        Ok(Options {
            screening: parse_choice("screening", &self.screening, &screenings)?,
            solver: parse_choice("solver", &self.solver, &solvers)?,
            tol: self.tol,
            max_iter: self.max_iter,
            keep_dual: self.keep_dual,
            seed: self.seed,
            relative_gap: None,
            polish: self.polish,
            keep_scores: self.keep_scores,
            relax: self.relax,
        })
    }
}

pub fn parse_rule(first: &str) -> PyResult<Rule> {
    parse_choice("first", first, &[("samples", Rule::Samples), ("features", Rule::Features)])
}

fn parse_choice<T: Copy>(argument: &str, given: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<String> = choices.iter().map(|(name, _)| format!("'{name}'")).collect();
        PyValueError::new_err(format!(
            "{argument} must be one of {}, got '{given}'",
            names.join(", ")
        ))
    })
}

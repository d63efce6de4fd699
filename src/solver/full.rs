//! Solvers for a scalar problem that need no working set: closed forms, and dual coordinate descent
//! on all the features. Each result is certified on the full problem.

use super::criteria::StoppingCriteria;
use super::dual_cd::in_place;
use super::interface::{GapReport, ReducedSolver, Status};
use super::joint_cd;
use super::model::{Model, Outcome};
use super::options::Options;
use super::warm_start::WarmStart;
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::penalty::Regularization;
use crate::problem::Problem;

#[derive(Clone, Copy, PartialEq)]
pub enum FullMethod {
    /// All the labels are the same, and this score predicts them.
    Constant(f64),
    /// `α_max` is 0, so the null model is the optimum.
    OptimalNull,
    /// The null model at any penalties. It follows a block solver that has stalled, so that there is
    /// a finite model even if every iterate has overflowed.
    Null,
    /// Dual coordinate descent on the caller's matrix.
    InPlaceCd,
    /// Block coordinate descent on the duals of the joint SVM.
    JointCd,
}

pub struct FullSolver<'a> {
    problem: &'a Problem<'a>,
    method: FullMethod,
    options: Options,
    /// In the solver's units.
    at: Regularization,
    start: Option<WarmStart>,
    certificate: Option<CertifiedModel>,
}

impl<'a> FullSolver<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        method: FullMethod,
        at: Regularization,
        start: Option<WarmStart>,
        options: Options,
    ) -> Self {
        let at = Regularization { alpha: at.alpha * problem.units.score_scale, ..at };
        Self { problem, method, options, at, start, certificate: None }
    }

    fn solve(&mut self, criteria: StoppingCriteria) -> Result<(CertifiedModel, usize)> {
        let Self { problem, at, .. } = *self;
        let dataset = problem.dataset;
        let seed = self.options.seed;
        let vector_bytes =
            size_of_vectors(20, dataset.rows.len()) + size_of_vectors(16, dataset.n_features());
        let _reserved = match self.method {
            FullMethod::InPlaceCd => {
                reserve_memory(vector_bytes + dataset.matrix.estimate_pass_bytes(4))?
            }
            _ => dataset.reserve_for_problem()?,
        };
        let latest =
            self.certificate.take().map(|last| WarmStart::from_certificate(problem, &last));
        let start = latest.or(self.start.take()).unwrap_or_default();
        let get_duals = || match start.duals.is_empty() {
            true => vec![0.0; dataset.rows.len()],
            false => start.duals.clone(),
        };
        match self.method {
            FullMethod::Constant(score) => {
                Ok((CertifiedModel::from_constant_score(problem, at, score), 0))
            }
            FullMethod::OptimalNull => Ok((CertifiedModel::from_null_model(problem, at.beta), 0)),
            FullMethod::Null => Ok((CertifiedModel::from_null_model_at(problem, at), 0)),
            FullMethod::InPlaceCd => {
                let units = problem.units;
                let intercept =
                    start.intercepts.first().map(|b| (b - units.target_offset) / units.score_scale);
                let intercept = intercept.unwrap_or(problem.null_intercept);
                in_place::solve(problem, at, &get_duals(), intercept, seed, criteria)
            }
            FullMethod::JointCd => joint_cd::solve(
                problem,
                at,
                get_duals(),
                &start.to_scalar_coefs(problem),
                seed,
                criteria,
            ),
        }
    }

    fn get_certificate(&self) -> &CertifiedModel {
        self.certificate.as_ref().expect("improve must be called first")
    }
}

impl ReducedSolver for FullSolver<'_> {
    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        let criteria = pending[0].1.convert_to_unit(self.problem.units.objective_scale);
        let (certificate, iterations) = self.solve(criteria)?;
        let is_iterative = matches!(self.method, FullMethod::InPlaceCd | FullMethod::JointCd);
        let can_continue = is_iterative && certificate.gap <= criteria.tol;
        self.certificate = Some(certificate);
        Ok(vec![(iterations, if can_continue { Status::Stopped } else { Status::Stalled })])
    }

    fn measure_gaps(&mut self, _: &[usize], _: bool) -> Result<Vec<GapReport>> {
        Ok(vec![GapReport::from_certificate(self.problem, self.get_certificate())])
    }

    fn build_outcomes(&self, _: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        let mut model =
            Model::from_certificate(self.problem, self.get_certificate(), &self.options);
        if self.method == FullMethod::OptimalNull {
            let dataset = self.problem.dataset;
            model.screened_features = dataset.n_features() - dataset.penalty.unpenalized.len();
        }
        Ok(vec![vec![model.into()]])
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        match self.method {
            FullMethod::InPlaceCd | FullMethod::JointCd => {
                vec![WarmStart::from_certificate(self.problem, self.get_certificate())]
            }
            _ => Vec::new(),
        }
    }
}

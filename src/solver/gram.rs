//! Least squares for `n ≫ p`, from the covariances of each fold. With `G` the covariance of the
//! features, `c` their covariance with the targets, and `v` the variance of the targets:
//!
//! ```text
//! loss = (v − 2c·w + wᵀGw) / (2γ),          correlations = (c − G·w)/γ
//! ```
//!
//! So once the rows have been read, a model costs `p³` at most, whatever `n` is.
//! Invariant: forming `G` squares the condition number, so a gap from it only ranks grid points, and
//! is infinite if rounding could hide it. A model that is returned is certified on the rows.

use super::criteria::StoppingCriteria;
use super::interface::{GapReport, ReducedSolver, Status};
use super::model::{Model, Outcome};
use super::newton_step::{NewtonFeatures, NewtonStep};
use super::options::Options;
use super::warm_start::WarmStart;
use crate::duality::{Certificate, CertifiedModel, SampleTerms, scale_to_feasible};
use crate::error::Result;
use crate::linalg::vector::{add_scaled, dot, gather, list_indices, scale};
use crate::loss::SampleLoss;
use crate::penalty::{Penalty, Regularization};
use crate::problem::{Covariances, Problem, WeightedSubset};
use crate::settings::MAX_DENSE_WORK;

/// The fraction of its diagonal that is added to `G`, since columns may be collinear.
const RELATIVE_RIDGE: f64 = 1e-12;
/// Few Newton steps are needed: each is exact, apart from that ridge and a limit on its work.
const MAX_STEPS: usize = 6;
/// The loss is a difference of large terms. Below this fraction of them, cancellation leaves too
/// few significant digits.
const MIN_RELATIVE_LOSS: f64 = 1e-9;
/// A certified model aims for this fraction of its tolerance, since further steps read no row.
const POLISHING_FRACTION: f64 = 1e-6;

pub struct GramSolver<'a> {
    subset: &'a WeightedSubset<'a>,
    covariances: &'a Covariances,
    penalty: Box<dyn Penalty>,
    at: Regularization,
    coefs: Vec<f64>,
    /// Set if models must be certified.
    certified: Option<(&'a Problem<'a>, Options)>,
    certificate: Option<CertifiedModel>,
}

/// The loss of a model, and its correlations.
struct LossEvaluation {
    loss: f64,
    correlations: Vec<f64>,
    /// Whether the loss is well above its rounding error.
    is_accurate: bool,
}

impl<'a> GramSolver<'a> {
    pub fn new(
        subset: &'a WeightedSubset<'a>,
        at: Regularization,
        start: Option<&WarmStart>,
        certified: Option<(&'a Problem<'a>, Options)>,
    ) -> Self {
        let covariances = subset.covariances.get().expect("the batch has loaded them");
        let features = &covariances.features;
        let mut elastic_net = subset.dataset.penalty.select_features(features);
        std::mem::take(&mut elastic_net.unpenalized)
            .into_iter()
            .for_each(|local_index| elastic_net.l2[local_index as usize] = 0.0);
        let penalty = subset.task.objective.penalty.build_penalty(elastic_net, features);
        let coefs = match start {
            Some(start) => gather(&start.to_dense(1, features.len()), features),
            None => vec![0.0; features.len()],
        };
        Self { subset, covariances, penalty, at, coefs, certified, certificate: None }
    }

    fn evaluate_loss(&self) -> LossEvaluation {
        let Covariances { feature_covariance, target_covariances, target_variance, .. } =
            self.covariances;
        let gamma = self.subset.task.objective.loss.gamma();
        let mut correlations = target_covariances.clone();
        let mut magnitude = target_variance.sqrt();
        for (j, (row, &w)) in feature_covariance
            .chunks(self.coefs.len())
            .zip(&self.coefs)
            .enumerate()
            .filter(|(_, (_, w))| **w != 0.0)
        {
            add_scaled(&mut correlations, -w, row);
            magnitude += w.abs() * row[j].abs().sqrt();
        }
        let mean_squared_error = target_variance
            - dot(target_covariances, &self.coefs)
            - dot(&correlations, &self.coefs);
        scale(&mut correlations, gamma.recip());
        LossEvaluation {
            loss: 0.5 * mean_squared_error / gamma,
            correlations,
            is_accurate: mean_squared_error > MIN_RELATIVE_LOSS * magnitude * magnitude,
        }
    }

    fn take_newton_step(&mut self, correlations: &[f64]) {
        let Self { at, ref penalty, .. } = *self;
        let gamma = self.subset.task.objective.loss.gamma();
        let dual_norms = penalty.compute_dual_norms(correlations);
        let features =
            &NewtonFeatures::find(at, &self.coefs, &dual_norms, &penalty.get_scales().l1)
                .into_sorted();
        let get_row =
            |j: u32| &self.covariances.feature_covariance[j as usize * self.coefs.len()..];
        let mut hessian: Vec<f64> =
            features.iter().flat_map(|&j| gather(get_row(j), features)).collect();
        scale(&mut hessian, gamma.recip());
        let coefs = gather(&self.coefs, features);
        let correlations = gather(correlations, features);
        let get_damping =
            |k: usize| RELATIVE_RIDGE * get_row(features[k])[features[k] as usize].abs() / gamma;
        let step = NewtonStep { penalty: &**penalty, at, features, coefs, correlations, hessian };
        let (new_coefs, _) = step.solve(get_damping, MAX_DENSE_WORK);
        features.iter().zip(new_coefs).for_each(|(&j, w)| self.coefs[j as usize] = w);
    }

    /// The gap is infinite if rounding could hide it.
    fn compute_gap(&self, evaluation: &LossEvaluation) -> GapReport {
        let Self { at, penalty, coefs, .. } = self;
        let mut correlations = evaluation.correlations.clone();
        let dual_scale = scale_to_feasible(&**penalty, *at, &mut correlations);
        let samples = SampleTerms {
            loss: evaluation.loss,
            gap: (1.0 - dual_scale).powi(2) * evaluation.loss,
        };
        let Certificate { objective, gap } =
            Certificate::new(&**penalty, *at, coefs, &correlations, samples);
        let gap = if evaluation.is_accurate { gap } else { f64::INFINITY };
        GapReport { objective, gap, reduced_gap: gap, ..GapReport::default() }
    }

    fn measure_gap(&self) -> GapReport {
        match (&self.certified, &self.certificate) {
            (Some((problem, _)), Some(certificate)) => {
                GapReport::from_certificate(problem, certificate)
            }
            _ => self.compute_gap(&self.evaluate_loss()),
        }
    }

    fn build_warm_start(&self) -> WarmStart {
        let Covariances { features, means, target_mean, .. } = self.covariances;
        let mut coefs = vec![0.0; features.len()];
        features.iter().zip(&self.coefs).for_each(|(&j, &w)| coefs[j as usize] = w);
        let intercepts = vec![target_mean - dot(means, &self.coefs)];
        WarmStart {
            at: Some(self.at),
            ..WarmStart::from_dense(&coefs, &list_indices(coefs.len()), intercepts)
        }
    }
}

impl ReducedSolver for GramSolver<'_> {
    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        let criteria = pending[0].1;
        let mut evaluation = self.evaluate_loss();
        let fraction = if self.certified.is_some() { POLISHING_FRACTION } else { 1.0 };
        let is_within = |report: GapReport, fraction: f64| {
            report.gap <= fraction * criteria.get_tolerance().compute_max_gap(report.objective)
        };
        let mut step_count = 0;
        while step_count < criteria.max_iterations.min(MAX_STEPS) {
            criteria.monitor.check_cancelled()?;
            self.take_newton_step(&evaluation.correlations);
            step_count += 1;
            evaluation = self.evaluate_loss();
            if is_within(self.compute_gap(&evaluation), fraction) {
                break;
            }
        }
        if let Some((problem, _)) = self.certified {
            let _reserved = problem.dataset.reserve_for_problem()?;
            let at = Regularization { alpha: self.at.alpha * problem.units.score_scale, ..self.at };
            let coefs = self.build_warm_start().to_scalar_coefs(problem);
            self.certificate = Some(CertifiedModel::from_coefs(problem, at, coefs));
        }
        let has_converged = is_within(self.measure_gap(), 1.0);
        Ok(vec![(step_count, if has_converged { Status::Stopped } else { Status::Stalled })])
    }

    fn measure_gaps(&mut self, _: &[usize], _: bool) -> Result<Vec<GapReport>> {
        Ok(vec![self.measure_gap()])
    }

    fn build_outcomes(&self, _: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        if let (Some((problem, options)), Some(certificate)) = (&self.certified, &self.certificate)
        {
            return Ok(vec![vec![Model::from_certificate(problem, certificate, options).into()]]);
        }
        let evaluation = self.evaluate_loss();
        let GapReport { objective, gap, .. } = self.compute_gap(&evaluation);
        let start = self.build_warm_start();
        let model =
            Model::new(start.to_sparse(0, self.coefs.len()), start.intercepts[0], objective, gap);
        Ok(vec![vec![Model { loss: evaluation.loss, ..model }.into()]])
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        vec![self.build_warm_start()]
    }
}

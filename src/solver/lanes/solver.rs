//! The lanes as a [`ReducedSolver`]. Its features are the columns of the layout.

use std::sync::Arc;

use super::certificate::certify_duals;
use super::descent::{LaneDescent, MIN_GAP};
use super::inputs::LaneJob;
use super::layout::{LaneDatasets, MAX_MAGNITUDE, OUT_OF_RANGE};
use super::measurement::LaneMeasurement;
use super::model_extractor::ModelExtractor;
use super::point::{LanePoint, ProximalTerms};
use super::proximal::choose_lasso_proximal_weight;
use super::state::LaneState;
use super::warm_start::{build_cold_state, build_warm_state, is_warm_start_useful};
use super::working_set::{LaneWorkingSet, estimate_pass_cost, find_near_threshold};
use crate::duality::{CertifiedModel, Tolerance};
use crate::error::Result;
use crate::linalg::lanes::Lanes;
use crate::linalg::vector::gather;
use crate::matrix::ABSENT;
use crate::memory::{Reservation, reserve_memory};
use crate::penalty::Regularization;
use crate::settings::MAX_WORKING_SET_WORK_RATIO;
use crate::solver::criteria::StoppingCriteria;
use crate::solver::interface::{Candidates, GapReport, ReducedSolver, Status};
use crate::solver::model::{Model, Outcome};
use crate::solver::options::AccuracyMode;
use crate::solver::warm_start::WarmStart;

/// Lanes aim for this fraction of the tolerance that their certificates must meet.
const CERTIFIED_TARGET_FRACTION: f64 = 0.7;

pub struct LaneSolver<'a> {
    job: LaneJob<'a>,
    inputs: PointInputs,
    state: LaneState,
    descent: LaneDescent,
    working_set: Option<LaneWorkingSet>,
    /// Whether the duals are all 0, which gives no correlations to choose a working set from.
    is_cold: bool,
    /// The criteria of the latest call of `improve`, in the solver's units.
    tolerance: Tolerance,
    /// The pass over all the rows that ended that call, if the criteria were met.
    measured: Option<LaneMeasurement>,
    /// For certified models, one for each lane.
    certificates: Vec<CertifiedModel>,
    _reserved: Reservation,
}

/// What a [`LanePoint`] borrows.
struct PointInputs {
    datasets: Arc<LaneDatasets>,
    targets: Vec<Lanes>,
    /// In the caller's units.
    at: Regularization,
    /// The solver's `α`, or the weight of the proximal term if that is 0.
    alpha: f64,
    terms: Option<ProximalTerms>,
}

impl PointInputs {
    /// Returns false if single precision lacks the range for `at`.
    fn move_to(&mut self, job: LaneJob, at: Regularization) -> bool {
        let layout = &job.inputs.layout;
        let problem = job.problems[0];
        let is_lasso = !at.is_strongly_convex();
        self.at = at;
        self.alpha = match is_lasso {
            true => choose_lasso_proximal_weight(layout, problem, &job.list_likely_features(at)),
            false => at.alpha * problem.units.score_scale,
        };
        let Some(plain) = self.build_plain_point(job) else { return false };
        self.terms = ProximalTerms::new(layout, problem, plain, is_lasso);
        true
    }

    fn build_plain_point<'p>(&'p self, job: LaneJob<'p>) -> Option<LanePoint<'p>> {
        let at = Regularization { alpha: self.alpha, ..self.at };
        LanePoint::new(&job.inputs.layout, &self.datasets, &self.targets, job.problems[0], at)
    }

    /// The point on all the columns, with any proximal terms.
    fn build_point<'p>(&'p self, job: LaneJob<'p>) -> LanePoint<'p> {
        let plain = self.build_plain_point(job).expect("move_to has checked the range");
        self.terms.as_ref().map_or(plain, |terms| terms.apply_to(plain))
    }
}

/// The point on a working set, with its columns of the layout.
fn restrict_point<'p>(
    working_set: &'p Option<LaneWorkingSet>,
    full: LanePoint<'p>,
) -> (LanePoint<'p>, Option<&'p [u32]>) {
    working_set
        .as_ref()
        .map_or((full, None), |set| (set.restrict_point(full), Some(&set.columns[..])))
}

impl<'a> LaneSolver<'a> {
    /// For a path whose first point is `first`. The inner error says why lanes cannot solve that.
    pub fn new(
        job: LaneJob<'a>,
        first: Regularization,
        starts: &[Option<WarmStart>],
    ) -> Result<std::result::Result<Self, &'static str>> {
        let _reserved = reserve_memory(job.inputs.estimate_vector_bytes(job.mode))?;
        let datasets = job.inputs.get_or_build_datasets(job.subsets, job.subproblems);
        let mut inputs = PointInputs {
            datasets,
            targets: job.build_targets(),
            at: first,
            alpha: 0.0,
            terms: None,
        };
        if !inputs.move_to(job, first) {
            return Ok(Err(OUT_OF_RANGE));
        }
        if job.mode.is_certified() && inputs.terms.is_some() {
            // The certificate takes the coefficients from the duals alone.
            return Ok(Err("lanes cannot certify high-variance columns"));
        }
        let useful = starts.iter().map(|start| {
            start.as_ref().filter(|start| is_warm_start_useful(start, job.problems[0], first))
        });
        let starts: Option<Vec<&WarmStart>> = useful.collect();
        let state = match &starts {
            Some(starts) => build_warm_state(job, starts, inputs.build_point(job)),
            None => build_cold_state(job),
        };
        Ok(Ok(Self {
            job,
            inputs,
            state,
            descent: LaneDescent::new(job.options.seed),
            working_set: None,
            is_cold: starts.is_none(),
            tolerance: Tolerance::absolute(0.0),
            measured: None,
            certificates: Vec::new(),
            _reserved,
        }))
    }

    fn build_models(&self, keeps_coef: impl Fn(usize) -> bool) -> ModelExtractor<'_> {
        let (point, columns) = restrict_point(&self.working_set, self.inputs.build_point(self.job));
        ModelExtractor::new(
            &self.job.inputs.layout,
            &self.state,
            point,
            columns,
            self.job.problems[0],
            keeps_coef,
        )
    }
}

impl ReducedSolver for LaneSolver<'_> {
    fn can_continue_to(&self, at: Regularization) -> bool {
        let last = self.inputs.at;
        let is_in_range = at.alpha * self.job.problems[0].units.score_scale >= 1.0 / MAX_MAGNITUDE;
        at.beta == last.beta
            && at.alpha <= last.alpha
            && is_in_range
            && !self.job.mode.is_certified()
    }

    fn begin_point(&mut self, at: Regularization, _: usize) -> Result<()> {
        if at != self.inputs.at {
            self.inputs.move_to(self.job, at);
        }
        self.descent = LaneDescent::new(self.job.options.seed);
        let full = self.inputs.build_point(self.job);
        self.state.set_proximal_terms(full, self.working_set.as_ref().map(|set| &set.columns[..]));
        self.working_set.iter_mut().for_each(|set| set.update_scales(full));
        Ok(())
    }

    fn list_candidates(&self) -> Option<Candidates> {
        let at = self.inputs.at;
        if at.beta == 0.0 {
            return None;
        }
        let mut near = if self.is_cold {
            gather(&self.job.inputs.layout.column_indices, &self.job.list_likely_features(at))
        } else {
            let correlations = self
                .working_set
                .as_ref()
                .map_or(&self.state.correlations[..], LaneWorkingSet::correlations);
            find_near_threshold(correlations, self.inputs.build_point(self.job))
        };
        near.retain(|&column| column != ABSENT);
        let damped =
            self.inputs.terms.iter().flat_map(|terms| terms.damped_columns.iter().copied());
        let required = self.state.shifts.iter_shifted_columns().chain(damped).collect();
        Some(Candidates { required, near_threshold: near, ranking: None })
    }

    fn estimate_pass_cost(&self, columns: Option<&[u32]>) -> f64 {
        estimate_pass_cost(&self.job.inputs.layout, columns)
    }

    fn estimate_min_saving(&self) -> f64 {
        1.0 - MAX_WORKING_SET_WORK_RATIO
    }

    fn load_working_set(&mut self, columns: Option<Vec<u32>>) -> Result<Option<Vec<u32>>> {
        self.working_set.take().into_iter().for_each(|set| set.unload(&mut self.state));
        let full = self.inputs.build_point(self.job);
        let layout = &self.job.inputs.layout;
        self.working_set =
            columns.and_then(|columns| LaneWorkingSet::new(columns, &mut self.state, layout, full));
        Ok(self.working_set.as_ref().map(|set| set.columns.clone()))
    }

    /// All the lanes take the same epochs, so the strictest criteria apply.
    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        let strictest =
            pending.iter().map(|&(_, criteria)| criteria).min_by(|a, b| a.tol.total_cmp(&b.tol));
        let mut criteria = strictest
            .expect("a subproblem is pending")
            .convert_to_unit(self.job.problems[0].units.objective_scale);
        if self.job.mode.is_certified() {
            criteria.tol = (CERTIFIED_TARGET_FRACTION * criteria.tol).max(MIN_GAP);
        }
        let is_last_attempt = criteria.tol <= MIN_GAP;
        let epochs_before = self.descent.gaps.count_epochs();
        let point = restrict_point(&self.working_set, self.inputs.build_point(self.job));
        self.measured = self.descent.solve(self.job, &mut self.state, point, criteria)?;
        self.tolerance = criteria.get_tolerance();
        self.is_cold = false;
        let status = if self.measured.is_none() || is_last_attempt {
            Status::Stalled
        } else {
            Status::Stopped
        };
        Ok(vec![(self.descent.gaps.count_epochs() - epochs_before, status); pending.len()])
    }

    fn measure_gaps(&mut self, pending: &[usize], is_last: bool) -> Result<Vec<GapReport>> {
        let job = self.job;
        let layout = &job.inputs.layout;
        let full = self.inputs.build_point(job);
        let is_solved = self.measured.is_some();
        let read_rows =
            || self.state.evaluate_all_rows(restrict_point(&self.working_set, full).0).measurement;
        let mut measured = self.measured.take().unwrap_or_else(read_rows);
        let outside = self
            .working_set
            .as_mut()
            .map_or(Lanes::ZERO, |set| set.compute_excluded_gaps(&self.state, layout, full));
        let residuals = self.descent.progress.residuals;
        let [reduced_terms, full_terms] =
            [Lanes::ZERO, outside].map(|outside| residuals.estimate_gaps(outside));
        let unit = job.problems[0].units.objective_scale;
        let build_report = |&lane: &usize| {
            let objective = measured.objectives[lane];
            let tol = self.tolerance.compute_max_gap(objective);
            let gap = measured.gaps[lane] + full_terms[lane];
            let outside_gap = full_terms[lane] - reduced_terms[lane];
            GapReport {
                objective: unit * objective,
                // `max` would hide a NaN.
                gap: unit * if gap < MIN_GAP { MIN_GAP } else { gap },
                reduced_gap: unit * (measured.gaps[lane] + reduced_terms[lane]),
                has_violations: is_solved
                    && gap > tol
                    && outside_gap > 0.5 * (tol - reduced_terms[lane]),
                screened: Vec::new(),
            }
        };
        let mut reports: Vec<GapReport> = pending.iter().map(build_report).collect();
        measured.gaps.iter_mut().zip(full_terms).for_each(|(gap, term)| *gap += term);
        self.measured = Some(measured);
        if !job.mode.is_certified() {
            return Ok(reports);
        }
        // A certificate costs two passes in double precision, so it waits for the working set.
        let must_grow = !is_last && reports.iter().any(|report| report.has_violations);
        if must_grow {
            reports
                .iter_mut()
                .for_each(|report| (report.gap, report.has_violations) = (f64::INFINITY, true));
            return Ok(reports);
        }
        let at = Regularization { alpha: self.inputs.alpha, ..self.inputs.at };
        self.certificates = certify_duals(job.problems, at, layout, &self.state);
        let certify = |(&lane, GapReport { reduced_gap, .. }): (&usize, GapReport)| GapReport {
            reduced_gap,
            ..GapReport::from_certificate(job.problems[lane], &self.certificates[lane])
        };
        Ok(pending.iter().zip(reports).map(certify).collect())
    }

    fn build_outcomes(&self, lanes: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        let LaneJob { subsets, subproblems, problems, options, mode, .. } = self.job;
        let AccuracyMode::Ranking { keeps_coefs, .. } = mode else {
            let build_model = |&lane: &usize| {
                Model::from_certificate(problems[lane], &self.certificates[lane], options)
            };
            return Ok(lanes.iter().map(|lane| vec![build_model(lane).into()]).collect());
        };
        let models = self.build_models(|_| keeps_coefs);
        let measured = self.measured.as_ref().expect("measure_gaps must be called first");
        Ok(lanes
            .iter()
            .map(|&lane| {
                vec![models.build_outcome(lane, subsets[subproblems[lane].subset], measured)]
            })
            .collect())
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        // The other coefficients follow from the duals.
        let centered_count = self.job.inputs.layout.centers.len();
        let has_term = |column: usize| {
            self.inputs.terms.as_ref().is_some_and(|terms| terms.weights[column] > 0.0)
        };
        let models = self.build_models(|column| column < centered_count || has_term(column));
        let subsets =
            self.job.subproblems.iter().map(|subproblem| self.job.subsets[subproblem.subset]);
        subsets
            .enumerate()
            .map(|(lane, subset)| models.build_warm_start(lane, subset, self.inputs.at))
            .collect()
    }
}

//! The driver's decisions, against a solver that replays a script.

use std::sync::{Arc, Mutex};

use sprs::CsVecI;

use super::driver::{Driver, ModelRetention, PointRequest, StopReason, SubproblemProgress};
use crate::duality::Tolerance;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::solver::{
    Candidates, GapReport, Model, Outcome, ReducedSolver, Status, StoppingCriteria, WarmStart,
};

const TOL: f64 = 1e-6;

/// What the driver has asked of the solver.
#[derive(Default)]
struct Calls {
    /// The tolerance and the iteration limit of each call of `improve`.
    criteria: Vec<(f64, usize)>,
    working_sets: Vec<Vec<u32>>,
}

/// Each call of `improve` takes ten iterations, and leads to the next entry of `script`.
struct ScriptedSolver {
    script: Vec<(GapReport, Status)>,
    call_count: usize,
    calls: Arc<Mutex<Calls>>,
}

impl ReducedSolver for ScriptedSolver {
    /// Feature `k` is the only one near its threshold after `k` calls.
    fn list_candidates(&self) -> Option<Candidates> {
        Some(Candidates { near_threshold: vec![self.call_count as u32], ..Candidates::default() })
    }

    fn load_working_set(&mut self, features: Option<Vec<u32>>) -> Result<Option<Vec<u32>>> {
        self.calls.lock().unwrap().working_sets.extend(features.clone());
        Ok(features)
    }

    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        self.calls.lock().unwrap().criteria.push((pending[0].1.tol, pending[0].1.max_iterations));
        self.call_count += 1;
        Ok(vec![(10, self.script[self.call_count - 1].1)])
    }

    fn measure_gaps(&mut self, _: &[usize], _: bool) -> Result<Vec<GapReport>> {
        Ok(vec![self.script[self.call_count - 1].0.clone()])
    }

    fn build_outcomes(&self, _: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        let GapReport { objective, gap, .. } = self.script[self.call_count - 1].0;
        Ok(vec![vec![Model::new(CsVecI::empty(1), 0.0, objective, gap).into()]])
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        Vec::new()
    }
}

fn build_report(objective: f64, gap: f64) -> GapReport {
    GapReport { objective, gap, reduced_gap: gap, ..GapReport::default() }
}

fn run_script(
    script: &[(GapReport, Status)],
    max_iterations: usize,
    polishes: bool,
) -> (SubproblemProgress, Calls) {
    let calls = Arc::new(Mutex::new(Calls::default()));
    let solver = ScriptedSolver { script: script.to_vec(), call_count: 0, calls: calls.clone() };
    let request = PointRequest {
        at: Regularization { alpha: 1.0, beta: 1.0 },
        point_count: 1,
        tolerance: Tolerance::absolute(TOL),
        polishes,
        retention: ModelRetention::Best,
        is_ranking: false,
        monitor: &Monitor::default(),
    };
    let mut progress = [SubproblemProgress::new(0, max_iterations)];
    Driver::new(Box::new(solver)).solve_point(request, &mut progress).unwrap();
    let [progress] = progress;
    (progress, std::mem::take(&mut calls.lock().unwrap()))
}

#[test]
fn more_iterations_never_give_a_larger_objective() {
    let script = [3.0, 2.0, 5.0, 1.5, 1e9, f64::NAN]
        .map(|objective| (build_report(objective, objective), Status::Stopped));
    let run = |call_count: usize| run_script(&script, 10 * call_count, false).0;
    let objectives = [1, 2, 3, 4, 5, 6].map(|call_count| run(call_count).best[0].model.objective);
    assert_eq!(objectives, [3.0, 2.0, 2.0, 1.5, 1.5, 1.5]);
    assert_eq!(run(5).stop_reason, Some(StopReason::IterationLimit));
    assert_eq!(run(100).stop_reason, Some(StopReason::Stalled));
}

#[test]
fn polishing_is_bounded_and_keeps_the_converged_model() {
    let script =
        [(build_report(1.0, 1e-8), Status::Stopped), (build_report(0.5, 1e3), Status::Stalled)];
    let (progress, calls) = run_script(&script, 10_000, true);
    assert_eq!(calls.criteria, [(TOL, 10_000), (TOL, 200)]);
    assert_eq!(progress.best[0].model.gap, 1e-8);
    assert!(progress.has_diverged(Tolerance::absolute(TOL)));
}

#[test]
fn tolerance_falls_if_the_reduced_gap_understates_the_full_gap() {
    let understated = GapReport { reduced_gap: 5e-7, ..build_report(1.0, 2e-6) };
    let script = [(understated, Status::Stopped), (build_report(1.0, 9e-7), Status::Stopped)];
    let (progress, calls) = run_script(&script, 100, false);
    assert_eq!(calls.criteria, [(TOL, 100), (0.3 * 5e-7, 90)]);
    assert_eq!((progress.stop_reason, progress.iterations), (Some(StopReason::Converged), 20));
}

#[test]
fn working_set_loses_only_screened_features_while_it_grows() {
    let build_violation = |screened| {
        (GapReport { has_violations: true, screened, ..build_report(1.0, 0.1) }, Status::Stalled)
    };
    let script = [
        build_violation(vec![]),
        build_violation(vec![0]),
        (build_report(1.0, 0.0), Status::Stopped),
    ];
    let (progress, calls) = run_script(&script, 100, false);
    assert_eq!(calls.working_sets, [vec![0], vec![0, 1], vec![1, 2]]);
    assert_eq!(progress.stop_reason, Some(StopReason::Converged));
}

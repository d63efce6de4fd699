//! The features that a solver is given, as in celer (Massias, Gramfort and Salmon, ICML 2018): those
//! that have a coefficient, and those whose dual norm is near its threshold.
//!
//! Invariant: the choice only affects speed, since every gap is measured on all the features.

use crate::error::Result;
use crate::settings::MAX_ENTERING_FEATURES;
use crate::solver::{Candidates, ReducedSolver, ViolationRanking};

/// A working set is far from complete if a feature is past its threshold by this fraction.
const LARGE_VIOLATION: f64 = 0.03;

#[derive(Default)]
pub struct WorkingSet {
    /// Sorted. `None` stands for all the features.
    features: Option<Vec<u32>>,
    /// The `β` of the current point, once the solver has loaded a working set.
    beta: Option<f64>,
    /// Whether it started from the working set of a larger `β`, which is nearly complete.
    is_inherited: bool,
    /// The largest relative KKT violation when it was selected, if it grows in small steps.
    violation: f64,
}

impl WorkingSet {
    /// Adapts to a point at `beta`, which `solver` has begun.
    pub fn set_beta(&mut self, beta: f64, solver: &mut dyn ReducedSolver) -> Result<()> {
        self.violation = 0.0;
        let last_beta = self.beta.replace(beta);
        if last_beta == Some(beta) {
            return self.try_shrink(solver).map(drop);
        }
        self.is_inherited = last_beta.is_some();
        let selected = solver.list_candidates().map(|candidates| self.select_features(candidates));
        let is_complete = self.is_inherited && self.contains_all(selected.as_deref());
        match is_complete && !self.is_oversized(selected.as_deref(), solver) {
            true => Ok(()),
            false => self.load_features(selected, solver),
        }
    }

    /// Loads a smaller working set, if that saves enough work. Returns whether it did.
    pub fn try_shrink(&mut self, solver: &mut dyn ReducedSolver) -> Result<bool> {
        let candidates = (solver.estimate_min_saving() < 1.0).then(|| solver.list_candidates());
        let Some(candidates) = candidates.flatten() else { return Ok(false) };
        let selected = self.select_features(candidates);
        let is_oversized = self.is_oversized(Some(&selected), solver);
        if is_oversized {
            self.load_features(Some(selected), solver)?;
        }
        Ok(is_oversized)
    }

    /// Adds the features that violate their KKT conditions. Only `screened` features leave, so the
    /// working set cannot cycle. One that grows in small steps also drops those that are far from
    /// their threshold, since most features that enter it do not stay.
    pub fn grow(&mut self, screened: &[u32], solver: &mut dyn ReducedSolver) -> Result<()> {
        let Some(mut candidates) = solver.list_candidates() else { return Ok(()) };
        if candidates.ranking.is_none() {
            let current = self.features.iter().flatten();
            candidates.required.extend(current.filter(|j| screened.binary_search(j).is_err()));
        }
        let selected = self.select_features(candidates);
        self.load_features(Some(selected), solver)
    }

    /// A working set that is far from complete is not worth solving accurately. It is enough to
    /// reach this KKT violation.
    pub fn take_violation_target(&mut self) -> Option<f64> {
        let violation = std::mem::take(&mut self.violation);
        (violation > LARGE_VIOLATION && !self.is_inherited).then_some(0.5 * violation)
    }

    fn select_features(&mut self, candidates: Candidates) -> Vec<u32> {
        let Candidates { required: mut features, mut near_threshold, ranking } = candidates;
        if let Some(ViolationRanking { violations, max_relative_violation, sample_count }) = ranking
        {
            self.violation = max_relative_violation;
            // The nearer the support is to the number of samples, the fewer new features stay.
            let max_count = (MAX_ENTERING_FEATURES + features.len())
                .min((2 * sample_count / 3).max(MAX_ENTERING_FEATURES / 10));
            if violations.len() > max_count {
                let min_violation =
                    *violations.clone().select_nth_unstable_by(max_count, |a, b| b.total_cmp(a)).1;
                let mut violations = violations.into_iter();
                near_threshold.retain(|_| {
                    violations.next().is_some_and(|violation| violation >= min_violation)
                });
            }
        }
        features.extend(near_threshold);
        // The stable sort merges sorted runs.
        features.sort();
        features.dedup();
        features
    }

    fn contains_all(&self, features: Option<&[u32]>) -> bool {
        match (&self.features, features) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(current), Some(features)) => {
                features.iter().all(|j| current.binary_search(j).is_ok())
            }
        }
    }

    fn is_oversized(&self, selected: Option<&[u32]>, solver: &dyn ReducedSolver) -> bool {
        let current_cost = solver.estimate_pass_cost(self.features.as_deref());
        solver.estimate_pass_cost(selected) < (1.0 - solver.estimate_min_saving()) * current_cost
    }

    fn load_features(
        &mut self,
        features: Option<Vec<u32>>,
        solver: &mut dyn ReducedSolver,
    ) -> Result<()> {
        self.features = solver.load_working_set(features)?;
        Ok(())
    }
}

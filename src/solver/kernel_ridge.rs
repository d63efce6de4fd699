//! Ridge regression for `p ≥ n`, from the kernel matrix `K = Σ_j x_j·x_jᵀ/l2_j`. With `a = s∘u`:
//!
//! ```text
//! (K/α + diag(γ/s))·a + b = y,          Σ a = 0 if there is an intercept
//! ```
//!
//! So once the columns have been read, a model and its held-out scores cost `n³`, whatever `p` is.
//! Invariant: a gap from `K` only ranks grid points, and includes a bound on its rounding error. A
//! model whose coefficients are returned is certified on the rows.

use faer::Mat;
use sprs::CsVecI;

use super::criteria::StoppingCriteria;
use super::interface::{GapReport, ReducedSolver, Status};
use super::model::{HeldOutSummary, Model, Outcome};
use super::options::{AccuracyMode, Options};
use super::warm_start::WarmStart;
use crate::data::{ALL_ROWS, Subproblem};
use crate::duality::CertifiedModel;
use crate::error::Result;
use crate::linalg::quadratic::solve_positive_definite_systems;
use crate::linalg::vector::{SUM_ERROR, add_scaled, dot, gather, sum};
use crate::loss::SampleLoss;
use crate::memory::{reserve_memory, size_of_vectors};
use crate::penalty::Regularization;
use crate::problem::{Problem, WeightedSubset};

pub struct KernelRidgeSolver<'a> {
    subsets: &'a [&'a WeightedSubset<'a>],
    subproblems: &'a [Subproblem],
    at: Regularization,
    mode: AccuracyMode,
    options: Options,
    /// For each subproblem, once it is solved.
    outcomes: Vec<Option<Outcome>>,
}

/// A solution, in the solver's units.
struct DualModel<'a> {
    problem: &'a Problem<'a>,
    kernel: &'a Mat<f64>,
    alpha: f64,
    /// `a`.
    factors: Vec<f64>,
    intercept: f64,
}

impl<'a> KernelRidgeSolver<'a> {
    pub fn new(
        subsets: &'a [&'a WeightedSubset<'a>],
        subproblems: &'a [Subproblem],
        at: Regularization,
        mode: AccuracyMode,
        options: Options,
    ) -> Self {
        let outcomes = subproblems.iter().map(|_| None).collect();
        Self { subsets, subproblems, at, mode, options, outcomes }
    }

    fn solve(&self, subset: &WeightedSubset) -> Result<Outcome> {
        let full = self.subsets[ALL_ROWS];
        let problem = &*subset.load_problem(0)?;
        let row_count = problem.dataset.matrix.shape().0;
        let _reserved = reserve_memory(size_of_vectors(4 * row_count + 256, row_count))?;
        let alpha = self.at.alpha * problem.units.score_scale;
        let model = DualModel::solve(problem, subset.get_kernel(full), alpha);
        if let AccuracyMode::Ranking { keeps_coefs: false, .. } = self.mode {
            return Ok(model.summarize(subset.test_rows, full));
        }
        let _reserved = problem.dataset.reserve_for_problem()?;
        let at = Regularization { alpha, beta: 0.0 };
        let certificate = CertifiedModel::from_duals(problem, at, model.compute_duals());
        Ok(Model::from_certificate(problem, &certificate, &self.options).into())
    }

    fn get_outcome(&self, index: usize) -> &Outcome {
        self.outcomes[index].as_ref().expect("improve must be called first")
    }
}

impl<'a> DualModel<'a> {
    fn solve(problem: &'a Problem<'a>, kernel: &'a Mat<f64>, alpha: f64) -> Self {
        let Problem { dataset, samples, .. } = problem;
        let size = samples.len();
        let inverse_alpha = alpha.recip();
        let mut system = vec![0.0; size * size];
        for (k, (line, &row)) in system.chunks_mut(size).zip(&dataset.rows).enumerate() {
            for (entry, &other) in line.iter_mut().zip(&dataset.rows).skip(k) {
                *entry = inverse_alpha * get_entry(kernel, row, other);
            }
            line[k] += samples.loss.gamma() / samples.weights[k];
        }
        let right_sides = [samples.targets.clone(), vec![1.0; size]];
        let [mut factors, unit_factors] = solve_positive_definite_systems(&system, right_sides);
        let intercept = match dataset.intercepts.is_shared() {
            true => sum([&factors], |[a]| a) / sum([&unit_factors], |[a]| a),
            false => 0.0,
        };
        add_scaled(&mut factors, -intercept, &unit_factors);
        Self { problem, kernel, alpha, factors, intercept }
    }

    fn compute_duals(&self) -> Vec<f64> {
        self.factors.iter().zip(&self.problem.samples.weights).map(|(a, s)| a / s).collect()
    }

    /// The scores of all the rows of the matrix, without the intercept.
    fn compute_scores(&self) -> Vec<f64> {
        let scaled = self.factors.iter().map(|a| a / self.alpha);
        let factors = self.problem.dataset.scatter_to_rows(scaled, 0.0);
        let mut scores = vec![0.0; factors.len()];
        for (row, &factor) in factors.iter().enumerate() {
            let column = self.kernel.col_as_slice(row);
            scores[row] += dot(&column[row..], &factors[row..]);
            add_scaled(&mut scores[row + 1..], factor, &column[row + 1..]);
        }
        scores
    }

    /// The objective, the gap and the scores of `test_rows`, in the caller's units.
    fn summarize(&self, test_rows: &[u32], full: &WeightedSubset) -> Outcome {
        let Problem { dataset, samples, units, .. } = self.problem;
        let Self { intercept, alpha, .. } = *self;
        let gamma = samples.loss.gamma();
        let all_scores = self.compute_scores();
        let scores = gather(&all_scores, &dataset.rows);
        let norms =
            Vec::from_iter(dataset.rows.iter().map(|&i| get_entry(self.kernel, i, i).sqrt()));
        let error_per_norm = SUM_ERROR * sum([&self.factors, &norms], |[a, x]| a.abs() * x) / alpha;
        let by_sample = [&samples.weights[..], &samples.targets, &scores, &self.factors, &norms];
        let loss = sum(by_sample, move |[s, y, z, _, _]| s * (y - z - intercept).powi(2));
        let gap = sum(by_sample, move |[s, y, z, a, norm]| {
            s * ((y - z - intercept - gamma * a / s).abs() + error_per_norm * norm).powi(2)
        });
        let [loss, gap] =
            [loss, gap].map(|squares| units.objective_scale * squares / (2.0 * gamma));
        let objective = loss + 0.5 * units.objective_scale * dot(&self.factors, &scores);

        let to_caller_units = |z: f64| (z + intercept) * units.score_scale + units.target_offset;
        let test_scores = gather(&all_scores, test_rows).into_iter().map(to_caller_units).collect();
        let feature_count = dataset.n_features();
        let mut support = vec![0; feature_count.div_ceil(8)];
        for j in (0..feature_count).filter(|&j| full.dataset.get_nonzero_count(j) > 0.0) {
            support[j / 8] |= 1 << (j % 8);
        }
        Outcome {
            model: Model { loss, ..Model::new(CsVecI::empty(feature_count), 0.0, objective, gap) },
            summary: Some(HeldOutSummary { scores: vec![test_scores], support }),
        }
    }
}

fn get_entry(lower_triangle: &Mat<f64>, a: u32, b: u32) -> f64 {
    lower_triangle[(a.max(b) as usize, a.min(b) as usize)]
}

impl ReducedSolver for KernelRidgeSolver<'_> {
    fn improve(&mut self, pending: &[(usize, StoppingCriteria)]) -> Result<Vec<(usize, Status)>> {
        let mut results = Vec::new();
        for &(index, criteria) in pending {
            criteria.monitor.check_cancelled()?;
            let outcome = self.solve(self.subsets[self.subproblems[index].subset])?;
            let Model { gap, objective, .. } = outcome.model;
            let has_converged = gap <= criteria.get_tolerance().compute_max_gap(objective);
            results.push((1, if has_converged { Status::Stopped } else { Status::Stalled }));
            self.outcomes[index] = Some(outcome);
        }
        Ok(results)
    }

    fn measure_gaps(&mut self, pending: &[usize], _: bool) -> Result<Vec<GapReport>> {
        let build_report = |&index: &usize| {
            let Model { gap, objective, .. } = self.get_outcome(index).model;
            GapReport { objective, gap, reduced_gap: gap, ..GapReport::default() }
        };
        Ok(pending.iter().map(build_report).collect())
    }

    fn build_outcomes(&self, subproblems: &[usize]) -> Result<Vec<Vec<Outcome>>> {
        Ok(subproblems.iter().map(|&index| vec![self.get_outcome(index).clone()]).collect())
    }

    fn export_warm_starts(&self) -> Vec<WarmStart> {
        Vec::new()
    }
}

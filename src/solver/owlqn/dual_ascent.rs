//! Dual coordinate ascent for a joint loss and a ridge penalty, a row at a time (Shalev-Shwartz and
//! Zhang, 2014). With `q = s·(‖x‖²/α + ρ)`, the loss moves all the duals of a row at once, and
//!
//! ```text
//! W ← W + s·x·Δuᵀ/(α·l2)          b ← b + ρ·Σ s·u   after each epoch
//! ```
//!
//! On text at a weak `α` it takes a tenth of the passes that a primal method does.
//! Invariant: this only provides a warm start. OWL-QN evaluates it, and continues from there.

use std::ops::ControlFlow;

use crate::data::Subproblem;
use crate::duality::Tolerance;
use crate::error::Result;
use crate::linalg::vector::{add_scaled, dot, find_indices, list_indices, scale};
use crate::loss::{DualStep, RowEvaluation};
use crate::matrix::{ClassQuad, Matrix};
use crate::monitor::Monitor;
use crate::problem::{LocalData, ProblemSet};
use crate::solver::epochs::{
    DualKernel, GapHistory, choose_class_intercept_curvature_ratio, run_epochs,
};
use crate::solver::warm_start::WarmStart;

/// Above this mean number of entries per column, the dual is ill-conditioned and a primal method is
/// faster.
const MAX_ENTRIES_PER_COLUMN: f64 = 64.0;
/// The ascent is abandoned if its recent rate predicts more epochs than this.
const MAX_EPOCHS: usize = 80;
/// The epochs over which that rate is measured.
const RATE_WINDOW_EPOCHS: usize = 4;
/// The number of rows between two checks for cancellation.
const ROWS_PER_CANCELLATION_CHECK: usize = 1024;
/// The maximum number of extra visits to a row after one epoch.
const MAX_EXTRA_VISITS: usize = 20;

/// The inputs of every step at one `α`.
struct EpochInputs<'a> {
    matrix: &'a Matrix<'a>,
    /// For each row: its weight, its class, and `‖x‖²/α`.
    weights: &'a [f64],
    classes: Vec<u32>,
    curvatures: Vec<f64>,
    /// `1/(α·l2)` for each feature.
    coef_scales: Vec<f64>,
    /// The weight of the intercepts' augmented Lagrangian.
    rho: f64,
    step: DualStep,
    monitor: &'a Monitor,
}

/// The state of one subproblem, which it keeps from one `α` to the next.
#[derive(Clone)]
pub struct DualAscent {
    subproblem: Subproblem,
    alpha: f64,
    /// For each row, the signed dual of each score.
    duals: Vec<f64>,
    /// For each feature, the coefficient of each score, padded to a multiple of four.
    coef_table: Vec<ClassQuad>,
    intercepts: Vec<f64>,
    /// `Σ s·u` for each score.
    dual_sums: Vec<f64>,
    pub has_failed: bool,
}

impl DualAscent {
    pub fn is_applicable(problems: &ProblemSet, local: &LocalData, subproblem: Subproblem) -> bool {
        let dataset = local.dataset();
        let entry_count = dataset.matrix.estimate_entry_count(dataset.rows.len()) as f64;
        let is_wide = entry_count <= MAX_ENTRIES_PER_COLUMN * problems.n_features() as f64;
        let is_sparse = !dataset.matrix.is_dense() && dataset.has_only_penalized_columns();
        is_sparse
            && is_wide
            && !problems.statistics().is_small
            && problems.get_row_loss(subproblem).get_dual_step().is_some()
    }

    /// Starts from duals of 0.
    pub fn new(problems: &ProblemSet, local: &LocalData, subproblem: Subproblem) -> Self {
        let score_count = subproblem.n_scores;
        Self {
            subproblem,
            alpha: 1.0,
            duals: vec![0.0; score_count * local.dataset().matrix.shape().0],
            coef_table: vec![[0.0; 4]; score_count.div_ceil(4) * problems.n_features()],
            intercepts: problems.compute_null_intercepts(subproblem),
            dual_sums: vec![0.0; score_count],
            has_failed: false,
        }
    }

    /// Continues from the duals and the intercepts of `start`. It takes one pass, for the
    /// coefficients.
    pub fn resume(
        problems: &ProblemSet,
        local: &LocalData,
        subproblem: Subproblem,
        start: &WarmStart,
    ) -> Self {
        let mut ascent = Self::new(problems, local, subproblem);
        let matrix = &local.dataset().matrix;
        let coef_scales = problems.get_penalty_scales(subproblem.subset).compute_inverse_l2();
        let mut factors = vec![[0.0; 4]; subproblem.n_scores.div_ceil(4)];
        let rows = (0..)
            .zip(start.duals.chunks(subproblem.n_scores))
            .zip(local.get_row_weights(subproblem.subset));
        for ((row, duals), &weight) in rows.filter(|(_, weight)| **weight > 0.0) {
            factors
                .as_flattened_mut()
                .iter_mut()
                .zip(duals)
                .for_each(|(factor, u)| *factor = weight * u);
            add_scaled(&mut ascent.dual_sums, weight, duals);
            matrix.add_class_row(row, &factors, &coef_scales, &mut ascent.coef_table);
        }
        matrix.record_pass(local.dataset().rows.len());
        Self { duals: start.duals.clone(), intercepts: start.intercepts.clone(), ..ascent }
    }

    /// For each row, the signed dual of each score. Empty once the ascent has failed.
    pub fn get_duals(&self) -> &[f64] {
        &self.duals
    }

    /// Returns the model, or `None` if the ascent diverges or is too slow.
    pub fn solve(
        &mut self,
        problems: &ProblemSet,
        local: &LocalData,
        alpha: f64,
        tolerance: Tolerance,
        max_epochs: usize,
        monitor: &Monitor,
    ) -> Result<Option<WarmStart>> {
        let Some(step) = problems.get_row_loss(self.subproblem).get_dual_step() else {
            return Ok(None);
        };
        let matrix = &local.dataset().matrix;
        let weights = local.get_row_weights(self.subproblem.subset);
        let rows = find_indices([weights], |[s]| s > 0.0);
        let l2 = &problems.get_penalty_scales(self.subproblem.subset).l2;
        let mut curvatures = matrix.compute_squared_norms(&list_indices(weights.len()), l2);
        scale(&mut curvatures, alpha.recip());
        let fraction =
            choose_class_intercept_curvature_ratio(rows.len() as f64, self.subproblem.n_scores);
        let mean_curvature = dot(&curvatures, weights) + rows.len() as f64;
        let inputs = EpochInputs {
            matrix,
            weights,
            classes: local.list_row_classes(),
            curvatures,
            coef_scales: l2.iter().map(|l2| 1.0 / (alpha * l2)).collect(),
            rho: if problems.statistics().has_intercept { fraction * mean_curvature } else { 0.0 },
            step,
            monitor,
        };
        // The duals carry over from the last `α`, and the coefficients are proportional to `1/α`.
        scale(
            self.coef_table.as_flattened_mut(),
            std::mem::replace(&mut self.alpha, alpha) / alpha,
        );

        let mut kernel =
            AscentKernel { ascent: self, inputs, tolerance, rows, evaluations: Vec::new() };
        let (mut gaps, mut rng) = (GapHistory::default(), fastrand::Rng::with_seed(0));
        if run_epochs(&mut kernel, &mut gaps, &mut rng, max_epochs, monitor)? {
            return Ok(Some(self.build_warm_start(problems.n_features())));
        }
        self.has_failed = true;
        self.duals = Vec::new();
        self.coef_table = Vec::new();
        Ok(None)
    }

    /// Takes one step for each of `rows`. Returns each one's weighted loss and gap from before its
    /// step.
    fn update_duals(&mut self, inputs: &EpochInputs, rows: &[u32]) -> Result<Vec<RowEvaluation>> {
        let EpochInputs { matrix, weights, rho, .. } = *inputs;
        let score_count = self.subproblem.n_scores;
        let mut scores = vec![[0.0; 4]; score_count.div_ceil(4)];
        let mut factors = scores.clone();
        let mut evaluations = Vec::with_capacity(rows.len());
        matrix.record_pass(2 * rows.len());
        for (k, &row) in rows.iter().enumerate() {
            if k % ROWS_PER_CANCELLATION_CHECK == 0 {
                inputs.monitor.check_cancelled()?;
            }
            let i = row as usize;
            let s = weights[i];
            scores.fill([0.0; 4]);
            matrix.add_class_scores::<1>(
                row,
                rows[(k + 1) % rows.len()],
                &self.coef_table,
                &mut scores,
            );
            let row_scores = &mut scores.as_flattened_mut()[..score_count];
            for ((z, b), dual_sum) in
                row_scores.iter_mut().zip(&self.intercepts).zip(&self.dual_sums)
            {
                *z += b + rho * dual_sum;
            }
            let duals = &mut self.duals[i * score_count..][..score_count];
            let changes = &mut factors.as_flattened_mut()[..score_count];
            changes.copy_from_slice(duals);
            let evaluation = (inputs.step)(
                inputs.classes[i] as usize,
                row_scores,
                s * (inputs.curvatures[i] + rho),
                duals,
            );
            evaluations.push(RowEvaluation { loss: s * evaluation.loss, gap: s * evaluation.gap });
            for ((change, new), dual_sum) in
                changes.iter_mut().zip(&*duals).zip(&mut self.dual_sums)
            {
                *change = s * (new - *change);
                *dual_sum += *change;
            }
            matrix.add_class_row(row, &factors, &inputs.coef_scales, &mut self.coef_table);
        }
        Ok(evaluations)
    }

    fn build_warm_start(&self, width: usize) -> WarmStart {
        let score_count = self.subproblem.n_scores;
        let mut coefs = vec![0.0; score_count * width];
        for (j, quads) in self.coef_table.chunks(score_count.div_ceil(4)).enumerate() {
            (0..score_count).for_each(|k| coefs[k * width + j] = quads.as_flattened()[k]);
        }
        WarmStart::from_dense(&coefs, &list_indices(width), self.intercepts.clone())
    }
}

struct AscentKernel<'a> {
    ascent: &'a mut DualAscent,
    inputs: EpochInputs<'a>,
    tolerance: Tolerance,
    rows: Vec<u32>,
    /// For each of `rows`, from the latest epoch.
    evaluations: Vec<RowEvaluation>,
}

impl AscentKernel<'_> {
    fn compute_running_gap(&self) -> f64 {
        let row_gap: f64 = self.evaluations.iter().map(|row| row.gap).sum();
        row_gap + self.inputs.rho * dot(&self.ascent.dual_sums, &self.ascent.dual_sums)
    }

    fn compute_target_gap(&self) -> f64 {
        self.tolerance.compute_max_gap(self.evaluations.iter().map(|row| row.loss).sum())
    }
}

impl DualKernel for AscentKernel<'_> {
    fn run_epoch(&mut self, rng: &mut fastrand::Rng, monitor: &Monitor) -> Result<f64> {
        rng.shuffle(&mut self.rows);
        self.evaluations = self.ascent.update_duals(&self.inputs, &self.rows)?;
        add_scaled(&mut self.ascent.intercepts, self.inputs.rho, &self.ascent.dual_sums);
        let gap = self.compute_running_gap();
        monitor.log(2, || format!("  round: solver=dual_ascent gap={gap:.2e}"));
        Ok(gap)
    }

    fn check_convergence(&mut self, gaps: &GapHistory) -> ControlFlow<()> {
        match gaps.latest <= self.compute_target_gap() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn is_over_budget(&self, gaps: &GapHistory) -> bool {
        let remaining =
            gaps.estimate_remaining_epochs(self.compute_target_gap(), RATE_WINDOW_EPOCHS);
        gaps.count_epochs() as f64 + remaining > MAX_EPOCHS as f64
    }

    /// Spends up to one epoch's work on the rows whose contribution to the gap is above the mean.
    /// They are mostly near duplicates, whose steps cancel each other.
    fn accelerate(&mut self, rng: &mut fastrand::Rng, _: &Monitor) -> Result<()> {
        let mean_gap = self.compute_running_gap() / self.rows.len() as f64;
        let evaluated_rows = self.rows.iter().zip(&self.evaluations);
        let mut high_gap_rows: Vec<u32> =
            evaluated_rows.filter(|(_, row)| row.gap > mean_gap).map(|(&row, _)| row).collect();
        for _ in 0..(self.rows.len() / high_gap_rows.len().max(1)).min(MAX_EXTRA_VISITS) {
            rng.shuffle(&mut high_gap_rows);
            self.ascent.update_duals(&self.inputs, &high_gap_rows)?;
        }
        Ok(())
    }
}

//! The proximal terms of the [high-variance columns](crate::problem::HighVarianceColumns) during a
//! run of epochs.
//!
//! A term adds `weight·center` to its column's correlation. After the run, the free duals are
//! projected so that every damped coefficient satisfies its optimality condition:
//!
//! ```text
//! v_j = α·l2_j·w_j + β·l1_j·sign(w_j)
//! ```
//!
//! Without that projection, the true gap would multiply the residual by the column's large
//! variance.
//! Invariant: during a run, the correlations include the terms at their current centers.

use super::state::{DampingTerm, DualCdState, DualCoordinate};
use crate::linalg::quadratic::solve_positive_definite;
use crate::linalg::vector::list_indices;
use crate::loss::SampleLoss;
use crate::matrix::{Block, RowGram};
use crate::penalty::ElasticNet;
use crate::problem::Damping;

/// The second pass removes the residual that clipping and rounding leave after the first.
const PROJECTION_PASSES: usize = 2;

/// The penalty with its high-variance columns damped, and their proximal terms, centered on `coefs`.
pub fn build_damped_penalty(
    penalty: &ElasticNet,
    damping: &Damping,
    alpha: f64,
    coefs: &[f64],
) -> (ElasticNet, Vec<DampingTerm>) {
    let mut damped = penalty.clone();
    let mut terms = Vec::new();
    for damped_column in &damping.columns {
        let j = damped_column.column as usize;
        damped.l2[j] *= damped_column.factor;
        let weight = alpha * (damped.l2[j] - penalty.l2[j]);
        terms.push(DampingTerm { column: damped_column.column, center: coefs[j], weight });
    }
    (damped, terms)
}

impl DualCdState<'_> {
    /// Adds `terms` to the correlations. `self.penalty` must be the damped penalty.
    pub fn set_damping_terms(&mut self, terms: Vec<DampingTerm>) {
        for term in &terms {
            self.correlations[term.column as usize] += term.weight * term.center;
        }
        self.damping_terms = terms;
    }

    /// Centers each term on its coefficient.
    pub fn recenter_damping_terms(&mut self) {
        for term in &mut self.damping_terms {
            let j = term.column as usize;
            let correlation = &mut self.correlations[j];
            let coef = self.regularization.compute_optimal_coef(
                *correlation,
                self.penalty.l1[j],
                self.penalty.l2[j],
            );
            *correlation += term.weight * (coef - term.center);
            term.center = coef;
        }
    }

    /// Projects the duals onto the optimality conditions of the damped columns of `block`, and the
    /// intercept's equality constraint.
    pub fn project_damped_duals(&mut self, block: &Block) {
        let columns: Vec<u32> = self.damping_terms.iter().map(|term| term.column).collect();
        let rows: Vec<u32> = self.samples.iter().map(|sample| sample.row).collect();
        let Some(damped_block) = block.select_submatrix(&rows, &columns) else { return };
        let mut gram = RowGram::new(&damped_block);
        let loss = self.loss;
        // Rows of small norm change most, as they would for a shift of the intercept.
        let step_weight = |sample: &DualCoordinate| {
            loss.compute_dual_slack(sample.target, sample.dual) * sample.step_size
        };
        for _ in 0..PROJECTION_PASSES {
            let factors: Vec<f64> =
                self.samples.iter().map(|s| s.weight * step_weight(s)).collect();
            let total_weight: f64 = factors.iter().sum();
            if !total_weight.is_normal() {
                return;
            }
            gram.update_factors(&damped_block, factors);
            let (multipliers, intercept_multiplier) = self.solve_multipliers(&gram, total_weight);
            let shifts = damped_block.compute_scores(&list_indices(rows.len()), &multipliers);
            if !shifts.iter().chain([&intercept_multiplier]).all(|shift| shift.is_finite()) {
                return;
            }
            let mut changes = Vec::with_capacity(rows.len());
            for (sample, shift) in self.samples.iter_mut().zip(shifts) {
                let unclipped = sample.dual - step_weight(sample) * (shift + intercept_multiplier);
                let new = loss.clip_dual(sample.target, unclipped);
                changes.push(sample.weight * (new - sample.dual));
                sample.dual = new;
            }
            self.dual_sum += changes.iter().sum::<f64>();
            let mut correlation_changes = vec![0.0; columns.len()];
            damped_block.add_rows(&list_indices(rows.len()), &changes, &mut correlation_changes);
            columns
                .iter()
                .zip(correlation_changes)
                .for_each(|(&j, change)| self.correlations[j as usize] += change);
        }
        self.work += (2 * block.estimate_work(rows.len())) as f64;
    }

    /// The Lagrange multipliers of the projection, for the damped columns and for the intercept.
    /// `gram` and `total_weight` are sums over the samples, weighted by how far each dual may
    /// change.
    fn solve_multipliers(&self, gram: &RowGram, total_weight: f64) -> (Vec<f64>, f64) {
        let n_terms = self.damping_terms.len();
        let inverse_total = if self.rho > 0.0 { total_weight.recip() } else { 0.0 };
        let sums = gram.sum();
        let mut system = gram.extract_submatrix(&list_indices(n_terms));
        let mut residuals: Vec<f64> =
            self.damping_terms.iter().map(|term| self.compute_kkt_residual(term)).collect();
        for (k, row) in system.chunks_mut(n_terms).enumerate() {
            let mean = sums[k] * inverse_total;
            row.iter_mut().zip(sums).for_each(|(entry, sum)| *entry -= mean * sum);
            residuals[k] -= mean * self.dual_sum;
            // No free dual affects this column's correlation.
            if row[k] <= 0.0 {
                row[k] = 1.0;
                residuals[k] = 0.0;
            }
        }
        let multipliers = solve_positive_definite(&system, &residuals);
        let column_contribution: f64 = multipliers.iter().zip(sums).map(|(m, sum)| m * sum).sum();
        (multipliers, (self.dual_sum - column_contribution) * inverse_total)
    }

    /// The difference between a column's correlation and one at which `term.center` is optimal.
    fn compute_kkt_residual(&self, term: &DampingTerm) -> f64 {
        let j = term.column as usize;
        let ElasticNet { l1, l2, .. } = self.penalty;
        self.regularization.compute_steepest_descent(
            term.center,
            self.correlations[j],
            l1[j],
            l2[j],
        )
    }
}

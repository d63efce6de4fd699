//! Bounds on the scores, which prove that a dual can stay fixed, usually without reading its row.
//!
//! When the coefficients move to `w = c·w_reference + δ`, the score of row `i` moves to
//!
//! ```text
//! c·z_i ± ‖x_i‖·‖δ‖
//! ```
//!
//! and along a path `δ` is small, as the coefficients mostly rescale. Scores are linear in the
//! coefficients, so both extrapolate with the same factors, up to rounding error.
//! Invariant: the true score of row `i` is within `radii[i]` of `centers[i]`, and a radius is 0
//! only if the row was just read.

use std::collections::VecDeque;

use crate::duality::reduced::ReducedProblem;
use crate::linalg::vector::{
    add_scaled, bound_rounding_error, find_indices, list_indices, sum, update,
};
use crate::loss::{SampleLoss, with_loss};
use crate::settings::EXTRAPOLATED_MODELS;

pub struct ScoreBounds {
    pub centers: Vec<f64>,
    radii: Vec<f64>,
    norms: Vec<f64>,
    /// The coefficients whose scores are bounded.
    reference_coefs: Vec<f64>,
    /// Newest first.
    history: VecDeque<ScoredModel>,
    /// A score is treated as exact if its radius is at most this times the row's norm.
    trusted_radius: f64,
    /// If false, any change of the coefficients invalidates every bound.
    pub is_lazy: bool,
}

struct ScoredModel {
    coefs: Vec<f64>,
    /// NaN where a score was not known exactly.
    scores: Vec<f64>,
}

impl ScoreBounds {
    /// The scores of zero coefficients.
    pub fn new(reduced: &ReducedProblem, is_lazy: bool) -> Self {
        let n_rows = reduced.block.n_rows();
        let n_columns = reduced.block.n_columns();
        let norms = reduced.squared_norms.iter().map(|squared| squared.sqrt()).collect();
        let centers = vec![0.0; n_rows];
        let radii = vec![0.0; n_rows];
        let reference_coefs = vec![0.0; n_columns];
        Self {
            centers,
            radii,
            norms,
            reference_coefs,
            history: VecDeque::new(),
            trusted_radius: 0.0,
            is_lazy,
        }
    }

    /// Widens the bounds so that they hold for `coefs`. No row is read.
    pub fn update_bounds(&mut self, reduced: &ReducedProblem, coefs: &[f64]) {
        self.trusted_radius = 0.0;
        if coefs == self.reference_coefs {
            return;
        }
        let penalty = &reduced.penalty;
        let reference_coefs = &self.reference_coefs;
        let reference_squared_norm =
            penalty.compute_inner_product(reference_coefs, reference_coefs);
        let c = penalty.compute_inner_product(coefs, reference_coefs)
            / reference_squared_norm.max(f64::MIN_POSITIVE);
        let distance =
            sum([coefs, reference_coefs, &penalty.l2], move |[w, reference_coefs, l2]| {
                l2 * (w - c * reference_coefs).powi(2)
            })
            .sqrt();
        let distance = distance
            + bound_rounding_error(coefs.len())
                * (distance + c.abs() * reference_squared_norm.sqrt());
        if self.is_lazy && distance.is_normal() {
            update(&mut self.centers, [], move |z, []| c * z);
            update(&mut self.radii, [&self.norms], move |r, [norm]| c.abs() * r + norm * distance);
        } else {
            self.centers.fill(0.0);
            self.radii.fill(f64::MAX);
        }
        self.reference_coefs.copy_from_slice(coefs);
    }

    /// Stores the current scores for [`Self::extrapolate`] if `should_store`, and otherwise clears
    /// the history.
    pub fn update_history(&mut self, should_store: bool) {
        if !should_store {
            return self.history.clear();
        }
        let oldest =
            if self.history.len() == EXTRAPOLATED_MODELS { self.history.pop_back() } else { None };
        let mut exact_scores =
            oldest.map_or_else(|| vec![0.0; self.centers.len()], |model| model.scores);
        update(&mut exact_scores, [&self.centers, &self.radii], |_, [z, r]| {
            if r == 0.0 { z } else { f64::NAN }
        });
        self.history
            .push_front(ScoredModel { coefs: self.reference_coefs.clone(), scores: exact_scores });
    }

    /// Moves to a linear `combination` of the stored coefficients and returns it, or `None` if the
    /// history is too short. The extrapolated scores count as exact until the next update.
    pub fn extrapolate(
        &mut self,
        reduced: &ReducedProblem,
        combination: &[f64],
    ) -> Option<Vec<f64>> {
        if combination.is_empty() || combination.len() > self.history.len() {
            return None;
        }
        let mut coefs = vec![0.0; self.reference_coefs.len()];
        let mut norm_bound = 0.0;
        let mut scores = vec![0.0; self.centers.len()];
        for (&c, model) in combination.iter().zip(&self.history) {
            add_scaled(&mut coefs, c, &model.coefs);
            add_scaled(&mut scores, c, &model.scores);
            norm_bound +=
                c.abs() * reduced.penalty.compute_inner_product(&model.coefs, &model.coefs).sqrt();
        }
        self.update_bounds(reduced, &coefs);
        let error = bound_rounding_error(coefs.len()) * norm_bound;
        update(&mut self.centers, [&scores], |old, [z]| if z.is_nan() { old } else { z });
        update(&mut self.radii, [&scores, &self.norms], move |old, [z, norm]| {
            if z.is_nan() { old } else { error * norm }
        });
        self.trusted_radius = error;
        Some(coefs)
    }

    /// Returns the rows whose dual is not constant over all intercepts in `[low, high]`, and the
    /// number of rows read. The scores of the returned rows are then exact.
    pub fn find_active_rows(
        &mut self,
        reduced: &ReducedProblem,
        duals: &[f64],
        [low, high]: [f64; 2],
    ) -> (Vec<u32>, usize) {
        let loss = reduced.samples.loss;
        let targets = &reduced.samples.targets;
        if loss.as_quadratic_dual().is_none() {
            // No dual of such a loss can be fixed.
            let rows = list_indices(targets.len());
            if find_indices([&self.radii, &self.norms], |[r, norm]| r > self.trusted_radius * norm)
                .is_empty()
            {
                return (rows, 0);
            }
            self.centers = reduced.block.compute_scores(&rows, &self.reference_coefs);
            self.radii.fill(0.0);
            return (rows, targets.len());
        }
        let scan_all_rows = |scores: &Self| {
            let sample_vectors = [targets, duals, &scores.centers, &scores.radii];
            with_loss!(loss, loss => find_indices(sample_vectors, move |[y, u, z, r]| {
                !loss.can_fix_dual(y, u, [z - r + low, z + r + high])
            }))
        };
        let mut rows = scan_all_rows(self);
        let stale_rows =
            filter_branchless(&rows, |i| self.radii[i] > self.trusted_radius * self.norms[i]);
        for (&i, score) in
            stale_rows.iter().zip(reduced.block.compute_scores(&stale_rows, &self.reference_coefs))
        {
            self.centers[i as usize] = score;
            self.radii[i as usize] = 0.0;
        }
        // Test again with the exact scores. For many rows, a vectorized pass over all is faster.
        if 4 * rows.len() > targets.len() {
            rows = scan_all_rows(self);
        } else {
            rows = with_loss!(loss, loss => filter_branchless(&rows, |i| {
                let z = self.centers[i];
                let r = self.radii[i];
                !loss.can_fix_dual(targets[i], duals[i], [z - r + low, z + r + high])
            }));
        }
        (rows, stale_rows.len())
    }
}

/// The `rows` that satisfy `predicate`, selected without a data-dependent branch.
fn filter_branchless(rows: &[u32], predicate: impl Fn(usize) -> bool) -> Vec<u32> {
    let mut selected = vec![0; rows.len()];
    let mut count = 0;
    for &i in rows {
        selected[count] = i;
        count += usize::from(predicate(i as usize));
    }
    selected.truncate(count);
    selected
}

//! The best coefficients and the best duals found while solving one model, stored independently:
//!
//! ```text
//! gap = min P(w) − max D(u)
//! ```
//!
//! The coefficients derived from duals are `soft_threshold(v)/α`, so a small `α` amplifies every
//! error in them. One side can then be accurate while the side derived from it is not, and
//! switching between a primal and a dual method would lose progress. So each method resumes from
//! the best point of its own side.
//! Invariant: no stored value enters a certificate; the iterate re-evaluates the gap of any point
//! that is restored.

use crate::duality::{Iterate, PrimarySide};
use crate::linalg::vector::SUM_ERROR;

pub struct BestIterate {
    /// The objective of `coefs`.
    primal_objective: f64,
    coefs: Vec<f64>,
    /// The dual objective of `duals`.
    dual_objective: f64,
    duals: Vec<f64>,
    /// The reduction in the iterate's gap from restoring `coefs`, and from restoring `duals`.
    primal_improvement: f64,
    dual_improvement: f64,
    /// The smallest primal objective, negated dual objective and gap that were recorded.
    minima: [f64; 3],
}

impl BestIterate {
    pub fn new() -> Self {
        Self {
            primal_objective: f64::INFINITY,
            coefs: Vec::new(),
            dual_objective: f64::NEG_INFINITY,
            duals: Vec::new(),
            primal_improvement: 0.0,
            dual_improvement: 0.0,
            minima: [f64::INFINITY; 3],
        }
    }

    pub fn coefs(&self) -> &[f64] {
        &self.coefs
    }

    /// Stores the iterate's coefficients if they are the best so far, and updates both
    /// improvements. Returns whether either objective or the gap is the best so far.
    pub fn record_iterate(&mut self, iterate: &Iterate) -> bool {
        let primal_objective = iterate.compute_objective();
        if primal_objective <= self.primal_objective || self.coefs.is_empty() {
            self.primal_objective = primal_objective;
            self.coefs.clone_from(&iterate.coefs);
        }
        let dual_objective = primal_objective - iterate.gap;
        let mut has_improved = false;
        // A dual objective above a primal one is rounding error, which grows as an iterate diverges.
        let dual_loss =
            if dual_objective <= self.primal_objective { -dual_objective } else { f64::NAN };
        for (minimum, value) in
            self.minima.iter_mut().zip([primal_objective, dual_loss, iterate.gap])
        {
            if value < *minimum {
                *minimum = value;
                has_improved = true;
            }
        }
        self.primal_improvement = (primal_objective - self.primal_objective).max(0.0);
        self.dual_improvement = (self.dual_objective - dual_objective).max(0.0);
        has_improved
    }

    /// Prepares a primal method to resume from the best coefficients. It will overwrite the duals,
    /// so they are stored first if they are the best.
    pub fn resume_primal(&mut self, iterate: &mut Iterate) {
        if iterate.primary_side == PrimarySide::Primal {
            return;
        }
        if self.dual_improvement == 0.0 {
            self.dual_objective = self.primal_objective + self.primal_improvement - iterate.gap;
            self.duals.clone_from(&iterate.duals);
        }
        if self.primal_improvement > 0.0 {
            iterate.set_coefs_and_derive_duals(self.coefs.clone());
        }
    }

    /// Prepares a dual method to resume from the best duals.
    pub fn resume_dual(&self, iterate: &mut Iterate) {
        if self.dual_improvement > 0.0 && iterate.primary_side == PrimarySide::Primal {
            iterate.restore_duals(&self.duals);
            iterate.derive_coefs();
        }
    }

    /// Restores the best coefficients and duals, if their expected gap is at most `max_gap`.
    pub fn restore_if_gap_within(&mut self, iterate: &mut Iterate, max_gap: f64) {
        let Self { primal_improvement, dual_improvement, .. } = *self;
        // The differences cancel if the iterate has diverged, so their rounding error is included.
        let expected_gap = (1.0 + SUM_ERROR) * iterate.gap - primal_improvement - dual_improvement;
        if primal_improvement + dual_improvement > 0.0 && expected_gap <= max_gap {
            if dual_improvement > 0.0 {
                iterate.restore_duals(&self.duals);
            }
            let coefs = if primal_improvement > 0.0 { &self.coefs } else { &iterate.coefs };
            iterate.set_coefs_keeping_duals(coefs.clone());
            // The stored objectives may depend on extrapolated scores, so they are used only once.
            *self = Self::new();
            self.record_iterate(iterate);
        }
    }
}

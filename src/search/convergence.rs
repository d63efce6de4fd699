//! Convergence statistics over the models of one call.

use crate::solver::Model;

#[derive(Clone, Copy, Default)]
pub struct Convergence {
    pub model_count: usize,
    pub failure_count: usize,
    pub max_gap: f64,
    /// The maximum iteration count among the models that did not converge.
    pub max_failed_iterations: usize,
}

impl Convergence {
    pub fn add_model(&mut self, model: &Model) {
        self.merge(Self {
            model_count: 1,
            failure_count: usize::from(!model.converged),
            max_gap: model.gap,
            max_failed_iterations: if model.converged { 0 } else { model.iterations },
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.model_count += other.model_count;
        self.failure_count += other.failure_count;
        self.max_gap = self.max_gap.max(other.max_gap);
        self.max_failed_iterations = self.max_failed_iterations.max(other.max_failed_iterations);
    }
}

//! A scalar loss as a [`RowLoss`]: the sum over the scores of a row, with no coupling.

use super::{Loss, RowBatch, RowLoss, SampleLoss, with_loss};
use crate::linalg::vector::{sum, update};

impl RowLoss for Loss {
    fn get_marginal_loss(&self) -> Loss {
        *self
    }

    fn get_strong_concavity(&self) -> f64 {
        self.gamma()
    }

    fn compute_loss_and_duals(&self, batch: RowBatch, duals: &mut [f64]) -> f64 {
        let mut total = 0.0;
        for ((targets, scores), duals) in
            batch.split_by_score().zip(duals.chunks_mut(batch.weights.len()))
        {
            with_loss!(*self, loss => {
                update(duals, [targets, scores], move |_, [y, z]| loss.compute_optimal_dual(y, z));
                total += sum([targets, scores, batch.weights], #[inline(always)] move |[y, z, s]| s * loss.compute_value(y, z));
            });
        }
        total
    }

    fn compute_batch_gap(&self, batch: RowBatch, duals: &[f64]) -> f64 {
        let compute_score_gap = |((targets, scores), duals): ((&[f64], &[f64]), &[f64])| {
            let inputs = [targets, scores, duals, batch.weights];
            with_loss!(*self, loss => sum(inputs, #[inline(always)] move |[y, z, u, s]| s * loss.compute_gap(y, z, u)))
        };
        batch.split_by_score().zip(duals.chunks(batch.weights.len())).map(compute_score_gap).sum()
    }
}

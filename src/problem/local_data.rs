//! [`Data`] for a matrix in memory, under the weights of each of its subsets.

use super::dataset::Dataset;
use super::subset::WeightedSubset;
use super::task::Targets;
use crate::data::{Data, Labels, Query, Shard, Sums};
use crate::error::Result;
use crate::matrix::{Arithmetic, Matrix, build_column_map};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::monitor::Monitor;

pub struct LocalData<'a> {
    matrix: Matrix<'a>,
    full: &'a WeightedSubset<'a>,
    /// For each subset, the weight of each row.
    row_weights: &'a [Vec<f64>],
    monitor: &'a Monitor,
}

impl<'a> LocalData<'a> {
    pub(super) fn new(
        full: &'a WeightedSubset<'a>,
        row_weights: &'a [Vec<f64>],
        monitor: &'a Monitor,
    ) -> Self {
        Self { matrix: full.dataset.matrix.borrow_with_pairs(None), full, row_weights, monitor }
    }

    pub fn dataset(&self) -> &'a Dataset<'a> {
        self.full.dataset
    }

    /// The weight of each row of the matrix in `subset`.
    pub fn get_row_weights(&self, subset: usize) -> &'a [f64] {
        &self.row_weights[subset]
    }

    /// The class of each row. A row with no class has no weight, and gets 0.
    pub fn list_row_classes(&self) -> Vec<u32> {
        let mut classes = vec![0; self.matrix.shape().0];
        for class in 0..self.full.len() {
            self.full
                .get_class_rows(class)
                .iter()
                .for_each(|&row| classes[row as usize] = class as u32);
        }
        classes
    }

    /// The same labels and weights for another `matrix` with as many rows.
    pub fn with_matrix(&self, matrix: Matrix<'a>) -> Self {
        Self { matrix, ..*self }
    }

    pub(super) fn copy_columns(&self, features: &[u32]) -> Result<Self> {
        let _reserved = self.dataset().reserve_for_copy(features)?;
        let local_indices = build_column_map(features, self.matrix.shape().1);
        Ok(self.with_matrix(self.matrix.select_columns(&local_indices, features.len())))
    }

    fn as_shard(&self) -> Shard<'_> {
        let objective = self.full.task.objective;
        Shard {
            blocks: std::slice::from_ref(&self.matrix),
            labels: self,
            loss: objective.loss,
            has_joint_loss: objective.has_joint_loss,
            monitor: Some(self.monitor),
        }
    }
}

impl Data for LocalData<'_> {
    fn evaluate(&self, queries: Vec<Query>, arithmetic: Arithmetic) -> Result<Vec<Sums>> {
        self.as_shard().evaluate(&queries, arithmetic)
    }

    fn select_columns(&self, features: &[u32]) -> Result<Box<dyn Data + '_>> {
        Ok(Box::new(self.copy_columns(features)?))
    }

    fn compute_duals(&self, query: Query) -> Result<Vec<Vec<f64>>> {
        let _reserved =
            reserve_memory(size_of_vectors(2 * query.subproblem.n_scores, self.matrix.shape().0))?;
        Ok(self.as_shard().compute_duals(&query))
    }
}

impl Labels for LocalData<'_> {
    fn write_targets(&self, class: usize, first: usize, targets: &mut [f64]) {
        if let Targets::Single(all) = self.full.task.targets {
            return targets.copy_from_slice(&all[first..][..targets.len()]);
        }
        targets.fill(-1.0);
        let members = self.full.get_class_rows(class);
        let skipped_count = members.partition_point(|&row| (row as usize) < first);
        for &row in &members[skipped_count..] {
            let Some(target) = targets.get_mut(row as usize - first) else { break };
            *target = 1.0;
        }
    }

    fn write_weights(&self, subset: usize, first: usize, weights: &mut [f64]) {
        weights.copy_from_slice(&self.row_weights[subset][first..][..weights.len()]);
    }

    fn get_offsets(&self) -> Option<&[f64]> {
        self.full.task.offsets.filter(|_| self.full.task.objective.has_offsets)
    }
}

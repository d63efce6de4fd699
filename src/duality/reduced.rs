//! The problem restricted to a subset of the features and samples, with the others fixed.
//!
//! It has the form of the full problem, and the fixed samples add a constant to the correlations:
//!
//! ```text
//! v = constant + Σ_{i in block} s_i u_i (x_i − center)
//! ```
//!
//! Invariant: centers are 0 without an intercept; with one, they change the intercept by
//! `center·w` and nothing else.

use crate::linalg::vector::{add_scaled, dot, find_indices, gather, list_indices};
use crate::matrix::{Block, BlockColumns, build_column_map};
use crate::penalty::ElasticNet;
use crate::problem::{Correlations, Dataset, HighVarianceColumns, Problem, Samples};
use crate::settings::DENSE_SPEEDUP;

pub struct ReducedProblem<'a> {
    pub dataset: &'a Dataset<'a>,
    pub block: Block,
    pub samples: Samples,
    pub penalty: ElasticNet,
    /// The index in the full problem of each row of the block.
    pub sample_indices: Vec<u32>,
    /// The index in the full problem of each column of the block.
    pub features: Vec<u32>,
    /// The block column of each feature of the full problem, or `ABSENT`.
    pub local_indices: Vec<u32>,
    /// `Σ_j x_ij²/l2_j` for each row.
    pub squared_norms: Vec<f64>,
    /// The block columns that dual coordinate descent may damp.
    pub high_variance: HighVarianceColumns,
    /// Each column's fraction of the work of a pass over the rows.
    pub column_costs: Vec<f64>,
    /// The base point from which correlations are computed: duals of the block's samples, and the
    /// `v` that they give together with the fixed samples.
    base_duals: Vec<f64>,
    base_correlations: Vec<f64>,
}

impl<'a> ReducedProblem<'a> {
    /// Restricts `problem` to the sorted `sample_indices` and `features`. Other samples keep their
    /// duals in `fixed`. With unpenalized columns, every sample must be included.
    pub fn new(
        problem: &Problem<'a>,
        sample_indices: Vec<u32>,
        features: &[u32],
        fixed: &Correlations,
    ) -> Self {
        let dataset = problem.dataset;
        let (features, centers) = dataset.order_block_columns(features);
        let local_indices = build_column_map(&features, dataset.n_features());
        let rows = gather(&dataset.rows, &sample_indices);
        let block =
            Block::from_matrix(&dataset.matrix, &rows, &local_indices, features.len(), centers);

        let penalty = dataset.penalty.select_features(&features);

        let mut base_duals = vec![0.0; sample_indices.len()];
        let mut base_correlations = vec![0.0; features.len()];
        if sample_indices.len() < problem.samples.len() {
            base_duals = gather(&fixed.duals, &sample_indices);
            base_correlations = gather(&fixed.values, &features);
            add_scaled(
                &mut base_correlations[..block.centers().len()],
                -problem.samples.sum_duals(&fixed.duals),
                block.centers(),
            );
        }
        Self {
            samples: problem.samples.select_and_fix_others(&sample_indices, &fixed.duals),
            squared_norms: block.compute_squared_norms(&penalty.compute_inverse_l2()),
            high_variance: find_high_variance_columns(dataset, &features, &penalty),
            column_costs: estimate_column_costs(problem, &features, &block),
            dataset,
            block,
            penalty,
            sample_indices,
            features,
            local_indices,
            base_duals,
            base_correlations,
        }
    }

    /// Restricts `problem` to `features`, with every sample.
    pub fn from_features(problem: &Problem<'a>, features: &[u32]) -> Self {
        Self::new(
            problem,
            list_indices(problem.samples.len()),
            features,
            problem.get_null_correlations(),
        )
    }

    pub fn has_shared_intercept(&self) -> bool {
        self.dataset.intercepts.is_shared()
    }

    /// Column access to the block.
    pub fn as_columns(&self) -> BlockColumns<'_> {
        let matrix = &self.dataset.matrix;
        let rows = gather(&self.dataset.rows, &self.sample_indices);
        BlockColumns { block: &self.block, matrix, rows, features: &self.features }
    }

    /// Computes `v` for `duals` from the base point.
    pub(super) fn compute_correlations(&self, duals: &[f64]) -> Vec<f64> {
        let base = &self.base_duals;
        let mut correlations = self.base_correlations.clone();
        let rows = find_indices([duals, base], |[u, base]| u != base);
        let factor =
            |&i: &u32| self.samples.weights[i as usize] * (duals[i as usize] - base[i as usize]);
        self.block.add_rows(&rows, &rows.iter().map(factor).collect::<Vec<_>>(), &mut correlations);
        correlations
    }

    /// The intercept for the centered block minus the intercept for the uncentered columns.
    pub fn compute_intercept_shift(&self, coefs: &[f64]) -> f64 {
        dot(self.block.centers(), coefs)
    }

    /// The columns of ones that hold the intercepts of the joint problem.
    pub fn get_intercept_columns(&self) -> &[u32] {
        if self.dataset.is_joint() { &self.penalty.unpenalized } else { &[] }
    }

    /// Applies the centering shift to the class intercepts in `coefs`. `sign` is 1 to convert to the
    /// block's coordinates, and −1 to convert back.
    pub fn shift_intercepts(&self, coefs: &mut [f64], sign: f64) {
        let mut first = 0;
        for last in self.get_intercept_columns().iter().map(|&j| j as usize) {
            coefs[last] += sign * dot(self.block.get_class_centers(), &coefs[first..]);
            first = last + 1;
        }
    }
}

/// The result is empty for the joint problem: its rows are pairs, so its columns cannot be copied.
pub(super) fn find_high_variance_columns(
    dataset: &Dataset,
    features: &[u32],
    penalty: &ElasticNet,
) -> HighVarianceColumns {
    if dataset.is_joint() {
        return HighVarianceColumns::default();
    }
    let variance = |(&j, l2): (&u32, &f64)| dataset.get_centered_norm(j as usize).powi(2) / l2;
    HighVarianceColumns::new(features.iter().zip(&penalty.l2).map(variance))
}

fn estimate_column_costs(problem: &Problem, features: &[u32], block: &Block) -> Vec<f64> {
    let dataset = problem.dataset;
    let work_per_row = block.estimate_work(1) as f64;
    let column_work = |(local_index, &j): (usize, &u32)| {
        if local_index < block.centers().len() {
            1.0 / DENSE_SPEEDUP as f64
        } else {
            dataset.get_nonzero_count(j as usize) / dataset.rows.len() as f64
        }
    };
    features.iter().enumerate().map(|column| column_work(column) / work_per_row).collect()
}

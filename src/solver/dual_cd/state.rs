//! The state of dual coordinate descent between epochs: the duals, their step sizes and their
//! correlations.

use crate::linalg::vector::{clip, dot, sum};
use crate::loss::{Loss, SampleLoss};
use crate::matrix::{RowSource, Shrinkage};
use crate::penalty::{ElasticNet, Regularization};
use crate::problem::Samples;
use crate::solver::epochs::choose_intercept_curvature_ratio;

/// `‖x_i‖²` includes features whose coefficient is 0, so the unrelaxed step is too short. Any
/// factor below 2 still increases the dual objective.
const OVER_RELAXATION: f64 = 1.3;

/// The samples to optimize, and the matrix that holds their rows.
pub struct DualCdSamples<'a, 'b> {
    pub source: RowSource<'a>,
    pub penalty: &'a ElasticNet,
    /// The row of each sample in `source`.
    pub row_indices: &'b [u32],
    pub samples: &'b Samples,
    pub squared_norms: Vec<f64>,
}

/// The initial point of a run of epochs.
pub struct DualCdStart {
    pub duals: Vec<f64>,
    pub correlations: Vec<f64>,
    pub intercept: f64,
    /// `Σ s·u` over all samples, if there is an intercept.
    pub dual_sum: Option<f64>,
}

/// The per-sample data of a coordinate step, stored together so that an epoch reads it
/// sequentially.
#[derive(Clone, Copy)]
pub struct DualCoordinate {
    pub row: u32,
    /// The sample's index in the active set.
    pub active_index: u32,
    pub target: f64,
    pub weight: f64,
    pub dual: f64,
    /// The change in the dual per unit of gradient.
    pub step_size: f64,
}

/// The term `(weight/2)·(w_j − center)²` of one high-variance column.
#[derive(Clone, Copy)]
pub struct DampingTerm {
    pub column: u32,
    pub center: f64,
    pub weight: f64,
}

pub struct DualCdState<'a> {
    pub source: RowSource<'a>,
    pub penalty: &'a ElasticNet,
    pub regularization: Regularization,
    pub loss: Loss,
    /// An epoch visits only the first `n_unshrunk`.
    pub samples: Vec<DualCoordinate>,
    pub n_unshrunk: usize,
    pub correlations: Vec<f64>,
    pub intercept: f64,
    /// The weight of the augmented Lagrangian; 0 without an intercept.
    pub rho: f64,
    /// `Σ s·u`.
    pub dual_sum: f64,
    /// The proximal terms of the high-variance columns, which `correlations` include.
    pub damping_terms: Vec<DampingTerm>,
    pub work: f64,
    /// The number of rows added to `correlations`.
    pub rows_added: usize,
    /// `Σ s·|Δu|` over the steps.
    pub added_magnitude: f64,
    pub shrinkage: Shrinkage,
    /// A sample is shrunk if its dual is constant for all scores within this distance of its score.
    pub shrinking_margin: f64,
}

impl<'a> DualCdState<'a> {
    pub fn new(
        rows: DualCdSamples<'a, '_>,
        regularization: Regularization,
        start: DualCdStart,
    ) -> Self {
        let DualCdSamples { source, penalty, row_indices, samples, squared_norms } = rows;
        let Regularization { alpha, beta } = regularization;
        let loss = samples.loss;
        let period = source.find_period(&penalty.l1).max(source.find_period(&penalty.l2));
        let shrinkage = penalty.build_shrinkage(regularization, period);
        // For a non-smooth loss `γ` is 0, so an empty row would take an infinite step.
        let mean_curvature =
            || dot(&samples.weights, &squared_norms) / (alpha * row_indices.len() as f64);
        let gamma =
            if loss.is_smooth() { loss.gamma() } else { (1e-3 * mean_curvature()).max(1e-100) };
        let mut rho = 0.0;
        if start.dual_sum.is_some() && !row_indices.is_empty() {
            let n_samples = row_indices.len() as f64;
            let mean = |values: &[f64]| sum([values], |[value]| value) / n_samples;
            let mean_row_curvature = gamma / mean(&samples.weights) + mean(&squared_norms) / alpha;
            let total_inverse = sum([&samples.weights, &squared_norms], move |[s, norm]| {
                1.0 / (gamma / s + norm / alpha)
            });
            // The geometric mean of the arithmetic and the harmonic mean, so that neither large nor
            // small row norms dominate.
            let curvature = (mean_row_curvature * n_samples / total_inverse).sqrt();
            rho = curvature * choose_intercept_curvature_ratio(n_samples);
        }
        let relaxation = if beta > 0.0 { OVER_RELAXATION } else { 1.0 };
        let norm_scale = 1.0 / (alpha * relaxation);
        let intercept_curvature = rho / relaxation;
        let sample = |k: usize| {
            let target = samples.targets[k];
            let weight = samples.weights[k];
            let step =
                1.0 / (gamma + weight * (squared_norms[k] * norm_scale + intercept_curvature));
            DualCoordinate {
                row: row_indices[k],
                active_index: k as u32,
                target,
                weight,
                dual: start.duals[k],
                step_size: step,
            }
        };
        Self {
            source,
            penalty,
            regularization,
            loss,
            samples: (0..row_indices.len()).map(sample).collect(),
            n_unshrunk: row_indices.len(),
            correlations: start.correlations,
            intercept: start.intercept,
            rho,
            dual_sum: start.dual_sum.unwrap_or(0.0),
            damping_terms: Vec::new(),
            work: 0.0,
            rows_added: 0,
            added_magnitude: 0.0,
            shrinkage,
            shrinking_margin: f64::INFINITY,
        }
    }

    /// The duals, in the order of the active samples.
    pub fn gather_duals(&self) -> Vec<f64> {
        let mut duals = vec![0.0; self.samples.len()];
        self.samples.iter().for_each(|sample| duals[sample.active_index as usize] = sample.dual);
        duals
    }

    /// Restores `Σ s·u = 0` by changing the free duals as a shift of the intercept would, so that
    /// rows of small norm change most. A uniform change would cause large errors in the scores of
    /// rows of large norm.
    pub fn project_duals(&mut self) {
        let loss = self.loss;
        let bound_distance =
            move |sample: &DualCoordinate| loss.compute_dual_slack(sample.target, sample.dual);
        let free = self.samples.iter().filter(|sample| bound_distance(sample) > 0.0);
        let shift = 2.0 * self.dual_sum.abs() / free.map(|s| s.weight * s.step_size).sum::<f64>();
        let max_change =
            move |sample: &DualCoordinate| bound_distance(sample).min(shift * sample.step_size);
        let total: f64 = self.samples.iter().map(|sample| sample.weight * max_change(sample)).sum();
        if self.rho == 0.0 || !total.is_normal() {
            return;
        }
        let fraction = clip(self.dual_sum / total, -1.0, 1.0);
        let mut rows = Vec::new();
        let mut factors = Vec::new();
        for sample in self.samples.iter_mut().filter(|sample| bound_distance(sample) > 0.0) {
            let new = loss.clip_dual(sample.target, sample.dual - fraction * max_change(sample));
            rows.push(sample.row);
            factors.push(sample.weight * (new - std::mem::replace(&mut sample.dual, new)));
        }
        self.work += self.source.add_rows(&rows, &factors, &mut self.correlations) as f64;
        self.dual_sum -= fraction * total;
        self.rows_added += rows.len();
    }

    /// Reactivates every shrunk sample.
    pub fn reset_shrinking(&mut self) {
        self.shrinking_margin = f64::INFINITY;
        self.n_unshrunk = self.samples.len();
    }
}

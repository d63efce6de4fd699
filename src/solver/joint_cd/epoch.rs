//! One epoch of block coordinate steps, each of which jointly optimizes all active duals of a
//! sample. With `m_k` the margin of its true class over class `k`, and `q = s·(‖x‖²/α + ρ)`:
//!
//! ```text
//! θ_k ← clip( θ_k + (1 − m_k − γθ_k − q·T) / (γ + q) ),        T = the sum of these changes
//! ```
//!
//! An augmented Lagrangian of weight `ρ` enforces the intercepts' constraints, as for a binary
//! problem.
//! Invariant: every step updates the correlations, and an inactive pair has a dual of 0.

use crate::error::Result;
use crate::linalg::root::find_decreasing_root;
use crate::linalg::vector::{add_scaled, dot, find_indices, gather, list_indices, sum};
use crate::loss::{Loss, SampleLoss, with_loss};
use crate::matrix::{Block, CoordinateRows, RowSource, RowVisitor, Shrinkage};
use crate::monitor::Monitor;
use crate::penalty::{ElasticNet, Penalty, Regularization};
use crate::settings::SHRINKING_MARGIN_STEPS;
use crate::solver::epochs::choose_class_intercept_curvature_ratio;

/// The number of samples between two cancellation checks.
const SAMPLES_PER_CHECK: usize = 256;
/// The tolerance on `T`, relative to its maximum possible magnitude.
const ROOT_TOLERANCE: f64 = 1e-3;
/// A pair with a dual of 0 is always shrunk if its margin exceeds 1 by this much.
const MAX_SHRINKING_MARGIN: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct JointSamples<'a> {
    pub block: &'a Block,
    pub classes: &'a [u32],
    pub weights: &'a [f64],
    pub n_classes: usize,
}

#[derive(Clone, Copy)]
struct Pair {
    class: u32,
    dual: f64,
    /// As of its last step.
    margin: f64,
}

/// A sample that has any active pairs.
struct ActiveSample {
    row: u32,
    pairs: Vec<Pair>,
}

pub struct JointCdState<'a> {
    pub samples: JointSamples<'a>,
    loss: Loss,
    penalty: &'a ElasticNet,
    regularization: Regularization,
    shrinkage: Shrinkage,
    /// `‖x‖²/α` for each sample.
    curvatures: Vec<f64>,
    active: Vec<ActiveSample>,
    /// The correlations, concatenated by class.
    correlations: Vec<f64>,
    /// For each class: its intercept, the sum of its signed duals, and its mean score without the
    /// intercept at the last [`Self::update_active_set`].
    intercepts: Vec<f64>,
    dual_sums: Vec<f64>,
    score_means: Vec<f64>,
    has_intercepts: bool,
    rho: f64,
    /// A pair with a dual of 0 is shrunk once its margin exceeds 1 by this much.
    shrinking_margin: f64,
    pub work: f64,
}

/// Sums over the samples that an epoch has visited so far.
#[derive(Default)]
struct JointEpochTotals {
    gap: f64,
    squared_steps: f64,
    n_updated: usize,
    rows_read: usize,
}

impl<'a> JointCdState<'a> {
    /// `duals` has an entry for each sample and each class other than its true class.
    pub fn new(
        samples: JointSamples<'a>,
        loss: Loss,
        penalty: &'a ElasticNet,
        regularization: Regularization,
        duals: Vec<f64>,
    ) -> Self {
        let JointSamples { block, classes, weights, n_classes } = samples;
        let mut signed_duals = vec![vec![0.0; classes.len()]; n_classes];
        let mut active = Vec::new();
        for (i, (&true_class, duals)) in classes.iter().zip(duals.chunks(n_classes - 1)).enumerate()
        {
            let pair = |(class, &dual): (u32, &f64)| Pair { class, dual, margin: 0.0 };
            let pairs: Vec<Pair> = iter_other_classes(true_class, n_classes)
                .zip(duals)
                .map(pair)
                .filter(|pair| pair.dual > 0.0)
                .collect();
            for pair in &pairs {
                signed_duals[true_class as usize][i] += weights[i] * pair.dual;
                signed_duals[pair.class as usize][i] -= weights[i] * pair.dual;
            }
            active.push(ActiveSample { row: i as u32, pairs });
        }
        let mut correlations = vec![0.0; n_classes * penalty.n_features()];
        for (factors, correlations) in
            signed_duals.iter().zip(correlations.chunks_mut(penalty.n_features()))
        {
            let rows = find_indices([factors], |[factor]| factor != 0.0);
            block.add_rows(&rows, &gather(factors, &rows), correlations);
        }
        let scales: Vec<f64> =
            penalty.l2.iter().map(|l2| 1.0 / (regularization.alpha * l2)).collect();
        Self {
            samples,
            loss,
            penalty,
            regularization,
            shrinkage: penalty.build_shrinkage(regularization, penalty.n_features()),
            curvatures: block.compute_squared_norms(&scales),
            active,
            correlations,
            intercepts: vec![0.0; n_classes],
            dual_sums: signed_duals
                .iter()
                .map(|factors| sum([factors], |[factor]| factor))
                .collect(),
            score_means: vec![0.0; n_classes],
            has_intercepts: false,
            rho: 0.0,
            shrinking_margin: MAX_SHRINKING_MARGIN,
            work: 0.0,
        }
    }

    /// Enables the intercepts, and initializes them so that the classes have `mean_scores`.
    pub fn enable_intercepts(&mut self, mean_scores: Vec<f64>) {
        let JointSamples { block, weights, .. } = self.samples;
        let mut mean_row = vec![0.0; self.penalty.n_features()];
        block.add_rows(&list_indices(weights.len()), weights, &mut mean_row);
        let coefs = self.penalty.compute_optimal_coefs(self.regularization, &self.correlations);
        self.intercepts =
            coefs.chunks(mean_row.len()).map(|class_coefs| -dot(class_coefs, &mean_row)).collect();
        add_scaled(&mut self.intercepts, 1.0, &mean_scores);
        self.has_intercepts = true;
    }

    /// The mean score of each class at the last [`Self::update_active_set`].
    pub fn compute_mean_scores(&self) -> Vec<f64> {
        self.score_means.iter().zip(&self.intercepts).map(|(mean, b)| mean + b).collect()
    }

    pub fn count_active_pairs(&self) -> usize {
        self.active.iter().map(|sample| sample.pairs.len()).sum()
    }

    /// The duals, in the order that [`Self::new`] takes them.
    pub fn gather_duals(&self) -> Vec<f64> {
        let JointSamples { classes, n_classes, .. } = self.samples;
        let mut duals = vec![0.0; classes.len() * (n_classes - 1)];
        for ActiveSample { row, pairs } in &self.active {
            let true_class = classes[*row as usize];
            for pair in pairs {
                let pair_index = pair.class - u32::from(pair.class > true_class);
                duals[*row as usize * (n_classes - 1) + pair_index as usize] = pair.dual;
            }
        }
        duals
    }

    /// Evaluates every pair and rebuilds the active set. Returns an estimate of the gap.
    pub fn update_active_set(&mut self) -> f64 {
        let JointSamples { block, classes, weights, n_classes } = self.samples;
        let rows = list_indices(classes.len());
        let coefs = self.penalty.compute_optimal_coefs(self.regularization, &self.correlations);
        let class_scores = |class_coefs: &[f64]| match class_coefs.iter().all(|&w| w == 0.0) {
            true => vec![0.0; rows.len()],
            false => block.compute_scores(&rows, class_coefs),
        };
        let scores: Vec<Vec<f64>> =
            coefs.chunks(self.penalty.n_features()).map(class_scores).collect();
        self.score_means = scores.iter().map(|scores| dot(scores, weights)).collect();
        self.work += (n_classes * block.estimate_work(rows.len())) as f64;

        let duals = self.gather_duals();
        let score =
            |class: u32, i: usize| scores[class as usize][i] + self.intercepts[class as usize];
        let mut gap = 0.0;
        self.active.clear();
        for (i, (&true_class, duals)) in classes.iter().zip(duals.chunks(n_classes - 1)).enumerate()
        {
            let pair = |(class, &dual): (u32, &f64)| Pair {
                class,
                dual,
                margin: score(true_class, i) - score(class, i),
            };
            let is_active =
                |pair: &Pair| pair.dual > 0.0 || pair.margin < 1.0 + self.shrinking_margin;
            let pairs: Vec<Pair> = iter_other_classes(true_class, n_classes)
                .zip(duals)
                .map(pair)
                .filter(is_active)
                .collect();
            gap += weights[i]
                * pairs
                    .iter()
                    .map(|pair| self.loss.compute_gap(1.0, pair.margin, pair.dual))
                    .sum::<f64>();
            if !pairs.is_empty() {
                self.active.push(ActiveSample { row: i as u32, pairs });
            }
        }
        self.update_rho();
        gap + self.rho * dot(&self.dual_sums, &self.dual_sums)
    }

    fn update_rho(&mut self) {
        let JointSamples { weights, n_classes, .. } = self.samples;
        let curvature = |sample: &ActiveSample| {
            let i = sample.row as usize;
            self.loss.gamma() / weights[i] + self.curvatures[i]
        };
        let n_active = self.active.len() as f64;
        if self.has_intercepts && n_active > 0.0 {
            let mean_curvature =
                n_active / self.active.iter().map(|sample| curvature(sample).recip()).sum::<f64>();
            self.rho = mean_curvature * choose_class_intercept_curvature_ratio(n_active, n_classes);
        }
    }

    /// Takes one step for each active sample. Returns the running gap: the sum of their gap terms,
    /// each evaluated just before its step.
    pub fn run_epoch(&mut self, rng: &mut fastrand::Rng, monitor: &Monitor) -> Result<f64> {
        let block = self.samples.block;
        let mut totals = JointEpochTotals::default();
        let mut active = std::mem::take(&mut self.active);
        rng.shuffle(&mut active);
        for active in active.chunks_mut(SAMPLES_PER_CHECK) {
            monitor.check_cancelled()?;
            RowSource::Block(block).run_visitor(JointEpochBatch {
                state: self,
                active,
                totals: &mut totals,
            });
        }
        active.retain(|sample| !sample.pairs.is_empty());
        self.active = active;
        self.work += block.record_passes(totals.rows_read, 1) as f64;
        add_scaled(&mut self.intercepts, self.rho, &self.dual_sums);
        let rms_step = (totals.squared_steps / totals.n_updated.max(1) as f64).sqrt();
        self.shrinking_margin = (SHRINKING_MARGIN_STEPS * rms_step).min(MAX_SHRINKING_MARGIN);
        Ok(totals.gap + self.rho * dot(&self.dual_sums, &self.dual_sums))
    }

    #[inline(always)]
    fn compute_score(&self, x: impl CoordinateRows, row: usize, class: usize) -> f64 {
        let width = self.penalty.n_features();
        let intercept = self.intercepts[class] + self.rho * self.dual_sums[class];
        x.compute_score(row, &self.correlations[class * width..][..width], &self.shrinkage)
            + intercept
    }

    #[inline(always)]
    fn update_correlations(
        &mut self,
        x: impl CoordinateRows,
        row: usize,
        class: usize,
        factor: f64,
    ) {
        let width = self.penalty.n_features();
        x.add_scaled_row(row, factor, &mut self.correlations[class * width..][..width]);
        self.dual_sums[class] += factor;
    }
}

/// All classes except `true_class`, in order.
fn iter_other_classes(true_class: u32, n_classes: usize) -> impl Iterator<Item = u32> {
    (0..n_classes as u32).filter(move |&class| class != true_class)
}

/// Solves for one sample's `T`, at which the sum of the implied dual changes equals `T`.
fn solve_total_change(loss: Loss, pairs: &[Pair], q: f64) -> f64 {
    let step = 1.0 / (loss.gamma() + q);
    let residual = |total: f64| {
        let mut changes = 0.0;
        let mut n_free = 0.0;
        with_loss!(loss, loss => for pair in pairs {
            let new = loss.take_dual_step(1.0, pair.margin + q * total, pair.dual, step);
            changes += new - pair.dual;
            n_free += f64::from(loss.is_free(1.0, new));
        });
        (changes - total, -1.0 - n_free * q * step)
    };
    let (max_change, slope) = residual(0.0);
    if max_change == 0.0 {
        return 0.0;
    }
    let tolerance = ROOT_TOLERANCE * max_change.abs() / slope.abs();
    find_decreasing_root(
        &residual,
        [max_change.min(0.0), max_change.max(0.0)],
        -max_change / slope,
        tolerance,
    )
}

struct JointEpochBatch<'a, 'b> {
    state: &'b mut JointCdState<'a>,
    active: &'b mut [ActiveSample],
    totals: &'b mut JointEpochTotals,
}

impl RowVisitor for JointEpochBatch<'_, '_> {
    #[inline(always)]
    fn visit(self, x: impl CoordinateRows) {
        let Self { state, active, totals } = self;
        let loss = state.loss;
        for k in 0..active.len() {
            x.prefetch_rows(active.len(), k, |k| active[k].row);
            let i = active[k].row as usize;
            let pairs = &mut active[k].pairs;
            let true_class = state.samples.classes[i] as usize;
            let s = state.samples.weights[i];
            let true_class_score = state.compute_score(x, i, true_class);
            for pair in pairs.iter_mut() {
                pair.margin = true_class_score - state.compute_score(x, i, pair.class as usize);
            }
            totals.rows_read += pairs.len() + 1;
            let q = s * (state.curvatures[i] + state.rho);
            let total = solve_total_change(loss, pairs, q);
            let mut applied_change = 0.0;
            for pair in pairs.iter_mut() {
                let new = loss.take_dual_step(
                    1.0,
                    pair.margin + q * total,
                    pair.dual,
                    1.0 / (loss.gamma() + q),
                );
                let change = new - pair.dual;
                if change != 0.0 {
                    state.update_correlations(x, i, pair.class as usize, -s * change);
                    totals.gap += s * loss.compute_gap(1.0, pair.margin, pair.dual);
                    totals.squared_steps += ((loss.gamma() + q) * change + q * total).powi(2);
                    totals.n_updated += 1;
                    totals.rows_read += 1;
                    applied_change += change;
                }
                pair.dual = new;
                pair.margin += q * (total + change);
            }
            if applied_change != 0.0 {
                state.update_correlations(x, i, true_class, s * applied_change);
                totals.rows_read += 1;
            }
            pairs.retain(|pair| pair.dual > 0.0 || pair.margin < 1.0 + state.shrinking_margin);
        }
    }
}

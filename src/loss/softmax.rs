//! The multinomial loss, for a row of class `y` with the probabilities `p = softmax(z)`:
//!
//! ```text
//! logsumexp(z) − z_y,      u = e_y − θ,      gap = KL(θ ‖ p),      γ = 2
//! ```
//!
//! Invariant: `θ` lies in the simplex. Each row's largest score is subtracted, so nothing
//! overflows, and `1 − p_y` is summed from the other classes, so it has full relative precision.

use super::{DualStep, Loss, RowBatch, RowEvaluation, RowLoss, RowMajorKernel, softmax_f32};
use crate::linalg::elementary::{exp, ln_1p};
use crate::linalg::vector::find_max;
use crate::linalg::vector::{clip, run_vectorized, sum, update};

/// Logit differences are clipped to this magnitude. A probability of `e^(−80)` is negligible in any
/// sum, and does not underflow in a product.
pub const MAX_LOGIT: f64 = 80.0;
/// The maximum number of Newton steps within a dual step.
const MAX_NEWTON_STEPS: usize = 12;
/// The Newton steps stop when the norm of the relative changes in `θ` is below this.
const STEP_TOLERANCE: f64 = 1e-3;

pub struct Softmax;

/// For each row: its maximum score, and the odds of its true class and of all other classes,
/// relative to that score.
struct Odds {
    max_scores: Vec<f64>,
    true_odds: Vec<f64>,
    other_odds: Vec<f64>,
}

impl Odds {
    /// Also writes the odds of each class to `class_odds`.
    fn new(batch: RowBatch, class_odds: &mut [f64]) -> Self {
        let n_rows = batch.weights.len();
        let mut max_scores = vec![f64::NEG_INFINITY; n_rows];
        for (_, scores) in batch.split_by_score() {
            update(
                &mut max_scores,
                [scores],
                |max_score, [z]| if z > max_score { z } else { max_score },
            );
        }
        let mut true_odds = vec![0.0; n_rows];
        let mut other_odds = vec![0.0; n_rows];
        for ((targets, scores), odds) in batch.split_by_score().zip(class_odds.chunks_mut(n_rows)) {
            update(odds, [scores, &max_scores], |_, [z, max_score]| {
                exp(clip(z - max_score, -MAX_LOGIT, 0.0))
            });
            update(
                &mut true_odds,
                [targets, odds],
                |true_odds, [y, odds]| if y > 0.0 { odds } else { true_odds },
            );
            update(&mut other_odds, [targets, odds], |total, [y, odds]| {
                total + if y > 0.0 { 0.0 } else { odds }
            });
        }
        Self { max_scores, true_odds, other_odds }
    }

    fn compute_inverse_totals(&self) -> Vec<f64> {
        self.true_odds
            .iter()
            .zip(&self.other_odds)
            .map(|(true_odds, other_odds)| 1.0 / (true_odds + other_odds))
            .collect()
    }
}

/// The `θ` that corresponds to a signed dual.
#[inline(always)]
fn compute_theta(y: f64, u: f64) -> f64 {
    if y > 0.0 { 1.0 - u } else { -u }
}

/// The logarithm of a positive number, with full relative precision even near 0.
#[inline(always)]
fn ln(x: f64) -> f64 {
    let inverse = 1.0 / x;
    if x < 1.0 { -ln_1p(inverse - 1.0) } else { ln_1p(x - 1.0) }
}

/// A [`DualStep`]. The new `ω = q·θ′` solves `ω + ln ω = z + q·θ + ln q − λ`, for the `λ` at which
/// it sums to `q`.
///
/// To avoid allocations, `duals` holds `θ` and then `ω`, and `scores` holds the right-hand sides.
fn take_dual_step(class: usize, scores: &mut [f64], q: f64, duals: &mut [f64]) -> RowEvaluation {
    let q = q.max(f64::EPSILON);
    let max_score = find_max(scores.iter().copied());
    let log_total =
        max_score + sum([scores], move |[z]| exp(clip(z - max_score, -MAX_LOGIT, 0.0))).ln();
    let loss = log_total - scores[class];
    let thetas = duals;
    update(thetas, [], |u, []| -u);
    thetas[class] += 1.0;
    let gap = sum(
        [thetas, scores],
        #[inline(always)]
        move |[theta, z]| theta * (ln(theta.max(f64::MIN_POSITIVE)) + log_total - z),
    );
    let log_q = q.ln();
    let right_sides = scores;
    update(right_sides, [thetas], move |z, [theta]| {
        (z - log_total + q * theta + log_q).max(-0.5 * MAX_LOGIT)
    });
    let omegas = thetas;
    solve_for_omegas(omegas, right_sides, q);
    let total = sum([omegas], |[omega]| omega);
    update(omegas, [], move |omega, []| -omega / total);
    omegas[class] += 1.0;
    RowEvaluation { loss, gap: gap.abs() }
}

/// Writes the `omegas` that solve `ω + ln ω = rhs − λ` and sum to `q`. It overwrites `right_sides`.
#[inline(always)]
fn solve_for_omegas(omegas: &mut [f64], right_sides: &mut [f64], q: f64) {
    // The initial value is Winitzki's approximation to the Lambert W function, which is within 2%.
    update(
        omegas,
        [right_sides],
        #[inline(always)]
        |_, [rhs]| {
            let softplus = rhs.max(0.0) + ln_1p(exp(clip(-rhs.abs(), -MAX_LOGIT, 0.0)));
            softplus * (1.0 - ln_1p(softplus) / (2.0 + softplus))
        },
    );
    // From here on `right_sides` holds the residuals, which can be updated without a logarithm.
    update(
        right_sides,
        [omegas],
        #[inline(always)]
        |rhs, [omega]| rhs - omega - ln(omega),
    );
    for _ in 0..MAX_NEWTON_STEPS {
        let sum_error = sum([omegas, right_sides], |[omega, residual]| {
            omega + omega * residual / (1.0 + omega)
        }) - q;
        let shift = sum_error / sum([omegas], |[omega]| omega / (1.0 + omega));
        let mut squared_step: f64 = 0.0;
        run_vectorized(
            #[inline(always)]
            || {
                for (omega, residual) in omegas.iter_mut().zip(right_sides.iter_mut()) {
                    let step = clip((*residual - shift) / (1.0 + *omega), -2.0, 2.0);
                    let new = *omega * exp(step);
                    *residual -= shift + step + (new - *omega);
                    *omega = new;
                    squared_step += step * step;
                }
            },
        );
        if squared_step < STEP_TOLERANCE * STEP_TOLERANCE {
            break;
        }
    }
}

impl RowLoss for Softmax {
    fn get_marginal_loss(&self) -> Loss {
        Loss::logistic()
    }

    fn get_strong_concavity(&self) -> f64 {
        2.0
    }

    fn compute_loss_and_duals(&self, batch: RowBatch, duals: &mut [f64]) -> f64 {
        let odds = Odds::new(batch, duals);
        let inverses = odds.compute_inverse_totals();
        let inputs = [&odds.true_odds[..], &odds.other_odds, batch.weights];
        let mut total =
            sum(inputs, |[true_odds, other_odds, s]| s * ln_1p(other_odds + (true_odds - 1.0)));
        for ((targets, scores), duals) in
            batch.split_by_score().zip(duals.chunks_mut(inverses.len()))
        {
            total +=
                sum([targets, scores, &odds.max_scores, batch.weights], |[y, z, max_score, s]| {
                    if y > 0.0 { s * (max_score - z) } else { 0.0 }
                });
            update(
                duals,
                [targets, &odds.other_odds, &inverses],
                |odds, [y, other_odds, inverse]| inverse * if y > 0.0 { other_odds } else { -odds },
            );
        }
        total
    }

    fn compute_batch_gap(&self, batch: RowBatch, duals: &[f64]) -> f64 {
        let mut class_odds = vec![0.0; duals.len()];
        let odds = Odds::new(batch, &mut class_odds);
        let inverses = odds.compute_inverse_totals();
        let per_class = duals.chunks(inverses.len()).zip(class_odds.chunks(inverses.len()));
        let mut total = 0.0;
        for ((targets, scores), (duals, class_odds)) in batch.split_by_score().zip(per_class) {
            let inputs =
                [targets, scores, duals, class_odds, &inverses, &odds.max_scores, batch.weights];
            // Both `θ` and `p` sum to 1, so subtracting their difference makes each term
            // non-negative.
            total += sum(
                inputs,
                #[inline(always)]
                |[y, z, u, odds, inverse, max_score, s]| {
                    let theta = compute_theta(y, u);
                    let probability = odds * inverse;
                    let difference = theta - probability;
                    let clipped_loss = theta * clip(max_score - z - MAX_LOGIT, 0.0, f64::INFINITY);
                    s * ((theta * ln_1p(difference / probability) - difference).abs()
                        + clipped_loss)
                },
            );
        }
        total
    }

    fn compute_coupling(&self, targets: &[f64], duals: &[f64]) -> Option<Vec<f64>> {
        Some(targets.iter().zip(duals).map(|(&y, &u)| compute_theta(y, u)).collect())
    }

    fn get_dual_step(&self) -> Option<DualStep> {
        Some(take_dual_step)
    }

    fn get_row_major_kernel(&self) -> Option<RowMajorKernel> {
        Some(softmax_f32::replace_scores_by_duals)
    }

    fn is_shift_invariant(&self) -> bool {
        true
    }
}

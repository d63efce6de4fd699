//! The rules against exact solutions, with a negative control that shows these tests can fail.

use super::standalone::certify_reference;
use super::*;
use crate::loss::SampleLoss;
use crate::penalty::Regularization;
use crate::problem::{Dataset, DatasetOptions, Problem};
use crate::{Axis, Grid, Loss, Matrix, Model, Monitor, Options, Screening, fit_paths};

fn solve_exactly(problems: &[Problem], alpha: f64, beta: f64) -> Model {
    let grid =
        Grid::new(problems, Axis::Absolute(vec![beta]), Axis::Absolute(vec![vec![alpha]])).unwrap();
    let options =
        Options { screening: Screening::None, tol: 1e-22, keep_dual: true, ..Options::default() };
    let model =
        fit_paths(problems, &grid, &options, &Monitor::default()).unwrap().remove(0).remove(0);
    assert!(model.converged);
    model
}

/// The number of screened samples and features, and the number of errors, over random problems.
fn count_screened(loss: Loss, noise_scale: f64, uses_gap: bool) -> (usize, usize) {
    let n = 30;
    let p = 12;
    let mut n_screened = 0;
    let mut n_errors = 0;
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut noise =
            |count: usize| -> Vec<f64> { (0..count).map(|_| 2.0 * rng.f64() - 1.0).collect() };
        let values = noise(n * p);
        let mut labels: Vec<f64> =
            values.chunks(p).map(|x| 1.5 * (x[0] + x[1] + 0.5 * x[2])).collect();
        if !loss.is_regression() {
            labels.iter_mut().for_each(|y| *y = y.signum());
        }
        labels[..2].copy_from_slice(&[1.0, -1.0]);
        let weights: Vec<f64> = noise(n).iter().map(|u| 1.1 + u).collect();
        let options = DatasetOptions {
            sample_weight: Some(&weights),
            fit_intercept: seed % 2 == 0,
            ..Default::default()
        };
        let matrix = Matrix::dense((n, p), &values[..]).unwrap();
        let dataset = Dataset::new(&matrix, options).unwrap();
        let problems = [Problem::new(&dataset, &labels, loss).unwrap()];
        let problem = &problems[0];

        let beta = 0.25 * problem.beta_max();
        let alpha0 = if loss.has_bounded_dual() { 0.2 } else { 0.02 } * problem.alpha_max(beta);
        let alpha = alpha0 * [0.9, 0.99, 1.05][seed as usize % 3];
        let previous = solve_exactly(&problems, alpha0, beta);
        let optimum = solve_exactly(&problems, alpha, beta);
        let perturb = |values: Vec<f64>, noise: Vec<f64>| -> Vec<f64> {
            values.iter().zip(noise).map(|(value, noise)| value + noise_scale * noise).collect()
        };
        let weights = perturb(previous.weights.to_dense().to_vec(), noise(p));
        let duals = perturb(previous.duals.unwrap(), noise(n));
        let mut reference =
            certify_reference(problem, Reference::new(alpha0, &weights, &duals), beta).unwrap();
        if !uses_gap {
            reference.gap = 0.0;
        }
        let regularization = Regularization { alpha: alpha * problem.units.score_scale, beta };
        let mut cache = ScreeningCache::new(&dataset, seed % 4 < 2);
        let mut screener = SifsScreener::new(problem, reference, regularization, &mut cache);
        n_screened += screener
            .alternate_rules(Rule::Samples)
            .iter()
            .map(|trigger| trigger.found)
            .sum::<usize>();

        n_errors += optimum
            .weights
            .iter()
            .filter(|&(j, w)| {
                w.abs() > 1e-9 && !screener.get_unscreened_features().contains(&(j as u32))
            })
            .count();
        let optimal_duals = optimum.duals.unwrap();
        let is_error = |&i: &usize| {
            !screener.get_unscreened_samples().contains(&(i as u32))
                && (screener.correlations().duals[i].abs() - optimal_duals[i].abs()).abs() > 1e-9
        };
        n_errors += (0..n).filter(is_error).count();
    }
    (n_screened, n_errors)
}

#[test]
fn screening_is_safe_for_every_loss_and_inexact_reference() {
    let regression = |epsilon| Loss::smoothed_epsilon_insensitive(0.3, epsilon).unwrap();
    // Each loss, with the maximum noise at which its rules still screen something.
    for (loss, max_noise) in [
        (Loss::smoothed_hinge(0.3).unwrap(), 0.04),
        (Loss::squared_hinge(), 0.02),
        (regression(0.0), 0.02),
        (regression(0.4), 0.005),
        (Loss::logistic(), 0.02),
        (Loss::squared_epsilon_insensitive(0.3).unwrap(), 0.005),
    ] {
        for noise_scale in [0.0, 1e-3, 0.5 * max_noise, max_noise] {
            let (n_screened, n_errors) = count_screened(loss, noise_scale, true);
            assert!(
                n_screened > 100,
                "only {n_screened} screened at noise {noise_scale} for {loss:?}"
            );
            assert_eq!(n_errors, 0, "at noise {noise_scale} for {loss:?}");
        }
    }
}

#[test]
fn screening_is_unsafe_without_the_reference_gap() {
    let loss = Loss::smoothed_hinge(0.3).unwrap();
    assert_eq!(count_screened(loss, 0.0, false).1, 0);
    assert_eq!(count_screened(loss, 0.1, true).1, 0);
    assert!(count_screened(loss, 0.1, false).1 > 50);
}

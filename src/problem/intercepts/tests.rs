//! Intercepts and dual projections against their optimality conditions.

use fastrand::Rng;

use super::{Covariates, Flows, InterceptEquation, Samples};
use crate::linalg::vector::dot;
use crate::loss::tests::build_all_losses;
use crate::loss::{Loss, SampleLoss};
use crate::matrix::Pairs;
use crate::monitor::{CancellationToken, Monitor};

const N_SAMPLES: usize = 40;

fn sample_vector(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

fn build_samples(loss: Loss, targets: Vec<f64>) -> Samples {
    let weights = vec![1.0 / targets.len() as f64; targets.len()];
    Samples { loss, targets, weights, fixed_sums: [0.0; 2] }
}

fn generate_samples(rng: &mut Rng, loss: Loss) -> Samples {
    let values = sample_vector(rng, N_SAMPLES).into_iter();
    build_samples(loss, values.map(|y| if loss.is_regression() { y } else { y.signum() }).collect())
}

fn build_covariates(columns: &[Vec<f64>], samples: &Samples) -> Covariates {
    Covariates::new(columns.iter().cloned(), &samples.weights, true, &CancellationToken::default())
}

#[test]
fn shared_intercept_minimizes_the_loss() {
    let rng = &mut Rng::with_seed(0);
    for loss in build_all_losses() {
        let (samples, scores) = (&generate_samples(rng, loss), &sample_vector(rng, N_SAMPLES));
        let intercept = InterceptEquation { samples, scores }.find_optimum(5.0);
        let compute_loss =
            |shift: f64| samples.compute_mean_loss(|i| scores[i] + intercept + shift);
        for shift in [-1.0, -1e-4, 1e-4, 1.0] {
            assert!(compute_loss(shift) >= compute_loss(0.0) - 1e-13, "{loss:?}");
        }
    }
}

#[test]
fn covariate_fit_has_zero_duality_gap() {
    let rng = &mut Rng::with_seed(0);
    for loss in build_all_losses() {
        let samples = generate_samples(rng, loss);
        let columns = [(); 3].map(|()| sample_vector(rng, N_SAMPLES));
        let initial_scores = sample_vector(rng, N_SAMPLES);
        let mut scores = initial_scores.clone();
        let fit = build_covariates(&columns, &samples).fit(&samples, &mut scores, 0.0);
        for (i, &y) in samples.targets.iter().enumerate() {
            let shift = dot(&columns.each_ref().map(|column| column[i]), &fit.coefs[..3]);
            assert!((scores[i] - initial_scores[i] - shift).abs() < 1e-12, "{loss:?}: scores");
            assert!(
                loss.compute_gap(y, scores[i] + fit.coefs[3], fit.duals[i]) < 1e-9,
                "{loss:?}: gap"
            );
        }
        assert!(columns.iter().all(|column| samples.weighted_dot(column, &fit.duals).abs() < 1e-9));
        assert!(dot(&samples.weights, &fit.duals).abs() < 1e-9, "{loss:?}: intercept");
    }
}

#[test]
fn covariate_projection_satisfies_bounds_and_equalities() {
    let rng = &mut Rng::with_seed(0);
    for loss in build_all_losses() {
        let samples = generate_samples(rng, loss);
        let columns = [(); 3].map(|()| sample_vector(rng, N_SAMPLES));
        let mut duals = samples.compute_optimal_duals(&sample_vector(rng, N_SAMPLES), 0.5);
        build_covariates(&columns, &samples).project_duals(&samples, &mut duals);
        assert!(samples.targets.iter().zip(&duals).all(|(&y, &u)| loss.clip_dual(y, u) == u));
        assert!(columns.iter().all(|column| samples.weighted_dot(column, &duals).abs() < 1e-12));
        assert!(dot(&samples.weights, &duals).abs() < 1e-12 && dot(&duals, &duals) > 0.0);
    }
}

#[test]
fn covariate_fit_is_finite_for_separable_classes_and_collinear_columns() {
    let column = sample_vector(&mut Rng::with_seed(0), N_SAMPLES);
    let columns = [column.clone(), column.iter().map(|x| 3.0 * x + 1.0).collect()];
    for loss in build_all_losses().into_iter().filter(|loss| !loss.is_regression()) {
        let samples = build_samples(loss, column.iter().map(|x| x.signum()).collect());
        let covariates = build_covariates(&columns, &samples);
        assert_eq!([0, 1].map(|k| covariates.is_independent(k)), [true, false]);
        let mut scores = vec![0.0; N_SAMPLES];
        let coefs = covariates.fit(&samples, &mut scores, 0.0).coefs;
        assert!(coefs[0].is_finite() && coefs[1] == 0.0, "{loss:?}: coefs = {coefs:?}");
        assert!(samples.compute_mean_loss(|i| scores[i] + coefs[2]) < 1e-9, "{loss:?}");
    }
}

#[test]
fn cancelled_covariate_fit_takes_no_newton_step() {
    let rng = &mut Rng::with_seed(0);
    let samples = generate_samples(rng, Loss::logistic());
    let monitor = Monitor::default();
    let columns = std::iter::once(sample_vector(rng, N_SAMPLES));
    let covariates = Covariates::new(columns, &samples.weights, true, &monitor.cancellation());
    monitor.cancel();
    assert_eq!(covariates.fit(&samples, &mut [0.0; N_SAMPLES], 0.0).coefs[0], 0.0);
}

#[test]
fn joint_intercepts_and_projection_conserve_flow() {
    const N_CLASSES: usize = 4;
    let rng = &mut Rng::with_seed(0);
    // Class 3 has a single row.
    let classes = (0..N_SAMPLES as u32).map(|row| if row == 0 { 3 } else { row % 3 }).collect();
    let pairs = Pairs { classes, n_classes: N_CLASSES, width: 1 };
    let rows = Vec::from_iter(0..(N_SAMPLES * (N_CLASSES - 1)) as u32);
    let flows = Flows::new(&pairs, &rows);
    let assert_conserved = |duals: &[f64]| {
        let mut excess = [0.0; N_CLASSES];
        for (pair, u) in rows.iter().map(|&row| pairs.split_pair(row)).zip(duals) {
            excess[pair.true_class as usize] += u;
            excess[pair.other_class as usize] -= u;
        }
        assert!(excess.iter().all(|entry| entry.abs() < 1e-9), "excess = {excess:?}");
    };
    for loss in [Loss::smoothed_hinge(0.01).unwrap(), Loss::squared_hinge()] {
        for scale in [0.0, 1.0, 100.0] {
            let samples = build_samples(loss, vec![1.0; rows.len()]);
            let mut scores: Vec<f64> =
                sample_vector(rng, rows.len()).iter().map(|z| scale * z).collect();
            let mut duals = samples.compute_optimal_duals(&scores, 0.0);
            flows.project_duals(&samples, &mut duals);
            assert!(duals.iter().all(|&u| loss.clip_dual(1.0, u) == u));
            assert_conserved(&duals);

            let changes = flows.fit_intercepts(&samples, &mut scores);
            assert!(changes.iter().sum::<f64>().abs() < 1e-12);
            assert_conserved(&samples.compute_optimal_duals(&scores, 0.0));
        }
    }
}

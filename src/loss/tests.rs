//! Properties that every loss must satisfy.

mod examples;

use super::in_lanes::LaneLoss;
use super::registry::{LossParameters, build_loss, list_losses};
use super::{Loss, SampleLoss, TargetDomain};
use crate::linalg::lanes::Lanes;

/// Every registered loss, once more with `ε = 0` if it has both `γ` and `ε`.
pub fn build_all_losses() -> Vec<Loss> {
    let mut losses = Vec::new();
    for entry in list_losses() {
        let build = |epsilon| (entry.build)(LossParameters { gamma: 0.3, epsilon }).unwrap();
        if entry.has_gamma_parameter && build(0.0).is_regression() {
            losses.extend([build(0.0), build(0.4)]);
        } else {
            losses.push(build(0.2));
        }
    }
    losses
}

fn sample_uniform(rng: &mut fastrand::Rng, radius: f64) -> f64 {
    radius * (2.0 * rng.f64() - 1.0)
}

fn sample_target(rng: &mut fastrand::Rng, domain: TargetDomain) -> f64 {
    let value = sample_uniform(rng, 2.0);
    match domain {
        TargetDomain::Labels => value.signum(),
        TargetDomain::Real => value,
        TargetDomain::NonNegative => value.max(0.0),
        TargetDomain::Positive => value.exp(),
    }
}

#[test]
fn values_match_the_definitions() {
    let hinge = Loss::smoothed_hinge(0.5).unwrap();
    assert_eq!([2.0, 0.75, -1.0].map(|z| hinge.compute_value(1.0, z)), [0.0, 0.0625, 1.75]);
    assert_eq!(
        [-2.0, -0.5, 2.0].map(|z| Loss::squared_hinge().compute_value(-1.0, z)),
        [0.0, 0.25, 9.0]
    );
    let smoothed = Loss::smoothed_epsilon_insensitive(2.0, 0.5).unwrap();
    assert_eq!(
        [-4.5, -1.5, 0.25, 4.5].map(|z| smoothed.compute_value(0.0, z)),
        [3.0, 0.25, 0.0, 3.0]
    );
    assert_eq!([2.0, 0.75, -1.0].map(|z| Loss::hinge().compute_value(1.0, z)), [0.0, 0.25, 2.0]);
    let losses = [Loss::epsilon_insensitive(0.5), Loss::squared_epsilon_insensitive(0.5)];
    assert_eq!(losses.map(|loss| loss.unwrap().compute_value(1.0, 4.5)), [3.0, 9.0]);
    let logistic = Loss::logistic();
    assert!((logistic.compute_value(-1.0, 0.5) - 0.5f64.exp().ln_1p()).abs() < 1e-15);
    assert_eq!(
        [logistic.compute_value(1.0, -1000.0), logistic.compute_gap(1.0, -1000.0, 0.0)],
        [1000.0; 2]
    );
    assert!(logistic.compute_value(1.0, 1000.0) + logistic.compute_gap(1.0, 1000.0, 0.0) < 1e-30);
}

/// Checks the Fenchel-Young identity, the dual step, the curvature and the fixing rule.
fn check_properties(loss: impl SampleLoss + std::fmt::Debug, trial_count: usize) {
    let rng = &mut fastrand::Rng::with_seed(0);
    let mut fixed_count = 0;
    for trial in 0..trial_count {
        let y = sample_target(rng, loss.target_domain());
        assert!(loss.target_domain().contains(y));
        let z = sample_uniform(rng, 3.0);
        let q = sample_uniform(rng, 4.0).exp();
        let [u, other] = [(); 2].map(|()| loss.clip_dual(y, sample_uniform(rng, 2.0)));
        // A uniform sample never equals the kink at 0, where a dual can be fixed.
        let u = if trial % 2 == 0 { 0.0 } else { u };
        let lower_bound = |u: f64| loss.compute_dual_value(y, u) - u * z;
        let optimal = loss.compute_optimal_dual(y, z);
        let gap = loss.compute_gap(y, z, u);

        assert!(
            (loss.compute_value(y, z) - lower_bound(optimal)).abs() < 1e-12,
            "{loss:?}: conjugate"
        );
        assert!((loss.compute_value(y, z) - lower_bound(u) - gap).abs() < 1e-12, "{loss:?}: gap");
        assert!(gap >= 0.5 * loss.gamma() * (u - optimal).powi(2) - 1e-12, "{loss:?}: gamma");

        let take_step =
            |from| loss.take_dual_step(y, z + q * (from - u), from, 1.0 / (loss.gamma() + q));
        let objective = |to: f64| lower_bound(to) - 0.5 * q * (to - u).powi(2);
        assert!(objective(take_step(u)) >= objective(u) - 1e-12, "{loss:?}: ascent");
        let step_count = if loss.as_quadratic_dual().is_some() { 1 } else { 100 };
        let result = (0..step_count).fold(u, |from, _| take_step(from));
        assert_eq!(result, loss.clip_dual(y, result));
        for candidate in [other, u, loss.clip_dual(y, result + sample_uniform(rng, 1e-3))] {
            assert!(objective(result) >= objective(candidate) - 1e-12, "{loss:?}: step");
        }

        let nearby = loss.compute_optimal_dual(y, z + 1e-7);
        if loss.is_smooth() && loss.is_free(y, optimal) == loss.is_free(y, nearby) {
            let finite_difference = (optimal - nearby) / 1e-7;
            let error = finite_difference - loss.compute_curvature(y, optimal);
            assert!(error.abs() < 1e-5, "{loss:?}: curvature");
        }
        let scores = [z, z + rng.f64()];
        if loss.can_fix_dual(y, u, scores) {
            assert_eq!(scores.map(|z| loss.compute_optimal_dual(y, z)), [u; 2], "{loss:?}: fixing");
            fixed_count += 1;
        }
    }
    // The dual of least squares has neither a bound nor a kink.
    let can_fix_duals = loss.as_quadratic_dual().is_some() && !loss.is_quadratic();
    assert!(fixed_count > 100 || !can_fix_duals, "{loss:?}: {fixed_count} fixed");
}

#[test]
fn every_loss_satisfies_fenchel_young_and_takes_the_optimal_step() {
    build_all_losses().into_iter().for_each(|loss| check_properties(loss, 30_000));
}

#[test]
fn traits_support_a_log_link_and_asymmetric_bounds() {
    check_properties(examples::Poisson, 1000);
    check_properties(examples::Pinball { quantile: 0.9 }, 1000);
    let domain = examples::Poisson.target_domain();
    assert!(examples::Poisson.is_regression() && !domain.is_translation_invariant());
    assert!(!domain.contains(-1.0) && !examples::Poisson.has_bounded_dual());
}

#[test]
fn lane_kernels_match_double_precision() {
    let rng = &mut fastrand::Rng::with_seed(0);
    let splat = |value: f64| Lanes::ZERO.splat_like(value as f32);
    for loss in build_all_losses() {
        let Some(kernel) = LaneLoss::new(loss) else { continue };
        for _ in 0..200 {
            let y = sample_target(rng, loss.target_domain());
            let z = sample_uniform(rng, 3.0);
            let value = f64::from(kernel.compute_value([y, z].map(splat)).0[0]);
            assert!((value - loss.compute_value(y, z)).abs() < 1e-3, "{loss:?}: value");
            // The optimal dual has no gap, and is a fixed point of the step.
            let u = loss.compute_optimal_dual(y, z);
            assert!(kernel.compute_gap([y, z, u].map(splat)).0[0] < 1e-3, "{loss:?}: gap");
            let stepped = f64::from(kernel.take_dual_step([y, z, u, 1.0].map(splat)).0[0]);
            assert!((stepped - u).abs() < 1e-3, "{loss:?}: step");
        }
    }
}

#[test]
fn registry_describes_each_name() {
    use TargetDomain::{Labels, Real};
    for (name, target_domain, is_smooth, fixed_gamma) in [
        ("smoothed_hinge", Labels, true, None),
        ("hinge", Labels, false, Some(0.0)),
        ("squared_hinge", Labels, true, Some(0.5)),
        ("logistic", Labels, true, Some(0.0)),
        ("smoothed_epsilon_insensitive", Real, true, None),
        ("epsilon_insensitive", Real, false, Some(0.0)),
        ("squared_epsilon_insensitive", Real, true, Some(0.5)),
        ("squared_error", Real, true, Some(1.0)),
    ] {
        let entry = list_losses().find(|entry| entry.name == name).unwrap();
        let expected = super::registry::LossDescription { target_domain, is_smooth, fixed_gamma };
        assert_eq!(entry.describe_loss().unwrap(), expected, "{name}");
    }
}

#[test]
fn registry_resolves_aliases_and_rejects_invalid_input() {
    let parameters = LossParameters::default();
    assert!(build_loss("log_loss", parameters).unwrap().as_joint_loss().is_some());
    assert!(build_loss("smoothed_hinge", LossParameters { gamma: 1.0, ..parameters }).is_err());
    let message = build_loss("huber", parameters).unwrap_err().to_string();
    assert!(message.contains("\"squared_hinge\"") && message.ends_with("got \"huber\""));
}

//! Tests each method on every smooth loss, against a certificate recomputed from the full matrix.

use super::criteria::StoppingCriteria;
use super::method_selector::{METHODS, Method, MethodSelector};
use super::methods::MethodRunner;
use super::start::{DualExtrapolation, InitialPoint};
use crate::duality::{CertifiedModel, Iterate, ReducedProblem};
use crate::linalg::vector::{dot, list_indices};
use crate::loss::tests::build_all_losses;
use crate::loss::{Loss, SampleLoss};
use crate::matrix::Matrix;
use crate::monitor::Monitor;
use crate::penalty::Regularization;
use crate::problem::{Dataset, DatasetOptions, Problem};

/// A row-major matrix with dense and sparse columns, and targets for `loss` from a sparse linear
/// model.
pub fn generate_data(seed: u64, (n, p): (usize, usize), loss: Loss) -> (Vec<f64>, Vec<f64>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut generate_entry =
        |index: usize| if index % p < 9 || rng.f64() < 0.1 { rng.f64() - 0.4 } else { 0.0 };
    let values: Vec<f64> = (0..n * p).map(&mut generate_entry).collect();
    let true_coefs: Vec<f64> =
        (0..p).map(|j| if j % 3 == 0 { 4.0 * rng.f64() - 2.0 } else { 0.0 }).collect();
    let generate_target = |row: &[f64]| {
        let score = dot(row, &true_coefs) + rng.f64() - 0.5;
        if loss.is_regression() { score } else { score.signum() }
    };
    let targets = values.chunks(p).map(generate_target).collect();
    (values, targets)
}

#[test]
fn each_method_alone_reaches_the_optimum() {
    let shape = (80, 60);
    for (loss, fit_intercept) in build_all_losses()
        .into_iter()
        .filter(|loss| loss.is_smooth())
        .flat_map(|loss| [(loss, false), (loss, true)])
    {
        let (values, targets) = generate_data(1, shape, loss);
        let matrix = Matrix::dense(shape, &values[..]).unwrap();
        let options = DatasetOptions { fit_intercept, ..Default::default() };
        let dataset = Dataset::new(&matrix, options).unwrap();
        let problem = Problem::new(&dataset, &targets, loss).unwrap();
        let regularization = Regularization { alpha: 0.01, beta: 0.1 * problem.beta_max() };
        for method in METHODS.into_iter().filter(|&method| method != Method::AugmentedLagrangian) {
            let reduced = ReducedProblem::from_features(&problem, &list_indices(shape.1));
            let mut iterate = Iterate::new(
                reduced,
                &problem.get_null_correlations().duals,
                0.0,
                regularization,
                true,
            );
            let mut runner = MethodRunner {
                selector: MethodSelector::new(Some(method)),
                ..MethodRunner::new(false, 0)
            };
            let coefs = vec![0.0; shape.1];
            let duals = DualExtrapolation(Vec::new());
            let start =
                InitialPoint { coefs, intercept: 0.0, extrapolation_weights: Vec::new(), duals };
            let monitor = &Monitor::default();
            let criteria = StoppingCriteria::new(1e-10, 300, monitor);
            let iterations = runner.solve(&mut iterate, start, false, criteria).unwrap();
            assert!(
                iterations <= if method == Method::DualCd { 150 } else { 25 },
                "{method:?}: {iterations}"
            );

            let mut coefs = vec![0.0; shape.1];
            iterate
                .reduced
                .features
                .iter()
                .zip(&iterate.coefs)
                .for_each(|(&j, &w)| coefs[j as usize] = w);
            let certificate = CertifiedModel::from_projected_duals(
                &problem,
                regularization,
                coefs,
                iterate.duals.clone(),
            );
            assert!(
                certificate.gap <= 1.01e-10,
                "{method:?} on {loss:?} has gap {}",
                certificate.gap
            );
            assert!((certificate.objective - iterate.compute_objective()).abs() < 1e-12);
        }
    }
}

//! Tests of [`PathSolver`].

use super::PathSolver;
use crate::error::Error;
use crate::loss::SampleLoss;
use crate::loss::tests::build_all_losses;
use crate::matrix::Matrix;
use crate::monitor::Monitor;
use crate::problem::{Dataset, Problem};
use crate::screening::Rule;
use crate::solver::tests::generate_data;
use crate::solver::{Options, Screening};

#[test]
fn warm_starts_in_any_order_match_cold_starts() {
    let shape = (60, 40);
    let monitor = Monitor::default();
    let points =
        [(1.0, 0.1), (0.01, 0.1), (0.0, 0.1), (0.1, 0.1), (0.1, 2.0), (0.02, 0.0), (0.0, 0.3)];
    for loss in build_all_losses() {
        let (values, targets) = generate_data(2, shape, loss);
        let matrix = Matrix::dense(shape, &values[..]).unwrap();
        let dataset = Dataset::new(&matrix, Default::default()).unwrap();
        let problem = Problem::new(&dataset, &targets, loss).unwrap();
        for screening in [Screening::Auto, Screening::Sifs(Rule::Samples), Screening::None] {
            if !loss.is_smooth() && matches!(screening, Screening::Sifs(_)) {
                continue;
            }
            let options = Options { screening, tol: 1e-9, ..Options::default() };
            let mut path = PathSolver::new(&problem, options.clone()).unwrap();
            for (alpha, ratio) in points {
                let beta = ratio * problem.beta_max();
                let warm = path.step(alpha, beta, &monitor).unwrap();
                let cold =
                    PathSolver::new(&problem, options.clone()).unwrap().step(alpha, beta, &monitor);
                assert!(warm.converged, "{loss:?} at {alpha}, {ratio}");
                assert!((warm.objective - cold.unwrap().objective).abs() <= 1e-9);
            }
            let cancelled = Monitor::default();
            cancelled.cancel();
            assert!(matches!(path.step(0.1, 0.01, &cancelled), Err(Error::Cancelled)));
            assert!(matches!(path.step(f64::NAN, 0.01, &monitor), Err(Error::Invalid(_))));
            assert!(path.step(0.1, 0.01, &monitor).unwrap().converged);
        }
    }
}

//! The certificate against primal and dual objectives that are computed by plain loops.

use super::{CertifiedModel, Iterate, ReducedProblem, Tolerance};
use crate::linalg::vector::gather;
use crate::loss::tests::build_all_losses;
use crate::loss::{Loss, SampleLoss};
use crate::penalty::Regularization;
use crate::problem::{Dataset, DatasetOptions, Problem};
use crate::{Axis, Grid, Matrix, Monitor, Options, fit_paths};

const N_ROWS: usize = 40;
const N_COLUMNS: usize = 8;
const UNPENALIZED_COLUMNS: [u32; 2] = [1, 6];
/// The tolerance for rounding error. Objectives are of order 1.
const TOLERANCE: f64 = 1e-10;

/// One combination of the options that the certificate depends on.
#[derive(Clone, Copy, Debug)]
struct Config {
    seed: u64,
    loss: Loss,
    fit_intercept: bool,
    has_weights: bool,
    has_unpenalized: bool,
    alpha: f64,
}

fn list_configs() -> Vec<Config> {
    let mut configs = Vec::new();
    for loss in build_all_losses() {
        for flags in 0..16 {
            configs.push(Config {
                seed: configs.len() as u64,
                loss,
                fit_intercept: flags & 1 != 0,
                has_weights: flags & 2 != 0,
                has_unpenalized: flags & 4 != 0,
                alpha: if flags & 8 != 0 { 0.0 } else { 0.05 },
            });
        }
    }
    configs
}

/// Values that are uniform in `[-scale, scale)`.
fn draw_uniform(rng: &mut fastrand::Rng, count: usize, scale: f64) -> Vec<f64> {
    (0..count).map(|_| scale * (2.0 * rng.f64() - 1.0)).collect()
}

/// A random problem with the inputs of the reference formulas. Objectives are in solver units.
struct Fixture<'a> {
    config: Config,
    problem: &'a Problem<'a>,
    regularization: Regularization,
    /// The matrix row of each sample.
    rows: Vec<&'a [f64]>,
    /// The weight of each sample, normalized to sum to 1.
    weights: Vec<f64>,
    penalty_factors: &'a [f64],
}

/// Runs `test` on a random problem for each configuration.
fn for_each_fixture(test: impl Fn(&Fixture, &mut fastrand::Rng)) {
    for config in list_configs() {
        let rng = &mut fastrand::Rng::with_seed(config.seed);
        // The columns are not centered, so an error in the intercept's constraint changes `v`.
        let values: Vec<f64> = (0..N_ROWS * N_COLUMNS).map(|_| 2.0 * rng.f64() - 0.7).collect();
        let draw_target = |x: &[f64]| {
            let score = x[0] - x[2] + 0.3 * x[1] + 3.0 * (rng.f64() - 0.5);
            if config.loss.is_regression() { score } else { score.signum() }
        };
        let targets: Vec<f64> = values.chunks(N_COLUMNS).map(draw_target).collect();
        let mut row_weights = vec![1.0; N_ROWS];
        let mut penalty_factors = vec![1.0; N_COLUMNS];
        if config.has_weights {
            row_weights.fill_with(|| 0.2 + 3.0 * rng.f64());
            row_weights[7] = 0.0;
            penalty_factors.fill_with(|| 0.5 + rng.f64());
        }
        let options = DatasetOptions {
            sample_weight: config.has_weights.then_some(&row_weights),
            penalty_factor: config.has_weights.then_some(&penalty_factors),
            fit_intercept: config.fit_intercept,
            unpenalized: if config.has_unpenalized { &UNPENALIZED_COLUMNS } else { &[] },
            ..Default::default()
        };
        let matrix = Matrix::dense((N_ROWS, N_COLUMNS), &values[..]).unwrap();
        let dataset = Dataset::new(&matrix, options).unwrap();
        let problem = Problem::new(&dataset, &targets, config.loss).unwrap();
        let total_weight: f64 = row_weights.iter().sum();
        let row_indices = || dataset.rows.iter().map(|&row| row as usize);
        let fixture = Fixture {
            config,
            problem: &problem,
            regularization: Regularization { alpha: config.alpha, beta: 0.3 * problem.beta_max() },
            rows: row_indices().map(|row| &values[row * N_COLUMNS..][..N_COLUMNS]).collect(),
            weights: row_indices().map(|row| row_weights[row] / total_weight).collect(),
            penalty_factors: &penalty_factors,
        };
        test(&fixture, rng);
    }
}

impl Fixture<'_> {
    fn is_penalized(&self, column: usize) -> bool {
        !(self.config.has_unpenalized && UNPENALIZED_COLUMNS.contains(&(column as u32)))
    }

    fn get_threshold(&self, column: usize) -> f64 {
        self.regularization.beta * self.penalty_factors[column]
    }

    /// `P(w, b)`.
    fn compute_primal(&self, coefs: &[f64], intercept: f64) -> f64 {
        let samples = &self.problem.samples;
        let mut objective = 0.0;
        for (i, row) in self.rows.iter().enumerate() {
            let score = intercept + row.iter().zip(coefs).map(|(x, w)| x * w).sum::<f64>();
            objective += self.weights[i] * samples.loss.compute_value(samples.targets[i], score);
        }
        for (j, w) in coefs.iter().enumerate().filter(|&(j, _)| self.is_penalized(j)) {
            objective += 0.5 * self.config.alpha * w * w + self.get_threshold(j) * w.abs();
        }
        objective
    }

    /// `v_j = Σ_i s_i u_i x_ij`.
    fn compute_correlation(&self, duals: &[f64], column: usize) -> f64 {
        (0..duals.len()).map(|i| self.weights[i] * duals[i] * self.rows[i][column]).sum()
    }

    /// `D(u)`, for feasible `duals`.
    fn compute_dual(&self, duals: &[f64]) -> f64 {
        let samples = &self.problem.samples;
        let mut objective = 0.0;
        for (i, &u) in duals.iter().enumerate() {
            objective += self.weights[i] * samples.loss.compute_dual_value(samples.targets[i], u);
        }
        for j in (0..N_COLUMNS).filter(|&j| self.is_penalized(j) && self.config.alpha > 0.0) {
            let excess = self.compute_correlation(duals, j).abs() - self.get_threshold(j);
            objective -= excess.max(0.0).powi(2) / (2.0 * self.config.alpha);
        }
        objective
    }

    /// Asserts that the dual objective is finite at `duals`.
    fn assert_feasible(&self, duals: &[f64]) {
        let config = self.config;
        let samples = &self.problem.samples;
        for (&u, &y) in duals.iter().zip(&samples.targets) {
            let [low, high] = samples.loss.get_dual_bounds(y);
            assert!(low <= u && u <= high, "dual {u} is outside [{low}, {high}]: {config:?}");
        }
        if config.fit_intercept {
            let dual_sum: f64 = duals.iter().zip(&self.weights).map(|(u, s)| s * u).sum();
            assert!(dual_sum.abs() <= TOLERANCE, "the duals sum to {dual_sum}: {config:?}");
        }
        for j in 0..N_COLUMNS {
            let limit = match self.is_penalized(j) {
                false => 0.0,
                true if config.alpha == 0.0 => self.get_threshold(j),
                true => f64::INFINITY,
            };
            let v = self.compute_correlation(duals, j);
            assert!(v.abs() <= limit + TOLERANCE, "v[{j}] = {v} exceeds {limit}: {config:?}");
        }
    }

    fn assert_close(&self, name: &str, actual: f64, expected: f64) {
        assert!(
            (actual - expected).abs() <= TOLERANCE * (1.0 + expected.abs()),
            "{name} is {actual}, expected {expected}: {:?}",
            self.config
        );
    }

    /// Certificates of the null model, and of random coefficients with duals that are derived from
    /// them or are random and infeasible.
    fn draw_certificates(&self, rng: &mut fastrand::Rng) -> Vec<CertifiedModel> {
        let Self { problem, regularization, .. } = *self;
        let mut models = vec![CertifiedModel::from_null_model_at(problem, regularization)];
        for scale in [0.1, 2.0] {
            let mut coefs = draw_uniform(rng, N_COLUMNS, scale);
            coefs[rng.usize(..N_COLUMNS)] = 0.0;
            let duals = draw_uniform(rng, self.rows.len(), scale);
            models.push(CertifiedModel::from_coefs(problem, regularization, coefs.clone()));
            models.push(CertifiedModel::from_projected_duals(
                problem,
                regularization,
                coefs,
                duals,
            ));
        }
        models
    }

    /// The certificate of a solver's solution.
    fn certify_optimum(&self) -> CertifiedModel {
        let Self { problem, regularization, .. } = *self;
        let problems = std::slice::from_ref(problem);
        let score_scale = problem.units.score_scale;
        let betas = Axis::Absolute(vec![regularization.beta]);
        let alphas = Axis::Absolute(vec![vec![regularization.alpha / score_scale]]);
        let grid = Grid::new(problems, betas, alphas).unwrap();
        let options = Options { tol: 1e-9, keep_dual: true, ..Options::default() };
        let paths = fit_paths(problems, &grid, &options, &Monitor::default()).unwrap();
        let model = &paths[0][0];
        assert!(model.converged, "{:?}", self.config);
        let coefs = model.weights.to_dense().iter().map(|w| w / score_scale).collect();
        let mut duals = gather(model.duals.as_ref().unwrap(), &problem.dataset.rows);
        if !self.config.loss.is_regression() {
            duals.iter_mut().zip(&problem.samples.targets).for_each(|(u, y)| *u *= y);
        }
        CertifiedModel::from_projected_duals(problem, regularization, coefs, duals)
    }
}

#[test]
fn certified_duals_are_feasible_and_match_their_correlations() {
    for_each_fixture(|fixture, rng| {
        for model in fixture.draw_certificates(rng) {
            let duals = &model.correlations.duals;
            fixture.assert_feasible(duals);
            for (j, &v) in model.correlations.values.iter().enumerate() {
                fixture.assert_close("correlation", v, fixture.compute_correlation(duals, j));
            }
        }
    });
}

#[test]
fn gap_is_non_negative_and_equals_primal_minus_dual() {
    for_each_fixture(|fixture, rng| {
        for model in fixture.draw_certificates(rng) {
            let primal = fixture.compute_primal(&model.coefs, model.intercept);
            let dual = fixture.compute_dual(&model.correlations.duals);
            assert!(model.gap >= 0.0, "gap is {}: {:?}", model.gap, fixture.config);
            fixture.assert_close("objective", model.objective, primal);
            fixture.assert_close("gap", model.gap, primal - dual);
        }
    });
}

#[test]
fn gap_bounds_the_suboptimality_and_vanishes_at_the_optimum() {
    for_each_fixture(|fixture, rng| {
        let config = fixture.config;
        let optimum = fixture.certify_optimum();
        // The reference formulas alone establish the optimal value to within 1e-7.
        fixture.assert_feasible(&optimum.correlations.duals);
        let lower_bound = fixture.compute_dual(&optimum.correlations.duals);
        let optimal_value = fixture.compute_primal(&optimum.coefs, optimum.intercept);
        assert!(optimal_value - lower_bound < 1e-7, "{optimal_value} > {lower_bound}: {config:?}");
        assert!((0.0..1e-7).contains(&optimum.gap), "gap is {}: {config:?}", optimum.gap);

        let mut models = fixture.draw_certificates(rng);
        // With optimal duals the bound is tight, so an underestimate of the gap would fail.
        for scale in [1e-3, 0.1] {
            let noise = draw_uniform(rng, N_COLUMNS, scale);
            let coefs = optimum.coefs.iter().zip(noise).map(|(w, noise)| w + noise).collect();
            let duals = optimum.correlations.duals.clone();
            models.push(CertifiedModel::from_projected_duals(
                fixture.problem,
                fixture.regularization,
                coefs,
                duals,
            ));
        }
        for CertifiedModel { coefs, intercept, gap, .. } in models {
            let suboptimality = fixture.compute_primal(&coefs, intercept) - optimal_value;
            assert!(suboptimality <= gap + TOLERANCE, "{suboptimality} > {gap}: {config:?}");
        }
    });
}

#[test]
fn iterate_gap_equals_primal_minus_dual() {
    for_each_fixture(|fixture, rng| {
        let Fixture { problem, regularization, .. } = *fixture;
        let reduced = ReducedProblem::from_features(problem, &Vec::from_iter(0..N_COLUMNS as u32));
        let zeros = vec![0.0; fixture.rows.len()];
        let mut iterate = Iterate::new(reduced, &zeros, 0.0, regularization, true);
        // Small steps follow large ones, so that the score bounds skip rows.
        let mut block_coefs = vec![0.0; N_COLUMNS];
        for scale in [1.0, 0.01, 0.3, 0.01] {
            let step = draw_uniform(rng, N_COLUMNS, scale);
            block_coefs.iter_mut().zip(step).for_each(|(w, step)| *w += step);
            iterate.set_coefs_and_derive_duals(block_coefs.clone());
            if iterate.needs_proximal_term() {
                iterate.certify_if(|_| true);
            }
            let mut coefs = vec![0.0; N_COLUMNS];
            for (&j, &w) in iterate.reduced.features.iter().zip(&iterate.coefs) {
                coefs[j as usize] = w;
            }
            let intercept =
                iterate.intercept - iterate.reduced.compute_intercept_shift(&iterate.coefs);
            let primal = fixture.compute_primal(&coefs, intercept);
            fixture.assert_feasible(&iterate.duals);
            fixture.assert_close("objective", iterate.compute_objective(), primal);
            fixture.assert_close("gap", iterate.gap, primal - fixture.compute_dual(&iterate.duals));
        }
    });
}

#[test]
fn max_gap_is_the_smaller_of_the_absolute_and_relative_gaps() {
    let tolerance = Tolerance { absolute_gap: 0.25, relative_gap: 0.5 };
    assert_eq!(
        [4.0, 0.125, 0.0].map(|objective| tolerance.compute_max_gap(objective)),
        [0.25, 0.0625, 0.25e-12]
    );
    assert_eq!(
        [4.0, 0.0].map(|objective| Tolerance::absolute(0.25).compute_max_gap(objective)),
        [0.25, 0.25]
    );
}

//! Benchmarks of the kernels, the screening rules and a path, on seeded synthetic data.
//!
//! The kernels are private, so each is timed through the public call that it dominates.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use sifs_rs::*;
use sprs::{CsMatI, TriMatI};

/// Generates rows of about `entries_per_row` entries with power-law feature frequencies, and noisy
/// labels.
fn generate_data(
    row_count: usize,
    column_count: usize,
    entries_per_row: usize,
) -> (CsMatI<f64, u32, usize>, Vec<f64>) {
    let mut rng = fastrand::Rng::with_seed(0);
    let true_coefs: Vec<f64> = (0..column_count).map(|_| rng.f64() - 0.5).collect();
    let mut entries = TriMatI::new((row_count, column_count));
    let mut labels = Vec::new();
    for row in 0..row_count {
        let mut score = 0.2 * (rng.f64() - 0.5);
        for _ in 0..entries_per_row {
            let column = (column_count as f64 * rng.f64().powi(3)) as usize;
            let value = (2.0 * rng.f64() - 1.0) / (entries_per_row as f64).sqrt();
            entries.add_triplet(row, column, value);
            score += value * true_coefs[column];
        }
        labels.push(score.signum());
    }
    (entries.to_csr(), labels)
}

fn benchmark_dataset(
    criterion: &mut Criterion,
    dataset_name: &str,
    (row_count, column_count, entries_per_row): (usize, usize, usize),
) -> Result<()> {
    let (csr, labels) = generate_data(row_count, column_count, entries_per_row);
    let matrix = Matrix::from_sprs(&csr)?;
    let loss = Loss::smoothed_hinge(0.5)?;
    let dataset = Dataset::new(&matrix, DatasetOptions::default())?;
    let problems = [Problem::new(&dataset, &labels, loss)?];
    let beta = 0.05 * problems[0].beta_max();
    let alpha = 0.1 * problems[0].alpha_max(beta);
    let single_point_grid =
        Grid::new(&problems, Axis::Absolute(vec![beta]), Axis::Absolute(vec![vec![alpha]]))?;
    let solve =
        |grid: &Grid, options: &Options| fit_paths(&problems, grid, options, &Monitor::default());

    let mut group = criterion.benchmark_group(dataset_name);
    group.sample_size(10).throughput(Throughput::Elements(csr.nnz() as u64));
    group.bench_function("kernel/validate", |b| b.iter(|| Matrix::from_sprs(black_box(&csr))));
    group.bench_function("kernel/correlate", |b| b.iter(|| Problem::new(&dataset, &labels, loss)));
    for (name, solver) in
        [("kernel/ascent", Solver::DualCoordinateAscent), ("kernel/any", Solver::Auto)]
    {
        let mut options = Options::default();
        (options.screening, options.solver, options.tol, options.max_iter) =
            (Screening::None, solver, 1e-300, 20);
        group.bench_function(name, |b| b.iter(|| solve(&single_point_grid, &options)));
    }

    let mut options = Options::default();
    (options.keep_dual, options.tol) = (true, 1e-10);
    let model = solve(&single_point_grid, &options)?.remove(0).remove(0);
    let weights = model.weights.to_dense().to_vec();
    let duals = model.duals.unwrap_or_default();
    let reference = Some(Reference::new(alpha, &weights, &duals));
    group.bench_function("rules/once", |b| {
        b.iter(|| screen(&problems[0], 0.95 * alpha, beta, reference, Rule::Samples))
    });

    let fine_alphas = vec![(0..40).map(|k| 0.955f64.powi(k)).collect()];
    let grid = Grid::new(&problems, Axis::Ratios(vec![0.2]), Axis::Ratios(fine_alphas))?;
    for (name, screening) in [
        ("none", Screening::None),
        ("sifs", Screening::Sifs(Rule::Samples)),
        ("features", Screening::Only(Rule::Features)),
        ("samples", Screening::Only(Rule::Samples)),
    ] {
        let mut options = Options::default();
        (options.screening, options.tol) = (screening, 1e-9);
        group.bench_function(format!("rules/path/{name}"), |b| b.iter(|| solve(&grid, &options)));
    }

    let alphas = (0..9).map(|k| 0.1f64.powf(0.5 * f64::from(k))).collect();
    let grid = Grid::new(&problems, Axis::Ratios(vec![0.1, 0.01]), Axis::Ratios(vec![alphas]))?;
    group.bench_function("path", |b| b.iter(|| solve(&grid, &Options::default())));
    group.finish();
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    benchmark_dataset(&mut criterion, "text", (10_000, 20_000, 80))?;
    benchmark_dataset(&mut criterion, "tall", (40_000, 100, 12))?;
    benchmark_dataset(&mut criterion, "wide", (100, 5_000, 10_000))?;
    criterion.final_summary();
    Ok(())
}

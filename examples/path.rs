//! Fits a regularization path to a binary classification file in LIBSVM format:
//! `cargo run --release --example path [FILE]`.

use sifs_rs::{
    Axis, Dataset, Grid, Libsvm, Loss, Matrix, Monitor, Options, Problem, Result, fit_paths,
    read_libsvm,
};

const SAMPLE_TEXT: &str = "1 1:2 2:0.1\n1 1:1 3:-0.2\n-1 1:-1 2:0.1\n-1 1:-2 3:0.3\n";

fn main() -> Result<()> {
    let Libsvm { matrix: csr, labels, .. } = match std::env::args().nth(1) {
        Some(path) => read_libsvm(std::fs::File::open(path)?, Default::default())?,
        None => read_libsvm(SAMPLE_TEXT.as_bytes(), Default::default())?,
    };
    let positive_label = labels.iter().copied().fold(f64::MIN, f64::max);
    let labels: Vec<f64> =
        labels.iter().map(|&y| if y == positive_label { 1.0 } else { -1.0 }).collect();

    let matrix = Matrix::from_sprs(&csr)?;
    let dataset = Dataset::new(&matrix, Default::default())?;
    let problems = [Problem::new(&dataset, &labels, Loss::smoothed_hinge(0.5)?)?];
    let betas = vec![0.5, 0.1, 0.01];
    let alphas = vec![vec![0.01]];
    let grid = Grid::new(&problems, Axis::Ratios(betas), Axis::Ratios(alphas))?;
    let paths = fit_paths(&problems, &grid, &Options::default(), &Monitor::default())?;

    for (beta, model) in grid.betas().iter().zip(&paths[0]) {
        println!("beta {beta:.3e}: {} weights, gap {:.1e}", model.weights.nnz(), model.gap);
    }
    Ok(())
}

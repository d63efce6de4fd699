//! The second moments of the features and the targets, from which least squares needs no rows.

use crate::linalg::vector::scale;

/// The covariances of one subset, about its means if there is an intercept.
pub struct Covariances {
    /// The feature index of each column of `G`.
    pub features: Vec<u32>,
    /// `G`, in row-major order.
    pub feature_covariance: Vec<f64>,
    /// `c`.
    pub target_covariances: Vec<f64>,
    /// `v`.
    pub target_variance: f64,
    pub means: Vec<f64>,
    pub target_mean: f64,
}

impl Covariances {
    /// From the lower triangle of `Σ s·a·aᵀ`, where `a` has the features, the target and a 1.
    pub(super) fn from_sums(mut sums: Vec<f64>, features: Vec<u32>, has_intercept: f64) -> Self {
        let width = features.len();
        let total_weight = sums[sums.len() - 1];
        scale(&mut sums, total_weight.recip());
        let get_row = |row: usize| &sums[row * (width + 2)..][..width + 2];
        let mut means = get_row(width + 1)[..=width].to_vec();
        scale(&mut means, has_intercept);
        let get_covariance = |a: usize, b: usize| get_row(a.max(b))[a.min(b)] - means[a] * means[b];
        Self {
            feature_covariance: (0..width)
                .flat_map(|a| (0..width).map(move |b| get_covariance(a, b)))
                .collect(),
            target_covariances: (0..width).map(|j| get_covariance(width, j)).collect(),
            target_variance: get_covariance(width, width),
            target_mean: means[width],
            means: means[..width].to_vec(),
            features,
        }
    }
}

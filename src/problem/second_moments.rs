//! Computing the covariances and the kernel matrices of subsets, for least squares.

use faer::Mat;

use super::covariances::Covariances;
use super::subset::WeightedSubset;
use crate::data::ALL_ROWS;
use crate::error::Result;
use crate::linalg::vector::{add_scaled, dot, find_indices, gather, list_indices, sum, update};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::monitor::Monitor;

/// Two sample weights are treated as equal within this relative tolerance.
const WEIGHT_TOLERANCE: f64 = 1e-12;

impl WeightedSubset<'_> {
    pub fn estimate_covariance_bytes(subsets: &[&Self]) -> usize {
        size_of_vectors(subsets.len() + 3, subsets[ALL_ROWS].dataset.n_features().pow(2))
    }

    /// Stores the covariances in each subset that lacks them.
    ///
    /// A fold's sums are those of all the rows, less those of the weight that it removes. If the folds
    /// partition the rows, the removed parts add up to the whole, and each row is read once.
    pub fn load_covariances(subsets: &[&Self], targets: &[f64], monitor: &Monitor) -> Result<()> {
        if subsets.iter().all(|subset| subset.covariances.get().is_some()) {
            return Ok(());
        }
        let dataset = subsets[ALL_ROWS].dataset;
        let (features, centers) = dataset.order_block_columns(&list_indices(dataset.n_features()));
        let _reserved = reserve_memory(
            Self::estimate_covariance_bytes(subsets)
                + dataset.matrix.estimate_outer_product_bytes(&centers)
                + size_of_vectors(8, targets.len()),
        )?;
        let has_intercept = f64::from(dataset.intercepts.is_shared());
        let full_weights = dataset.compute_row_weights();
        let target_center = has_intercept * dot(targets, &full_weights);
        let targets = Vec::from_iter(targets.iter().map(|y| y - target_center));
        let sum_products = |weights: &[f64]| -> Result<Vec<f64>> {
            monitor.check_cancelled()?;
            let is_significant = |[s, full]: [f64; 2]| s.abs() > WEIGHT_TOLERANCE * full;
            let rows = find_indices([weights, &full_weights], is_significant);
            let [weights, targets] = [weights, &targets].map(|values| gather(values, &rows));
            let columns = (&features[..], &centers[..]);
            Ok(dataset.matrix.sum_outer_products(&rows, &weights, &targets, columns))
        };

        let mut remaining_weights = full_weights.clone();
        let mut removed_sums = Vec::new();
        for fold in &subsets[ALL_ROWS + 1..] {
            // On the scale of all the rows, most of a fold's weights are unchanged.
            let mut weights = fold.dataset.compute_row_weights();
            let total =
                sum([&weights, &full_weights], |[s, full]| if s > 0.0 { full } else { 0.0 });
            update(&mut weights, [&full_weights], move |s, [full]| full - s * total);
            add_scaled(&mut remaining_weights, -1.0, &weights);
            removed_sums.push(sum_products(&weights)?);
        }
        let mut full_sums = sum_products(&remaining_weights)?;
        removed_sums.iter().for_each(|sums| add_scaled(&mut full_sums, 1.0, sums));
        let nothing_removed = std::iter::once(vec![0.0; full_sums.len()]);
        for (subset, mut sums) in subsets.iter().zip(nothing_removed.chain(removed_sums)) {
            update(&mut sums, [&full_sums], |removed, [full]| full - removed);
            let mut covariances = Covariances::from_sums(sums, features.clone(), has_intercept);
            add_scaled(&mut covariances.means[..centers.len()], 1.0, &centers);
            covariances.target_mean += target_center;
            drop(subset.covariances.set(covariances));
        }
        Ok(())
    }

    /// The lower triangle of the kernel matrix of all the rows, under this subset's L2 scales. Its
    /// columns are centered as in `full`, whose matrix it shares if their scales are the same.
    pub fn get_kernel<'s>(&'s self, full: &'s Self) -> &'s Mat<f64> {
        let l2 = &self.dataset.penalty.l2;
        let owner = if *l2 == full.dataset.penalty.l2 { full } else { self };
        owner.kernel.get_or_compute(|| {
            let matrix = &self.dataset.matrix;
            let centers = Vec::from_iter((0..l2.len()).map(|j| full.dataset.get_center(j)));
            let scales = Vec::from_iter(l2.iter().map(|l2| l2.sqrt().recip()));
            matrix.compute_kernel_matrix(&list_indices(matrix.shape().0), &centers, &scales)
        })
    }
}

//! Weighted quantiles, and the outlier rules that are based on them.

use std::convert::Infallible;

use crate::linalg::vector::sum;

/// Slightly less than `fraction`, so that weights and repeated rows give the same quantile despite
/// rounding.
pub fn subtract_rounding_margin(fraction: f64) -> f64 {
    fraction * (1.0 - 1e-9)
}

/// The smallest of `values` at which the cumulative `weights` reach `fraction` of their sum, found
/// by quickselect.
pub fn compute_quantile(values: &[f64], weights: &[f64], fraction: f64) -> f64 {
    let mut pairs: Vec<(f64, f64)> = values.iter().copied().zip(weights.iter().copied()).collect();
    let mut candidates = &mut pairs[..];
    let mut remaining_weight = subtract_rounding_margin(fraction) * sum([weights], |[s]| s);
    while candidates.len() > 1 {
        let middle = candidates.len() / 2;
        candidates.select_nth_unstable_by(middle, |(a, _), (b, _)| a.total_cmp(b));
        let (low, high) = candidates.split_at_mut(middle);
        let low_weight: f64 = low.iter().map(|(_, weight)| weight).sum();
        if low_weight >= remaining_weight {
            candidates = low;
        } else {
            candidates = high;
            remaining_weight -= low_weight;
        }
    }
    let (value, _) = candidates[0];
    value
}

/// A distance is an outlier beyond `factor` times the `fraction` quantile of the distances.
#[derive(Clone, Copy)]
pub struct OutlierRule {
    pub fraction: f64,
    pub factor: f64,
}

impl OutlierRule {
    /// For the distances of real targets from their median.
    pub const TARGETS: Self = Self { fraction: 0.9, factor: 7.0 };

    /// The threshold, given the quantile function of the distances. `None` unless it is positive.
    pub fn compute_threshold<E>(
        self,
        get_quantile: impl FnOnce(f64) -> Result<f64, E>,
    ) -> Result<Option<f64>, E> {
        Ok(Some(self.factor * get_quantile(self.fraction)?).filter(|&limit| limit > 0.0))
    }

    /// Whether `max_distance` is an outlier, which needs no quantile. `sum_weights` returns the
    /// weight of the distances below a cutoff, and that of all.
    pub fn has_outliers<E>(
        self,
        max_distance: f64,
        sum_weights: impl FnOnce(f64) -> Result<[f64; 2], E>,
    ) -> Result<bool, E> {
        let [below, total] = sum_weights(max_distance / self.factor)?;
        Ok(below > 0.0 && below >= subtract_rounding_margin(self.fraction) * total)
    }

    /// The threshold of `distances`, if it is positive and any of them exceeds it.
    pub fn find_threshold(self, distances: &[f64], weights: &[f64]) -> Option<f64> {
        let sum_weights = |cutoff: f64| {
            let below = sum([distances, weights], move |[d, s]| if d < cutoff { s } else { 0.0 });
            Ok::<_, Infallible>([below, sum([weights], |[s]| s)])
        };
        let get_quantile = |q| Ok::<_, Infallible>(compute_quantile(distances, weights, q));
        let max_distance = distances.iter().copied().fold(0.0, f64::max);
        let Ok(true) = self.has_outliers(max_distance, sum_weights) else { return None };
        let Ok(threshold) = self.compute_threshold(get_quantile);
        threshold
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weighted_quantile_equals_quantile_of_repeated_values() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let values: Vec<f64> = (0..rng.usize(1..30)).map(|_| f64::from(rng.u8(..9))).collect();
            let counts: Vec<f64> = values.iter().map(|_| f64::from(rng.u8(1..4))).collect();
            let mut repeated: Vec<f64> = values
                .iter()
                .zip(&counts)
                .flat_map(|(&x, &count)| vec![x; count as usize])
                .collect();
            repeated.sort_by(f64::total_cmp);
            let expected = repeated[(3 * repeated.len()).div_ceil(4) - 1];
            assert_eq!(compute_quantile(&values, &counts, 0.75), expected);
        }
    }
}

//! Scores computed directly from correlations, so that dual coordinate descent never stores the
//! coefficients.

/// The map from correlations to coefficients: `w_j = gain_j·soft_threshold(v_j, threshold_j)`.
pub enum Shrinkage {
    Uniform {
        threshold: f64,
        gain: f64,
    },
    /// For pairs, the vectors may have the length of one class, and then apply to every class.
    PerFeature {
        thresholds: Vec<f64>,
        gains: Vec<f64>,
    },
}

/// A row's score under a [`Shrinkage`], for the correlations `$v[$first..]`. `$sum` must sum
/// `$term` over the row's entries and `$vectors`. It is a macro because the number of vectors
/// differs between the cases.
macro_rules! shrunk_dot {
    ($simd:expr, $shrinkage:expr, $v:expr, $first:expr, |$vectors:ident, $term:ident| $sum:expr) => {{
        // Fixes the argument types of a closure, and allows an attribute on it.
        #[inline(always)]
        fn annotate_term<S: Simd, const N: usize, F: Fn(S::Quad, [S::Quad; N]) -> S::Quad>(
            _: S,
            term: F,
        ) -> F {
            term
        }
        let simd = $simd;
        let v = &$v[$first..];
        match $shrinkage {
            &Shrinkage::Uniform { threshold: 0.0, gain } => {
                let $vectors = [v];
                let $term = annotate_term(
                    simd,
                    #[inline(always)]
                    |x, [v]| x * v,
                );
                gain * $sum
            }
            &Shrinkage::Uniform { threshold, gain } => {
                let low = simd.splat(-threshold);
                let high = simd.splat(threshold);
                let $vectors = [v];
                let $term = annotate_term(
                    simd,
                    #[inline(always)]
                    |x, [v]| x * (v - v.clip(low, high)),
                );
                gain * $sum
            }
            Shrinkage::PerFeature { thresholds, gains } => {
                let first = if $first < gains.len() { $first } else { 0 };
                let $vectors = [v, &thresholds[first..], &gains[first..]];
                let zero = simd.splat(0.0);
                let $term = annotate_term(
                    simd,
                    #[inline(always)]
                    |x, [v, threshold, gain]| {
                        x * (gain * (v - v.clip(zero - threshold, threshold)))
                    },
                );
                $sum
            }
        }
    }};
}
pub(in crate::matrix) use shrunk_dot;

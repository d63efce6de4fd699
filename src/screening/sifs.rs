//! The two rules of SIFS. The optimal coefficients lie in a ball with center `c` and radius `r_w`,
//! and the optimal duals in one with center `m` and radius `r_u`. With `U` the unscreened samples
//! and `A` the unscreened features:
//!
//! ```text
//! features:  |v(m)_j| + r_u·sqrt(Σ_U s_i x_ij²) ≤ β_j                ⇒  w_j = 0
//! samples:   the loss is linear on all of  x_i·c + b ± r_w·‖x_i[A]‖  ⇒  u_i is fixed by its slope
//! ```
//!
//! The centers are affine in the reference, so `x_i·c` is a multiple of its scores, and `v(m)`
//! follows from its correlations and the [`ScreeningCache`]. Along a long path the rules therefore
//! read little of the matrix.
//! Invariant: every coordinate removed from `U` or `A` has its optimal value in the center of its
//! ball. Each removal reduces that ball's radius, which strengthens the other rule.

use std::borrow::Cow;

use super::cache::{LAST_CACHED_TRIGGER, ScreeningCache, UNSCREENED};
use super::gap_safe::{self, DualBall, PrimalBall};
use super::kkt::is_within_threshold;
use super::sorted_set::set_difference;
use crate::duality::CertifiedModel;
use crate::linalg::parallel;
use crate::linalg::simd::RuntimeTarget;
use crate::linalg::vector::{
    bound_rounding_error, find_indices, gather, list_indices, sum, update,
};
use crate::loss::{SampleLoss, with_loss};
use crate::penalty::Regularization;
use crate::problem::{Correlations, InterceptEquation, Problem};

/// The unscreened samples and features at one grid point, and the safe balls that screen them.
pub struct SifsScreener<'a> {
    problem: &'a Problem<'a>,
    cache: &'a mut ScreeningCache,
    /// Its support is restricted to `A`, and each screened sample's dual has its optimal value.
    reference: CertifiedModel,
    /// Whether a feature of the reference's support is proved to be 0. `c` then has a 0 there, so
    /// `x_i·c` no longer follows from the reference's scores.
    has_screened_support: bool,
    /// If `None`, no sample can be screened.
    primal_ball: Option<PrimalBall>,
    dual_ball: DualBall,
    /// `A` and `U`. `None` means all features, or all samples.
    features: Option<Vec<u32>>,
    samples: Option<Vec<u32>>,
    /// The dual of each screened sample, or [`UNSCREENED`].
    screened_duals: Vec<f64>,
    /// The number of times that each rule has run, which selects its cache entry. The sample rule
    /// needs no sums before the feature rule has run, and is counted only from then.
    feature_triggers: usize,
    sample_triggers: usize,
    /// The last lower and upper bound on the optimal intercept.
    intercept_range: [f64; 2],
}

/// Bounds on the optimal scores: `x_i·w*` is within `radii[i]` of `centers[i]`.
struct ScoreIntervals {
    centers: Vec<f64>,
    radii: Vec<f64>,
}

/// The entries of `values` at the indices in `subset`, or all of them if it is `None`.
fn gather_or_borrow<'v>(values: &'v [f64], subset: Option<&[u32]>) -> Cow<'v, [f64]> {
    subset.map_or(Cow::Borrowed(values), |subset| Cow::Owned(gather(values, subset)))
}

/// Converts indices into `subset` to indices into the full set.
fn to_global_indices(subset: Option<&[u32]>, local_indices: Vec<u32>) -> Vec<u32> {
    subset.map(|subset| gather(subset, &local_indices)).unwrap_or(local_indices)
}

impl<'a> SifsScreener<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        mut reference: CertifiedModel,
        regularization: Regularization,
        cache: &'a mut ScreeningCache,
    ) -> Self {
        if !regularization.is_strongly_convex() {
            // At `α = 0` the dual ball needs duals that are feasible there.
            let CertifiedModel { coefs, scores, correlations, intercept, .. } = reference;
            reference = CertifiedModel::from_scores(
                problem,
                regularization,
                (coefs, scores),
                correlations,
                intercept,
            );
        }
        Self {
            problem,
            cache,
            has_screened_support: false,
            primal_ball: gap_safe::compute_primal_ball(problem, &reference, regularization.alpha),
            dual_ball: gap_safe::compute_dual_ball(problem, &reference, regularization.alpha),
            reference,
            features: None,
            samples: None,
            screened_duals: vec![UNSCREENED; problem.samples.len()],
            feature_triggers: 0,
            sample_triggers: 0,
            intercept_range: [0.0; 2],
        }
    }

    /// The sorted indices of the unscreened features.
    pub fn get_unscreened_features(&self) -> Cow<'_, [u32]> {
        self.features
            .as_deref()
            .map_or_else(|| list_indices(self.reference.coefs.len()).into(), Cow::from)
    }

    /// The sorted indices of the unscreened samples.
    pub fn get_unscreened_samples(&self) -> Cow<'_, [u32]> {
        self.samples
            .as_deref()
            .map_or_else(|| list_indices(self.screened_duals.len()).into(), Cow::from)
    }

    /// The reference's duals, with each screened sample at its optimal value.
    pub fn correlations(&self) -> &Correlations {
        &self.reference.correlations
    }

    pub fn into_correlations(self) -> Correlations {
        self.reference.correlations
    }

    /// Applies the feature rule once, and returns the number of features screened.
    pub fn screen_features(&mut self) -> usize {
        let previous = self.features.take();
        let remaining =
            self.find_features_above_threshold(previous.as_deref(), 1.0, self.feature_triggers);
        self.feature_triggers += 1;
        let CertifiedModel { support, coefs, .. } = &mut self.reference;
        let dataset = self.problem.dataset;
        let screened_support = set_difference(support, &remaining);
        if let Some(PrimalBall { center_scale, radius, .. }) =
            self.primal_ball.as_mut().filter(|_| !screened_support.is_empty())
        {
            let w = gather(coefs, &screened_support);
            let l2 = gather(&dataset.penalty.l2, &screened_support);
            radius.intersect_planes(center_scale.powi(2) * sum([&w, &l2], |[w, l2]| l2 * w * w));
            *support = set_difference(support, &screened_support);
            self.has_screened_support = true;
        }
        let n_screened = previous.map_or(coefs.len(), |previous| previous.len()) - remaining.len();
        self.features = Some(remaining);
        n_screened
    }

    /// The `features` (all, if `None`) whose bound on `|v_j|` exceeds `threshold_ratio` times their
    /// threshold. Uses the cache entry of `trigger`.
    fn find_features_above_threshold(
        &mut self,
        features: Option<&[u32]>,
        threshold_ratio: f64,
        trigger: usize,
    ) -> Vec<u32> {
        let dataset = self.problem.dataset;
        let offset = self.compute_dual_center_offset();
        let correlations = &self.reference.correlations;
        let sums = self.cache.update_feature_sums(
            trigger,
            self.problem,
            &self.screened_duals,
            correlations,
        );
        let target_weight = self.dual_ball.target_weight;
        let radius = self.dual_ball.radius.get();
        let error = sums.get_rounding_error();
        let target_term_bound = target_weight.abs() * self.dual_ball.norm_bound;
        // The rounding error of `v(m)_j`, relative to the column's norm.
        let error_per_norm = correlations.rounding_error
            + target_weight.abs() * (correlations.rounding_error + sums.initial_error)
            + error * (target_term_bound + 1.0);

        // A weaker test screens most features without the cached sums. It uses a larger ball around
        // the reference's duals, and the norm of the full column.
        let regularization =
            Regularization::lasso(threshold_ratio * self.reference.regularization.beta);
        let norms = dataset.get_column_norms();
        let distance = (offset + radius) * (1.0 + error) + error_per_norm;
        let [v, norm, l1] = [&correlations.values[..], norms, &dataset.penalty.l1]
            .map(|values| gather_or_borrow(values, features));
        let candidates = find_indices([&v, &norm, &l1], move |[v, norm, l1]| {
            !is_within_threshold(v, norm * distance, regularization.get_threshold(l1))
        });
        let candidates = &to_global_indices(features, candidates)[..];

        // The exact rule, squared, for the remaining features.
        let values = &correlations.values[..];
        let totals = &sums.totals[..];
        let l1 = &dataset.penalty.l1[..];
        let is_zero = parallel::map(
            RuntimeTarget,
            candidates.len(),
            8 * candidates.len(),
            #[inline(always)]
            move |k| {
                let j = candidates[k] as usize;
                let [target_sum, unscreened_squared_norm] = totals[j];
                let norm = norms[j];
                let squared_deviation =
                    radius * radius * (unscreened_squared_norm + error * norm * norm);
                let center = values[j] + target_weight * (target_sum - values[j]);
                let slack =
                    regularization.get_threshold(l1[j]) - (center.abs() + error_per_norm * norm);
                f64::from((slack >= 0.0) & (squared_deviation <= slack * slack))
            },
        );
        gather(candidates, &find_indices([&is_zero], |[is_zero]| is_zero == 0.0))
    }

    /// `‖m − u0‖` on the unscreened samples: the distance from the reference to the dual ball's
    /// center.
    fn compute_dual_center_offset(&self) -> f64 {
        let samples = &self.problem.samples;
        let inverse_gamma = samples.loss.gamma().recip();
        let sample_vectors =
            [&self.reference.correlations.duals[..], &samples.targets, &samples.weights];
        let [u, y, s] =
            sample_vectors.map(|values| gather_or_borrow(values, self.samples.as_deref()));
        self.dual_ball.target_weight.abs()
            * sum([&u, &y, &s], move |[u, y, s]| s * (u - y * inverse_gamma).powi(2)).sqrt()
    }

    /// Applies the sample rule once, and returns the number of samples screened.
    pub fn screen_samples(&mut self) -> usize {
        let previous = self.samples.take();
        let subset = previous.as_deref();
        let Some(intervals) = self.compute_score_intervals(subset) else { return 0 };
        self.sample_triggers += usize::from(self.features.is_some());
        let Problem { dataset, samples, .. } = self.problem;
        if dataset.intercepts.is_shared() {
            self.intercept_range = self.compute_intercept_bounds(subset, &intervals);
        }
        let sample_vectors =
            [&samples.targets[..], &samples.weights, &self.reference.correlations.duals];
        let [y, s, u] = sample_vectors.map(|values| gather_or_borrow(values, subset));
        let screened_duals = self.screen_intervals(&y, intervals);

        // Each screened dual reduces the dual ball's squared radius by its squared distance from
        // the center.
        let target_weight = self.dual_ball.target_weight;
        let inverse_gamma = samples.loss.gamma().recip();
        self.dual_ball.radius.intersect_planes(sum(
            [&screened_duals, &y, &s, &u],
            move |[screened_dual, y, s, u]| {
                let center = u + target_weight * (y * inverse_gamma - u);
                s * (center - if screened_dual == UNSCREENED { center } else { screened_dual })
                    .powi(2)
            },
        ));

        // Copy the screened duals into the reference.
        let changed = find_indices([&screened_duals, &u], |[screened_dual, u]| {
            (screened_dual != UNSCREENED) & (screened_dual != u)
        });
        let values = gather(&screened_duals, &changed);
        self.reference.correlations.set_duals(
            dataset,
            &to_global_indices(subset, changed),
            &values,
        );

        let remaining = to_global_indices(
            subset,
            find_indices([&screened_duals], |[screened_dual]| screened_dual == UNSCREENED),
        );
        let n_screened = screened_duals.len() - remaining.len();
        match subset {
            Some(subset) => subset
                .iter()
                .zip(screened_duals)
                .for_each(|(&i, screened_dual)| self.screened_duals[i as usize] = screened_dual),
            None => self.screened_duals = screened_duals,
        }
        self.samples = Some(remaining);
        n_screened
    }

    /// Each sample's dual if it is constant over its score interval, and otherwise [`UNSCREENED`].
    fn screen_intervals(&self, targets: &[f64], intervals: ScoreIntervals) -> Vec<f64> {
        // The result overwrites the centers.
        let ScoreIntervals { centers: mut screened_duals, radii } = intervals;
        let [b_low, b_high] = self.intercept_range;
        with_loss!(self.problem.samples.loss, loss => {
            parallel::update(&mut screened_duals, [targets, &radii[..]], move |z, [y, radius]| {
                let low = z - radius + b_low;
                let high = z + radius + b_high;
                // Only the dual at an endpoint can be optimal over the full interval.
                let dual = loss.compute_optimal_dual(y, low);
                if loss.can_fix_dual(y, dual, [low, high]) { dual } else { UNSCREENED }
            })
        });
        screened_duals
    }

    /// A lower and an upper bound on the optimal intercept, given the `intervals` of the samples in
    /// `subset`.
    fn compute_intercept_bounds(
        &self,
        subset: Option<&[u32]>,
        intervals: &ScoreIntervals,
    ) -> [f64; 2] {
        let all_samples = &self.problem.samples;
        let duals = &self.reference.correlations.duals;
        let samples = subset.map_or(Cow::Borrowed(all_samples), |subset| {
            Cow::Owned(all_samples.select_and_fix_others(subset, duals))
        });
        // The intercept decreases in the scores, so each bound uses the opposite end of the
        // intervals.
        [-1.0, 1.0].map(|side: f64| {
            let mut extreme_scores = intervals.centers.clone();
            update(&mut extreme_scores, [&intervals.radii[..]], move |z, [radius]| {
                z - side * radius
            });
            InterceptEquation { samples: &samples, scores: &extreme_scores }
                .compute_root_bound(side, self.reference.intercept)
        })
    }

    /// The score intervals of the samples in `subset`, or of all. Returns `None` without a primal
    /// ball.
    fn compute_score_intervals(&mut self, subset: Option<&[u32]>) -> Option<ScoreIntervals> {
        let &PrimalBall { center_scale, center_norm, ref radius } = self.primal_ball.as_ref()?;
        let n_features = self.features.as_ref().map_or(self.problem.dataset.n_features(), Vec::len);
        let error = bound_rounding_error(n_features);
        let radius = radius.get() * (1.0 + error) + error * center_norm;
        let (mut centers, mut radii) = self.compute_scores_and_norms(subset);
        update(&mut radii, [], move |norm, []| radius * norm + error);
        update(&mut centers, [], move |z, []| center_scale * z);
        Some(ScoreIntervals { centers, radii })
    }

    /// `x_i[A]·w0` and `‖x_i[A]‖`, for the samples in `subset` or for all.
    fn compute_scores_and_norms(&mut self, subset: Option<&[u32]>) -> (Vec<f64>, Vec<f64>) {
        let dataset = self.problem.dataset;
        let known_scores = || gather_or_borrow(&self.reference.scores, subset).into_owned();
        let Some(features) = &self.features else {
            return (
                known_scores(),
                gather_or_borrow(dataset.get_row_norms(), subset).into_owned(),
            );
        };
        let rows =
            subset.map_or(Cow::from(&dataset.rows), |subset| gather(&dataset.rows, subset).into());
        let (scores, mut norms): (Vec<f64>, Vec<f64>) =
            if self.cache.reads_columns && !self.has_screened_support {
                let sums = self.cache.update_row_sums(self.sample_triggers, dataset, features);
                (known_scores(), rows.iter().map(|&row| sums.bound_squared_norm(row)).collect())
            } else {
                // The rows must be read.
                let mut per_column = vec![[0.0; 2]; dataset.n_features()];
                for j in features.iter().map(|&j| j as usize) {
                    per_column[j] = [self.reference.coefs[j], 1.0 / dataset.penalty.l2[j]];
                }
                let per_row = dataset.matrix.compute_scores_and_norms(&rows, &per_column);
                per_row.into_iter().map(|[z, squared]| (z, squared)).unzip()
            };
        update(&mut norms, [], |squared, []| squared.max(0.0).sqrt());
        (scores, norms)
    }

    /// The samples and features that are unscreened, or would be after a relative change of
    /// `margin` in the scores or thresholds. The rules must not run after this call.
    pub fn find_unscreened_with_margin(&mut self, margin: f64) -> (Vec<u32>, Vec<u32>) {
        let samples = self.find_samples_with_margin(margin);
        if self.features.is_none() {
            return (samples, self.get_unscreened_features().into_owned());
        }
        // The bound of a rare feature increases sharply once one of its rows is unscreened, so the
        // features are tested with all these samples unscreened.
        samples.iter().for_each(|&i| self.screened_duals[i as usize] = UNSCREENED);
        let mut features =
            self.find_features_above_threshold(None, 1.0 - 0.5 * margin, LAST_CACHED_TRIGGER);
        features.extend(set_difference(&self.get_unscreened_features(), &features));
        features.sort();
        (samples, features)
    }

    /// The samples that are unscreened, or would be if the scores grew by the fraction `margin`.
    fn find_samples_with_margin(&mut self, margin: f64) -> Vec<u32> {
        let intervals =
            self.samples.is_some().then(|| self.compute_score_intervals(None)).flatten();
        let Some(mut intervals) = intervals else {
            return self.get_unscreened_samples().into_owned();
        };
        // A center `z` may move from `(1 − 0.2·margin)·z` to `(1 + margin)·z`.
        update(&mut intervals.radii, [&intervals.centers], move |radius, [z]| {
            (1.0 + margin) * radius + 0.6 * margin * z.abs()
        });
        update(&mut intervals.centers, [], move |z, []| (1.0 + 0.4 * margin) * z);
        let screened_duals = self.screen_intervals(&self.problem.samples.targets, intervals);
        find_indices([&screened_duals, &self.screened_duals], |[with_margin, current]| {
            (current == UNSCREENED) | (with_margin != current)
        })
    }
}
